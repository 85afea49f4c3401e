"""Ways to improve initial weights before the main objective is minimised."""

import math

import numpy as np

from .._data.dataset import Batch
from .._models.contrastive import ContrastiveDivergence, class_bias_correction
from .._models.gated_softmax import GatedSoftmax
from .._models.initialization import quadrature_filters, search_planes
from .._models.mean_covariance import MeanCovariance
from .._models.relational import Relational
from .._models.ridge_start import MAX_ROWS, ridge_correction, ridge_start
from .._models.table_start import principal_start
from .._utils.arrays import CHUNK_SIZE
from .._utils.device import move, move_weights
from .._utils.progress import Progress
from .monitor import Monitor
from .optimizers import Adam, TrainingState
from .runner import Runner
from .solvers import MinibatchSolver

# Pre-training may take this fraction of max_time.
_TIME_FRACTION = 0.25
# Contrastive divergence uses Adam at this rate, whatever the solver of the main fit.
_CD_RATE = 0.006
# One bias for each class needs few rows.
_CLASS_BIAS_ROWS = 2000
# A ridge correction solves a system with an equation for each of its rows.
_CORRECTION_ROWS = 128
# The plane search estimates covariances, which need several rows for each input. Its
# cost grows with the cube of the number of inputs.
_PLANE_ROWS = 8000
_PLANE_ROWS_PER_INPUT = 10
_MAX_PLANE_INPUTS = 2000
# Principal directions come from 1,000 rows, or from fewer that are very wide.
_PRINCIPAL_ROWS = 1000


def pretrain_generatively(
    state: TrainingState,
    data: Runner,
    monitor: Monitor,
    *,
    model: GatedSoftmax,
    n_steps: int,
    alpha: float,
    batch_size: int,
) -> None:
    """Run contrastive divergence on the labelled rows, and fit the class biases."""
    data = data.labeled()
    n_steps = math.ceil(n_steps / data.n_workers)  # Workers divide them, like epochs.
    solver = MinibatchSolver(
        Adam(0.9), _CD_RATE, alpha, batch_size, n_steps, scheduled=True
    )
    name = f"pre-training {monitor.name}"
    max_time = monitor.max_time and monitor.max_time * _TIME_FRACTION
    with Progress(name, enabled=monitor.progress.enabled, delay=0) as progress:
        own_monitor = Monitor(name, max_time=max_time, progress=progress)
        solver.solve(ContrastiveDivergence(model), state, data, own_monitor)
    state.slots = {}
    batches = data.sample(_CLASS_BIAS_ROWS, state.seed).chunks(model.row_size)
    weights = move_weights(state.weights, data.dtype)
    correction = class_bias_correction(model, weights, batches)
    state.weights["class_bias"] += move(correction, data.device)


def fit_by_ridge(
    state: TrainingState,
    data: Runner,
    monitor: Monitor,
    *,
    model: GatedSoftmax,
    n_dilations: int,
    alpha: float,
    correct: bool,
) -> None:
    """Replace a convolutional model's weights with random detectors and their ridge.

    With `correct`, a model that has such weights is corrected instead.
    """
    if correct and state.statistics:
        _correct_by_ridge(state, data, model)
    elif len(labeled := data.labeled()):
        weights, state.statistics = ridge_start(
            model,
            labeled.sample(MAX_ROWS, state.seed).as_batch(),
            n_dilations,
            len(state.weights["filters"]) if "filters" in state.weights else None,
            alpha,
            np.random.default_rng(state.seed),
        )
        state.weights.update(move_weights(weights, data.dtype, data.device))


def _correct_by_ridge(state: TrainingState, data: Runner, model: GatedSoftmax) -> None:
    rows = data.labeled().sample(len(data), state.seed)
    if len(rows) == 0:
        return
    weights, rng = move_weights(state.weights, data.dtype), np.random.default_rng(0)
    for x, y, weight in rows.minibatches(_CORRECTION_ROWS, rng):
        batch = Batch(x, y, weight * len(weight))
        changes = ridge_correction(model, weights, state.statistics, batch)
        for name, change in changes.items():
            weights[name] += change
    state.weights = move_weights(weights, data.dtype, data.device)


def start_from_principal(
    state: TrainingState, data: Runner, monitor: Monitor, *, model: MeanCovariance
) -> None:
    """Let a table's filters span the directions in which its rows vary most."""
    n_rows = min(_PRINCIPAL_ROWS, max(100, 4 * CHUNK_SIZE // len(model.inputs)))
    x, _, weight = data.sample(n_rows, state.seed).as_batch()
    weights = principal_start(model, move_weights(state.weights, float), x, weight)
    state.weights = move_weights(weights, data.dtype, data.device)


def pretrain_planes(
    state: TrainingState,
    data: Runner,
    monitor: Monitor,
    *,
    model: Relational,
    n_steps: int,
) -> None:
    """Put the filters in the planes that the transformations rotate, where possible."""
    gating, width = model.gating, len(model.gating.x_inputs)
    n_planes = min(gating.n_products // 4, width // 2) if gating.filter_inputs else 0
    n_rows = _PLANE_ROWS_PER_INPUT * width
    feasible = (
        len(gating.y_inputs) == width <= _MAX_PLANE_INPUTS and len(data) >= n_rows
    )
    if not (n_steps and n_planes and feasible):
        return
    sample = data.sample(max(_PLANE_ROWS, n_rows), state.seed).as_batch()
    search = search_planes(*model.split(sample.x), sample.weight, n_planes)
    basis = next(search)
    for _ in range(n_steps):
        if monitor.time_used() > _TIME_FRACTION:
            break
        basis = next(search)
    # A norm of one over an input's typical size gives responses of about 1.
    norm = (2 * width) ** 0.5 / model.inputs.row_norm
    for name, filters in zip(
        gating.filter_inputs, quadrature_filters(basis), strict=True
    ):
        state.weights[name][: len(filters)] = move(norm * filters, data.device)
