import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgated.datasets import make_shifted_dots


@pytest.mark.parametrize(("size", "max_shift"), [(13, 1), (7, 3), (4, 0), (100, 5)])
def test_returned_shift_is_the_one_applied(size, max_shift):
    X, shifts = make_shifted_dots(
        60, size=size, max_shift=max_shift, return_transformation=True, random_state=0
    )
    assert (X.shape, X.dtype) == ((60, 2 * size**2), np.float32)
    assert (shifts.shape, shifts.dtype.kind) == ((60, 2), "i")
    for (x, y), shift in zip(X.reshape(60, 2, size, size), shifts, strict=True):
        assert_array_equal(y, np.roll(x, shift, axis=(0, 1)))


def test_distribution():
    X, shifts = make_shifted_dots(
        5000, density=0.3, return_transformation=True, random_state=0
    )
    assert_array_equal(np.unique(X), [0, 1])
    assert X.mean() == pytest.approx(0.3, abs=0.005)
    values, counts = np.unique(shifts, axis=0, return_counts=True)
    assert values.tolist() == [[i, j] for i in (-1, 0, 1) for j in (-1, 0, 1)]
    assert_allclose(counts, 5000 / 9, rtol=0.15)


def test_seed():
    first, again, other = (make_shifted_dots(5, random_state=s) for s in (0, 0, 1))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"size": 6, "max_shift": 3}, "Lower max_shift to 2"),
        ({"density": 10}, "'density' parameter"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        make_shifted_dots(5, **params)


def test_refuses_what_cannot_fit(monkeypatch):
    monkeypatch.setattr("skgated._utils.memory.memory_limit", lambda: 1e8)
    with pytest.raises(MemoryError, match="Lower n_samples"):
        make_shifted_dots(100_000)
