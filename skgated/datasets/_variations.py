"""Digits made harder to read, by rotation and by backgrounds."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, gen_batches

from skgated._utils.sklearn_compat import StrOptions, validate_params
from skgated.datasets._images import check_photographs, draw_patches, scale_pixels

# Pixels rotated at a time, few enough to stay in the processor's cache.
_ROTATION_CHUNK_SIZE = 2**15

# Images given a background at a time, which bounds the temporary memory.
_BACKGROUND_CHUNK_SIZE = 4096


@validate_params(
    {
        "images": ["array-like"],
        "rotate": ["boolean"],
        "background": [StrOptions({"random"}), "array-like", None],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_digit_variations(
    images: Any,
    *,
    rotate: bool = False,
    background: Any = None,
    random_state: Any = None,
) -> np.ndarray:
    """Rotate images of digits at random, put backgrounds behind them, or both.

    Applied to MNIST, this imitates the problems "mnist-rot", "back-rand",
    "back-image" and "rot-back-image" of :func:`fetch_larochelle2007`.

    Parameters
    ----------
    images : array-like of shape (n_samples, height, width) or (n_samples, size * size)
        Light digits on black, in uint8 or with values from 0 to 1. Flattened images
        are assumed to be square.

    rotate : bool, default=False
        Whether to rotate each image about its centre by a uniform angle from 0 to 360
        degrees. Interpolation is bilinear, and pixels outside the image are black.

    background : "random", list of photographs or None, default=None
        Each pixel becomes the maximum of the digit, after any rotation, and of:

        - "random": independent uniform noise.
        - photographs: a random patch that is not nearly constant. The format is as in
          :func:`make_rectangles_images`.
        - None: black.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    X : ndarray of shape (n_samples, height * width), dtype float32
        The flattened images, with values from 0 to 1. They are in the order of
        `images`, so the original labels still apply.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgated.datasets import make_digit_variations
    >>> digits = load_digits().images / 16
    >>> make_digit_variations(digits, rotate=True, background="random").shape
    (1797, 64)
    """
    images = scale_pixels(_check_stack(images), "images")
    n_samples, shape = len(images), images.shape[1:]
    if not (background is None or isinstance(background, str)):
        background = check_photographs(background, shape)
    rng = check_random_state(random_state)

    if rotate:
        angles = rng.uniform(0, 2 * np.pi, n_samples)
        chunk_size = max(1, _ROTATION_CHUNK_SIZE // math.prod(shape))
        for chunk in gen_batches(n_samples, chunk_size):
            images[chunk] = _rotate(images[chunk], angles[chunk])
    if background is not None:
        for chunk in gen_batches(n_samples, _BACKGROUND_CHUNK_SIZE):
            digits = images[chunk]
            if background == "random":
                backdrop = rng.random_sample(digits.shape)
            else:
                backdrop = draw_patches(background, len(digits), shape, rng)
            np.maximum(digits, backdrop, out=digits)
    return images.reshape(n_samples, -1)


def _check_stack(images: Any) -> np.ndarray:
    """Return the images with shape (n_samples, height, width)."""
    images = np.asarray(images, order="C")
    if images.ndim == 2:
        size = math.isqrt(images.shape[1])
        if size**2 == images.shape[1]:
            images = images.reshape(len(images), size, size)
    if images.ndim != 3 or images.size == 0:
        raise ValueError(
            f"images has shape {images.shape}. Give one or more grey images, as a "
            "stack (n_samples, height, width) or, if they are square, as flat rows."
        )
    return images


def _rotate(images: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rotate each image anticlockwise by its angle, in radians."""
    n, height, width = images.shape
    cos, sin = np.array([np.cos(angles), np.sin(angles)], np.float32)[:, :, None, None]
    dy = np.arange(height, dtype=np.float32)[:, None] - (height - 1) / 2
    dx = np.arange(width, dtype=np.float32) - (width - 1) / 2

    # Bilinear interpolation, several times faster than SciPy's. Source coordinates
    # outside the image are clipped onto a black border.
    padded = np.zeros((n, height + 3, width + 3), np.float32)
    padded[:, 1:-2, 1:-2] = images
    row = np.clip(cos * dy + (height + 1) / 2 + sin * dx, 0, height + 1)
    column = np.clip(cos * dx + (width + 1) / 2 - sin * dy, 0, width + 1)
    top, left = np.floor(row), np.floor(column)

    stride = width + 3
    index = top.astype(np.intp) * stride + left.astype(np.intp)
    index += padded[0].size * np.arange(n)[:, None, None]
    a, b, c, d = (padded.ravel()[k:].take(index) for k in (0, 1, stride, stride + 1))
    upper, lower = a + (column - left) * (b - a), c + (column - left) * (d - c)
    return upper + (row - top) * (lower - upper)
