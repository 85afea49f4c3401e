"""Dask, on a real cluster of two worker processes."""

import os
import pickle

import dask.array as da
import joblib
import numpy as np
import pytest
from dask_ml.wrappers import Incremental, ParallelPostFit
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.model_selection import GridSearchCV

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedRegressor,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
    distributed,
)
from skgated._training.solvers import MinibatchSolver
from skgated.datasets import make_shifted_dots

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture
def model():
    return GatedSoftmaxClassifier(20, max_iter=30, random_state=0)


@pytest.fixture
def sorted_digits(digits):
    X, y, *_ = digits
    order = np.argsort(y)
    return da.from_array(X[order], chunks=(450, 32)), da.from_array(
        y[order], chunks=100
    )


@pytest.mark.parametrize("solver", ["lbfgs", "cg"])
def test_full_batch_solvers_match_the_local_fit(
    client, estimator, table, output, solver, monkeypatch
):
    # A regressor would hold out other rows on a cluster.
    monkeypatch.setattr("skgated._estimators.regressor._MIN_ROWS", 1000)
    X, y = table[0], np.array(["1", "2", "3"])[table[1]]
    weight = np.random.default_rng(0).integers(3, size=90)
    estimator.set_params(solver=solver, corruption=None, tol=None)
    for name, value in ("pretrain_steps", 0), ("class_weight", "balanced"):
        if hasattr(estimator, name):
            estimator.set_params(**{name: value})
    local = clone(estimator).fit(X, y, weight)
    chunks = (1, 0, 60, 29), (8,)
    distributed.fit(
        estimator, da.from_array(X, chunks), y, client, sample_weight=weight
    )
    assert_allclose(estimator.loss_curve_, local.loss_curve_, rtol=1e-8)
    assert_allclose(output(estimator, X), output(local, X), atol=1e-8)
    assert vars(estimator).keys() == vars(local).keys()
    assert b"dask" not in pickle.dumps(estimator)


def test_a_regressor_is_calibrated_on_a_cluster(client, rng):
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=3000)
    order = np.argsort(y[:2000])
    model = GatedRegressor(max_iter=40, random_state=0)
    distributed.fit(model, da.from_array(X[order], (700, 4)), y[order], client)
    low, high = model.predict_interval(X[2000:], 0.8).T
    assert model.score(X[2000:], y[2000:]) > 0.85
    assert 0.74 < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.86


def test_chunks_sorted_by_class_do_no_harm(client, model, digits, sorted_digits):
    X, y, X_test, y_test = digits
    local = clone(model.set_params(early_stopping=True)).fit(X, y).score(X_test, y_test)
    distributed.fit(model, *sorted_digits, client)
    assert model.score(X_test, y_test) > max(0.93, local - 0.02)
    assert len(model.validation_scores_) == model.n_iter_


def test_an_autoencoder_learns_from_sparse_chunks(client):
    pairs = make_shifted_dots(2000, size=5, density=0.3, random_state=0)
    chunks = da.from_array(pairs, chunks=(700, -1)).map_blocks(sparse.csr_array)
    model = RelationalAutoencoder(12, max_iter=30, random_state=0)
    local = clone(model).fit(pairs).score(pairs)
    assert (
        distributed.fit(model, chunks, client=client).score(pairs) > 0.8 * local > 0.2
    )


def test_stacks_of_unknown_length(client, digits):
    X, y = (
        da.from_array(digits[0].reshape(-1, 8, 8), 400),
        da.from_array(digits[1], 400),
    )
    model = ConvolutionalGatedSoftmaxClassifier(4, max_iter=5, random_state=0)
    distributed.fit(model, X[y < 2], y[y < 2], client)
    assert model.score(digits[2][digits[3] < 2], digits[3][digits[3] < 2]) > 0.9


def test_bad_data_on_a_worker_is_refused_and_nothing_is_lost(client, model, table):
    X, y = table
    before = pickle.dumps(model.fit(X, y))
    spoiled = np.vstack([X[1:], np.full(8, np.inf)])
    for error, message, data in [
        (ValueError, "infinity", (da.from_array(spoiled, 30), y)),
        (ValueError, "needs labels", (da.from_array(X), None)),
        (ValueError, "each of the 90 rows", (da.from_array(X), y[1:])),
        (TypeError, "must be a Dask array", (X, y)),
    ]:
        with pytest.raises(error, match=message):
            distributed.fit(model, *data, client)
    assert pickle.dumps(model) == before


def test_workers_share_out_the_pretraining(client, model, sorted_digits, monkeypatch):
    asked, solve = [], MinibatchSolver.solve

    def record(solver, *arguments):
        asked.append(solver.n_steps)
        solve(solver, *arguments)

    monkeypatch.setattr(MinibatchSolver, "solve", record)
    model.set_params(pretrain_steps=9, max_iter=0)
    distributed.fit(model, *sorted_digits, client)
    assert asked == [5, 0]


def test_a_search_runs_on_joblibs_dask_backend(client, model, table):
    search = GridSearchCV(model, {"n_hidden": [2, 4]}, cv=2, n_jobs=-1)
    local = (
        clone(search).set_params(n_jobs=1).fit(*table).cv_results_["mean_test_score"]
    )
    with joblib.parallel_config(backend="dask", client=client):
        assert_allclose(search.fit(*table).cv_results_["mean_test_score"], local)


def test_dask_mls_wrappers(client, model, digits):
    X, y, X_test, y_test = (da.from_array(a, {0: 300}) for a in digits)
    with client.as_current():
        streamed = Incremental(model, random_state=0)
        for _ in range(6):
            streamed.partial_fit(X, y, classes=np.arange(10))
        assert streamed.estimator_.score(digits[2], digits[3]) > 0.85
        predicted = ParallelPostFit(streamed.estimator_).predict(X_test).compute()
    assert_array_equal(predicted, streamed.estimator_.predict(digits[2]))
    assert predicted.shape == y_test.shape


def test_a_fit_survives_the_loss_of_a_worker(client, model, digits, sorted_digits):
    victim = next(iter(client.nthreads()))

    class Crash(FitCallback):
        def on_fit_task_end(self, estimator, context):
            if context.task_id == 1:
                os.kill(client.run(os.getpid, workers=[victim])[victim], 9)

    model.set_params(max_iter=4, pretrain_steps=0)
    expected = distributed.fit(clone(model), *sorted_digits, client).loss_curve_
    distributed.fit(model.set_callbacks(Crash()), *sorted_digits, client)
    assert victim not in client.nthreads()
    assert_allclose(model.loss_curve_, expected, rtol=1e-5)


@pytest.mark.parametrize("kind", [GatedSoftmaxClassifier, MeanCovarianceAutoencoder])
def test_a_data_frame_matches_the_local_fit(client, people, output, kind):
    X, y = people[0].sort_values("town"), people[1][people[0].sort_values("town").index]
    X = X.reset_index(drop=True)
    X.loc[500, "income"] = -9e9
    model = kind(
        3, solver="lbfgs", max_iter=4, tol=None, corruption=None, random_state=0
    )
    expected = output(clone(model).fit(X, y), X)
    frame = pytest.importorskip("dask.dataframe").from_pandas(
        X.assign(y=y), npartitions=5
    )
    distributed.fit(model, frame[list(X.columns)], frame.y, client)
    assert_allclose(output(model, X), expected, atol=1e-7)
