"""One builder for each model, and finite differences."""

import numpy as np
import pytest

from skgated._data.random import Corruption, Noise
from skgated._models.base import Batch
from skgated._models.gated_softmax import Factored, Unfactored
from skgated._models.gating import FactoredGating, UnfactoredGating
from skgated._models.losses import LOSSES
from skgated._models.mean_covariance import MeanCovariance
from skgated._models.relational import Relational


@pytest.fixture(params=[None, 3], ids=["unfactored", "factored"])
def n_factors(request):
    return request.param


@pytest.fixture(params=list(LOSSES))
def loss(request):
    return request.param


@pytest.fixture
def make_data(rng, centre):
    """Draw a batch with three classes and uneven weights, and its `Inputs`."""

    def make(n_features, n_rows=7):
        x, inputs = centre(rng.random((n_rows, n_features)))
        return Batch(x, np.arange(n_rows) % 3, rng.dirichlet([3] * n_rows)), inputs

    return make


@pytest.fixture
def random_weights(rng):
    """Draw weights with no symmetry or zeros, whatever the model's own start is."""

    def draw(model, size=0.7):
        start = model.initialize(rng)
        return {name: rng.normal(0, size, w.shape) for name, w in start.items()}

    return draw


@pytest.fixture
def make_softmax():
    def make(inputs, n_factors, *, corruption=None, **changes):
        settings = {
            "inputs": inputs,
            "n_classes": 3,
            "n_hidden": 4,
            "bernoulli": True,
            "corruption": Corruption(corruption, 0.3),
            "generative_weight": 0.0,
            "skip_below": 0.0,
        } | changes
        if n_factors is None:
            return Unfactored(**settings)
        return Factored(**settings, n_factors=n_factors)

    return make


@pytest.fixture
def make_gating():
    def make(x_inputs, y_inputs, n_factors, **changes):
        settings = {"n_hidden": 2, "tied": False, "positive": False}
        if n_factors is None:
            return UnfactoredGating(x_inputs, y_inputs, **settings | changes)
        settings |= {
            "n_factors": n_factors,
            "filter_names": ("x_filters", "y_filters"),
            "topography": None,
            "normalize": False,
        }
        return FactoredGating(x_inputs, y_inputs, **settings | changes)

    return make


@pytest.fixture
def make_relational(make_gating):
    def make(
        inputs,
        n_features_x,
        n_factors,
        *,
        loss="squared_error",
        corruption=None,
        symmetric=True,
        **gating,
    ):
        x, y = inputs[:n_features_x], inputs[n_features_x:]
        return Relational(
            gating=make_gating(x, y, n_factors, **gating),
            x_loss=LOSSES[loss](x),
            y_loss=LOSSES[loss](y),
            corruption=Corruption(corruption, 0.3),
            symmetric=symmetric,
        )

    return make


@pytest.fixture
def make_mean_covariance(make_gating):
    def make(
        inputs, n_factors, *, loss="squared_error", corruption=None, n_mean=3, **gating
    ):
        if n_factors is not None:
            gating["filter_names"] = "filters", "filters"
        return MeanCovariance(
            gating=make_gating(inputs, inputs, n_factors, **gating),
            y_loss=LOSSES[loss](inputs),
            corruption=Corruption(corruption, 0.3),
            n_mean=n_mean,
        )

    return make


@pytest.fixture
def check_gradient(rng):
    """Compare a gradient with central differences, array by array.

    One random direction through an array meets an error in any of its entries. An
    array that is missing from the gradient must not affect the function.
    """

    def check(function, weights, gradient):
        assert gradient.keys() <= weights.keys()
        for name, value in weights.items():
            claimed = gradient.get(name, np.zeros_like(value))
            assert claimed.shape == value.shape, name
            direction, step = rng.normal(size=value.shape), 1e-6
            ahead = function(weights | {name: value + step * direction})
            behind = function(weights | {name: value - step * direction})
            slope = pytest.approx((ahead - behind) / (2 * step), rel=1e-6, abs=1e-8)
            assert np.sum(claimed * direction) == slope, name

    return check


@pytest.fixture
def check_loss_gradient(random_weights, check_gradient):
    """Check a model's `loss_and_gradient`, under the same noise at every call."""

    def check(model, batch):
        def evaluate(weights):
            return model.loss_and_gradient(weights, batch, Noise(0), 1.0)

        weights = random_weights(model)
        check_gradient(lambda w: evaluate(w)[0], weights, evaluate(weights)[1])

    return check
