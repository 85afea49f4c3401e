"""Compiled training and prediction on tables, against the array code."""

import threading
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgated import GatedRegressor, GatedSoftmaxClassifier, _ops
from skgated._estimators import flat_rows
from skgated._training import compiled, solvers

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than the class shares")


@pytest.fixture
def mixed(rng):
    """Every kind of input, with gaps, ties and an outlier, in three classes."""
    n = 403
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n),
            "gaps": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(size=n)),
            "ties": rng.integers(4, size=n),
            "flag": rng.random(n) < 0.3,
            "town": rng.choice(["north", "south", "east", None], n),
            "shop": rng.choice([f"shop {i}" for i in range(90)], n),
            "constant": 1.0,
        }
    )
    y = (X.smooth > 0).to_numpy() + (X.town == "south").to_numpy().astype(int)
    X.loc[0, "smooth"] = 1e9
    return X, y


@pytest.fixture
def calls(monkeypatch):
    """Record the number of updates in each call of the kernel."""
    sizes, update = [], compiled._Trainer.update

    def record(self, rows, bounds, stream, progress):
        sizes.extend([len(progress)] if progress else [])
        return update(self, rows, bounds, stream, progress)

    monkeypatch.setattr(compiled._Trainer, "update", record)
    return sizes


@pytest.fixture
def agree(monkeypatch, calls):
    """Fit with the kernel and without, and compare all that was learned."""

    def check(model, *args, n_fits=1):
        fast, slow = clone(model), clone(model)
        for _ in range(n_fits):
            fast.fit(*args)
        assert calls
        calls.clear()
        monkeypatch.setattr(flat_rows, "compiled_if_possible", lambda p, data: p)
        for _ in range(n_fits):
            slow.fit(*args)
        assert not calls
        assert_allclose(fast.loss_curve_, slow.loss_curve_, rtol=1e-4)
        for name in "filters", "class_factors", "hidden_factors", "hidden_bias":
            expected = getattr(slow, f"{name}_")
            assert_allclose(getattr(fast, f"{name}_"), expected, atol=1e-3)
        assert_allclose(fast.class_bias_, slow.class_bias_, atol=1e-3)

    return check


def small(**params):
    return GatedSoftmaxClassifier(**{"max_iter": 6, "random_state": 0} | params)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_hidden": 3, "n_factors": 13},
        {"n_bins": None},
        {"n_bins": 2, "alpha": 0.01, "momentum": 0.5},
        {"sparsity": 0},
        {"average": False},
        {"sparsity": 0, "average": False, "corruption": None},
        {"corruption_level": 0.0},
        {"corruption_level": 0.5, "batch_size": 1000},
        {"batch_size": 1, "max_iter": 1, "learning_rate_init": 0.001},
        {"class_weight": "balanced", "pretrain_steps": 5},
        {"early_stopping": True, "tol": 0.1, "n_iter_no_change": 1},
    ],
    ids=str,
)
def test_the_kernel_learns_what_the_array_code_does(agree, mixed, params):
    agree(small(**params), *mixed)


@pytest.mark.parametrize("columns", [["smooth"], ["town"], ["flag"], ["shop", "gaps"]])
def test_rows_without_dense_or_without_coded_inputs(agree, mixed, columns):
    agree(small(), mixed[0][columns], mixed[1])


@pytest.mark.parametrize("bounds", [(-np.inf, np.inf), (0, np.inf), (-0.5, 1)])
def test_the_kernel_learns_the_regressor_that_the_array_code_does(
    mixed, agree, bounds, rng
):
    y = np.clip(mixed[1] - 0.5 + rng.normal(size=403), *bounds)
    agree(GatedRegressor(5, max_iter=3, random_state=0), mixed[0], y, rng.random(403))


def test_sample_weights_and_a_warm_start(agree, mixed, rng):
    agree(small(warm_start=True), *mixed, rng.integers(4, size=403), n_fits=2)


def test_checks_within_an_epoch_see_the_same_weights(agree, mixed, monkeypatch):
    monkeypatch.setattr(solvers, "_CHECK_EVERY", 5)
    agree(small(early_stopping=True, tol=0.05, n_iter_no_change=2), *mixed)


def test_the_length_of_a_call_changes_nothing(mixed, monkeypatch, calls):
    whole = small().fit(*mixed)
    assert calls == [13] * 6
    monkeypatch.setattr(compiled, "_PRODUCTS_PER_CALL", 1)
    assert_array_equal(small().fit(*mixed).filters_, whole.filters_)
    assert calls[6:] == [1] * 13 * 6


@pytest.mark.parametrize(
    "params",
    [
        {"solver": "sgd"},
        {"n_factors": None},
        {"corruption": "gaussian"},
        {"generative_weight": 0.1},
        {"unlabeled": 2},
        {"data_kind": "pixels"},
    ],
    ids=str,
)
def test_other_settings_take_the_array_code(mixed, calls, params):
    assert small(**params).fit(*mixed).n_iter_ == 6
    assert not calls


def test_ctrl_c_keeps_the_weights_so_far(mixed, monkeypatch):
    update, model = compiled._Trainer.update, small(max_iter=1000)

    def interrupt(self, *args):
        if self.state.epoch > 40:
            raise KeyboardInterrupt
        return update(self, *args)

    monkeypatch.setattr(compiled._Trainer, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*mixed)
    assert model.n_iter_ == 40
    assert model.score(*mixed) > 0.9


def test_compiling_does_not_use_up_max_time(mixed, monkeypatch):
    update, now = compiled._Trainer.update, [0.0]

    def compile_slowly(self, rows, *args):
        now[0] += 100 * (len(rows) == 0)
        return update(self, rows, *args)

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(compiled._Trainer, "update", compile_slowly)
    assert small(max_time=1).fit(*mixed).n_iter_ == 6


def test_fits_on_threads_do_not_disturb_each_other(mixed):
    models = [small(max_iter=20) for _ in range(3)]
    models[0].fit(*mixed)
    threads = [threading.Thread(target=m.fit, args=mixed) for m in models[1:]]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for model in models[1:]:
        assert_allclose(model.filters_, models[0].filters_, atol=1e-4)


@pytest.mark.parametrize("is_stream", [False, True])
def test_lookups_predict_what_expanded_rows_do(mixed, monkeypatch, is_stream):
    (X, y), model = mixed, small()
    if is_stream:
        for rows in np.array_split(np.argsort(X.gaps.fillna(0)), 4):
            model.partial_fit(X.iloc[rows], y[rows], classes=[0, 1, 2])
    else:
        model.fit(X, y)
    new = X.copy()
    new.loc[:5, "smooth"] = [np.nan, -1e308, 1e308, 0, X.smooth[1:].max(), -50]
    new.loc[6:8, "town"] = ["west", " SOUTH", None]
    new.loc[9:10, "shop"] = ["none of them", None]
    looked_up = model.predict_log_proba(new)
    assert_allclose(model.predict_log_proba(new[:11]), looked_up[:11], atol=1e-9)
    monkeypatch.setattr(_ops, "is_compiled", lambda: False)
    assert_allclose(model.predict_log_proba(new), looked_up, atol=1e-9)
