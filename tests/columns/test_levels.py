"""Columns with hundreds of categories."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss

from skgated import GatedSoftmaxClassifier, MeanCovarianceAutoencoder
from skgated._data import table


@pytest.fixture
def model():
    return GatedSoftmaxClassifier(8, max_iter=10, random_state=0)


def shops(rng, level):
    names = np.char.add("shop ", level.astype(str))
    return pd.DataFrame({"shop": names, "x": rng.normal(size=len(level))})


@pytest.mark.parametrize("n_classes", [2, 5, 20])
@pytest.mark.parametrize("n_levels", [64, 65, 600])
def test_every_level_is_learned(model, rng, n_levels, n_classes):
    level = rng.integers(n_levels, size=8000)
    X, y = shops(rng, level), rng.integers(n_classes, size=n_levels)[level]
    model.set_params(n_hidden="auto", max_iter=20).fit(X[:7000], y[:7000])
    assert model.score(X[7000:], y[7000:]) > 0.95


def test_the_inputs_do_not_grow_with_the_levels(model, rng):
    tables = (shops(rng, np.arange(10_000) % n) for n in (100, 1000))
    model.set_params(max_iter=1)
    assert len({len(model.fit(X, X.x > 0).input_names_) for X in tables}) == 1


@pytest.mark.parametrize("n_copies", [1, 3])
def test_levels_that_say_nothing_are_not_memorised(model, rng, n_copies):
    X, y = shops(rng, rng.integers(600, size=4000)), rng.integers(2, size=4000)
    model.fit(pd.concat([X[:2000]] * n_copies), np.tile(y[:2000], n_copies))
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < np.log(2) + 0.02


def test_a_rare_level_says_less_than_a_common_one(model, rng):
    level = np.r_[rng.integers(300, size=6000), [300] * 2, [301] * 40]
    y = rng.random(len(level)) < np.r_[rng.beta(2, 2, 300), 1, 1][level]
    model.fit(shops(rng, level), y)
    asked = pd.DataFrame({"shop": ["new", "shop 300", "shop 301"], "x": 0.0})
    unseen, rare, common = model.predict_proba(asked)[:, 1]
    assert abs(unseen - 0.5) < 0.15
    assert unseen < rare < common - 0.1


@pytest.mark.filterwarnings("ignore:.*no better than the class shares")
def test_weights_count_as_repeated_rows(model, rng):
    X, y = shops(rng, np.arange(600) % 100), rng.integers(2, size=600)
    counts = rng.integers(1, 5, 600)
    model.set_params(solver="lbfgs", alpha=0.01, max_iter=5, tol=None, n_bins=None)
    expected = model.fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    expected = expected.predict_proba(X)
    assert_allclose(model.fit(X, y, counts).predict_proba(X), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["rows", "counts by class", "one row each"])
@pytest.mark.parametrize("n_levels", [30, 300])
def test_a_level_whose_rows_are_all_equal_is_learned(model, rng, n_levels, form):
    X = pd.DataFrame({"shop": [f"s{i}" for i in range(n_levels)] * 2})
    X["region"] = X.shop.str[-1]
    y, is_good = np.repeat([False, True], n_levels), rng.random(n_levels) < 0.5
    counts = np.where(np.tile(is_good, 2) == y, 18, 2)
    if form == "rows":
        model.fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    elif form == "counts by class":
        model.set_params(max_iter=50).fit(X, y, counts)
    else:
        X = X[["shop"]][:n_levels]
        model.set_params(max_iter=50).fit(X, is_good, np.full(n_levels, 20))
    assert_array_equal(model.predict(X[:n_levels]), is_good)


def test_oversampled_identifiers_are_not_trusted(model, rng):
    X = shops(rng, np.arange(3000))
    y = X.x + 0.3 * rng.normal(size=3000) > 1.3
    rows = np.arange(2000).repeat(np.where(y[:2000], 9, 2))
    model.fit(X.loc[rows], y[rows])
    assert model.predict(X[2000:])[y[2000:]].mean() > 0.8


def test_without_labels_the_commonest_levels_get_an_input():
    codes = np.repeat(np.arange(300), np.where(np.arange(300) < 255, 7, 6))[:, None]
    model = MeanCovarianceAutoencoder(4, categorical_features=[0], max_iter=5)
    names = model.set_params(random_state=0).fit(codes).input_names_
    assert names.tolist() == [*(f"x0={i}" for i in range(255)), "x0 other"]


def test_a_class_weight_makes_no_level_of_an_identifier(model, rng):
    X, y = shops(rng, np.arange(1000))[["shop"]], np.arange(1000) % 20 == 0
    with pytest.warns(UserWarning, match="no better than the class shares"):
        model.set_params(class_weight="balanced").fit(X, y)
    assert list(model.input_names_) == ["shop other"]


def test_training_on_does_not_show_a_row_its_own_label(model, rng):
    X, y = shops(rng, rng.integers(600, size=4000)), rng.integers(2, size=4000)
    X["x"] = X.x.astype(str)
    model.set_params(warm_start=True).fit(X[:2000], y[:2000]).fit(X[:2000], y[:2000])
    assert log_loss(y[2000:], model.predict_proba(X[2000:])) < np.log(2) + 0.02


def test_validation_rows_read_all_folds(model, rng):
    level = rng.integers(200, size=2000)
    X, y = shops(rng, level), level % 2
    model.fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    expected = log_loss(y[1::2], model.predict_proba(X[1::2]))
    assert_allclose(-model.validation_scores_[-1], expected, rtol=1e-4)


def test_rows_are_hashed_no_more_often_for_more_columns(rng, monkeypatch):
    hashed, hash_rows = [], table._hash_dense

    def counted(X):
        hashed[-1] += X.shape[0]
        return hash_rows(X)

    monkeypatch.setattr(table, "_hash_dense", counted)
    for n_columns in 2, 8:
        hashed.append(0)
        X = pd.DataFrame(rng.integers(400, size=(2000, n_columns))).astype("category")
        GatedSoftmaxClassifier(4, max_iter=0, random_state=0).fit(
            X, np.arange(2000) % 2
        )
    assert hashed[0] == hashed[1] > 0
