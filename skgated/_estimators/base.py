"""The scikit-learn side of training, shared by every gated model."""

import math
import warnings
from abc import abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._data.column_stats import Columns
from .._data.dataset import Rows
from .._data.random import Corruption
from .._training.callbacks import Callbacks, has_callbacks
from .._training.monitor import Monitor
from .._training.optimizers import OPTIMIZERS, State
from .._training.solvers import (
    SCIPY_METHODS,
    FullBatchSolver,
    MinibatchSolver,
    all_finite,
    divergence,
)
from .._utils.arrays import Array, Weights
from .._utils.device import TorchDevice, check_device, move_weights
from .._utils.memory import check_memory
from .._utils.persistence import FitInterrupted
from .._utils.progress import Progress
from .._utils.sklearn_compat import (
    CallbackSupportMixin,
    Interval,
    StrOptions,
)
from .._utils.validation import check_sample_weight
from .fitted_model import FittedModel, result_dtype

AUTO = StrOptions({"auto"})
# The most rows that validation_fraction="auto" holds out.
_MOST_VALIDATION_ROWS = 10_000


def has_minibatch_solver(estimator: "GatedEstimator") -> bool:
    """Make `partial_fit` available, or say why it is not."""
    if estimator.solver in SCIPY_METHODS:
        raise AttributeError(
            f"partial_fit needs solver='adam' or 'sgd', not {estimator.solver!r}."
        )
    return True


class GatedEstimator(CallbackSupportMixin, FittedModel):
    """Turns parameters and data into a run of the training loop, and stores it.

    A subclass validates its targets and says which model to train. The weight `name`
    of that model is stored as the attribute `name_`, and nowhere else.
    """

    _parameter_constraints: dict[str, Any] = {
        "n_hidden": [Interval(Integral, 1, None, closed="left")],
        "n_factors": [Interval(Integral, 1, None, closed="left"), AUTO, None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "corruption": [StrOptions({"mask", "gaussian", "flip"}), None],
        "corruption_level": [Interval(Real, 0, None, closed="left"), AUTO],
        "solver": [StrOptions({*OPTIMIZERS, *SCIPY_METHODS})],
        "learning_rate_init": [Interval(Real, 0, None, closed="neither"), AUTO],
        "momentum": [Interval(Real, 0, 1, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left"), AUTO],
        "max_iter": [Interval(Integral, 0, None, closed="left"), AUTO],
        "max_time": [Interval(Real, 0, None, closed="neither"), None],
        "tol": [Interval(Real, 0, None, closed="left"), AUTO, None],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither"), AUTO],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "device": [str, TorchDevice, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    # What a subclass provides.

    @abstractmethod
    def _choose_units(self, columns: Columns) -> None:
        """Fix what the first call decides from the data, through `_set_units`."""

    @abstractmethod
    def _requested_structure(self) -> dict[str, Any]:
        """Return the parameters that decide which weights there are, resolved."""

    @abstractmethod
    def _auto(self, name: str, n_rows: int) -> float:
        """Return what "auto" means for a parameter; for `max_iter`, in updates."""

    @abstractmethod
    def _prepare_labels(self, y: Array, weight: Array, *, resume: bool) -> Any:
        """Learn what is needed of all labels, and return it for `_chunk_rows`."""

    @abstractmethod
    def _chunk_rows(self, X: Any, y: Any, weight: Any, by_class: Any) -> Rows:
        """Validate one chunk of a cluster's data."""

    def _initial_weights(self, rows: Rows, rng: np.random.Generator) -> Weights:
        """Draw the starting weights."""
        return self._model().initialize(rng)

    def _objective(self) -> Any:
        """Return the model, with the settings that only training needs."""
        return replace(self._model(), corruption=self._corruption())

    def _pretrain(self, state: State, rows: Rows, monitor: Monitor) -> None:
        """Improve the starting weights before the first `fit`."""

    def _n_witnesses(self, n_rows: int) -> int:
        """Return how many rows `_diagnose` needs kept out of a fit with no others."""
        return 0

    def _diagnose(self, seen: Rows, unseen: Rows) -> str | None:
        """Say what is wrong with what `fit` learned, if anything, and the remedy."""
        return None

    # Input.

    def _check_weights(
        self, sample_weight: Any, X: Array, *, allow_all_zero: bool = False
    ) -> Array:
        return check_sample_weight(sample_weight, X.shape[0], allow_all_zero)

    def _set_units(self, offset: Array, scale: Array, **inputs: Array) -> None:
        self.input_offset_, self.input_scale_, self._inputs = offset, scale, inputs

    def _corruption(self) -> Corruption:
        level = self._resolved("corruption_level", 0)
        return Corruption(self._corruption_kind(), float(level))

    def _corruption_kind(self) -> str | None:
        return self.corruption

    def _in_units(self, rows: Rows, dtype: Any) -> Rows:
        return rows.in_units(self.input_offset_, self.input_scale_, dtype, self._device)

    # Training.

    def _resolved(self, name: str, n_rows: int) -> Any:
        value = getattr(self, name)
        return self._auto(name, n_rows) if value == "auto" else _plain(value)

    def _train(
        self,
        rows: Rows,
        validation: Rows | None = None,
        *,
        resume: bool,
        one_pass: bool = False,
        given: dict[str, Any] | None = None,
    ) -> None:
        """Train on validated rows, from the stored weights if `resume`.

        `given` holds the arguments as the user passed them, for callbacks.
        """
        monitor = self._monitor(one_pass)
        if not resume:
            self._start_afresh(rows)
        self._check_trainable()
        if len(rows) == 0:  # In a stream, all of a batch's weights may be zero.
            return

        # A minibatch's gradient is far noisier than float32 rounds, so minibatch
        # solvers take the faster type whatever they are given.
        dtype = self._dtype if self.solver in SCIPY_METHODS else np.float32
        seed = self._state["seed"] if resume else self._draw_seed()
        rng, model = np.random.default_rng(seed), self._objective()
        rows = held_out = self._in_units(rows, dtype)
        if validation is not None:
            held_out = self._in_units(validation, dtype)
        elif not one_pass and (n_held_out := self._n_held_out(len(rows))):
            rows, held_out = rows.split(n_held_out, rng)
        if validation is not None or monitor.early_stopping:
            monitor.validate = partial(held_out.validation_loss, model)

        if resume:
            state = self._resumed_state(dtype, keep_moments=one_pass)
            monitor.start_from(state.weights)
        else:
            weights = self._initial_weights(rows, rng)
            state = State(move_weights(weights, dtype, self._device), seed)
        state.n_rows += len(rows)
        state.total_weight += rows.total_weight
        if one_pass:
            rows = replace(rows, unit_weight=state.total_weight / state.n_rows)
        if resume:
            self._warn_if_out_of_range(rows)
        n_epochs = self._n_epochs(rows, one_pass)
        attributes = partial(self._attributes, state, monitor, *self._curves())
        if has_callbacks(self):
            method = "partial_fit" if one_pass else "fit"
            monitor.listener = Callbacks(
                self, method, given or {}, n_epochs, attributes
            )
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # The solvers check.
                if not (resume or one_pass):
                    self._pretrain(state, rows, monitor)
                solver = self._solver(rows, n_epochs, scheduled=not one_pass)
                with self._progress(monitor.name, one_pass) as monitor.progress:
                    solver.solve(model, state, rows, monitor)
        except KeyboardInterrupt as interrupt:
            self.__dict__.update(attributes())
            raise FitInterrupted from interrupt
        self.__dict__.update(attributes(keep_moments=one_pass))
        monitor.listener.end_fit()
        self._warn_if_unconverged(monitor, n_epochs)
        if not one_pass and self.n_iter_ and (fault := self._diagnose(rows, held_out)):
            warnings.warn(f"{monitor.name} {fault}", stacklevel=5)

    def _start_afresh(self, rows: Rows) -> None:
        """Drop the last fit, which may be of another form, and fix the units."""
        for name in self.__dict__.pop("_state", {}).get("weights", []):
            delattr(self, f"{name}_")
        self._choose_units(rows.measure())
        structure = self._requested_structure()
        self._structure = {name: _plain(value) for name, value in structure.items()}
        self._dtype = np.dtype(result_dtype(rows.input_dtype)).name
        self.loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = None

    def _n_held_out(self, n_rows: int) -> int:
        if not self.early_stopping:
            return self._n_witnesses(n_rows)
        if self.validation_fraction == "auto":
            return min(math.ceil(n_rows / 10), _MOST_VALIDATION_ROWS)
        return math.ceil(self.validation_fraction * n_rows)

    def _progress(self, name: str, quick: bool = False) -> Progress:
        return Progress(name, enabled=bool(self.verbose), delay=float(quick))

    def _draw_seed(self) -> int:
        if self.random_state is None:  # Leave NumPy's global stream alone.
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _check_trainable(self) -> None:
        """Refuse settings that are valid alone, but not together or not now."""
        check_device(self._device)
        for name, value in self._requested_structure().items():
            if value != self._structure[name]:
                raise ValueError(
                    f"Training cannot continue with {name}={value!r}, because the "
                    f"model was fitted with {name}={self._structure[name]!r}. Set it "
                    "back, or call fit with warm_start=False to start again."
                )
        corruption = self._corruption()
        if corruption.kind in ("mask", "flip") and corruption.level >= 1:
            raise ValueError(
                f"With corruption={corruption.kind!r}, corruption_level is a share of "
                f"the entries and must be under 1, but it is {corruption.level}."
            )
        # Weights, gradient and two moments, with copies; L-BFGS keeps 20 more vectors.
        n_weights = sum(map(math.prod, self._model().shapes().values()))
        check_memory(
            n_weights * (256 if self.solver == "lbfgs" else 32),
            what=f"Training {n_weights:,} weights",
            remedy="Lower n_hidden, or use a factored model with a smaller n_factors.",
        )

    def _monitor(self, one_pass: bool) -> Monitor:
        monitor = Monitor(type(self).__name__)
        if one_pass:
            return monitor
        tol = self.tol
        if tol == "auto":  # A scheduled rate does its best work last.
            tol = 1e-4 if self.early_stopping or self.solver in SCIPY_METHODS else None
        return replace(
            monitor,
            early_stopping=self.early_stopping,
            tol=tol,
            n_iter_no_change=self.n_iter_no_change,
            max_time=self.max_time,
        )

    def _batch_size(self, rows: Rows) -> int:
        if self.batch_size == "auto":  # Small data still gets several updates an epoch.
            return min(128, max(32, len(rows) // 16))
        return int(self.batch_size)

    def _n_epochs(self, rows: Rows, one_pass: bool) -> int:
        if one_pass or self.max_iter != "auto":
            return 1 if one_pass else int(self.max_iter)
        if self.solver in SCIPY_METHODS:
            return 500
        n_batches = math.ceil(len(rows) / self._batch_size(rows))
        return math.ceil(self._auto("max_iter", len(rows)) / n_batches)

    def _solver(
        self, rows: Rows, n_epochs: int, *, scheduled: bool
    ) -> MinibatchSolver | FullBatchSolver:
        if self.solver in SCIPY_METHODS:
            method = SCIPY_METHODS[self.solver]
            return FullBatchSolver(method, float(self.alpha), n_epochs)
        batch_size = self._batch_size(rows)
        rate = self._resolved("learning_rate_init", len(rows))
        if self.learning_rate_init == "auto" and not scheduled:
            rate /= 3  # A constant rate has no quiet end in which to settle.
        return MinibatchSolver(
            OPTIMIZERS[self.solver](self.momentum),
            rate=rate,
            alpha=self.alpha,
            batch_size=batch_size,
            n_steps=n_epochs * rows.n_batches(batch_size),
            scheduled=scheduled,
        )

    def _warn_if_out_of_range(self, rows: Rows) -> None:
        lengths = np.linalg.norm(rows.sample(100, seed=0).whole().x, axis=1)
        usual = max(np.linalg.norm(self._inputs["std"]), self.n_features_in_**0.5 / 4)
        if (ratio := np.median(lengths) / usual) > 10:
            warnings.warn(
                f"These rows are about {ratio:.0f} times as far from the mean as those "
                "that fixed the model's internal units, so it will learn poorly. Start "
                "again, with a first batch that is typical of the data.",
                stacklevel=6,
            )

    def _warn_if_unconverged(self, monitor: Monitor, n_epochs: int) -> None:
        """Warn if a fit never began, or was to stop by `tol` and ran out of epochs."""
        if n_epochs and not monitor.losses and monitor.time_used() >= 1:
            warnings.warn(
                f"{monitor.name} used up max_time={self.max_time} before its first "
                "update. Raise it: a first fit also spends some seconds compiling.",
                ConvergenceWarning,
                stacklevel=6,
            )
        # Reaching the end of a schedule is a normal end, unless the user gave a tol.
        asked = self.tol != "auto" or self.solver in SCIPY_METHODS
        ran_out = monitor.losses and not monitor.converged and monitor.time_used() < 1
        if asked and monitor.tol is not None and ran_out:
            warnings.warn(
                f"{monitor.name} was still improving by more than tol={monitor.tol} "
                f"after {len(monitor.losses)} epochs. Raise max_iter or tol, or set "
                "tol=None to run exactly max_iter epochs.",
                ConvergenceWarning,
                stacklevel=6,
            )

    # Fitted state.

    def _resumed_state(self, dtype: Any, *, keep_moments: bool) -> State:
        weights = self._weights(dtype, self._device)
        moments = self._state["moments"] if keep_moments else []
        moments = [move_weights(moment, dtype, self._device) for moment in moments]
        return State(**{**self._state, "weights": weights, "moments": moments})

    def _curves(self) -> tuple[list[float], list[float] | None]:
        return self.loss_curve_, self.validation_scores_

    def _attributes(
        self,
        state: State,
        monitor: Monitor,
        losses: list[float],
        scores: list[float] | None,
        keep_moments: bool = False,
    ) -> dict[str, Any]:
        """Return the fitted attributes of a run, given the curves from before it."""
        weights = move_weights(monitor.best_weights or state.weights, self._dtype)
        if not all_finite(weights):
            raise divergence(monitor)
        if monitor.validate is not None or scores is not None:  # One for every epoch.
            new = monitor.validation_scores or [math.nan] * len(monitor.losses)
            scores = (scores or [math.nan] * len(losses)) + new
        self._model().settle(weights)
        # Only partial_fit resumes an optimiser, so only it pays for storing one.
        moments = [move_weights(m, np.float32) for m in state.moments if keep_moments]
        return {
            **{f"{name}_": value for name, value in weights.items()},
            "_state": {**vars(state), "weights": list(weights), "moments": moments},
            "loss_curve_": losses + monitor.losses,
            "n_iter_": len(losses) + len(monitor.losses),
            "validation_scores_": scores,
        }


def _plain(value: Any) -> Any:
    """Turn a NumPy scalar, which could overflow, into Python's."""
    return value.item() if isinstance(value, np.generic) else value
