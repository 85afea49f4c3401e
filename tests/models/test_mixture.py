"""The regression head's gradients, and its distribution against its own density."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from skgated._models.distribution import Distribution, calibrate
from skgated._models.mixture import LOG_ERROR, Mixture

HEADS = {"free": Mixture(), "floor": Mixture(-0.5), "both": Mixture(-0.5, 1.0, 0.05)}


@pytest.fixture(params=HEADS)
def head(request):
    return HEADS[request.param]


@pytest.fixture
def pooled(head, rng):
    return Distribution.of(head, 2 * rng.normal(size=(3, 4, 6)), [0.5, 0.3, 0.2], 0.3)


def test_the_gradient_is_that_of_the_loss(head, rng):
    y, weight = rng.normal(size=9).clip(head.low, head.high), rng.random(9)

    def evaluate(vector):
        outputs = head.normalize(vector[1:].reshape(9, 6))
        return head.loss({LOG_ERROR: vector[:1]}, outputs, y, weight)

    _, residuals, own = evaluate(vector := 2 * rng.normal(size=55))
    expected = approx_fprime(vector, lambda v: evaluate(v)[0], 1e-7)
    found = np.append(own[LOG_ERROR], -residuals * weight[:, None])
    assert_allclose(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("root", [1, 4])
def test_the_gradient_of_the_mean_is_exact(head, rng, root):
    head, scores = replace(head, root=root, offset=2.0 * (root > 1)), rng.normal(size=6)
    expected = approx_fprime(
        scores, lambda s: head.explained(head.normalize(s[None]))[0, 0]
    )
    assert_allclose(
        head.mean_gradient(head.normalize(scores[None]))[0], expected, atol=1e-4
    )


def test_the_gradient_of_a_blend_is_that_of_its_loss(head, rng):
    outputs, y, weight = rng.normal(size=(3, 9, 6)), rng.normal(size=9), rng.random(9)
    shares = rng.random(3)
    expected = approx_fprime(
        shares, lambda s: head.blend_loss(outputs, s, y, weight)[0]
    )
    assert_allclose(head.blend_loss(outputs, shares, y, weight)[1], expected, atol=1e-6)


def test_the_density_gives_the_mean_the_deviation_and_the_quantiles(head, pooled):
    edges = np.linspace(max(head.low, -25), min(head.high, 25), 4001)
    values = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
    mass = np.exp([pooled.log_density(np.full(4, value)) for value in values])
    mass[1:-1] *= edges[1] - edges[0]
    assert_allclose(mass.sum(axis=0), 1, atol=1e-4)
    assert_allclose(values @ mass, pooled.mean, atol=1e-3)
    assert_allclose((values**2 @ mass - pooled.mean**2) ** 0.5, pooled.std(), rtol=0.02)
    medians = values[np.argmax(mass.cumsum(axis=0) >= 0.5, axis=0)]
    assert_allclose(pooled.quantiles(np.array([0.5]))[:, 0], medians, atol=0.02)


def test_samples_follow_the_quantiles(pooled, rng):
    levels = np.array([0.9, 0.2, 0.5])
    found = np.quantile(pooled.sample(100_000, rng), levels, axis=1).T
    assert_allclose(found, pooled.quantiles(levels), atol=0.05)


@pytest.mark.parametrize("widening", [-1.0, 0.0, 1.5])
def test_calibration_finds_the_widening_of_the_truth(rng, widening):
    head, outputs = Mixture(), [rng.normal(size=(5000, 6))]
    y = Distribution.of(head, outputs, [1], widening).sample(1, rng)[:, 0]
    assert calibrate(head, outputs, [1], y, np.ones(5000)) == pytest.approx(
        widening, abs=0.1
    )
