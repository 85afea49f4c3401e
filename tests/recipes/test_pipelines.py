"""What the defaults learn behind ordinary steps, and beside useless columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.utils import shuffle

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedOutlierDetector,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)

CLASSIFIER = GatedSoftmaxClassifier(random_state=0)
SMALL = {"max_iter": 10, "random_state": 0}


def accuracy(model, X, y):
    half = len(y) // 2
    return clone(model).fit(X[:half], y[:half]).score(X[half:], y[half:])


def with_readout(encoder):
    return make_pipeline(encoder, StandardScaler(), LogisticRegression(max_iter=1000))


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
def test_a_scaler_changes_no_prediction(scaler, digits):
    for X, y in digits[:2], load_wine(return_X_y=True):
        model = GatedSoftmaxClassifier(16, pretrain_steps=0, **SMALL)
        raw = clone(model).fit(X, y).predict_proba(X)
        scaled = make_pipeline(scaler, model).fit(X, y).predict_proba(X)
        assert_allclose(scaled, raw, atol=0.01)


def test_one_hot_codes_do_as_well_as_categories(rng):
    X = pd.DataFrame({"a": rng.normal(size=2000), "b": rng.lognormal(0, 2, 2000)})
    X["town"] = rng.choice(list("pqrstu"), 2000)
    y = (np.log(X.b) + X.a > 0) ^ X.town.isin(list("pq"))
    steps = make_column_transformer(
        (StandardScaler(), ["a", "b"]), (OneHotEncoder(), ["town"])
    )
    assert accuracy(make_pipeline(steps, CLASSIFIER), X, y) > 0.95
    assert accuracy(CLASSIFIER, X, y) > 0.95


@pytest.mark.parametrize("width", [12, 31, 63, 199, 256, 999])
@pytest.mark.parametrize("values", ["numbers", "flags", "rare flags"])
def test_one_more_column_causes_no_jump_in_a_table(rng, width, values):
    X = rng.random((2000, width + 1))
    X = {"flags": 0.3, "rare flags": 0.04}[values] > X if values != "numbers" else X
    y = X[:, :8].sum(axis=1) > {"numbers": 4, "flags": 2, "rare flags": 0}[values]
    model = clone(CLASSIFIER).set_params(max_iter=15)
    scores = [accuracy(model, Z, y) for Z in (X[:, :width], X)]
    scores.append(accuracy(model, np.c_[X[:, :width], np.ones(2000)], y))
    assert min(scores) > 0.8
    assert np.ptp(scores) < 0.04


@pytest.mark.parametrize("width", [127, 199, 999])
def test_one_more_column_causes_no_jump_in_text(rng, width):
    y, topics = np.arange(3000) % 3, rng.lognormal(0, 0.7, (3, width + 1))
    topics /= np.arange(10, width + 11)
    X = sparse.csr_array(rng.poisson(min(10, width / 25) * topics[y] / topics[0].sum()))
    scores = [accuracy(CLASSIFIER, Z, y) for Z in (X[:, :width], X)]
    # Smaller values give the rival ten times its usual penalty.
    assert min(scores) > accuracy(LogisticRegression(), X * 0.1**0.5, y) - 0.02
    assert np.ptp(scores) < 0.02


@pytest.mark.parametrize("width", [12, 31, 199])
@pytest.mark.parametrize(
    "model",
    [
        with_readout(MeanCovarianceAutoencoder(8, n_mean=32, n_bins=None, **SMALL)),
        ConvolutionalGatedSoftmaxClassifier(random_state=0),
        GatedSoftmaxClassifierCV(GatedSoftmaxClassifier(8, **SMALL), cv=2),
    ],
    ids=["autoencoder", "convolutional", "CV"],
)
def test_one_more_column_causes_no_jump_in_other_models(rng, model, width):
    y = np.arange(600) % 2
    X = rng.normal(size=(600, width + 1)) + np.outer(y, np.arange(width + 1) < 8) * 1.6
    wider = X[:, :width], X, np.c_[X[:, :width], np.ones(600)]
    scores = [accuracy(model, Z, y) for Z in wider]
    assert min(scores) > 0.85
    assert np.ptp(scores) < 0.06


@pytest.mark.parametrize("width", [12, 31, 63])
def test_one_more_column_causes_no_jump_in_outliers_or_pairs(rng, width):
    mixing = rng.normal(size=(3, width + 1))
    X = rng.normal(size=(400, 3)) @ mixing + rng.normal(0, 0.3, (400, width + 1))
    X[:, -1], is_odd = rng.normal(size=400), np.arange(400) < 20
    odd = np.where(is_odd[:, None], rng.permuted(X, axis=0), X)
    areas, scores = [], []
    for n in width, width + 1:
        detector = GatedOutlierDetector(random_state=0).fit(odd[:, :n])
        areas.append(roc_auc_score(is_odd, -detector.score_samples(odd[:, :n])))
        pairs = RelationalAutoencoder(8, n_features_x=6, random_state=0)
        scores.append(pairs.fit(X[:, :n]).score(X[:, :n]))
    assert min(areas) > 0.95
    assert min(scores) > 0.2  # A constant scores 0.
    assert np.ptp(scores) < 0.15


@pytest.mark.parametrize("n_scores", [5, 250])
def test_a_year_beside_scores_is_not_clipped(rng, n_scores):
    year = rng.integers(2018, 2024, 300)
    X = np.c_[rng.normal(size=(300, n_scores)), year]
    assert accuracy(CLASSIFIER, X, year > 2020) > 0.95
    autoencoder = MeanCovarianceAutoencoder(3, n_mean=4, n_bins=None, **SMALL).fit(X)
    assert_allclose(autoencoder.reconstruct(X)[:, -1], year, atol=10)
    detector = GatedOutlierDetector(autoencoder).fit(X)
    assert (detector.predict(np.c_[X[:20, :-1], np.full(20, 9999)]) == -1).all()


@pytest.mark.parametrize("scaler", [StandardScaler(), MinMaxScaler()], ids=repr)
@pytest.mark.parametrize("shift", [3, 1000])
def test_validation_rows_that_missed_the_scaler_are_refused(scaler, shift, rng):
    X, X_val, y, y_val = train_test_split(
        rng.normal(shift, 1, (200, 6)), np.arange(200) % 2, random_state=0
    )
    model, X = GatedSoftmaxClassifier(2, max_iter=0), scaler.fit_transform(X)
    with pytest.raises(ValueError, match=r"X_val.*transform_input"):
        model.fit(X, y, X_val=X_val, y_val=y_val)
    drifted = scaler.transform(X_val + 0.3)
    assert model.fit(X, y, X_val=drifted, y_val=y_val).validation_scores_ == []


def test_validation_rows_behind_any_scaler_are_checked():
    X, y = shuffle(*load_iris(return_X_y=True), random_state=0)
    model = GatedSoftmaxClassifier(2, max_iter=0)
    with pytest.raises(ValueError, match="X_val"):
        model.fit(RobustScaler().fit_transform(X), y, X_val=X, y_val=y)


def test_a_step_in_one_column_and_commoner_flags_are_valid_validation_rows(rng):
    X, y = (rng.random((600, 20)) < 0.004) * 1.0, np.arange(600) % 2
    X[500:] = rng.random((100, 20)) < 0.06
    X[:, 0] = np.repeat([0.25, 4.5], [500, 100]) + rng.normal(0, 0.02, 600)
    model = GatedSoftmaxClassifier(2, max_iter=0)
    assert model.fit(X[:500], y[:500], X_val=X[500:], y_val=y[500:]).n_iter_ == 0
    with pytest.raises(ValueError, match=r"(?s)X_val.*19 features.*transform_input"):
        model.fit(X, y, X_val=X[:, 1:], y_val=y)


@pytest.mark.parametrize("n_training", [500, 800, 950])
def test_later_rows_of_a_trend_are_valid_validation_rows(rng, n_training):
    X = np.arange(1000)[:, None] / 100 + rng.normal(0, [0.01, 0.3, 1], (1000, 3))
    X, y = StandardScaler().fit(X[:n_training]).transform(X), np.arange(1000) % 2
    model = GatedSoftmaxClassifier(2, max_iter=0)
    model.fit(
        X[:n_training], y[:n_training], X_val=X[n_training:], y_val=y[n_training:]
    )
    assert model.validation_scores_ == []


@pytest.mark.parametrize("width", [34, 59, 127])
def test_one_more_column_causes_no_jump_beside_rare_amounts(rng, width):
    amounts = rng.lognormal(size=(2000, width)) * (rng.random((2000, width)) < 0.03)
    X = np.c_[rng.normal(size=2000), amounts]
    for extra in np.zeros(2000), rng.normal(size=2000):
        assert accuracy(CLASSIFIER, np.c_[X, extra], np.sin(3 * X[:, 0]) > 0) > 0.95


def test_reconstruct_returns_a_frame_for_a_frame(rng):
    X = pd.DataFrame(rng.normal(size=(60, 4)), range(5, 65), list("abcd"))
    for model in MeanCovarianceAutoencoder(2), RelationalAutoencoder(2):
        result = model.set_params(max_iter=0).fit(X).reconstruct(X)
        assert result.index.equals(X.index)
        assert result.columns.equals(X.columns)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_a_missing_label_is_named(rng, missing):
    y = np.array(["yes", "no"] * 15 + [missing], object)
    with pytest.raises(ValueError, match="missing"):
        clone(CLASSIFIER).fit(rng.normal(size=(31, 2)), y)
