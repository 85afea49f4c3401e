import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge

from skgated._models.base import Objective, Parameter, bias
from skgated._training import solvers
from skgated._training.monitor import Monitor
from skgated._training.optimizers import OPTIMIZERS, TrainingState
from skgated._training.solvers import (
    SCIPY_METHODS,
    FullBatchSolver,
    MinibatchSolver,
    all_finite,
    schedule,
)
from skgated._utils import arrays

ALPHA = 0.1
every_solver = pytest.mark.parametrize("name", [*OPTIMIZERS, *SCIPY_METHODS])


class LeastSquares(Objective):
    """Linear regression from inputs with noise `jitter`. It records its progress."""

    model = SimpleNamespace(row_size=3)
    parameters = {"slope": Parameter((3,)), "bias": bias(1), "unused_bias": bias(2)}

    def __init__(self, jitter=0.0):
        self.jitter, self.progress = jitter, []

    def loss_and_gradient(self, weights, batch, noise, progress):
        self.progress.append(progress)
        x = batch.x + self.jitter * noise.normal(batch.x)
        error = x @ weights["slope"] + weights["bias"] - batch.y
        pull = (2 * batch.weight * error).astype(x.dtype)
        gradient = {"slope": pull @ x, "bias": pull.sum(keepdims=True)}
        return float(batch.weight @ error**2), gradient


def make_solver(name, n_epochs=150, **changes):
    if name in SCIPY_METHODS:
        return FullBatchSolver(SCIPY_METHODS[name], alpha=ALPHA, max_iter=n_epochs)
    settings = {
        "optimizer": OPTIMIZERS[name](momentum=0.8),
        "rate": 0.05,
        "alpha": ALPHA,
        "batch_size": 10,
        "n_steps": 4 * n_epochs,
        "scheduled": True,
    }
    return MinibatchSolver(**settings | changes)


def start(dtype=float, seed=0):
    weights = {"slope": np.ones(3, dtype), "bias": np.zeros(1, dtype)}
    return TrainingState(weights | {"unused_bias": np.ones(2, dtype)}, seed=seed)


def solve(solver, rows, objective=None, state=None, **monitoring):
    state, monitor = state or start(rows.dtype), Monitor(**monitoring)
    solver.solve(objective or LeastSquares(), state, rows, monitor)
    return state, monitor


@pytest.fixture
def rows(make_rows, rng, request):
    X = rng.normal(size=(40, 3))
    y = X @ [1, -2, 0.5] + rng.normal(3, 0.1, 40)
    dtype = getattr(request, "param", np.float64)
    return make_rows(X, y=y, weight=5 * rng.random(40), dtype=dtype)


def test_schedule_rises_from_zero_and_falls_back():
    shares = np.array([schedule(p) for p in np.linspace(0, 1, 1001)])
    peak = shares.argmax()
    assert_allclose(shares[[0, -1]], 0, atol=1e-12)
    assert 0.5 < shares[peak] <= 1
    assert (np.diff(shares[: peak + 1]) > 0).all()
    assert (np.diff(shares[peak:]) <= 0).all()


@every_solver
@pytest.mark.parametrize("rows", [np.float32, np.float64], indirect=True)
def test_every_solver_minimises_the_same_objective(rows, name):
    share = rows.weight / rows.weight.sum()
    ridge = Ridge(alpha=ALPHA).fit(rows.X, rows.y, sample_weight=share)
    minimum = share @ (ridge.predict(rows.X) - rows.y) ** 2
    minimum += ALPHA * ridge.coef_ @ ridge.coef_

    state, monitor = solve(make_solver(name), rows)
    tolerance = 5e-3 if name in OPTIMIZERS else 10 * np.finfo(rows.dtype).eps ** 0.5
    assert_allclose(state.weights["slope"], ridge.coef_, atol=tolerance)
    assert_allclose(state.weights["bias"], ridge.intercept_, atol=tolerance)
    assert_array_equal(state.weights["unused_bias"], 1)
    assert monitor.losses[-1] == pytest.approx(minimum, rel=float(tolerance))
    assert all(w.dtype == rows.dtype for w in state.weights.values())


@every_solver
@pytest.mark.parametrize("n_epochs", [0, 2])
def test_runs_the_epochs_asked_for(rows, name, n_epochs):
    _, monitor = solve(make_solver(name, n_epochs), rows)
    assert len(monitor.losses) == n_epochs
    assert not monitor.converged


@every_solver
def test_stops_when_the_monitor_says_so(rows, name):
    _, monitor = solve(make_solver(name), rows, tol=1e9, n_iter_no_change=2)
    assert len(monitor.losses) == 3
    assert monitor.converged


@every_solver
def test_does_nothing_once_time_is_up(rows, name, clock):
    clock.now = 2
    state, monitor = solve(make_solver(name), rows, max_time=1, started=0)
    assert not monitor.losses
    assert_array_equal(state.weights["slope"], 1)


@pytest.mark.parametrize("scheduled", [False, True])
def test_steps_drive_progress_and_may_end_inside_an_epoch(rows, scheduled):
    objective, solver = (
        LeastSquares(),
        make_solver("sgd", n_steps=6, scheduled=scheduled),
    )
    state, monitor = solve(solver, rows, objective)
    assert (state.step, state.epoch, len(monitor.losses)) == (6, 2, 2)
    assert_allclose(objective.progress, scheduled * (np.arange(6) + 0.5) / 6)


def test_time_drives_progress_when_it_will_run_out_first(rows, clock):
    class Slow(LeastSquares):
        def constrain(self, weights):
            clock.now += 1

    objective, clock.now = Slow(), 6  # As if pre-training had taken that long.
    solve(make_solver("sgd", n_steps=10**6), rows, objective, max_time=16, started=0)
    assert_allclose(objective.progress, np.linspace(0, 1, 11), atol=1e-6)


def test_a_step_obeys_step_sizes_and_then_constraints(rows):
    class Constrained(LeastSquares):
        parameters = LeastSquares.parameters | {"bias": Parameter((1,), False, 3.0)}

        def constrain(self, weights):
            weights["slope"][0] = 7

    solver = make_solver("sgd", n_steps=1)
    free, held = (solve(solver, rows, o)[0].weights for o in (None, Constrained()))
    assert_allclose(held["bias"], 3 * free["bias"])
    assert_allclose(held["slope"], [7, *free["slope"][1:]])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_pickled_state_resumes_exactly(rows, name):
    def train(n_epochs, state):
        solver = make_solver(name, n_epochs, scheduled=False)
        return solve(solver, rows, LeastSquares(jitter=0.5), state)[0]

    expected = train(5, start()).weights["slope"]
    resumed = train(3, pickle.loads(pickle.dumps(train(2, start()))))
    assert_array_equal(resumed.weights["slope"], expected)
    assert (train(5, start(seed=1)).weights["slope"] != expected).all()


def test_another_optimiser_starts_its_moments_afresh(rows):
    state, _ = solve(make_solver("sgd", 2), rows)
    fresh = TrainingState(
        {n: w.copy() for n, w in state.weights.items()}, 0, state.epoch
    )
    for each in state, fresh:
        solve(make_solver("adam", 1), rows, state=each)
    assert_array_equal(state.weights["slope"], fresh.weights["slope"])


def test_chunks_change_neither_objective_nor_gradient(rows, monkeypatch):
    arguments = LeastSquares(), start().weights, rows, 0
    loss, gradient = make_solver("cg").evaluate(*arguments)
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 7 * LeastSquares.model.row_size)
    chunked_loss, chunked = make_solver("cg").evaluate(*arguments)
    assert len(arguments[0].progress) == 1 + 6
    assert chunked_loss == pytest.approx(loss)
    for name, value in gradient.items():
        assert_allclose(chunked[name], value)


def test_a_very_large_minibatch_is_summed_in_parts(rows, monkeypatch):
    expected = solve(make_solver("sgd", 1), rows)[0].weights["slope"]
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 3 * LeastSquares.model.row_size)
    monkeypatch.setattr(arrays, "_BUDGET_PER_WEIGHT", 0)
    state, _ = solve(make_solver("sgd", 1), rows, objective := LeastSquares())
    assert len(objective.progress) == 4 * 4
    assert_allclose(state.weights["slope"], expected)


def test_a_long_epoch_is_checked_along_the_way(rows, monkeypatch):
    monkeypatch.setattr(solvers, "_CHECK_EVERY", 10)
    solver = make_solver("sgd", batch_size=1)
    state, monitor = solve(solver, rows, tol=1e9, n_iter_no_change=2)
    assert (state.step, len(monitor.losses), monitor.converged) == (30, 1, True)


@pytest.mark.parametrize("name", SCIPY_METHODS)
def test_line_searches_see_fixed_noise(rows, name):
    objective, solver = LeastSquares(jitter=0.5), make_solver(name)
    state, monitor = solve(solver, rows, objective)
    assert monitor.converged
    assert (np.diff(monitor.losses) <= 0).all()
    _, gradient = solver.evaluate(objective, state.weights, rows, state.seed)
    assert_allclose(gradient["slope"], 0, atol=1e-6)


def test_held_out_loss_is_unpenalised_and_repeatable(rows):
    weights = start().weights
    expected = np.average((rows.X.sum(axis=1) - rows.y) ** 2, weights=rows.weight)
    assert rows.validation_loss(LeastSquares(), weights) == pytest.approx(expected)
    first, second = (rows.validation_loss(LeastSquares(0.5), weights) for _ in range(2))
    assert first == second != pytest.approx(expected)


def test_too_high_a_rate_raises_and_names_the_remedy(rows):
    with (
        np.errstate(over="ignore", invalid="ignore"),
        pytest.raises(ValueError, match=r"diverged in epoch.*learning_rate_init"),
    ):
        solve(make_solver("sgd", rate=1e6), rows)


@every_solver
def test_a_loss_that_starts_as_nan_raises(rows, name):
    state = start()
    state.weights["slope"][0] = np.nan
    with pytest.raises(ValueError, match="epoch 1"):
        solve(make_solver(name), rows, state=state)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_all_finite_looks_at_biases_too(bad):
    weights = start().weights
    assert all_finite(weights)
    weights["unused_bias"][1] = bad
    assert not all_finite(weights)


def test_averaging_removes_the_noise_of_a_constant_rate(rows):
    share = rows.weight / rows.weight.sum()
    best = Ridge(alpha=ALPHA).fit(rows.X, rows.y, sample_weight=share).coef_
    state, _ = solve(make_solver("adam", 300, average=True, rate=0.1), rows)
    last, averaged = (
        np.linalg.norm(w["slope"] - best) for w in (state.weights, state.result)
    )
    assert averaged < min(0.01, last / 2)
