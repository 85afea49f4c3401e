"""How every gated estimator trains: solvers, stopping, resuming and seeding."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning

from skgated._training.monitor import Monitor


def one_pass(estimator, X, y, **more):
    if is_classifier(estimator):
        more["classes"] = [0, 1, 2]
    return estimator.partial_fit(X, y, **more)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs", "cg"])
def test_every_solver_improves_on_untrained_weights(estimator, table, solver):
    estimator.set_params(solver=solver, tol=None)
    untrained = clone(estimator).set_params(max_iter=0).fit(*table)
    trained = estimator.set_params(max_iter=40).fit(*table)
    assert trained.score(*table) > untrained.score(*table)
    assert trained.n_iter_ == len(trained.loss_curve_) == 40
    assert hasattr(trained, "partial_fit") == (solver in ("adam", "sgd"))


@pytest.mark.parametrize("solver", ["lbfgs", "cg"])
def test_line_searches_descend_under_corruption(estimator, table, solver):
    estimator.set_params(solver=solver, corruption_level=0.3, max_iter=15, tol=None)
    assert np.all(np.diff(estimator.fit(*table).loss_curve_) < 0)


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_pickling_between_passes_changes_nothing(estimator, table, output, solver):
    X, y = table
    stored = clone(estimator.set_params(solver=solver))
    for part in np.split(np.arange(90), 3):
        one_pass(estimator, X[part], y[part])
        stored = pickle.loads(pickle.dumps(one_pass(stored, X[part], y[part])))
    assert stored.n_iter_ == 3
    assert_array_equal(output(stored, X), output(estimator, X))


def test_later_passes_may_lack_classes_and_leave_the_range(estimator, table, output):
    X, y = table
    estimator.fit(X, y)
    with pytest.warns(UserWarning, match="times as far from the mean") as caught:
        one_pass(estimator, 100 * X, y)
    assert caught[0].filename == __file__
    one_pass(estimator, 3 * X[y == 1] - 5, y[y == 1])
    assert np.isfinite(output(estimator, X)).all()


def test_weights_count_from_one_pass_to_the_next(estimator, table, output):
    X, y = table
    estimator.set_params(solver="sgd", momentum=0, alpha=0, learning_rate_init=1e-3)
    before, changes = output(one_pass(estimator, X, y), X), []
    for weight in 1e-6, 1:
        later = one_pass(deepcopy(estimator), X[:1], y[:1], sample_weight=[weight])
        changes.append(abs(output(later, X) - before).max())
    assert changes[0] < 0.1 * changes[1]


def test_a_warm_start_never_stops_on_worse_weights(estimator, table, output):
    X, y = table
    estimator.set_params(max_iter=30, early_stopping=True)
    before = output(estimator.fit(X, y, X_val=X, y_val=y), X)
    estimator.set_params(warm_start=True, max_iter=1, learning_rate_init=30)
    assert_array_equal(output(estimator.fit(X, y, X_val=X, y_val=y), X), before)


def test_a_fit_with_no_time_to_begin_warns(estimator, table):
    with pytest.warns(ConvergenceWarning, match="before its first update"):
        estimator.set_params(max_time=1e-9).fit(*table)


def test_warm_start_continues_with_another_solver(estimator, table):
    estimator.set_params(max_iter=30, corruption=None).fit(*table)
    first = estimator.loss_curve_
    estimator.set_params(warm_start=True, solver="lbfgs", max_iter=5, tol=None)
    assert estimator.fit(*table).loss_curve_[:30] == first
    assert estimator.n_iter_ == 35
    assert estimator.loss_curve_[-1] < first[-1]


def test_a_new_fit_forgets_the_old_form(estimator, table):
    estimator.fit(*table)
    estimator.set_params(n_factors=None if estimator.n_factors else 3).fit(*table)
    assert vars(estimator).keys() == vars(clone(estimator).fit(*table)).keys()


def test_early_stopping_restores_the_best_epoch(estimator, table):
    X, y = table
    held_out = {"X_val": X[20:], "y_val": y[20:]}
    estimator.set_params(early_stopping=True, max_iter=2000, learning_rate_init=0.3)
    estimator.set_params(tol=1e-4 if is_regressor(estimator) else "auto")
    scores = estimator.fit(X[:20], y[:20], **held_out).validation_scores_
    assert np.argmax(scores) < len(scores) - 1 < 1999
    # An epoch too slow to move anything scores the weights that were kept.
    estimator.set_params(
        warm_start=True, max_iter=1, learning_rate_init=1e-12, tol="auto"
    )
    kept = estimator.fit(X[:20], y[:20], **held_out).validation_scores_[-1]
    assert kept == pytest.approx(max(scores), rel=1e-4)


def test_early_stopping_copes_with_rare_classes_and_partial_fit(estimator, table):
    X, y = table
    y = np.where(np.arange(90) == 0, 2, y % 2)
    estimator.set_params(early_stopping=True).fit(X, y)
    assert len(estimator.validation_scores_) == 3
    assert one_pass(estimator, X, y).n_iter_ == len(estimator.validation_scores_) == 4


def test_running_out_of_epochs_warns_only_if_tol_was_given(estimator, table):
    estimator.fit(*table)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        estimator.set_params(tol=1e-9).fit(*table)
    assert estimator.set_params(tol=1e9, max_iter=50).fit(*table).n_iter_ == 11


def test_max_time_ends_the_fit(estimator, table, monkeypatch):
    start, ticks = time.perf_counter(), iter(range(10**6))
    monkeypatch.setattr(time, "perf_counter", lambda: start + next(ticks))
    assert (
        0 < estimator.set_params(max_iter=10**6, max_time=200).fit(*table).n_iter_ < 200
    )


def test_rows_of_zero_weight_do_not_count(estimator, table, output):
    X, y = table
    padded = clone(estimator).fit(
        np.vstack([X, 1e6 * X]), np.r_[y, y[::-1]], np.repeat([5.0, 0], 90)
    )
    assert_allclose(output(padded, X), output(estimator.fit(X, y), X), atol=1e-5)


def test_one_seed_gives_one_result_whatever_verbose(estimator, table, output, capsys):
    X, y = table
    quiet = output(estimator.fit(X, y), X)
    assert capsys.readouterr().out == ""
    assert_array_equal(output(estimator.set_params(verbose=1).fit(X, y), X), quiet)
    assert "epoch 3" in capsys.readouterr().out
    assert not np.allclose(
        output(estimator.set_params(random_state=1).fit(X, y), X), quiet
    )


def test_global_random_state_is_untouched(estimator, table):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    estimator.set_params(random_state=None).fit(*table)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_many_threads_may_predict(estimator, table, output):
    X, y = table
    estimator.fit(X, y)
    parts = [np.roll(X, i, axis=0) for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda part: output(estimator, part), parts))
    for part, result in zip(parts, results, strict=True):
        assert_array_equal(result, output(estimator, part))


def test_ctrl_c_is_raised_again_and_leaves_a_model(
    estimator, table, output, monkeypatch
):
    end_epoch = Monitor.end_epoch

    def interrupt(monitor, *args):
        if len(monitor.losses) == 4:
            raise KeyboardInterrupt
        return end_epoch(monitor, *args)

    monkeypatch.setattr(Monitor, "end_epoch", interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.set_params(max_iter=10).fit(*table)
    assert estimator.n_iter_ == 4
    assert np.isfinite(output(estimator, table[0])).all()
