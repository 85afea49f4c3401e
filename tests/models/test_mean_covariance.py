from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from skgated._data.corruption import Corruption
from skgated._data.random import RandomStream
from skgated._models.denoising import Denoising, DenoisingWithLabels
from skgated._models.heads import Softmax
from skgated._models.mixture import Mixture


@pytest.mark.parametrize(("n_hidden", "n_mean"), [(2, 3), (2, 0), (0, 3)])
@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize("positive", [False, True], ids=["signed", "positive"])
def test_gradient(
    make_data,
    make_mean_covariance,
    check_loss_gradient,
    n_factors,
    n_hidden,
    n_mean,
    tied,
    positive,
    loss,
    corruption,
):
    batch, inputs = make_data(4)
    model = make_mean_covariance(
        inputs,
        n_factors,
        n_hidden=n_hidden,
        n_mean=n_mean,
        tied=tied,
        positive=positive,
        loss=loss,
    )
    check_loss_gradient(Denoising(model, Corruption(corruption, 0.3)), batch)


@pytest.mark.parametrize("one_copy", [False, True])
@pytest.mark.parametrize("head", [Softmax(3), Mixture()], ids=["classes", "numbers"])
def test_gradient_with_labels(
    make_data, make_mean_covariance, check_gradient, rng, n_factors, head, one_copy
):
    batch, inputs = make_data(4)
    model = replace(make_mean_covariance(inputs, n_factors), head=head)
    objective = DenoisingWithLabels(
        model, Corruption("mask", 0.3), one_copy=one_copy, label_weight=2.0
    )

    def evaluate(weights):
        return objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)

    weights = {n: rng.normal(0, 0.7, p.shape) for n, p in model.parameters.items()}
    check_gradient(lambda w: evaluate(w)[0], weights, evaluate(weights)[1])


def test_covariance_units_come_before_mean_units(
    make_data, make_mean_covariance, random_weights, n_factors
):
    (x, _, _), inputs = make_data(4)
    model = make_mean_covariance(inputs, n_factors)
    weights = random_weights(model)
    quadratic = np.einsum("kij,ni,nj->nk", model.gating.tensor(weights), x, x)
    linear = x @ weights["mean_filters"].T
    z = np.hstack([quadratic + weights["hidden_bias"], linear + weights["mean_bias"]])
    assert_allclose(model.transform(weights, x), expit(z))


def test_clean_row_is_the_target_of_two_independently_corrupted_copies(
    make_data, make_mean_covariance, random_weights, n_factors
):
    batch, inputs = make_data(4)
    model = make_mean_covariance(inputs, n_factors, n_mean=0)
    objective = Denoising(model, Corruption("mask", 0.3))
    weights, noise = random_weights(model), RandomStream(0)
    copies = [objective.corruption(batch.x, inputs, noise) for _ in range(2)]
    drive = model.gating.decode(weights, model.gating.forward(weights, *copies), 1)
    error = drive + weights["visible_bias"] - batch.x
    loss, _ = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert loss == pytest.approx(batch.weight @ (error**2).sum(axis=1))


@pytest.mark.parametrize("width", [1, 3, 9])
def test_copying_the_input_earns_nothing_in_imputation(
    make_data, make_mean_covariance, rng, width
):
    (x, _, _), inputs = make_data(width)
    model = make_mean_covariance(inputs, width, n_hidden=1, n_mean=0)
    weights = {name: np.zeros_like(w) for name, w in model.initialize(rng).items()}
    weights["filters"] += np.eye(width)
    weights["decoder_mappings"] += 2  # The one unit rests at a half.
    assert_allclose(model.reconstruct(weights, x), x)
    assert_allclose(model.imputation_loss(weights, x), (x**2).sum(axis=1))


@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
def test_missing_cells_add_nothing_to_the_loss(
    make_data,
    make_mean_covariance,
    random_weights,
    check_loss_gradient,
    loss,
    corruption,
):
    batch, inputs = make_data(4)
    batch.x[:, 1], batch.x[2, 3] = np.nan, np.nan
    model = make_mean_covariance(inputs, 3, loss=loss)
    objective = Denoising(model, Corruption(corruption, 0.3))
    check_loss_gradient(objective, batch)
    weights = random_weights(model)
    _, gradient = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert (abs(gradient["visible_bias"]) > 1e-12).tolist() == [True, False, True, True]
