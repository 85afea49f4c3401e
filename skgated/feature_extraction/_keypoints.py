"""Keypoint detectors, which give patch centres (row, column) for adjacent frames."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skgated._utils.optional import import_extra
from skgated._utils.patch_grid import Shape, half

# A patch moves if its root mean square change exceeds this fraction of the frame's
# standard deviation. That is above camera noise, and invariant to the brightness scale.
MOTION_THRESHOLD = 0.1


def _patches(frame: np.ndarray, size: Shape) -> np.ndarray:
    down, across = half(size)
    return sliding_window_view(frame, size)[::down, ::across]


def dense(frame: np.ndarray, next_frame: np.ndarray, size: Shape) -> np.ndarray:
    """Return the centres of a grid of patches that overlap by half."""
    grid = _patches(frame, size).shape[:2]
    return np.argwhere(np.ones(grid)) * half(size) + np.floor_divide(size, 2)


def motion(frame: np.ndarray, next_frame: np.ndarray, size: Shape) -> np.ndarray:
    """Return the points of the dense grid whose patches change."""
    change = np.square(next_frame - frame)
    energy = _patches(change, size).mean(axis=(2, 3))
    moves = energy.ravel() > MOTION_THRESHOLD**2 * frame.var()
    return dense(frame, next_frame, size)[moves]


def sift(frame: np.ndarray, next_frame: np.ndarray, size: Shape) -> np.ndarray:
    """Return the SIFT keypoints of the first frame, each position once."""
    feature = import_extra("skimage.feature", extra="sift", purpose='keypoints="sift"')
    no_points = np.empty((0, 2), dtype=np.intp)
    if np.ptp(frame) == 0 or min(frame.shape) < 6:  # too small for a single octave
        return no_points
    detector = feature.SIFT()
    try:
        detector.detect((frame - frame.min()) / np.ptp(frame))
    except RuntimeError:  # scikit-image raises this if it finds no keypoints
        return no_points
    return np.unique(detector.keypoints, axis=0)


DETECTORS = {"dense": dense, "motion": motion, "sift": sift}


def find_corners(
    keypoints: str | Callable[..., Any],
    frame: np.ndarray,
    next_frame: np.ndarray,
    size: Shape,
    *,
    name: str,
) -> np.ndarray:
    """Return the top left corner of each keypoint's patch, moved inside the frame."""
    if isinstance(keypoints, str):
        centres = DETECTORS[keypoints](frame, next_frame, size)
    else:
        points = keypoints(frame.copy(), next_frame.copy())
        centres = _check_centres(points, frame, name)
    corners = centres - np.floor_divide(size, 2)
    return np.clip(corners, 0, np.subtract(frame.shape, size))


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
