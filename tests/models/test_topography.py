import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated._models.initialization import neighborhoods

SIZES = [*range(1, 18), 23, 24, 26, 49, 97, 100, 211]


def assert_is_an_arc(linked):
    """Assert that the links on a ring are one unbroken run."""
    assert linked.all() or np.sum(linked != np.roll(linked, 1)) == 2


@pytest.mark.parametrize("n_dimensions", [1, 2])
def test_no_unit_or_factor_is_left_out(n_dimensions):
    for shape in itertools.product(SIZES, SIZES):
        links = neighborhoods(*shape, n_dimensions)
        assert links.shape == shape
        assert links.any(axis=0).all(), shape
        assert links.any(axis=1).all(), shape


@pytest.mark.parametrize(
    ("n_hidden", "n_factors"), [(7, 23), (5, 20), (13, 13), (23, 7)]
)
def test_units_on_a_ring_read_overlapping_arcs(n_hidden, n_factors):
    links = neighborhoods(n_hidden, n_factors, 1)
    assert (abs(links.sum(axis=1) - 2 * max(n_factors / n_hidden, 1)) < 1).all()
    assert (links * np.roll(links, 1, axis=0)).any(axis=1).all()
    for unit in links:
        assert_is_an_arc(unit)


def test_a_square_torus_is_a_product_of_rings():
    ring = neighborhoods(5, 10, 1)
    assert_array_equal(neighborhoods(25, 100, 2), np.kron(ring, ring))


@pytest.mark.parametrize(("n_hidden", "n_factors"), [(26, 97), (47, 211), (97, 26)])
def test_units_on_an_uneven_torus_stay_local(n_hidden, n_factors):
    # A window is two spacings a side, so four cells of the coarser lattice.
    reads = neighborhoods(n_hidden, n_factors, 2).sum(axis=1)
    ratio = reads / (4 * max(n_factors / n_hidden, 1))
    assert ((ratio >= 0.5) & (ratio <= 2)).all()
