import numpy as np
import pytest
from scipy.ndimage import gaussian_filter


@pytest.fixture
def pictures(rng):
    """Make a stack of smooth random images."""

    def make(*shape, n=200):
        blur = [0, *(1.5 if size > 3 else 0.5 for size in shape)]
        return gaussian_filter(rng.normal(size=(n, *shape)), blur)

    return make


@pytest.fixture
def counts(rng):
    """Make word counts, with the frequencies of Zipf's law."""

    def make(n_columns, n_words=10, n=300):
        rates = 1 / np.arange(10, 10 + n_columns)
        return rng.poisson(n_words * rates / rates.sum(), (n, n_columns))

    return make


@pytest.fixture
def in_other_units(rng):
    """Give each column a random unit and origin."""

    def convert(X):
        unit = 10 ** rng.uniform(-3, 3, X.shape[1])
        return (X + rng.normal(0, 20, X.shape[1])) * unit

    return convert
