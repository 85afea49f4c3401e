"""Dilation in the convolutional classifier, and its ridge start."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import Ridge

from skgated import ConvolutionalGatedSoftmaxClassifier as Classifier
from skgated import GatedSoftmaxClassifierCV
from skgated._data.dataset import Batch
from skgated._models import ridge_start
from skgated._utils.patch_grid import Grid


def waves(n, seed, length=64):
    """Noisy slow waves of any phase, whose class is their period."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 2
    phase = np.arange(length) / np.where(y, 20, 30)[:, None] + rng.random((n, 1))
    return np.sin(2 * np.pi * phase) + rng.normal(0, 0.7, phase.shape), y


@pytest.fixture(scope="module")
def fitted():
    return Classifier(random_state=0).fit(*waves(30, 0))


def test_dilated_patches_share_their_centre_and_repeat_the_edge():
    patches = Grid.of((7,), None, 3, 2, dilation=(1, 2, 4)).patches()
    expected = [
        [0, 1, 2, 0, 1, 3, 0, 1, 5],
        [2, 3, 4, 1, 3, 5, 0, 3, 6],
        [4, 5, 6, 3, 5, 6, 1, 5, 6],
    ]
    assert_array_equal(patches, expected)


@pytest.mark.parametrize(
    ("shape", "params", "expected"),
    [
        ((16,), {}, (1,)),
        ((17,), {}, (1, 2)),
        ((65, 2), {"channel_axis": -1}, (1, 2, 4, 8)),
        ((65,), {"patch_size": 5}, (1, 2, 4, 8, 16)),
        ((65,), {"patch_size": 5, "dilation": 3}, (3,)),
        ((20, 20), {}, (1,)),
        ((20, 20), {"dilation": [1, 2]}, (1, 2)),
    ],
)
def test_which_dilations_are_used(shape, params, expected):
    X = np.random.default_rng(0).normal(size=(4, *shape))
    model = Classifier(2, n_factors=2, max_iter=1, **params).fit(X, [0, 1, 0, 1])
    assert model.dilations_ == expected
    assert model.filters_.reshape(-1, *model.patch_shape_).shape[0] == 2


@pytest.mark.parametrize("dilation", [(), (1, 0), (1.5,)])
def test_bad_dilations_are_named(dilation):
    with pytest.raises(ValueError, match="dilation must hold positive integers"):
        Classifier(dilation=dilation).fit(*waves(4, 0))


def test_a_few_dozen_signals_are_enough(fitted):
    undilated = Classifier(patch_size=3, dilation=1, init="random", random_state=0).fit(
        *waves(30, 0)
    )
    assert fitted.score(*waves(200, 1)) > 0.95 > undilated.score(*waves(200, 1)) + 0.1


def test_evidence_adds_up_to_the_log_odds(fitted):
    X, _ = waves(5, 1)
    total = fitted.evidence(X, 1).sum(axis=1) + np.diff(fitted.class_bias_)
    assert_allclose(total, fitted.decision_function(X), atol=1e-6)
    assert abs(np.diff(fitted.class_bias_)) < 0.1  # So the map tells the whole story.


def test_partial_fit_keeps_what_the_start_found(fitted):
    model = pickle.loads(pickle.dumps(fitted)).partial_fit(*waves(8, 2))
    assert model.score(*waves(200, 1)) > 0.95


def test_partial_fit_learns_what_the_start_has_not_seen(fitted):
    model, (X, _) = pickle.loads(pickle.dumps(fitted)), waves(120, 2)
    y = np.arange(120) // 2 % 2
    X = np.where(y[:, None], X / 2, 0) + np.sin(np.arange(64) * (2 - y[:, None] / 2))
    before = model.score(X[48:], y[48:])
    for rows in np.split(np.arange(48), 3):
        model.partial_fit(X[rows], y[rows], sample_weight=rows % 3)
    assert model.score(X[48:], y[48:]) > 0.9 > before + 0.2
    assert model.score(*waves(200, 1)) > 0.9


def test_a_warm_start_solves_for_the_new_rows(fitted):
    model, (X, y) = pickle.loads(pickle.dumps(fitted)), waves(200, 2)
    model.set_params(warm_start=True).fit(X[:30], 1 - y[:30])
    assert model.hidden_bias_.shape == (2, 1024)
    assert model.score(X[30:], 1 - y[30:]) > 0.95


def test_repeated_rows_do_not_inflate_the_confidence():
    X, y = waves(20, 0)
    X, new = X + np.random.default_rng(1).normal(0, 2, X.shape), waves(50, 1)[0]
    once, twice = (
        Classifier(batch_size=40, random_state=0).fit(
            np.repeat(X, n, 0), np.repeat(y, n)
        )
        for n in (1, 2)
    )
    assert_allclose(twice.predict_proba(new), once.predict_proba(new), atol=1e-3)


def test_streams_learn_their_filters_and_no_other_setting_chooses_the_start():
    X, y = waves(30, 0)
    stream = Classifier().partial_fit(X, y, classes=[0, 1])
    for model in stream, Classifier(init="random", max_iter=1).fit(X, y):
        assert model.hidden_factors_.shape == (64, 64)
    for params in {"alpha": 1e-3}, {"max_iter": 2}, {"warm_start": True}:
        assert Classifier(**params).fit(X, y).resolved_params_["init"] == "ridge"


def test_rows_without_weight_do_not_count(fitted):
    X, y = waves(40, 0)
    model = clone(fitted).fit(np.r_[X, X], np.r_[y, 1 - y], np.repeat([1, 0], 40))
    assert model.score(*waves(200, 1)) > 0.95


def test_flat_signals_give_the_class_shares():
    model = Classifier(random_state=0).fit(np.ones((8, 20)), [0, 1] * 4)
    assert_allclose(model.predict_proba(np.ones((1, 20))), 0.5, atol=0.05)


def test_the_ridge_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(ridge_start, "_PENALTIES", np.array([0.3]))
    rng = np.random.default_rng(0)
    H, y, weight = rng.normal(size=(12, 30)), np.arange(12) % 3, rng.random(12) + 0.5
    features = H.copy()
    _, scale = ridge_start._standardize(features, weight / weight.sum())
    coefficients, bias = ridge_start._ridge(features, Batch(H, y, weight), 3, 1.0)
    standard = H / np.sqrt(np.diag(np.cov(H.T, aweights=weight, ddof=0)))
    ridge = Ridge(0.3 * 30 / 12).fit(standard, np.eye(3)[y], weight / weight.sum())
    centred = H - np.average(H, axis=0, weights=weight)
    slopes = (centred / scale @ coefficients.T + bias) / ridge.predict(standard)
    assert_allclose(slopes, slopes[0, 0])
    assert slopes[0, 0] >= 1


def test_the_search_tries_the_ridge_start():
    search = GatedSoftmaxClassifierCV(Classifier(), cv=2, random_state=0)
    results = search.fit(*waves(12, 0, 17)).cv_results_
    assert set(results["param_init"]) == {"ridge", "random"}


def test_recordings_of_unequal_length_are_sent_to_the_patch_encoder():
    with pytest.raises(ValueError, match="PatchEncoder with pooling"):
        Classifier().fit([np.zeros(30), np.zeros(31)], [0, 1])


@pytest.mark.parametrize("seed", range(4))
def test_a_few_random_units_under_a_low_penalty_do_not_collapse(seed):
    X, y = waves(60, 0)
    X = X.cumsum(axis=1)  # Smooth signals give nearly collinear features.
    assert Classifier(12, alpha=1e-8, random_state=seed).fit(X, y).score(X, y) > 0.9
