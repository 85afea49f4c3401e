"""Pairs of image patches, the second a transformed view of the first."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates
from sklearn.utils import assert_all_finite, check_random_state, gen_batches

from skgated._utils.memory import check_memory
from skgated._utils.sklearn_compat import Interval, StrOptions, validate_params
from skgated.datasets._images import crop
from skgated.datasets._warps import Affine, Discontinuity, Family, Rotation, Translation

# Pixels cropped from the images at a time, which bounds the temporary memory.
_CHUNK_SIZE = 2**17


@validate_params(
    {
        "images": ["array-like"],
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "transformation": [
            StrOptions({"translation", "rotation", "affine", "discontinuity"})
        ],
        "patch_size": [Interval(Integral, 2, None, closed="left")],
        "max_shift": [Interval(Integral, 0, None, closed="left")],
        "max_angle": [Interval(Real, 0, 180, closed="both")],
        "return_transformation": ["boolean"],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_transformed_patches(
    images: Any,
    n_samples: int,
    *,
    transformation: str = "translation",
    patch_size: int = 13,
    max_shift: int = 2,
    max_angle: float = 45.0,
    return_transformation: bool = False,
    random_state: Any = None,
) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
    """Crop random patches from images, and pair each with a transformed view of it.

    Pixels that move into the patch come from the surrounding image, not from padding,
    so every image must be larger than the patch.

    Parameters
    ----------
    images : array-like of shape (n_images, height, width[, n_channels]), or list
        Grey or colour images of any numeric type. In a list their sizes may differ.
        Each pair comes from a uniformly drawn image and position.

    n_samples : int
        Number of pairs.

    transformation : {"translation", "rotation", "affine", "discontinuity"}, \
            default="translation"
        How y differs from x. Values between pixels are interpolated bilinearly, which
        makes a rotated or warped y a little smoother than its x.

        - "translation": a shift by whole pixels.
        - "rotation": a rotation about the centre of the patch.
        - "affine": a stretch by factors between 1/1.15 and 1.15 along two random
          perpendicular axes, then a rotation, then a shift by any real amount.
        - "discontinuity": a random line divides y, and each side has its own shift by
          whole pixels, which hides or repeats the pixels along the line.

    patch_size : int, default=13
        Height and width of the patches.

    max_shift : int, default=2
        Shifts are uniform between ``-max_shift`` and ``max_shift`` pixels along each
        axis. Not used by "rotation".

    max_angle : float, default=45.0
        Angles are uniform between ``-max_angle`` and ``max_angle`` degrees. At most
        180. Only used by "rotation" and "affine".

    return_transformation : bool, default=False
        Whether to return the transformations too.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    pairs : ndarray of shape (n_samples, 2 * patch_size * patch_size * n_channels)
        Rows ``[x | y]``, channels last, on the scale of `images`. The dtype is float32,
        unless an image is float64.

    transformations : ndarray
        Only returned if `return_transformation` is True. Shifts and points are (rows
        down, columns right), and points are measured from the centre of the patch.

        - "translation": integer shifts, of shape (n_samples, 2).
        - "rotation": degrees anticlockwise, of shape (n_samples,).
        - "affine": matrices ``[A | b]``, of shape (n_samples, 2, 3). The point ``p``
          of x moves to ``A @ p + b`` in y.
        - "discontinuity": rows ``[first | second | normal | offset]``, of shape
          (n_samples, 7). The points ``p`` of y with ``normal @ p < offset`` were
          shifted by ``first``, and the others by ``second``.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skgated.datasets import make_transformed_patches
    >>> images = load_sample_images().images
    >>> pairs, angles = make_transformed_patches(
    ...     images, 100, transformation="rotation", return_transformation=True
    ... )
    >>> pairs.shape, angles.shape
    ((100, 1014), (100,))
    """
    radius = (patch_size - 1) / 2
    families: dict[str, Family] = {
        "translation": Translation(radius, max_shift),
        "rotation": Rotation(radius, max_angle),
        "affine": Affine(radius, max_shift, max_angle),
        "discontinuity": Discontinuity(radius, max_shift),
    }
    family = families[transformation]

    # A window is a patch plus the margin from which pixels of y can come.
    margin = math.ceil(family.source_radius - radius)
    side = patch_size + 2 * margin
    images = _check_images(images, side)
    n_channels = images[0].shape[2]
    is_double = any(image.dtype == np.float64 for image in images)
    dtype = np.dtype(np.float64 if is_double else np.float32)
    shape = (n_samples, 2, patch_size, patch_size, n_channels)
    n_bytes = math.prod(shape, start=float(dtype.itemsize))
    check_memory(n_bytes, what="The pairs", remedy="Lower n_samples or patch_size.")

    rng = check_random_state(random_state)
    chosen = rng.randint(len(images), size=n_samples)
    sizes = np.array([image.shape[:2] for image in images])
    positions = np.column_stack([chosen, rng.randint(sizes[chosen] - side + 1)])
    parameters = family.draw(n_samples, rng)

    pairs = np.empty(shape, dtype)
    points = np.indices((patch_size, patch_size)).reshape(2, -1) - radius
    patch = slice(margin, margin + patch_size)
    for chunk in gen_batches(n_samples, max(1, _CHUNK_SIZE // side**2)):
        windows = np.array(crop(images, positions[chunk], side, side), dtype)
        assert_all_finite(windows, input_name="images")
        sources = family.source_points(parameters[chunk], points) + radius + margin
        pairs[chunk, 0] = windows[:, patch, patch]
        pairs[chunk, 1] = _interpolate(windows, sources).reshape(-1, *shape[2:])

    X = pairs.reshape(n_samples, -1)
    return (X, parameters) if return_transformation else X


def _check_images(images: Any, side: int) -> list[np.ndarray]:
    """Return (height, width, n_channels) views of images large enough for a window."""
    images = [np.asarray(image) for image in images]
    if not images:
        raise ValueError("images is empty. Give at least one image.")
    for index, image in enumerate(images):
        if image.ndim not in (2, 3) or image.size == 0:
            raise ValueError(
                f"Image {index} has shape {image.shape}, not (height, width) or "
                "(height, width, n_channels). Reshape flat rows into images, and put "
                "a single image in a list."
            )
        if image.dtype.kind not in "biuf":
            raise ValueError(
                f"Image {index} has type {image.dtype}. Convert it to real numbers."
            )
        if min(image.shape[:2]) < side:
            raise ValueError(
                f"Image {index} is {image.shape[0]} × {image.shape[1]} pixels, but a "
                f"patch and the margin that moves into it need {side} × {side}. Use "
                "larger images, or lower patch_size, max_shift or max_angle. Channels "
                "go last, and a single image goes in a list."
            )
    images = [np.atleast_3d(image) for image in images]
    if len(counts := {image.shape[2] for image in images}) > 1:
        raise ValueError(
            f"The images have different numbers of channels: {sorted(counts)}. "
            "Convert them all to grey or all to colour."
        )
    return images


def _interpolate(windows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Interpolate each window bilinearly at its own points (n, 2, n_points)."""
    n_windows, side, _, n_channels = windows.shape
    # Stack the windows vertically, to interpolate them in one call per channel.
    planes = windows.reshape(-1, side, n_channels).transpose(2, 0, 1)
    rows = points[:, 0] + side * np.arange(n_windows)[:, None]
    coords = np.stack([rows, points[:, 1]])
    return np.stack(
        [map_coordinates(plane, coords, order=1, mode="nearest") for plane in planes],
        axis=-1,
    )
