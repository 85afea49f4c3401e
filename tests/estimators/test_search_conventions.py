"""GatedSoftmaxClassifierCV among scikit-learn's scorers, routing and threads."""

import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning, UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, log_loss, make_scorer
from sklearn.model_selection import GroupKFold, cross_validate

from skgated import GatedSoftmaxClassifier, GatedSoftmaxClassifierCV
from skgated._search.folds import Folds

WEIGHT = np.linspace(0.5, 2, 90)


def search(**params):
    estimator = GatedSoftmaxClassifier(4, max_iter=8)
    params = {"cv": 3, "param_grid": {}, "random_state": 0} | params
    return GatedSoftmaxClassifierCV(estimator, **params)


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Folds, "fit", lambda *_: pytest.fail("It began to train."))


def test_copies_of_rows_do_not_reward_memorising(rng):
    X = rng.normal(size=(2200, 10))
    y = X[:, 0] + 1.5 * rng.normal(size=2200) > 0
    model = GatedSoftmaxClassifierCV(random_state=0).fit(
        X[:200].repeat(4, 0), y[:200].repeat(4)
    )
    loss = log_loss(y[200:], model.predict_proba(X[200:]))
    assert loss < 0.68
    assert -model.best_score_ == pytest.approx(loss, abs=0.08)


def test_a_table_of_a_few_flags_is_learned_with_confidence(rng):
    X = rng.integers(2, size=(1000, 5))
    y = X[:, :3].sum(axis=1) % 2
    model = GatedSoftmaxClassifierCV(param_grid={}, random_state=0).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 0.05


def test_a_search_on_a_short_wide_table_is_small(rng):
    y, X = np.arange(100) % 2, rng.normal(size=(100, 500))
    X[:, :20] += y[:, None]
    model = GatedSoftmaxClassifierCV(GatedSoftmaxClassifier(max_iter=5), random_state=0)
    assert len(pickle.dumps(model.fit(X, y))) < 10e6


def test_a_candidate_may_ignore_the_unlabelled_rows(table):
    X, y = table[0], np.where(np.arange(90) < 45, table[1], -1)
    cv = [(np.arange(30), np.arange(30, 45))]
    marked = search(cv=cv, param_grid={"unlabeled": [None]})
    marked.set_params(estimator__unlabeled=-1).fit(X, y)
    alone = search(cv=cv).fit(X[:45], y[:45])
    np.testing.assert_allclose(marked.predict_proba(X), alone.predict_proba(X))
    with pytest.raises(ValueError, match="cannot vary unlabeled"):
        marked.set_params(param_grid={"unlabeled": [0]}).fit(X, y)


def test_a_metric_without_weights_scores_without_them(table):
    scorer = make_scorer(lambda y, predicted: np.mean(y == predicted))
    with pytest.warns(UserWarning, match="unweighted"):
        model = search(scoring=scorer).fit(*table, WEIGHT)
    assert 90 * model.best_score_ == pytest.approx(round(90 * model.best_score_))
    assert model.best_score_ > 0.4


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("is_requested", [True, False])
def test_a_scorer_gets_the_weights_if_it_requests_them(table, is_requested):
    def total(y, predicted, sample_weight=None):
        return len(y) if sample_weight is None else sample_weight.sum()

    scorer = make_scorer(total).set_score_request(sample_weight=is_requested)
    model = search(scoring=scorer).fit(*table, sample_weight=WEIGHT)
    assert 3 * model.best_score_ == pytest.approx(WEIGHT.sum() if is_requested else 90)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    "form", [np.array, list, lambda a: pd.Series(a, -np.arange(90))]
)
def test_other_metadata_reaches_the_scorer_by_row(table, form):
    def matches(y, predicted, label, bonus):
        return np.mean(y == np.asarray(label)) + bonus

    scorer = make_scorer(matches).set_score_request(label=True, bonus="extra")
    model = search(scoring=scorer, cv=GroupKFold(2))
    params = {"label": form(table[1]), "extra": 2, "groups": np.arange(90) % 5}
    results = cross_validate(model, *table, cv=2, params=params, return_estimator=True)
    assert [m.best_score_ for m in results["estimator"]] == [3, 3]


@pytest.mark.usefixtures("no_training")
def test_metadata_that_nothing_takes_is_refused(table):
    with pytest.raises(ValueError, match="only metadata routing"):
        search().fit(*table, amount=WEIGHT)
    with config_context(enable_metadata_routing=True):
        with pytest.raises(TypeError, match="amount"):
            search().fit(*table, amount=WEIGHT)
        undecided = make_scorer(accuracy_score).set_score_request(sample_weight=None)
        with pytest.raises(UnsetMetadataPassedError):
            search(scoring=undecided).fit(*table, WEIGHT)


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize("scoring", ["f1", "roc_auc", "neg_mean_squared_error"])
def test_a_metric_that_cannot_score_the_labels_is_refused_at_once(table, scoring):
    with pytest.raises(ValueError, match="no score on 3 of 3 splits"):
        search(scoring=scoring).fit(table[0], np.array([*"abc"])[table[1]])


@pytest.mark.usefixtures("no_training")
def test_a_metric_in_place_of_a_scorer_is_refused_at_once(table):
    with pytest.raises(ValueError, match="make_scorer"):
        search(scoring=lambda y, predicted: 1.0).fit(*table)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_probabilities_are_scored_on_folds_that_lack_a_class(table, scoring):
    model = search(scoring=scoring).fit(table[0], np.r_[7, table[1][1:]])
    assert all(model.cv_results_[f"split{i}_test_score"] < 0 for i in range(3))


def test_groups_allow_classes_of_fewer_rows_than_folds(table):
    y, groups = np.arange(40) // 4, np.arange(40) % 8
    assert search(cv=5).fit(table[0][:40], y, groups=groups).n_splits_ == 5


def test_threads_leave_the_warning_filters_alone(table):
    model = search(param_grid={"n_hidden": [2, 3, 4]}, cv=6, n_jobs=3)
    model.set_params(estimator__solver="lbfgs", estimator__max_iter=2)
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with joblib.parallel_config(backend="threading"):
            model.fit(*table)
        assert warnings.filters == before
        warnings.warn("the user's own", stacklevel=1)
    assert [w.category for w in caught] == [ConvergenceWarning, UserWarning]
