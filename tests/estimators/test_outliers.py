"""GatedOutlierDetector: what it flags, and how it explains that."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from skgated import (
    GatedOutlierDetector,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated._estimators import outliers
from skgated.datasets import make_shifted_dots


def brief(**params):
    autoencoder = MeanCovarianceAutoencoder(4, n_mean=4, max_iter=3)
    return GatedOutlierDetector(autoencoder, random_state=0, **params)


def related(n_rows, seed):
    """Make eight columns that follow from two hidden ones."""
    rng = np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(2, 8))
    return rng.normal(size=(n_rows, 2)) @ mixing + rng.normal(0, 0.1, (n_rows, 8))


def staff(n_rows, seed):
    rng = np.random.default_rng(seed)
    level = rng.integers(3, size=n_rows)
    X = pd.DataFrame(
        {
            "role": np.take(["intern", "engineer", "director"], level),
            "pay": 30_000 * (1 + level) + rng.normal(0, 3000, n_rows),
            "years": 8 * level + rng.uniform(0, 4, n_rows),
            "office": np.take(["hall", "shared", "own"], level),
            "desk": rng.normal(size=n_rows),
        }
    )
    return X.assign(years=X.years.mask(rng.random(n_rows) < 0.2))


def auc(detector, normal, unusual):
    scores = -detector.score_samples(np.vstack([normal, unusual]))
    return roc_auc_score(np.arange(len(scores)) >= len(normal), scores)


@pytest.fixture(scope="module")
def on_related():
    return GatedOutlierDetector(random_state=0).fit(related(1000, 1))


@pytest.fixture(scope="module")
def on_staff():
    return GatedOutlierDetector(random_state=0).fit(staff(800, 0))


def test_ordinary_values_in_a_wrong_combination_are_found(on_related):
    normal = related(500, 2)
    shuffled = np.random.default_rng(0).permuted(normal, axis=0)
    untrained = brief().set_params(estimator__max_iter=0).fit(related(1000, 1))
    forest = IsolationForest(random_state=0).fit(related(1000, 1))
    assert auc(on_related, normal, shuffled) > 0.99
    assert auc(untrained, normal, shuffled) < 0.8
    assert auc(forest, normal, shuffled) < 0.95
    assert np.mean(on_related.predict(shuffled) == -1) > 0.95
    assert np.mean(on_related.predict(normal) == -1) < 0.08


def test_the_centre_of_a_narrow_table_is_ordinary(on_related):
    assert on_related.predict(related(1000, 1).mean(axis=0, keepdims=True)) == 1


def test_a_changed_column_contributes_most(on_related):
    X, changed = related(200, 3), np.arange(200) % 8
    X[np.arange(200), changed] += 3 * X.std(axis=0)[changed]
    contributions = on_related.feature_contributions(X)
    assert np.mean(contributions.argmax(axis=1) == changed) > 0.9
    assert_allclose(contributions.sum(axis=1), -on_related.score_samples(X), atol=1e-8)


def test_outliers_among_the_training_rows_are_not_learned(monkeypatch):
    X, rng = related(1000, 1), np.random.default_rng(0)
    X[:70] = rng.permuted(X[:70], axis=0)
    trimmed = auc(GatedOutlierDetector(random_state=0).fit(X), X[70:], X[:70])
    monkeypatch.setattr(outliers, "_MAX_TRIMMED", 0)
    untrimmed = auc(GatedOutlierDetector(random_state=0).fit(X), X[70:], X[:70])
    assert 1 - trimmed < min(0.03, (1 - untrimmed) / 2)


@pytest.mark.parametrize(
    ("column", "value"), [("pay", 90_000), ("office", "own"), ("role", "pilot")]
)
def test_a_wrong_cell_of_a_frame_is_flagged_and_named(on_staff, column, value):
    interns = staff(200, 1).query("role == 'intern'")
    assert np.mean(on_staff.predict(interns) == -1) < 0.1
    wrong = interns.assign(**{column: value})
    assert np.mean(on_staff.predict(wrong) == -1) > 0.9
    contributions = on_staff.feature_contributions(wrong)
    assert wrong.columns[contributions.mean(axis=0).argmax()] == column
    assert_allclose(contributions.sum(axis=1), -on_staff.score_samples(wrong))


def test_a_missing_value_contributes_nothing(on_staff):
    X = staff(100, 2).astype(object)
    X.iloc[0], X.loc[1, "role"], X.loc[2, "pay"] = None, None, None
    assert not on_staff.feature_contributions(X)[X.isna()].any()
    assert on_staff.score_samples(X)[0] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("zoom", [1, 2])
def test_blank_constant_and_noise_images_and_a_new_digit_are_flagged(zoom):
    digits = load_digits()
    images = ndimage.zoom(digits.images, (1, zoom, zoom), order=1)
    X = np.pad(images, [(0, 0), *[(2 * zoom - 2,) * 2] * 2]).reshape(len(images), -1)
    known, new = X[digits.target != 4], X[digits.target == 4]
    detector = GatedOutlierDetector(random_state=0).fit(known[::2])
    constants = np.outer([0, 0.5, 2, 8, 16], np.ones(X.shape[1]))
    noise = np.random.default_rng(0).uniform(0, 16, (20, X.shape[1]))
    assert_array_equal(detector.predict(np.vstack([constants, noise])), -1)
    assert np.mean(detector.predict(new) == -1) > 0.8
    assert np.mean(detector.predict(known[1::2]) == -1) < 0.12


def test_pairs_that_do_not_belong_together_are_flagged():
    pairs = make_shifted_dots(2400, size=8, max_shift=1, random_state=0)
    mismatched = np.c_[pairs[:, :64], np.roll(pairs[:, 64:], 1, axis=0)]
    autoencoder = RelationalAutoencoder(24, max_iter=25)
    detector = GatedOutlierDetector(autoencoder, random_state=0)
    detector.fit(np.vstack([pairs[:1900], mismatched[1900:2000]]))
    assert auc(detector, pairs[2000:], mismatched[2000:]) > 0.98
    assert np.mean(detector.predict(mismatched[2000:]) == -1) > 0.9
    assert np.mean(detector.predict(pairs[2000:]) == -1) < 0.1
    contributions = detector.feature_contributions(mismatched[:50])
    assert not contributions[:, :64].any()
    scores = detector.score_samples(mismatched[:50])
    assert_allclose(contributions.sum(axis=1), -scores, atol=1e-4)


@pytest.mark.parametrize("contamination", [0.01, 0.2, 0.5])
def test_contamination_moves_only_the_threshold(contamination):
    X = related(400, 1)
    detector = brief(contamination=contamination)
    assert np.sum(detector.fit_predict(X) == -1) == 400 * contamination
    assert_array_equal(detector.score_samples(X), brief().fit(X).score_samples(X))


def test_rows_without_weight_are_left_out():
    X = related(300, 1)
    padded = np.vstack([X, np.full((200, 8), 50.0)])
    weighted = brief().fit(padded, sample_weight=np.arange(500) < 300)
    assert_allclose(weighted.decision_function(X), brief().fit(X).decision_function(X))


@pytest.mark.parametrize("form", [np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
def test_other_forms_of_the_rows_score_alike(form):
    X = related(200, 1)
    expected = brief().fit(X).decision_function(X)
    assert_allclose(brief().fit(form(X)).decision_function(form(X)), expected, 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_values_get_finite_scores(on_related, dtype):
    X = related(3, 2).astype(dtype)
    X[0, 0], X[1] = np.finfo(dtype).max, np.finfo(dtype).min
    assert np.isfinite(on_related.feature_contributions(X)).all()
    assert_array_equal(on_related.predict(X)[:2], -1)


def test_identical_rows_are_ordinary_and_any_other_is_not():
    detector = brief().fit(np.ones((50, 3)))
    assert_array_equal(detector.predict([[1, 1, 1], [1, 2, 1]]), [1, -1])


def test_a_failed_fit_keeps_the_detector(on_staff):
    detector, X = pickle.loads(pickle.dumps(on_staff)), staff(20, 1)
    with pytest.raises(ValueError, match="zero weight"):
        detector.fit(X[["pay"]], sample_weight=np.zeros(20))
    with pytest.raises(ValueError, match="'estimator' parameter"):
        detector.set_params(estimator=GatedSoftmaxClassifier()).fit(X)
    detector.set_params(estimator=None)
    assert_array_equal(detector.decision_function(X), on_staff.decision_function(X))


@pytest.mark.parametrize("column", ["role", "pay", "years", "office"])
@pytest.mark.parametrize("complete", [True, False])
def test_a_missing_value_does_not_make_a_row_unusual(on_staff, column, complete):
    if complete:
        on_staff = clone(on_staff).fit(staff(800, 0).dropna())
    X = staff(300, 3).dropna().assign(**{column: None})
    assert np.mean(on_staff.predict(X) == -1) < 0.1


def test_a_new_value_in_a_constant_column_is_flagged_whatever_the_units():
    X = staff(300, 0).assign(flag=0.0)
    detector = GatedOutlierDetector(random_state=0).fit(X)
    assert_array_equal(detector.predict(X.assign(flag=1.0)), -1)
    assert detector.feature_contributions(X.assign(flag=1.0)).mean(axis=0).argmax() == 5


@pytest.mark.parametrize("shape", [(60, 6), (100, 60), (200, 20)])
def test_new_ordinary_rows_are_flagged_at_the_stated_rate(shape):
    rates = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X, new = rng.normal(size=shape), rng.normal(size=(1000, shape[1]))
        detector = GatedOutlierDetector(contamination=0.1, random_state=seed)
        assert np.mean(detector.fit_predict(X) == -1) == 0.1
        rates.append(np.mean(detector.predict(new) == -1))
    assert 0.05 < np.mean(rates) < 0.14


@pytest.mark.parametrize("n_copies", [1, 3])
def test_auto_flags_at_most_a_tenth_of_rows_with_long_tails(rng, n_copies):
    X, new = rng.lognormal(size=(2, 150, 30))
    detector = GatedOutlierDetector(random_state=0).fit(X.repeat(n_copies, axis=0))
    assert 0.01 < np.mean(detector.predict(new) == -1) < 0.12


def test_a_small_tables_own_outliers_are_not_memorised(rng):
    X = rng.normal(size=(100, 3)) @ rng.normal(size=(3, 40)) + rng.normal(
        0, 0.2, (100, 40)
    )
    X[:5] = rng.permuted(X, axis=0)[:5]
    flagged = GatedOutlierDetector(contamination=0.05, random_state=0).fit_predict(X)
    assert_array_equal(np.flatnonzero(flagged == -1), range(5))
