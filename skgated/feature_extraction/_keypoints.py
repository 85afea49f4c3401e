"""Where in two adjacent frames to cut patches: (row, column) of each centre."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skgated._utils.optional import import_extra
from skgated._utils.patch_grid import Shape, half, patch_view

# A patch moves if its root mean square change exceeds this part of the frame's standard
# deviation: above the noise of a camera, and the same on any scale of brightness.
MOTION_THRESHOLD = 0.1


def dense(frame: np.ndarray, following: np.ndarray, size: Shape) -> np.ndarray:
    """Return the centres of a grid of patches that overlap by half."""
    grid = patch_view(frame[np.newaxis], size, half(size)).shape[1:3]
    return np.argwhere(np.ones(grid)) * half(size) + np.floor_divide(size, 2)


def motion(frame: np.ndarray, following: np.ndarray, size: Shape) -> np.ndarray:
    """Return the points of the dense grid whose patches change."""
    change = np.square(following - frame)
    energy = patch_view(change[np.newaxis], size, half(size)).mean(axis=(3, 4))
    moves = energy.ravel() > MOTION_THRESHOLD**2 * frame.var()
    return dense(frame, following, size)[moves]


def sift(frame: np.ndarray, following: np.ndarray, size: Shape) -> np.ndarray:
    """Return the SIFT keypoints of the first frame, each position once."""
    feature = import_extra("skimage.feature", extra="sift", purpose='keypoints="sift"')
    nothing = np.empty((0, 2), dtype=np.intp)
    if np.ptp(frame) == 0 or min(frame.shape) < 6:  # too small for a single octave
        return nothing
    detector = feature.SIFT()
    try:
        detector.detect((frame - frame.min()) / np.ptp(frame))
    except RuntimeError:  # scikit-image's way to say that it found none
        return nothing
    return np.unique(detector.keypoints, axis=0)


DETECTORS = {"dense": dense, "motion": motion, "sift": sift}


def find_corners(
    keypoints: str | Callable[..., Any],
    frame: np.ndarray,
    following: np.ndarray,
    size: Shape,
    *,
    name: str,
) -> np.ndarray:
    """Return the first pixel of each keypoint's patch, moved to lie in the frame."""
    if isinstance(keypoints, str):
        centres = DETECTORS[keypoints](frame, following, size)
    else:
        centres = _check_centres(keypoints(frame.copy(), following.copy()), frame, name)
    return np.clip(
        centres - np.floor_divide(size, 2), 0, np.subtract(frame.shape, size)
    )


def _check_centres(points: Any, frame: np.ndarray, name: str) -> np.ndarray:
    centres = np.asarray(points)
    if centres.size == 0:
        return np.empty((0, 2), dtype=np.intp)
    if centres.shape[1:] != (2,) or centres.dtype.kind not in "iuf":
        raise ValueError(
            f"{name}: keypoints must return numbers of shape (n_points, 2), a row and "
            f"a column for each point, got {centres.dtype} of shape {centres.shape}."
        )
    inside = ((centres > -1) & (centres < frame.shape)).all(axis=1)
    if not inside.all():
        raise ValueError(
            f"{name}: keypoints returned {centres[inside.argmin()]}, outside a frame "
            f"of shape {frame.shape}. Points are (row, column), not (x, y)."
        )
    return np.rint(centres).astype(np.intp)
