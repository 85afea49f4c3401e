import numpy as np
import pytest

from skgated._data.corruption import Corruption
from skgated._data.random import RandomStream
from skgated._models.objectives import Supervised
from skgated._models.sparsity import LearnedScales


@pytest.fixture
def problem(make_data, make_softmax, n_factors, random_weights, rng):
    batch, inputs = make_data(64)  # With fewer inputs, the penalty fades in.
    model = make_softmax(inputs, n_factors)
    objective = LearnedScales(
        model,
        Supervised(model, Corruption("mask", 0.2)),
        0.3,
        0,
        (model.layer.tensor.filter_name,),
    )
    return (
        objective,
        random_weights(model) | {"input_scales": rng.normal(size=64)},
        batch,
    )


def test_gradient(problem, check_gradient):
    objective, weights, batch = problem

    def evaluate(weights):
        return objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)

    check_gradient(lambda w: evaluate(w)[0], weights, evaluate(weights)[1])


def test_folding_the_scales_leaves_the_loss_without_its_penalty(problem):
    objective, weights, batch = problem
    loss, _ = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    penalty = 0.3 * np.abs(weights["input_scales"]).sum()
    objective.canonicalize(weights)
    folded, _ = objective.inner.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert weights.keys() == objective.model.parameters.keys()
    assert loss == pytest.approx(folded + penalty)
