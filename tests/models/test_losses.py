import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from skgated._models.losses import LOSSES


def test_losses_equal_their_definitions(make_data, rng, loss):
    (x, _, _), inputs = make_data(4)
    drive, values = rng.normal(size=x.shape), x - inputs.low
    proba = special.expit(drive)
    terms = {
        "squared_error": (drive - x) ** 2,
        "cross_entropy": -values * np.log(proba) - (1 - values) * np.log(1 - proba),
        "multinomial": -values * special.log_softmax(drive, axis=1),
    }
    assert_allclose(LOSSES[loss](inputs).by_row(drive, x)[0], terms[loss].sum(axis=1))


def test_the_total_is_the_weighted_sum_of_the_rows(make_data, rng, loss):
    (x, _, _), inputs = make_data(4)
    loss = LOSSES[loss](inputs)
    drive, weight = rng.normal(size=x.shape), rng.random(len(x))
    losses, gradients = loss.by_row(drive.copy(), x)
    total, gradient = loss.total(drive, x, weight)
    assert total == pytest.approx(weight @ losses)
    assert_allclose(gradient, weight[:, None] * gradients)


def test_constant_predictor_is_the_best_that_ignores_its_input(make_data, loss):
    (x, _, _), inputs = make_data(4, n_rows=20)
    loss = LOSSES[loss](inputs)
    drive = np.tile(loss.constant_output(), (20, 1))
    assert_allclose(loss.mean(drive.copy()), 0, atol=1e-12)  # The columns' means.
    total, gradient = loss.total(drive, x, np.full(20, 1 / 20))
    assert total == pytest.approx(loss.constant_losses().sum())
    assert_allclose(gradient.sum(axis=0), 0, atol=1e-12)


def test_constant_columns_have_a_finite_predictor(centre, loss):
    loss = LOSSES[loss](centre(np.array([[0.0, 1, 0], [0, 1, 1]]))[1])
    assert np.isfinite(loss.constant_output()).all()
    assert 0 < loss.constant_losses().sum() < np.inf


def test_huge_drives_are_stable(make_data, rng, loss):
    (x, _, _), inputs = make_data(4)
    losses, gradient = LOSSES[loss](inputs).by_row(rng.normal(0, 1e30, x.shape), x)
    assert ((losses > 0) & (losses < np.inf)).all()
    assert np.isfinite(gradient).all()


def test_cross_entropy_has_a_floor_outside_the_training_range(make_data):
    loss = LOSSES["cross_entropy"](make_data(2)[1])
    losses, _ = loss.by_row(np.array([[50.0, -50]]), np.array([[5.0, -5]]))
    assert_allclose(losses, 0, atol=1e-12)
