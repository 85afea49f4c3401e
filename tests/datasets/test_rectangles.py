from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgated.datasets import make_rectangles, make_rectangles_images

PHOTOGRAPHS = np.random.default_rng(0).integers(256, size=(3, 40, 50), dtype=np.uint8)
each_generator = pytest.mark.parametrize(
    "make",
    [make_rectangles, partial(make_rectangles_images, PHOTOGRAPHS)],
    ids=["outlines", "images"],
)


def sides(masks):
    return masks.any(axis=2).sum(axis=1), masks.any(axis=1).sum(axis=1)


@each_generator
@pytest.mark.parametrize("n", [1, 4100])
def test_shapes(make, n):
    X, y = make(n, random_state=0)
    assert (X.shape, X.dtype) == ((n, 784), np.float32)
    assert (y.shape, y.dtype.kind) == ((n,), "i")
    assert 0 <= X.min() < X.max() <= 1


@each_generator
def test_seed(make):
    first, again, other = (make(5, random_state=s)[0] for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@each_generator
def test_refuses_what_cannot_fit(make, monkeypatch):
    monkeypatch.setattr("skgated._utils.memory.memory_limit", lambda: 1e8)
    with pytest.raises(MemoryError, match="Lower n_samples"):
        make(100_000)


def test_outlines_are_one_pixel_thick():
    for image in make_rectangles(100, random_state=0)[0].reshape(-1, 28, 28):
        rows, columns = np.nonzero(image)
        box = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        assert_array_equal(box, np.pad(0 * box[1:-1, 1:-1], 1, constant_values=1))


def test_sizes_and_positions_of_outlines():
    X, y = make_rectangles(5000, random_state=0)
    height, width = sides(X.reshape(-1, 28, 28))
    assert_array_equal(y, height > width)
    assert y.mean() == pytest.approx(0.5, abs=0.03)
    assert set(height) == set(width) == set(range(4, 29))
    assert abs(height - width).min() == 3
    mean = X.mean(axis=0).reshape(28, 28)
    assert_allclose(mean, mean[::-1, ::-1], atol=0.025)


def test_sizes_of_photographic_rectangles():
    # Only the inside of the rectangle depends on the first patch drawn.
    with pytest.MonkeyPatch.context() as patch:
        levels = iter([1, 0])
        patch.setattr(
            "skgated.datasets._rectangles.draw_patches", lambda *_: next(levels)
        )
        X, y = make_rectangles_images(PHOTOGRAPHS, 2000, random_state=0)
    height, width = sides(X.reshape(-1, 28, 28))
    assert_array_equal(y, height > width)
    assert y.mean() == pytest.approx(0.5, abs=0.04)
    assert_array_equal(X.sum(axis=1), height * width)
    assert (X.mean(axis=1).min(), X.mean(axis=1).max()) == pytest.approx(
        (0.25, 0.75), abs=0.005
    )
    assert (np.minimum(height, width).min(), abs(height - width).min()) == (10, 5)


def test_inside_and_outside_are_independent_patches():
    dark = PHOTOGRAPHS[0] / 255 * 0.4
    X, _ = make_rectangles_images([dark, 1 - dark], 1000, random_state=0)
    is_mixed = (X < 0.5).any(axis=1) & (X > 0.5).any(axis=1)
    assert is_mixed.mean() == pytest.approx(0.5, abs=0.05)


def test_forms_of_photographs():
    expected, _ = make_rectangles_images(PHOTOGRAPHS, 10, random_state=0)
    colour = np.stack([PHOTOGRAPHS] * 3, axis=-1)
    for form in [list(PHOTOGRAPHS), PHOTOGRAPHS / 255, colour, colour[..., :1]]:
        X, _ = make_rectangles_images(form, 10, random_state=0)
        assert_allclose(X, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("photographs", "message"),
    [
        ([], "no photographs"),
        (PHOTOGRAPHS[0], "single photograph in a list"),
        ([np.ones((40, 50, 4))], "alpha channel"),
        ([PHOTOGRAPHS[0], PHOTOGRAPHS[1, :27]], "Photograph 1 is 27 × 50"),
        (PHOTOGRAPHS.astype(float), "from 0 to 255. Scale them"),
        ([np.full((40, 50), np.nan)], "NaN"),
        ([np.full((40, 50), "a")], "real numbers"),
        ([np.ones((40, 50))], "too flat"),
    ],
)
def test_bad_photographs(photographs, message):
    with pytest.raises(ValueError, match=message):
        make_rectangles_images(photographs, 5, random_state=0)
