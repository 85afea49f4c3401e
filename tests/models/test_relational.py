import numpy as np
import pytest
from numpy.testing import assert_allclose

from skgated._data.corruption import Corruption
from skgated._data.random import RandomStream
from skgated._models.denoising import Denoising


@pytest.mark.parametrize("n_features_x", [2, 4, 5], ids=["2+6", "4+4", "5+3"])
@pytest.mark.parametrize("symmetric", [False, True], ids=["conditional", "symmetric"])
@pytest.mark.parametrize("tied", [False, True], ids=["untied", "tied"])
@pytest.mark.parametrize("positive", [False, True], ids=["signed", "positive"])
def test_gradient(
    make_data,
    make_relational,
    check_loss_gradient,
    n_features_x,
    n_factors,
    symmetric,
    tied,
    positive,
    loss,
    corruption,
):
    batch, inputs = make_data(8)
    model = make_relational(
        inputs,
        n_features_x,
        n_factors,
        tied=tied,
        positive=positive,
        loss=loss,
    )
    check_loss_gradient(Denoising(model, Corruption(corruption, 0.3), symmetric), batch)


@pytest.mark.parametrize("symmetric", [False, True])
def test_loss_is_the_error_of_the_reconstruction(
    make_data, make_relational, random_weights, n_factors, symmetric
):
    batch, inputs = make_data(8)
    model = make_relational(inputs, 5, n_factors)
    weights = random_weights(model)
    error = (model.reconstruct(weights, batch.x) - batch.x)[:, 0 if symmetric else 5 :]
    objective = Denoising(model, Corruption(), symmetric)
    loss, _ = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    assert loss == pytest.approx(batch.weight @ (error**2).sum(axis=1))


def test_a_pairs_own_mapping_reconstructs_y(
    make_data, make_relational, random_weights, n_factors, loss
):
    (rows, _, _), inputs = make_data(8)
    model = make_relational(inputs, 5, n_factors, loss=loss)
    weights = random_weights(model)
    carried = model.apply_mapping(weights, rows[:, :5], model.transform(weights, rows))
    assert_allclose(carried, model.reconstruct(weights, rows)[:, 5:])


def test_float32_stays_float32(
    make_data, make_relational, random_weights, n_factors, loss, corruption
):
    batch, inputs = make_data(8)
    model = make_relational(inputs, 5, n_factors, loss=loss)
    weights = {name: w.astype("f4") for name, w in random_weights(model).items()}
    batch = batch._replace(x=batch.x.astype("f4"), weight=batch.weight.astype("f4"))
    objective = Denoising(model, Corruption(corruption, 0.3), symmetric=True)
    _, gradient = objective.loss_and_gradient(weights, batch, RandomStream(0), 1.0)
    results = *gradient.values(), model.reconstruct(weights, batch.x)
    assert all(result.dtype == np.float32 for result in results)
