"""GatedSoftmaxClassifierCV: what it learns, which fits it runs, and what it refuses."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn import config_context
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
)
from skgated._data.frames import read_frame
from skgated._estimators import base_search
from skgated._search import race
from skgated._search.folds import Folds

pytestmark = pytest.mark.filterwarnings(
    "ignore:GatedSoftmaxClassifier predicts its own training rows no better"
)


def search(param_grid=None, *, settings=(), **params):
    estimator = GatedSoftmaxClassifier(4, max_iter=8).set_params(**dict(settings))
    params = {"cv": 3, "random_state": 0} | params
    return GatedSoftmaxClassifierCV(estimator, param_grid=param_grid or {}, **params)


@pytest.fixture
def splits_used(monkeypatch):
    """The training and validation rows of each fit, in order."""
    used, fit = [], Folds.fit

    def record(folds, model, split):
        used.append(folds.splits[split])
        fit(folds, model, split)

    monkeypatch.setattr(Folds, "fit", record)
    return used


@pytest.fixture
def slow_fits(monkeypatch):
    """Make each fit take 100 seconds, or its `max_time`, on a clock of its own."""
    clock, fit = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now), Folds.fit

    def take_time(folds, model, split):
        clock.now += min(100, model.max_time)
        fit(folds, model, split)

    monkeypatch.setattr(Folds, "fit", take_time)
    for module in race, base_search:
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture(scope="module")
def noisy():
    X, y = make_classification(2400, 12, n_informative=5, flip_y=0.2, random_state=0)
    return X[:400], y[:400], X[400:], y[400:]


def test_with_no_grid_it_beats_the_single_model_and_its_own_members(rng):
    X = rng.normal(size=(2400, 4))
    y = np.sin(4 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=2400) > 0
    X, y, X_test, y_test = X[:600], y[:600], X[600:], y[600:]
    model = GatedSoftmaxClassifierCV(cv=2, random_state=0).fit(X, y)
    single = GatedSoftmaxClassifier(random_state=0).fit(X, y)
    ours, *others = (
        log_loss(y_test, m.predict_proba(X_test))
        for m in (model, single, *model.estimators_)
    )
    assert ours < others[0]
    assert ours < np.mean(others[1:])
    results = pd.DataFrame(model.cv_results_)
    for name in [
        "n_hidden",
        "n_factors",
        "alpha",
        "sparsity",
        "n_bins",
        "corruption_level",
    ]:
        assert len(set(results[f"param_{name}"])) > 1, name


def test_over_confident_models_are_calibrated(noisy):
    X, y, X_test, y_test = noisy
    reckless = {"n_hidden": 16, "sparsity": 0, "alpha": 0, "corruption": None}
    model = search(settings=reckless | {"max_iter": 100}).fit(X, y)
    proba = model.predict_proba(X_test)
    assert model.estimator_weights_.sum() < 0.5
    plain = np.mean([m.predict_proba(X_test) for m in model.estimators_], axis=0)
    assert log_loss(y_test, proba) < 0.9 * log_loss(y_test, plain)


def test_public_attributes_give_the_predictions(table):
    X, y = table
    model = search({"n_hidden": [2, 6]}).fit(X, y)
    members = [m.predict_log_proba(X) for m in model.estimators_]
    expected = softmax(np.tensordot(model.estimator_weights_, members, 1), axis=1)
    assert_allclose(model.predict_proba(X), expected)
    assert model.cv_results_["weight"].sum() == pytest.approx(
        model.estimator_weights_.sum()
    )


def test_poor_candidates_are_dropped_after_one_split(people, splits_used):
    grid = {"learning_rate_init": [1e-9, 1e-8, 1e-7, 0.02, 0.03, 0.04]}
    model = search(grid, cv=5, settings={"max_iter": 2}).fit(*people)
    results = pd.DataFrame(model.cv_results_)
    assert results.n_splits.tolist() == [1, 1, 1, 5, 5, 5]
    assert len(splits_used) == results.n_splits.sum()
    assert results.weight[:3].sum() == 0
    assert results.rank_test_score[:3].min() == 4
    assert results.rank_test_score[model.best_index_] == 1
    assert model.best_params_ == results.params[model.best_index_]
    assert model.best_score_ == results.mean_test_score.max()


def test_its_own_grid_leaves_the_users_settings_alone(table):
    model = search("auto", cv=2, settings={"n_bins": 3, "max_iter": 2}).fit(*table)
    assert {(m.n_hidden, m.n_bins, m.max_iter) for m in model.estimators_} == {
        (4, 3, 2)
    }
    assert len(model.cv_results_["params"]) > 2


@pytest.mark.parametrize("settings", [{"solver": "sgd"}, {"sparsity": 0}])
def test_its_own_grid_adds_no_sparsity_to_a_model_without(table, settings):
    model = search("auto", cv=2, settings=settings | {"max_iter": 2}).fit(*table)
    assert len(model.cv_results_["params"]) > 3
    assert {m.resolved_params_["sparsity"] for m in model.estimators_} == {0}


@pytest.mark.parametrize(
    "estimator",
    [
        GatedSoftmaxClassifier(8, max_iter=8, pretrain_steps=10),
        GatedSoftmaxClassifier(8, solver="lbfgs", max_iter=20, tol=None),
        ConvolutionalGatedSoftmaxClassifier(12, image_shape=(8, 8), max_iter=8),
    ],
    ids=["pixels", "lbfgs", "convolutional"],
)
def test_its_own_grid_serves_other_data_and_estimators(estimator, digits):
    X, y, X_test, y_test = digits
    model = GatedSoftmaxClassifierCV(estimator, cv=2, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) > 0.8
    assert np.isfinite(model.cv_results_["mean_test_score"]).all()


def test_stacks_of_images_keep_their_shape(digits):
    X, y = digits[0][:200].reshape(-1, 8, 8), digits[1][:200]
    estimator = ConvolutionalGatedSoftmaxClassifier(4, max_iter=10, random_state=0)
    model = GatedSoftmaxClassifierCV(estimator, param_grid={}, cv=2).fit(X, y)
    assert_allclose(model.predict_proba(X), model.predict_proba(X.reshape(-1, 64)))
    with pytest.raises(ValueError, match="shape"):
        model.predict(X.reshape(-1, 4, 16))


def test_a_frame_is_read_once_and_its_fold_models_take_frames(people, monkeypatch):
    (X, y), calls = people, []
    monkeypatch.setattr(
        "skgated._estimators.validation.read_frame",
        lambda *args, **kwargs: calls.append(1) or read_frame(*args, **kwargs),
    )
    model = search({"n_bins": [None, 4]}).fit(X, y)
    assert len(calls) == 1
    assert_array_equal(model.feature_names_in_, X.columns)
    assert all(m.score(X, y) > 0.98 for m in (model, *model.estimators_))


def test_a_fold_model_knows_nothing_of_its_validation_rows(people):
    X, y = people
    cv = [(np.arange(400), np.arange(400, 600))]
    changed = X.copy()
    changed.loc[400:, ["income", "town"]] = [1e5, "hamlet"]
    first, second = (search(cv=cv).fit(a, y).estimators_[0] for a in (X, changed))
    assert_array_equal(first.input_names_, second.input_names_)
    assert_allclose(first.predict_proba(X), second.predict_proba(X))


def test_a_column_may_be_empty_in_one_fold(people):
    X, y = people
    first_rows = np.arange(600) < 30
    X = X.assign(
        bonus=np.where(first_rows, X.income, np.nan),
        note=np.where(first_rows, "a", None),
    )
    assert search(cv=KFold(3)).fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_stay_together(table, splits_used, cv):
    groups = np.array(list("abcdefghi")).repeat(10)
    search(cv=cv).fit(*table, groups=groups)
    assert len(splits_used) == 3
    for training, validation in splits_used:
        assert not set(groups[training]) & set(groups[validation])


def test_groups_and_weights_are_routed_through_a_pipeline(table, splits_used):
    groups, weight = np.arange(90) // 30, np.arange(90.0)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = make_pipeline(scaler, search().set_fit_request(sample_weight=True))
        model.fit(*table, groups=groups, sample_weight=weight)
    assert sorted(rows[0] for _, rows in splits_used) == [1, 30, 60]


def test_any_splitter_is_followed(table, splits_used):
    search(cv=TimeSeriesSplit(2)).fit(*table)
    assert [(a[-1], b[0], b[-1]) for a, b in splits_used] == [
        (29, 30, 59),
        (59, 60, 89),
    ]


def test_rows_without_weight_have_no_say(table):
    (X, y), weight = table, np.arange(90) >= 30
    wrong = np.where(weight, y, (y + 1) % 3)
    first, second = (search().fit(X, a, weight).predict_proba(X) for a in (y, wrong))
    assert_allclose(first, second)


def test_sample_weights_move_the_calibrated_probabilities(noisy):
    X, y, X_test, _ = noisy
    plain, weighted = (
        search().fit(X, y, weight).predict_proba(X_test)[:, 1].mean()
        for weight in (None, 1 + 4 * y)
    )
    assert weighted > plain + 0.15


@pytest.mark.parametrize("n_rare", [1, 2])
@pytest.mark.parametrize("cv", [5, KFold(3)])
def test_a_class_of_very_few_rows_is_learned(table, n_rare, cv):
    X, y = table[0].copy(), table[1].copy()
    X[:n_rare], y[:n_rare] = 15, 7
    model = search(cv=cv, settings={"max_iter": 40}).fit(X, y)
    assert_array_equal(model.classes_, [0, 1, 2, 7])
    assert_array_equal(model.predict(X[:n_rare]), 7)


def test_a_class_that_appears_late_is_not_vetoed_by_early_splits(table):
    X, y = table[0].copy(), table[1].copy()
    X[-15:, 7], y[-15:] = 20, 7
    model = search(cv=TimeSeriesSplit(4), settings={"max_iter": 40}).fit(X, y)
    assert_array_equal(model.predict(X[-15:]), 7)


def test_splits_that_cannot_be_scored_are_left_out(people):
    X, y = people[0], people[1].astype(int)
    y[-2:], grid = 2, {"learning_rate_init": [1e-9, 0.02]}

    def scorer(model, X, y):
        return -log_loss(y, model.predict_proba(X))

    with pytest.warns(UserWarning, match="no score on 1 of 3 splits"):
        model = search(grid, scoring=scorer).fit(X, y)
    assert model.best_params_ == {"learning_rate_init": 0.02}
    assert -0.3 < model.best_score_ < 0


def test_a_scorer_gets_sample_weights_if_it_takes_them(table):
    def total(model, X, y, sample_weight):
        return sample_weight.sum()

    assert search(scoring=total).fit(*table, np.full(90, 2)).best_score_ == 60
    with pytest.warns(UserWarning, match="unweighted"):
        search(scoring=lambda model, X, y: 1).fit(*table, np.full(90, 2))


def test_a_scorer_ranks_the_candidates_and_sees_the_users_frame(people):
    def smallest(model, X, y):
        assert isinstance(X, pd.DataFrame)
        return model.score(X, y) - model.n_hidden

    model = search({"n_hidden": [8, 2, 4]}, scoring=smallest, cv=2).fit(*people)
    assert model.best_params_ == {"n_hidden": 2}
    assert search(scoring="roc_auc", cv=2).fit(*people).best_score_ > 0.99


@pytest.mark.parametrize("form", [np.ndarray.tolist, sparse.csr_array, pd.DataFrame])
def test_a_scorer_gets_the_validation_rows_in_any_form(table, form):
    X, y = table
    scores = [
        search(scoring="neg_log_loss").fit(a, y).best_score_ for a in (X, form(X))
    ]
    assert_allclose(*scores, rtol=1e-4)


def test_jobs_change_no_result(table):
    first, second = (
        search({"n_hidden": [2, 4]}, n_jobs=n).fit(*table).predict_proba(table[0])
        for n in (None, 2)
    )
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("max_time", [5000, 1400, 600, 250])
def test_a_time_limit_is_used_and_kept(table, slow_fits, max_time):
    grid = {"n_hidden": [2, 3, 4, 5, 6, 7, 8]}
    model = search(grid, cv=5, max_time=max_time).fit(*table)
    assert slow_fits.now <= max_time
    assert model.cv_results_["n_splits"][model.best_index_] == 5
    assert slow_fits.now >= min(2000, 0.6 * max_time)  # 7 + 4 + 3 * 3 fits at most.


def test_a_time_limit_that_leaves_splits_out_gives_a_warning(table, slow_fits):
    with pytest.warns(ConvergenceWarning) as caught:
        search(max_time=1e-4).fit(*table)
    assert sum("after 1 of 3 splits" in str(w.message) for w in caught) == 1


def test_progress_is_shown_only_on_request(table, capsys):
    search().fit(*table)
    assert capsys.readouterr().out == ""
    search(verbose=1).fit(*table)
    assert "on 3 of 3 splits" in capsys.readouterr().out


def test_a_candidate_that_fails_is_reported_and_left_out(table):
    grid = [{"solver": ["lbfgs"], "sparsity": [1]}, {}]
    with pytest.warns(FitFailedWarning, match="need minibatches"):
        model = search(grid).fit(*table)
    assert model.best_params_ == {}
    assert model.cv_results_["rank_test_score"].tolist() == [2, 1]


def test_a_warning_of_every_fold_is_given_once(table):
    with pytest.warns(ConvergenceWarning, match="still improving") as caught:
        search(settings={"solver": "lbfgs", "max_iter": 2}).fit(*table)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("params", "groups", "message"),
    [
        ({"param_grid": []}, None, "param_grid is empty"),
        ({"param_grid": {"n_hiden": [2]}}, None, "n_hiden"),
        ({"param_grid": {"n_hidden": [0, 2]}}, None, "'n_hidden' parameter"),
        ({"param_grid": {"categorical_features": [None]}}, None, "read only once"),
        ({"param_grid": {"solver": ["cg"], "average": [True]}}, None, "minibatches"),
        ({"estimator": StandardScaler()}, None, "'estimator' parameter"),
        ({"scoring": lambda model, X, y: np.nan}, None, "no score on 3 of 3"),
        ({}, np.zeros(90), "only one group"),
        ({}, np.zeros(5), "inconsistent numbers"),
        ({}, np.arange(90) % 3, "No split"),
    ],
)
def test_refusals_name_the_cause_and_keep_the_model(table, params, groups, message):
    X, y = table
    model = search(settings={"max_iter": 1}).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, y, groups=groups)
    assert_array_equal(model.predict_proba(X), before)


def test_it_is_stored_with_only_public_classes(people):
    X, y = people
    model = search({"n_bins": [None, 4]}, cv=2).fit(X, y)
    trusted = ["skgated.GatedSoftmaxClassifier", "skgated.GatedSoftmaxClassifierCV"]
    for loaded in (
        pickle.loads(pickle.dumps(model)),
        skops.io.loads(skops.io.dumps(model), trusted=trusted),
    ):
        assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert loaded.best_params_ == model.best_params_
