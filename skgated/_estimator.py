"""The scikit-learn side of training, shared by every gated model."""

import math
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _ops
from ._arrays import Array, Weights, chunks
from ._base import FitInterrupted, StoredEstimator
from ._memory import check_memory
from ._models.noise import Corruption
from ._sklearn import Interval, StrOptions, check_sample_weight
from ._training.monitor import Monitor
from ._training.optimizers import OPTIMIZERS, State
from ._training.rows import Rows, read_rows
from ._training.solvers import (
    SCIPY_METHODS,
    DivergenceError,
    FullBatchSolver,
    MinibatchSolver,
    all_finite,
    held_out_loss,
)

AUTO = StrOptions({"auto"})
# Types that batches are read from as they are. Others, such as object, become float64.
INPUT_DTYPES = [np.dtype(code) for code in "dfe?bBhHiIlLqQ"]


def result_dtype(X: Array) -> type:
    """Return the type of what is computed from X: float32 only for float32."""
    return np.float32 if X.dtype == np.float32 else np.float64


def has_minibatch_solver(estimator: "GatedEstimator") -> bool:
    """Make `partial_fit` available, or say why it is not."""
    if estimator.solver in SCIPY_METHODS:
        raise AttributeError(
            f"partial_fit needs solver='adam' or 'sgd', not {estimator.solver!r}."
        )
    return True


class GatedEstimator(StoredEstimator, metaclass=ABCMeta):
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
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "warm_start": ["boolean"],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    # What a subclass provides.

    @abstractmethod
    def _choose_units(self, X: Array, weight: Array) -> None:
        """Fix what the first call decides from the data, through `_set_units`."""

    @abstractmethod
    def _requested_structure(self) -> dict[str, Any]:
        """Return the parameters that decide which weights there are, resolved."""

    @abstractmethod
    def _model(self) -> Any:
        """Build the mathematics from `_structure` and the training parameters."""

    @abstractmethod
    def _initial_weights(self, rows: Rows, rng: np.random.Generator) -> Weights:
        """Draw the starting weights."""

    @abstractmethod
    def _auto(self, name: str, n_rows: int) -> float:
        """Return what "auto" means for a parameter; for `max_iter`, in updates."""

    def _pretrain(self, state: State, rows: Rows, monitor: Monitor) -> None:
        """Improve the starting weights before the first `fit`."""

    def _n_witnesses(self, n_rows: int) -> int:
        """Return how many rows `_diagnose` needs kept out of a fit with no others."""
        return 0

    def _diagnose(self, seen: Rows, unseen: Rows) -> str | None:
        """Say what is wrong with what `fit` learned, if anything, and the remedy."""
        return None

    # Input.

    def _validate(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        return validate_data(
            self, X, y, reset=reset, accept_sparse="csr", dtype=INPUT_DTYPES
        )

    def _check_weights(
        self, sample_weight: Any, X: Array, *, allow_all_zero: bool = False
    ) -> Array:
        return check_sample_weight(
            sample_weight,
            X,
            dtype=np.float64,
            ensure_non_negative=True,
            allow_all_zero_weights=allow_all_zero,
        )

    def _set_units(self, offset: Array, scale: Array, **inputs: Array) -> None:
        self.input_offset_, self.input_scale_, self._inputs = offset, scale, inputs

    def _corruption(self) -> Corruption:
        level = self._resolved("corruption_level", 0)
        return Corruption(self._corruption_kind(), float(level))

    def _corruption_kind(self) -> str | None:
        return self.corruption

    def _rows(self, X: Array, y: Array, weight: Array) -> Rows:
        # A minibatch's gradient is far noisier than float32 rounds, so minibatch
        # solvers take the faster type whatever they are given.
        dtype = result_dtype(X) if self.solver in SCIPY_METHODS else np.float32
        index = np.flatnonzero(weight)
        return Rows(X, y, weight, index, self.input_offset_, self.input_scale_, dtype)

    # Training.

    def _resolved(self, name: str, n_rows: int) -> Any:
        value = getattr(self, name)
        return self._auto(name, n_rows) if value == "auto" else value

    def _is_fitted(self) -> bool:
        return hasattr(self, "_state")

    def _train(
        self,
        data: tuple[Array, Array, Array],
        validation: tuple[Array, Array, Array] | None = None,
        *,
        resume: bool,
        one_pass: bool = False,
    ) -> None:
        """Train on validated (X, y, weight), from the stored weights if `resume`."""
        monitor = self._monitor(one_pass)
        X, _, weight = data
        if not resume:
            self._forget()
            self._choose_units(X, weight)
            self._structure = self._requested_structure()
            self._dtype = np.dtype(result_dtype(X)).name
            self.loss_curve_: list[float] = []
            self.validation_scores_: list[float] | None = None
        self._check_trainable()
        if not weight.any():  # In a stream, a batch may have nothing to teach.
            return

        seed = self._state["seed"] if resume else self._draw_seed()
        rng = np.random.default_rng(seed)
        rows, model = self._rows(*data), self._model()
        held_out = rows
        if validation is not None:
            held_out = replace(self._rows(*validation), dtype=rows.dtype)
        elif monitor.early_stopping:
            n_rows = math.ceil(self.validation_fraction * len(rows))
            rows, held_out = rows.split(n_rows, rng)
        elif not one_pass and (n_rows := self._n_witnesses(len(rows))):
            rows, held_out = rows.split(n_rows, rng)
        if validation is not None or monitor.early_stopping:
            monitor.validate = partial(held_out_loss, model, rows=held_out)

        if resume:
            state = self._resumed_state(rows.dtype, keep_moments=one_pass)
        else:
            state = State(_cast(self._initial_weights(rows, rng), rows.dtype), seed)
        solver = self._solver(rows, one_pass)
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # The solvers check.
                if not (resume or one_pass):
                    self._pretrain(state, rows, monitor)
                solver.solve(model, state, rows, monitor)
        except KeyboardInterrupt as interrupt:
            self._store(state, monitor, keep_moments=False)
            raise FitInterrupted from interrupt
        self._store(state, monitor, keep_moments=one_pass)
        self._warn_if_unconverged(monitor)
        if not one_pass and self.n_iter_ and (fault := self._diagnose(rows, held_out)):
            warnings.warn(f"{monitor.name} {fault}", stacklevel=4)

    def _forget(self) -> None:
        """Drop the last fit's weights, which may be of another form."""
        for name in getattr(self, "_state", {}).get("weights", []):
            delattr(self, f"{name}_")

    def _draw_seed(self) -> int:
        if self.random_state is None:  # Leave NumPy's global stream alone.
            return int(np.random.default_rng().integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _check_trainable(self) -> None:
        """Refuse settings that are valid alone, but not together or not now."""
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
        monitor = Monitor(type(self).__name__, verbose=bool(self.verbose))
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
        return self.batch_size

    def _solver(self, rows: Rows, one_pass: bool) -> MinibatchSolver | FullBatchSolver:
        n_epochs = 1 if one_pass else self.max_iter
        if self.solver in SCIPY_METHODS:
            n_epochs = 500 if n_epochs == "auto" else n_epochs
            return FullBatchSolver(
                SCIPY_METHODS[self.solver], float(self.alpha), n_epochs
            )
        batch_size = self._batch_size(rows)
        n_batches = rows.n_batches(batch_size)
        if n_epochs == "auto":
            n_epochs = math.ceil(self._auto("max_iter", len(rows)) / n_batches)
        return MinibatchSolver(
            OPTIMIZERS[self.solver](self.momentum),
            rate=self._resolved("learning_rate_init", len(rows)),
            alpha=self.alpha,
            batch_size=batch_size,
            n_steps=n_epochs * n_batches,
            scheduled=not one_pass,
        )

    def _warn_if_unconverged(self, monitor: Monitor) -> None:
        """Warn if a fit was to stop by `tol`, and ran out of epochs instead."""
        # Reaching the end of a schedule is a normal end, unless the user gave a tol.
        asked = self.tol != "auto" or self.solver in SCIPY_METHODS
        ran_out = monitor.losses and not monitor.converged and monitor.time_used() < 1
        if asked and monitor.tol is not None and ran_out:
            warnings.warn(
                f"{monitor.name} was still improving by more than tol={monitor.tol} "
                f"after {len(monitor.losses)} epochs. Raise max_iter or tol, or set "
                "tol=None to run exactly max_iter epochs.",
                ConvergenceWarning,
                stacklevel=5,
            )

    # Fitted state.

    def _weights(self, dtype: Any) -> Weights:
        """Return copies of the fitted weights, which may be read-only."""
        names = self._state["weights"]
        return _cast({name: getattr(self, f"{name}_") for name in names}, dtype)

    def _resumed_state(self, dtype: Any, *, keep_moments: bool) -> State:
        stored = self._state
        moments = {
            name: [np.array(moment, dtype=dtype) for moment in moments]
            for name, moments in stored["moments"].items()
            if keep_moments
        }
        return State(**{**stored, "weights": self._weights(dtype), "moments": moments})

    def _store(self, state: State, monitor: Monitor, *, keep_moments: bool) -> None:
        weights = monitor.best_weights or state.weights
        if not all_finite(weights):
            raise DivergenceError(monitor)
        for name, value in weights.items():
            setattr(self, f"{name}_", value.astype(self._dtype, copy=False))
        # Only partial_fit resumes an optimiser, so only it pays for storing one.
        moments = state.moments if keep_moments else {}
        self._state: dict[str, Any] = {
            **vars(state),
            "weights": list(weights),
            "moments": moments,
        }
        self.loss_curve_ = self.loss_curve_ + monitor.losses
        self.n_iter_ = len(self.loss_curve_)
        if monitor.validate is not None:
            earlier = self.validation_scores_ or []
            self.validation_scores_ = earlier + monitor.validation_scores

    # Prediction.

    def _check_input(self, X: Any) -> Array:
        check_is_fitted(self, "_state")
        return self._validate(X, reset=False)

    def _map_rows(
        self, function: Callable[..., Array], X: Array, *others: Array
    ) -> Array:
        """Apply ``function(weights, x, *others)`` to chunks of X, in internal units.

        X may hold just the first of the fitted columns, as the x half of pairs does.
        """
        dtype = result_dtype(X)
        weights, out = self._weights(dtype), np.empty(0)
        offset, scale = (
            self.input_offset_[: X.shape[1]],
            self.input_scale_[: X.shape[1]],
        )
        for chunk in chunks(X.shape[0], self._model().row_size):
            x = read_rows(X, chunk)
            x = _ops.rescale(x, offset, scale, dtype)
            part = function(weights, x, *(other[chunk] for other in others))
            if chunk.start == 0:
                shape = (X.shape[0], *part.shape[1:])
                check_memory(
                    math.prod(shape) * x.itemsize,
                    what=f"An output of shape {shape}",
                    remedy="Pass fewer rows at a time.",
                )
                out = np.empty(shape, dtype)
            out[chunk] = part
        return out

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _cast(weights: Weights, dtype: Any) -> Weights:
    return {name: np.array(w, dtype=dtype, order="C") for name, w in weights.items()}
