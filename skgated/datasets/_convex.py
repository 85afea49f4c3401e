"""Images of convex and non-convex white regions."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.fft import irfft2, rfft2
from sklearn.utils import check_random_state, gen_batches

from skgated._utils.sklearn_compat import Interval, validate_params
from skgated.datasets._images import allocate_images

_SIZE = 28

# Images made at a time, which bounds the temporary memory.
_CHUNK_SIZE = 2048

# The largest fraction of a region's width that one half-plane removes. It is fitted so
# that the areas, outlines and mean image match those of the original data set.
_MAX_DEPTH = 0.57

# The geometric distribution's p for the number of half-planes, and the minimum area in
# pixels: for a convex sample, and for each part of a non-convex one.
_WHOLE_P, _WHOLE_MIN_AREA = 0.195, 20
_PART_P, _PART_MIN_AREA = 0.07, 11


@validate_params(
    {
        "n_samples": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    },
    prefer_skip_nested_validation=True,
)
def make_convex(
    n_samples: int, *, random_state: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """Generate convex and non-convex regions in images of 28 by 28 pixels.

    This imitates the problem "convex" of :func:`fetch_larochelle2007`. A convex
    region is an intersection of random half-planes. A non-convex one is a union of 2 to
    4 smaller convex regions, with a black pixel midway between two white ones.

    Parameters
    ----------
    n_samples : int
        Number of images.

    random_state : int, RandomState instance or None, default=None
        Pass an int for reproducible output.

    Returns
    -------
    X : ndarray of shape (n_samples, 784), dtype float32
        The flattened images: 1 in the region, and 0 elsewhere.

    y : ndarray of shape (n_samples,), dtype int
        0 for non-convex and 1 for convex, which are equally likely.

    Examples
    --------
    >>> from skgated.datasets import make_convex
    >>> X, y = make_convex(100, random_state=0)
    >>> X.shape, y.shape
    ((100, 784), (100,))
    """
    images = allocate_images(n_samples, _SIZE)
    rng = check_random_state(random_state)
    y = rng.randint(2, size=n_samples, dtype=np.int64)
    for chunk in gen_batches(n_samples, _CHUNK_SIZE):
        convex = y[chunk] == 1
        out = images[chunk]
        out[convex] = _draw_convex(convex.sum(), _WHOLE_P, _WHOLE_MIN_AREA, rng)
        out[~convex] = _draw_non_convex((~convex).sum(), rng)
    return images.reshape(n_samples, -1), y


def _draw_convex(n: int, p: float, min_area: int, rng: RandomState) -> np.ndarray:
    """Return masks that are intersections of a geometric(p) number of half-planes.

    Cutting stops at a half-plane that would leave fewer than `min_area` pixels.
    """
    # A convex region covers the columns from `left` to `right` of each row.
    left = np.zeros((n, _SIZE), np.float32)
    right = np.full((n, _SIZE), _SIZE - 1, np.float32)
    n_cuts = rng.geometric(p, n)
    while len(active := np.flatnonzero(n_cuts)):
        new_left, new_right = _cut(left[active], right[active], rng)
        is_large = np.maximum(new_right - new_left + 1, 0).sum(axis=1) >= min_area
        kept = active[is_large]
        left[kept], right[kept] = new_left[is_large], new_right[is_large]
        n_cuts[active] = np.where(is_large, n_cuts[active] - 1, 0)
    columns = np.arange(_SIZE, dtype=np.float32)
    return (left[:, :, None] <= columns) & (columns <= right[:, :, None])


def _cut(
    left: np.ndarray, right: np.ndarray, rng: RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Intersect each region with a half-plane of uniformly random angle and depth."""
    angle = rng.uniform(0, 2 * np.pi, (len(left), 1))
    depth = rng.uniform(0, _MAX_DEPTH, (len(left), 1))
    row_term, cos = np.sin(angle) * np.arange(_SIZE), np.cos(angle)

    # A region's extreme points in any direction are endpoints of its rows.
    ends = np.where(left <= right, row_term + cos * np.array([left, right]), np.nan)
    low, high = np.nanmin(ends, (0, 2))[:, None], np.nanmax(ends, (0, 2))[:, None]
    crossing = ((low + depth * (high - low) - row_term) / cos).astype(np.float32)
    keeps_right = cos > 0
    return (
        np.where(keeps_right, np.maximum(left, np.ceil(crossing)), left),
        np.where(keeps_right, right, np.minimum(right, np.floor(crossing))),
    )


def _draw_non_convex(n: int, rng: RandomState) -> np.ndarray:
    """Return masks that are unions of 2 to 4 convex regions, and not convex."""
    masks = np.empty((0, _SIZE, _SIZE), bool)
    while n_missing := n - len(masks):
        # Oversample, so that this rejection loop rarely runs twice.
        is_used = np.arange(4) < rng.randint(2, 5, (n_missing * 9 // 8 + 8, 1))
        parts = np.zeros((*is_used.shape, _SIZE, _SIZE), bool)
        parts[is_used] = _draw_convex(int(is_used.sum()), _PART_P, _PART_MIN_AREA, rng)
        unions = np.logical_or.reduce(parts, axis=1)
        masks = np.concatenate([masks, unions[_has_gap(unions)][:n_missing]])
    return masks


def _has_gap(masks: np.ndarray) -> np.ndarray:
    """Return which masks have a black pixel midway between two white ones."""
    # At 2p, a mask convolved with itself counts the white pixels whose mirror image
    # about p is white too.
    padded = (2 * _SIZE, 2 * _SIZE)
    counts = irfft2(rfft2(masks.astype(np.float32), padded) ** 2, padded)
    return ((counts[:, ::2, ::2] > 0.5) & ~masks).any(axis=(1, 2))
