"""Wide and tall rectangles, as outlines or filled with patches of photographs."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.utils import check_random_state, gen_batches

from skgated._utils.sklearn_compat import Interval, validate_params
from skgated.datasets._images import allocate_images, check_photographs, draw_patches

_SIZE = 28

# Images made at a time, which bounds the temporary memory.
_CHUNK_SIZE = 4096


@validate_params(
    {
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_rectangles(
    n_samples: int, *, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Generate outlines of wide and tall rectangles in images of 28 by 28 pixels.

    This imitates the problem "rectangles" of :func:`fetch_larochelle2007`. The sides
    are 4 to 28 pixels long and differ by 3 or more, and the position is uniform.

    Parameters
    ----------
    n_samples : int
        Number of images.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    X : ndarray of shape (n_samples, 784), dtype float32
        The flattened images: 1 on the outline, and 0 elsewhere.

    y : ndarray of shape (n_samples,), dtype int
        0 for wide and 1 for tall, which are equally likely.

    Examples
    --------
    >>> from skgated.datasets import make_rectangles
    >>> X, y = make_rectangles(100, random_state=0)
    >>> X.shape, y.shape
    ((100, 784), (100,))
    """
    images = allocate_images(n_samples, _SIZE)
    rng = check_random_state(random_state)
    height, width = np.mgrid[4 : _SIZE + 1, 4 : _SIZE + 1]
    allowed = abs(height - width) >= 3
    corners, sides = _draw_boxes(height[allowed], width[allowed], n_samples, rng)
    for chunk in gen_batches(n_samples, _CHUNK_SIZE):
        outer = _box_masks(corners[chunk], sides[chunk])
        inner = _box_masks(corners[chunk] + 1, sides[chunk] - 2)
        images[chunk] = outer & ~inner
    return images.reshape(n_samples, -1), (sides[:, 0] > sides[:, 1]).astype(int)


@validate_params(
    {
        "photographs": ["array-like"],
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_rectangles_images(
    photographs: Any, n_samples: int, *, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Generate wide and tall rectangles that show one photograph in front of another.

    This imitates the problem "rectangles-images" of :func:`fetch_larochelle2007`. A
    rectangle covers 25 to 75 % of an image of 28 by 28 pixels, and its sides are at
    least 10 pixels long and differ by 5 or more.

    Parameters
    ----------
    photographs : array-like of shape (n_photographs, height, width[, 3]), or list
        In uint8, or with values from 0 to 1. Colours are averaged to grey. In a list,
        sizes may differ. Rectangle and background are independent patches, each from a
        uniformly drawn photograph and position. Nearly constant patches are rejected.

    n_samples : int
        Number of images.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    X : ndarray of shape (n_samples, 784), dtype float32
        The flattened images, with values from 0 to 1.

    y : ndarray of shape (n_samples,), dtype int
        0 for wide and 1 for tall, which are equally likely.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from skgated.datasets import make_rectangles_images
    >>> photographs = load_sample_images().images
    >>> X, y = make_rectangles_images(photographs, 100, random_state=0)
    >>> X.shape, y.shape
    ((100, 784), (100,))
    """
    shape = (_SIZE, _SIZE)
    photographs = check_photographs(photographs, shape)
    images = allocate_images(n_samples, _SIZE)
    rng = check_random_state(random_state)
    height, width = np.mgrid[10 : _SIZE + 1, 10 : _SIZE + 1]
    fraction = height * width / _SIZE**2
    allowed = (abs(height - width) >= 5) & (fraction >= 0.25) & (fraction <= 0.75)
    corners, sides = _draw_boxes(height[allowed], width[allowed], n_samples, rng)
    for chunk in gen_batches(n_samples, _CHUNK_SIZE):
        mask = _box_masks(corners[chunk], sides[chunk])
        inside = draw_patches(photographs, len(mask), shape, rng)
        outside = draw_patches(photographs, len(mask), shape, rng)
        images[chunk] = np.where(mask, inside, outside)
    return images.reshape(n_samples, -1), (sides[:, 0] > sides[:, 1]).astype(int)


def _draw_boxes(
    heights: np.ndarray, widths: np.ndarray, n: int, rng: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Draw (top, left) and (height, width), uniformly among the given sizes."""
    sides = np.column_stack([heights, widths])[rng.randint(len(heights), size=n)]
    return rng.randint(_SIZE - sides + 1), sides


def _box_masks(corners: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Return masks (n, size, size) that are true inside the boxes."""
    offsets = np.arange(_SIZE) - corners.T[:, :, None]
    rows, columns = (offsets >= 0) & (offsets < sides.T[:, :, None])
    return rows[:, :, None] & columns[:, None, :]
