"""The plain operations are the oracle, so they are checked against SciPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import special

from skgated._ops import plain

Z = np.array([-1e30, -700, -30, -1, 0, 1e-9, 2, 30, 700, 1e30, np.nan])


def test_sigmoid():
    assert_allclose(plain.sigmoid(Z[None].copy()), special.expit(Z[None]), rtol=1e-14)


def test_softplus_sum():
    rng = np.random.default_rng(0)
    z, bias = Z[:, None, None] + rng.normal(size=(2, 3)), rng.normal(size=(2, 3))
    sums, derivative = plain.softplus_sum(z.copy(), bias)
    assert_allclose(sums, -special.log_expit(-z - bias).sum(axis=2), rtol=1e-14)
    assert_allclose(derivative, special.expit(z + bias), rtol=1e-14)
