"""scikit-learn's callbacks and metadata routing, with every gated estimator."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.base import is_classifier
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skgated import GatedSoftmaxClassifier

each_solver = pytest.mark.parametrize("solver", ["adam", "lbfgs", "cg"])
# Since scikit-learn 1.10, callbacks request metadata as estimators do.
ROUTES = hasattr(FitCallback, "get_metadata_routing")
EPOCH = ["begin epoch", "end epoch"]


class Recorder(FitCallback):
    """Notes every hook, keeps each epoch's model, and may stop the fit."""

    def __init__(self, stop_after=None):
        self.stop_after, self.events, self.models = stop_after, [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.X = X
        if context.task_name == "epoch":
            self.models.append(fitted_estimator)
        return context.task_id + 1 == self.stop_after


def whole_fit(n_epochs):
    return ["setup", "begin fit", *EPOCH * n_epochs, "end fit", "teardown"]


def needs_y(estimator):
    return hasattr(estimator, "predict")


def own_score(estimator, X, y):
    return estimator.score(X, y)


def make_monitor(scorer):
    return ScoringMonitor(**{"scoring_train" if ROUTES else "scoring": {"own": scorer}})


def epoch_scores(log):
    rows = log.train_scores if ROUTES else log.data
    return [row["own"] for row in rows if row["task_name"] == "epoch"]


@pytest.fixture
def frame(table):
    X, y = table
    return pd.DataFrame(X).add_prefix("x"), pd.Series(np.take(["1", "2", "3"], y))


@pytest.fixture
def routing():
    with config_context(enable_metadata_routing=True):
        yield


@each_solver
def test_callbacks_follow_the_fit_and_leave_it_alone(estimator, frame, output, solver):
    X, y = frame
    plain = clone(estimator.set_params(solver=solver, tol=None)).fit(X, y)
    recorder, monitor = Recorder(), make_monitor(own_score)
    estimator.set_callbacks(recorder, monitor).fit(X, y)
    assert recorder.events == whole_fit(3)
    assert recorder.X is X
    assert_array_equal(output(estimator, X), output(plain, X))
    assert estimator.loss_curve_ == plain.loss_curve_
    assert [model.n_iter_ for model in recorder.models] == [1, 2, 3]
    assert_array_equal(output(recorder.models[-1], X), output(plain, X))
    scores = [model.score(X, y) for model in recorder.models]
    assert epoch_scores(monitor.get_logs()) == scores


@each_solver
def test_a_callback_stops_the_fit_without_a_warning(estimator, table, output, solver):
    recorder = Recorder(stop_after=2)
    estimator.set_params(solver=solver, max_iter=9, tol=1e-9).set_callbacks(recorder)
    assert estimator.fit(*table).n_iter_ == 2
    assert recorder.events == whole_fit(2)
    X = table[0]
    assert_array_equal(output(estimator, X), output(recorder.models[-1], X))


@pytest.mark.parametrize("solver", ["lbfgs", "cg"])
def test_tasks_are_closed_when_no_descent_is_left(table, solver):
    model = GatedSoftmaxClassifier(1, alpha=1, pretrain_steps=0, random_state=0)
    model.set_params(solver=solver, tol=None, max_iter=500)
    model.set_callbacks(recorder := Recorder()).fit(*table)
    assert model.n_iter_ < 500
    assert recorder.events in (whole_fit(model.n_iter_), whole_fit(model.n_iter_ + 1))


def test_partial_fit_is_a_fit_of_one_epoch(estimator, frame, output):
    X, y = frame
    params = {"classes": ["1", "2", "3"]} if is_classifier(estimator) else {}
    plain, monitor = clone(estimator), make_monitor(own_score)
    estimator.set_callbacks(recorder := Recorder(stop_after=1), monitor)
    for model in estimator, plain, estimator, plain:
        model.partial_fit(X, y, **params)
    assert recorder.events == 2 * whole_fit(1)
    assert_array_equal(output(estimator, X), output(plain, X))
    assert len(monitor.get_logs(select="all")) == 2


def test_a_scorer_gets_the_weights(estimator, table):
    weight = np.arange(90.0)
    # With weights, scikit-learn takes only its own scorers, not plain functions.
    monitor = make_monitor(check_scoring(clone(estimator)))
    estimator.set_callbacks(monitor).fit(*table, sample_weight=weight)
    assert epoch_scores(monitor.get_logs())[-1] == estimator.score(*table, weight)


def test_weights_under_routing_need_no_callback(estimator, table, output, routing):
    (X, y), weight = table, np.arange(90.0)
    with config_context(enable_metadata_routing=False):
        expected = clone(estimator).fit(X, y, weight).partial_fit(X, y)
    for callbacks in [], [Recorder()]:
        estimator.set_callbacks(*callbacks).fit(X, y, sample_weight=weight)
        estimator.partial_fit(X, y, sample_weight=np.ones(90))
        assert_array_equal(output(estimator, X), output(expected, X))


@pytest.mark.skipif(not ROUTES, reason="needs scikit-learn 1.10")
def test_callbacks_get_the_metadata_that_they_request(estimator, table, routing):
    class Weighing(FitCallback):
        def on_fit_task_end(self, estimator, context, *, sample_weight=None):
            self.weight = sample_weight

    (X, y), weight = table, np.arange(90.0)
    weighing = Weighing().set_on_fit_task_end_request(sample_weight=True)
    monitor = ScoringMonitor(scoring_val={"own": own_score})
    y_val = y[:30] if needs_y(estimator) else None
    estimator.set_callbacks(weighing, monitor)
    estimator.fit(X, y, weight, X_val=X[:30], y_val=y_val)
    assert weighing.weight is weight
    scores = [row["own"] for row in monitor.get_logs().val_scores]
    assert scores[-1] == estimator.score(X[:30], y_val)
    estimator.partial_fit(X, y, sample_weight=(other := weight + 1))
    assert weighing.weight is other


def test_an_autoencoder_is_scored_without_labels(estimator, table):
    X, y = table
    monitor = make_monitor(own_score)
    estimator.set_callbacks(monitor).fit(X, y if needs_y(estimator) else None)
    assert epoch_scores(monitor.get_logs())[-1] == estimator.score(X, y)


def test_a_checkpoint_can_be_stored_and_trained_on(estimator, table, output):
    X, y = table
    estimator.set_callbacks(recorder := Recorder()).fit(X, y)
    first = recorder.models[0]
    loaded = pickle.loads(pickle.dumps(first))
    assert_array_equal(output(loaded, X), output(first, X))
    assert loaded.set_callbacks().partial_fit(X, y).n_iter_ == 2


def test_teardown_follows_a_refused_or_failed_fit(estimator, table, output):
    X, y = table
    before = output(estimator.fit(X, y), X)
    estimator.set_callbacks(recorder := Recorder())
    attributes = set(vars(estimator))
    with pytest.raises(ValueError, match="infinity"):
        estimator.fit(X + np.inf, y)
    assert recorder.events == []  # Nothing was set up.
    with pytest.raises(ValueError, match="diverged"):
        estimator.set_params(solver="sgd", learning_rate_init=1e30).fit(X, y)
    assert (recorder.events[0], recorder.events[-1]) == ("setup", "teardown")
    assert recorder.events.count("teardown") == 1
    assert set(vars(estimator)) == attributes
    assert_array_equal(output(estimator, X), before)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_teardown_follows_an_error_in_a_callback(estimator, table, error):
    class Failing(Recorder):
        def on_fit_task_end(self, estimator, context):
            raise error

    with pytest.raises(error):
        estimator.set_callbacks(failing := Failing()).fit(*table)
    assert failing.events[-1] == "teardown"
    assert hasattr(estimator, "n_iter_") == (error is KeyboardInterrupt)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_progress_bar(estimator, frame, solver, capsys, monkeypatch):
    pytest.importorskip("rich")
    monkeypatch.setenv("COLUMNS", "200")
    estimator.set_params(solver=solver, tol=None)
    steps = [("scale", StandardScaler()), ("model", clone(estimator))]
    for fitted in estimator, Pipeline(steps):
        fitted.set_callbacks(ProgressBar()).fit(*frame)
        lines = capsys.readouterr().out.splitlines()
        assert f"{type(estimator).__name__} - fit" in lines[-1]
        assert all("100%" in line for line in lines)


def test_a_step_keeps_its_callbacks_in_a_pipeline(estimator, frame):
    estimator.set_callbacks(recorder := Recorder(stop_after=2))
    last = [] if needs_y(estimator) else [("ridge", RidgeClassifier())]
    Pipeline([("scale", StandardScaler()), ("model", estimator), *last]).fit(*frame)
    assert recorder.events == whole_fit(2)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_search(estimator, frame, n_jobs, capsys, monkeypatch):
    pytest.importorskip("rich")
    monkeypatch.setenv("COLUMNS", "200")

    # Workers cannot import this file, and local classes travel whole.
    class Stop(FitCallback):
        def on_fit_task_end(self, estimator, context):
            return context.task_id == 1

    monitor = make_monitor(lambda model, X, y: model.score(X, y))
    estimator.set_params(tol=None).set_callbacks(monitor, Stop())
    grid = {"solver": ["adam", "lbfgs"]}
    search = GridSearchCV(estimator, grid, cv=2, n_jobs=n_jobs, error_score="raise")
    search.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*frame)
    assert search.best_estimator_.n_iter_ == 2
    logs = monitor.get_logs(select="all")
    assert sum(len(epoch_scores(log)) for log in logs) == 2 * (2 * 2 + 1)
    assert capsys.readouterr().out.count(f"{type(estimator).__name__} - fit") == 5


def test_routing_through_a_pipeline(estimator, table, output, routing):
    X, y = table
    weight, X_val, y_val = np.arange(90.0), 2 * X[:30], y[:30]
    scaler = StandardScaler().fit(X)
    expected = clone(estimator).fit(
        scaler.transform(X),
        y,
        weight,
        X_val=scaler.transform(X_val),
        y_val=y_val,
        sample_weight_val=weight[:30],
    )
    metadata = {"X_val": X_val, "y_val": y_val, "sample_weight_val": weight[:30]}
    metadata["sample_weight"] = weight
    estimator.set_fit_request(**dict.fromkeys(metadata, True))
    last = [] if needs_y(estimator) else [("last", "passthrough")]
    steps = [
        ("scale", scaler.set_fit_request(sample_weight=False)),
        ("model", estimator),
    ]
    with pytest.raises(ValueError, match="transform_input"):
        Pipeline(steps + last, transform_input=[]).fit(X, y, **metadata)
    Pipeline(steps + last, transform_input=["X_val"]).fit(X, y, **metadata)
    assert_allclose(estimator.validation_scores_, expected.validation_scores_)
    assert_allclose(output(estimator, X), output(expected, X))


def test_routing_through_a_search(estimator, frame, routing):
    X, y = frame
    weight, validation = np.arange(90.0), {"X_val": X[:30], "y_val": y[:30]}
    estimator.set_fit_request(sample_weight=True, X_val=True, y_val=True)
    estimator.set_score_request(sample_weight=True).set_params(early_stopping=True)
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    steps = [("scale", scaler), ("model", estimator)]
    pipeline = Pipeline(steps, transform_input=["X_val"])
    search = GridSearchCV(pipeline, {"model__alpha": [0.01]}, cv=KFold(2))
    search.fit(X, y, sample_weight=weight, **validation)

    fold = clone(pipeline).set_params(model__alpha=0.01)
    fold.fit(X[45:], y[45:], sample_weight=weight[45:], **validation)
    score = fold.score(X[:45], y[:45], sample_weight=weight[:45])
    assert search.cv_results_["split0_test_score"] == [score]
    fold.fit(X, y, sample_weight=weight, **validation)
    assert search.best_estimator_[-1].validation_scores_ == fold[-1].validation_scores_


def test_metadata_that_was_not_requested_is_refused(estimator, table, routing):
    X, y = table
    with pytest.raises(ValueError, match="set_fit_request"):
        Pipeline([("model", estimator)]).fit(X, y, X_val=X, y_val=y)
