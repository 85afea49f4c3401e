"""Wild values, rare flags, young streams and rows in other units."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
)


def one_pass(estimator, X, y):
    extra = {"classes": [0, 1, 2]} if is_classifier(estimator) else {}
    return estimator.partial_fit(X, y, **extra)


def by_column(estimator, n_columns):
    """Give the convolutional classifier one position, so that it reads a table."""
    if hasattr(estimator, "patch_size"):
        estimator.set_params(patch_size=n_columns)
    return estimator


@pytest.mark.filterwarnings("ignore:.*Autoencoder (has|explains)")
@pytest.mark.parametrize(("n_columns", "largest"), [(4, 100_000), (4, 20), (80, 1000)])
def test_a_rare_flag_beside_amounts_keeps_its_size(estimator, rng, n_columns, largest):
    X = rng.integers(largest, size=(3000, n_columns)) * (
        rng.random((3000, n_columns)) > 0.1
    )
    X[:, -1] = flag = rng.random(3000) < 0.015
    by_column(estimator, n_columns).fit(X, X[:, 0] > largest / 2)
    assert 0.5 < estimator.input_scale_[n_columns - 1] < 3
    if isinstance(estimator, GatedSoftmaxClassifier) and n_columns == 4:
        estimator.set_params(max_iter="auto").fit(X[:2000], flag[:2000])
        assert estimator.predict(X[2000:][flag[2000:]]).mean() > 0.9


@pytest.mark.parametrize(
    "sentinel", [-999, -999_999, np.finfo("f").min, np.finfo("d").max]
)
@pytest.mark.parametrize("n_wild", [1, 30])
def test_a_sentinel_barely_changes_the_scales(
    estimator, table, output, sentinel, n_wild
):
    X, y = table
    clean = clone(estimator).fit(X, y)
    X[:n_wild, 5] = sentinel
    estimator.fit(X, y)
    assert_allclose(estimator.input_scale_, clean.input_scale_, rtol=0.15)
    assert_allclose(estimator.input_offset_[:8], clean.input_offset_[:8], atol=0.3)
    other = np.where(sentinel == X, np.sign(sentinel) * 5000, X)
    assert_array_equal(output(estimator, other), output(estimator, X))


def test_a_column_with_a_sentinel_is_still_learned(rng):
    X = rng.uniform(20, 80, (900, 3))
    y = X[:, 0] > 50
    X[::10, 0] = -999
    model = GatedSoftmaxClassifier(10, random_state=0).fit(X[:600], y[:600])
    known = X[600:, 0] > 0
    assert model.score(X[600:][known], y[600:][known]) > 0.96


@pytest.mark.parametrize("pixel", [0, 20])
@pytest.mark.parametrize(
    "model",
    [
        GatedSoftmaxClassifier(30),
        ConvolutionalGatedSoftmaxClassifier(16, image_shape=(8, 8)),
    ],
)
def test_one_wild_pixel_does_no_harm(digits, model, pixel):
    X, y, X_test, y_test = (array.copy() for array in digits)
    model = clone(model).set_params(max_iter=15, random_state=0)
    clean, visible = model.fit(X, y).score(X_test, y_test), model.visible_
    X[0, pixel] = -999_999
    assert model.fit(X, y).score(X_test, y_test) > clean - 0.01 > 0.9
    assert model.visible_ == visible
    X_test[:, pixel] = -999_999
    assert model.score(X_test, y_test) > clean - 0.15


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, None])
def test_ordinary_values_are_never_clipped(load, digits):
    X, y = load(return_X_y=True) if load else digits[:2]
    model = GatedSoftmaxClassifier(2, n_bins=None, max_iter=0, pretrain_steps=0).fit(
        X[::3], y[::3]
    )
    if load is None:  # Pixels are clipped one range above the brightest in training.
        X = np.minimum(X, 2 * X[::3].max(axis=0))
    x = model._fitted_model().state.encoder.transform(X, slice(None), float)
    assert_allclose(x, (X - model.input_offset_) * model.input_scale_)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_no_finite_input_gives_a_non_finite_output(estimator, table, rng, dtype):
    X, y, limits = table[0].astype(dtype), table[1], np.finfo(dtype)
    values = [limits.min, limits.max, limits.smallest_subnormal, 0, 1]
    extreme = rng.choice(np.array(values, dtype), X.shape)
    names = "predict_proba decision_function hidden_proba input_gradient evidence"
    names += " transform reconstruct score_samples"
    for rows in X, extreme, X * limits.smallest_subnormal, X / 8 * limits.max:
        estimator.fit(rows, y)
        for name in filter(lambda name: hasattr(estimator, name), names.split()):
            assert np.isfinite(getattr(estimator, name)(extreme)).all(), name


def test_a_stream_of_single_rows_ends_near_the_scales_of_all(estimator, table):
    X, y = (np.concatenate([array, array[::-1]]) for array in table)
    typical = one_pass(clone(estimator), X, y)
    for i in range(len(X)):
        one_pass(estimator, X[i : i + 1], y[i : i + 1])
    # A stream keeps a scale until it is off by a quarter.
    assert_allclose(estimator.input_scale_[:8], typical.input_scale_[:8], rtol=0.3)
    assert estimator.n_iter_ == len(X)


@pytest.mark.parametrize(
    "model",
    [GatedSoftmaxClassifier(30), ConvolutionalGatedSoftmaxClassifier(patch_size=13)],
)
def test_a_stream_that_starts_with_one_row_catches_up(model):
    wine, scores = load_wine(return_X_y=True), {1: [], 60: []}
    for seed, first in product(range(4), scores):  # One test row is over two points.
        X, X_test, y, y_test = train_test_split(*wine, random_state=seed)
        stream = one_pass(clone(model).set_params(random_state=0), X[:first], y[:first])
        for i in [*range(len(X))][first:] + 2 * [*range(len(X))]:
            one_pass(stream, X[i : i + 1], y[i : i + 1])
        scores[first].append(stream.score(X_test, y_test))
    assert np.mean(scores[1]) >= np.mean(scores[60]) - 0.02 > 0.9


@pytest.mark.parametrize("n_rows", [2, 90])
@pytest.mark.parametrize(("factor", "message"), [(255, "as far"), (1 / 255, "smaller")])
def test_rows_in_other_units_get_one_warning(estimator, table, factor, message, n_rows):
    X, y = table
    estimator.fit(X, y)
    with pytest.warns(UserWarning, match=message):
        one_pass(estimator, factor * X[:n_rows], y[:n_rows])
    one_pass(estimator, factor * X, y)
    estimator.set_params(warm_start=True).fit(X / factor, y)
    with pytest.warns(UserWarning, match=message):
        one_pass(estimator.set_params(warm_start=False).fit(X, y), factor * X, y)


def test_a_sentinel_or_a_blank_row_is_no_change_of_units(estimator, table):
    X, y = table
    one_pass(estimator.fit(X, y), 0 * X[:1], y[:1])
    X[:, 0] = -999_999
    assert not one_pass(estimator, X, y)._fitted_model().state.warned_of_range


@pytest.mark.parametrize(
    "model",
    [
        GatedSoftmaxClassifier(4, pretrain_steps=0),
        ConvolutionalGatedSoftmaxClassifier(4),
    ],
)
def test_a_classifier_that_has_learned_nothing_warns(model, digits):
    X, y = digits[0], digits[1] < 3
    model = clone(model).set_params(max_iter=20, random_state=0).fit(X, y)
    message = "no better than the class shares.*alpha"
    with pytest.warns(ConvergenceWarning, match=message):
        model.fit(np.ones_like(X), y)
    with pytest.warns(ConvergenceWarning, match=message):
        model.set_params(alpha=100).fit(X, y)


@pytest.mark.parametrize("n_levels", [2, 5, 12, 16, 500])
@pytest.mark.parametrize("sentinels", [(9998, 9999), (-999_999, -888_888), (-1e6, 1e6)])
def test_two_sentinels_do_not_hide_each_other(estimator, rng, n_levels, sentinels):
    X, y = rng.integers(n_levels, size=(90, 8)).astype(float), np.arange(90) % 3
    clean = clone(estimator).fit(X, y).input_scale_
    X[:2, 3] = sentinels
    assert_allclose(estimator.fit(X, y).input_scale_, clean, rtol=0.1)


def test_a_heavy_tail_and_a_second_mode_are_not_wild(rng):
    n = 2000  # All of them are in the sample that sets the fences.
    modes = np.where(rng.random(n) < 0.07, rng.uniform(100, 1000, n), rng.random(n))
    X = np.c_[rng.lognormal(0, 2, n), modes]
    model = GatedSoftmaxClassifier(2, max_iter=0).fit(X, np.arange(n) % 2)
    assert_allclose(model.input_offset_[:2], X.mean(axis=0))


def test_a_wilder_value_never_scores_as_more_normal(rng):
    X = rng.normal(size=(300, 6))
    model = MeanCovarianceAutoencoder(4, n_mean=4, random_state=0).fit(X)
    rows = np.tile(X[0], (7, 1))
    rows[:, 0] = 3, 8, 25, 30, 100, 1e6, 1e300
    assert (np.diff(model.score_samples(rows)) <= 0).all()


@pytest.mark.parametrize("size", [1, 5000])
def test_a_column_that_is_constant_in_the_first_batch_is_learned_later(rng, size):
    X = np.c_[rng.integers(100_000, size=(6000, 3)), np.zeros(6000)]
    y = (rng.random(6000) < 0.1) & (np.arange(6000) >= 50)
    X[y, 3] = size * rng.uniform(0.5, 1, y.sum())
    model = GatedSoftmaxClassifier(20, random_state=0)
    for rows in np.split(np.arange(6000), 120):
        model.partial_fit(X[rows], y[rows], classes=[False, True])
    assert model.predict(X[y]).mean() > 0.95


def test_a_sparse_column_has_no_wild_value_for_having_a_tiny_one(rng):
    X = np.c_[rng.normal(0, 100, (200, 2)), np.zeros(200)]
    X[:2, 2] = 1e-4, 0.9
    model = GatedSoftmaxClassifier(2, max_iter=0).fit(X, np.arange(200) % 2)
    assert_allclose(model.input_offset_[:3], X.mean(axis=0))
