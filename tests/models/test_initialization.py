from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgated._models.initialization import quadrature_filters, search_planes

WIDTH, N_PLANES = 11, 5


@pytest.fixture
def shifted(rng):
    """Return signals with no constant part, and cyclic shifts of them."""
    x = rng.normal(size=(1000, WIDTH))
    x -= x.mean(axis=1, keepdims=True)
    return x, np.array([np.roll(row, rng.integers(WIDTH)) for row in x])


def search(x, y, weight, n_steps):
    bases = search_planes(x, y, weight / weight.sum(), N_PLANES)
    return next(islice(bases, n_steps, None))


def test_cyclic_shifts_give_one_plane_for_each_frequency(shifted):
    basis = search(*shifted, np.ones(1000), n_steps=150)
    assert_allclose(basis.T @ basis, np.eye(2 * N_PLANES), atol=1e-12)
    power = abs(np.fft.rfft(basis.T)) ** 2
    power = power.reshape(N_PLANES, 2, -1).sum(axis=1)
    assert sorted(power.argmax(axis=1)) == [1, 2, 3, 4, 5]
    assert (power.max(axis=1) > 0.98 * power.sum(axis=1)).all()


def test_weights_count_as_repeated_pairs(shifted, rng):
    counts = rng.integers(3, size=1000)
    repeated = (np.repeat(image, counts, axis=0) for image in shifted)
    expected = search(*repeated, np.ones(counts.sum()), n_steps=3)
    assert_allclose(abs(search(*shifted, counts, n_steps=3)), abs(expected), atol=1e-8)


def test_quadrature_products_give_the_angle(rng):
    basis = np.linalg.qr(rng.normal(size=(6, 4)))[0]
    points, angles = np.array([1 + 2j, -3 + 1j]), np.array([0.4, -2.0])
    x, y = (basis @ p.view(float) for p in (points, points * np.exp(1j * angles)))
    x_filters, y_filters = quadrature_filters(basis)
    a, b, c, d = ((x_filters @ x) * (y_filters @ y)).reshape(2, 4).T
    assert_allclose(np.arctan2(c - d, a + b), angles)
