"""One builder for each model, and finite differences."""

import numpy as np
import pytest

from skgated._data.dataset import Batch
from skgated._data.random import RandomStream
from skgated._models.gated_softmax import GatedSoftmax
from skgated._models.gating import FactoredGating, UnfactoredGating
from skgated._models.heads import Softmax
from skgated._models.losses import LOSSES
from skgated._models.mean_covariance import MeanCovariance
from skgated._models.relational import Relational
from skgated._models.tensors import make_tensor


@pytest.fixture(params=[None, 3], ids=["unfactored", "factored"])
def n_factors(request):
    return request.param


@pytest.fixture(params=list(LOSSES))
def loss(request):
    return request.param


@pytest.fixture
def make_data(rng, centre):
    """Draw a batch with three classes and uneven weights, and its `InputStats`."""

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
    def make(inputs, n_factors, *, n_classes=3, n_hidden=4, bernoulli=True):
        tensor = make_tensor(inputs, n_classes, n_hidden, n_factors)
        return GatedSoftmax(tensor, inputs, bernoulli, Softmax(tensor.n_classes))

    return make


@pytest.fixture
def make_gating():
    def make(
        x_inputs,
        y_inputs,
        n_factors,
        *,
        n_hidden=2,
        tied=False,
        positive=False,
        filter_names=("x_filters", "y_filters"),
    ):
        shared = x_inputs, y_inputs, n_hidden, tied, positive
        if n_factors is None:
            return UnfactoredGating(*shared)
        return FactoredGating(*shared, n_factors, filter_names)

    return make


@pytest.fixture
def make_relational(make_gating):
    def make(inputs, n_features_x, n_factors, *, loss="squared_error", **gating):
        x, y = inputs[:n_features_x], inputs[n_features_x:]
        losses = LOSSES[loss](x), LOSSES[loss](y)
        return Relational(inputs, make_gating(x, y, n_factors, **gating), losses)

    return make


@pytest.fixture
def make_mean_covariance(make_gating):
    def make(inputs, n_factors, *, loss="squared_error", n_mean=3, **gating):
        gating["filter_names"] = "filters", "filters"
        gating = make_gating(inputs, inputs, n_factors, **gating)
        return MeanCovariance(inputs, gating, (LOSSES[loss](inputs),) * 2, n_mean)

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
    """Check an objective's `loss_and_gradient`, under the same noise at every call."""

    def check(objective, batch):
        def evaluate(weights):
            return objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)

        weights = random_weights(objective.model)
        check_gradient(lambda w: evaluate(w)[0], weights, evaluate(weights)[1])

    return check
