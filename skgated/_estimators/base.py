"""The one fit of all gated models: validate, start or resume, plan, train, publish."""

import math
from abc import ABCMeta, abstractmethod
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Generic, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .._data.inputs import InputStats
from .._data.targets import Targets
from .._training.callbacks import Callbacks, has_callbacks
from .._training.dask import DaskRunner, empty_like
from .._training.fit import TrainingPlan, check_training_memory, train
from .._training.monitor import Monitor
from .._training.optimizers import OPTIMIZERS, TrainingState
from .._training.runner import Runner
from .._training.solvers import (
    SCIPY_METHODS,
    FullBatchSolver,
    MinibatchSolver,
    all_finite,
    divergence,
)
from .._utils.arrays import result_dtype
from .._utils.device import TorchDevice, check_device, device_name, move_weights
from .._utils.patch_grid import Shape
from .._utils.persistence import FitInterrupted, StoredFormatMixin, fit_method
from .._utils.progress import Progress
from .._utils.sklearn_compat import (
    CallbackSupportMixin,
    Interval,
    StrOptions,
    with_callbacks,
)
from .._utils.validation import resolve, sample_shape
from .._utils.warnings import warn
from .diagnostics import Diagnostics, warn_if_out_of_range, warn_if_unconverged
from .encoding import fit_encoder
from .prediction import FittedModel, ModelT
from .state import FittedState, StructureT, TargetsT, is_fitted, migrate, remove_weights
from .streaming import collect_early_rows
from .validation import (
    check_same_categorical,
    check_sample_shape,
    check_some_weight,
    validate_rows,
    validate_X,
)

AUTO = StrOptions({"auto"})
N_BINS = [Interval(Integral, 2, None, closed="left"), AUTO, None]
CATEGORICAL_FEATURES = ["array-like", StrOptions({"from_dtype"}), None]
# What "auto" means for tol, for a full-batch max_iter, and at most for the hold-out.
_AUTO_TOL = 1e-4
_AUTO_FULL_BATCH_ITERATIONS = 500
_MAX_VALIDATION_ROWS = 10_000


def has_minibatch_solver(estimator: "BaseGatedEstimator") -> bool:
    """Make `partial_fit` available, or say why it is not."""
    if estimator.solver in SCIPY_METHODS:
        raise AttributeError(
            f"partial_fit needs solver='adam' or 'sgd', not {estimator.solver!r}."
        )
    return True


def auto_batch_size(n_rows: int, largest: int = 128) -> int:
    """Return a batch size that gives small data several updates an epoch."""
    return min(largest, max(32, n_rows // 16))


class BaseGatedEstimator(
    CallbackSupportMixin,
    StoredFormatMixin,
    BaseEstimator,
    Generic[StructureT, TargetsT, ModelT],
    metaclass=ABCMeta,
):
    """Turns parameters and data into a call of `train`, and stores the result.

    A subclass defines the four ``_make_`` methods, none of which sets an attribute.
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
    _structure_type: type[StructureT]
    _targets_type = cast(type[TargetsT], Targets)
    _diagnostics = Diagnostics()

    def _make_targets(
        self, data: Runner, fitted: TargetsT | None, streaming: bool, classes: Any
    ) -> TargetsT:
        """Return the map from y to targets, given that of the fit to be continued."""
        return self._targets_type()

    @abstractmethod
    def _make_structure(self, shape: Shape) -> StructureT:
        """Return the structure that the parameters ask for, for samples of a shape."""

    @abstractmethod
    def _make_model(
        self, structure: StructureT, inputs: InputStats, targets: TargetsT
    ) -> ModelT:
        """Build the network. Predictions use it too, so it may read no parameter."""

    @abstractmethod
    def _make_plan(
        self, structure: StructureT, model: ModelT, data: Runner, streaming: bool
    ) -> TrainingPlan:
        """Return how to train on `data`. `streaming` is true in `partial_fit`."""

    @fit_method
    @with_callbacks
    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        streaming: bool = False,
        classes: Any = None,
        client: Any = None,
        **validation_arguments: Any,
    ) -> Self:
        """Run `fit`, `partial_fit` or, given a Dask client, `distributed.fit`."""
        # Validate.
        resume = (streaming or self.warm_start) and is_fitted(self.__dict__)
        previous = self._read_state() if resume else None
        self._diagnostics.check_arguments(self, X, y)
        # While a stream keeps its first rows, categorical columns are detected again.
        categorical = None
        if previous is not None and not (streaming and previous.early_rows):
            categorical = previous.encoder.layout.non_numeric
            check_same_categorical(self, previous.encoder.layout)
        data = self._load(X, y, sample_weight, client, not resume, categorical)
        old_targets = previous.targets if previous else None
        targets = self._make_targets(data, old_targets, streaming, classes)
        data = data.with_targets(targets)
        if not (streaming and resume):  # A later batch may have no weight at all.
            check_some_weight(data if streaming else data.labeled())
        check_device(device := device_name(self.device))

        # Start or resume.
        monitor = self._monitor(streaming)
        early_rows, replay = (
            collect_early_rows(previous, data) if streaming else (None, None)
        )
        if previous is None:
            fitted = self._start(sample_shape(X), data, targets, streaming)
        else:
            fitted = self._resume(sample_shape(X), previous, targets, data, replay)
            data = replay or data
        fitted = replace(fitted, early_rows=early_rows)
        validation = self._load_validation(fitted, **validation_arguments)
        model = self._make_model(fitted.structure, fitted.encoder.inputs, targets)
        if len(data) == 0:
            return self

        # Plan. A minibatch's gradient is far noisier than float32's rounding, so
        # minibatch solvers take the faster type whatever they are given.
        dtype = fitted.dtype if self._is_full_batch else np.float32
        rng = np.random.default_rng(fitted.training.seed)
        data = held_out = data.with_encoder(fitted.encoder, dtype, device)
        if validation is not None:
            held_out = validation.with_encoder(fitted.encoder, dtype, device)
        elif not streaming and (n_holdout := self._n_holdout(len(data.labeled()))):
            data, held_out = data.split(n_holdout, rng)
        plan = self._make_plan(fitted.structure, model, data, streaming)
        if plan.encoder is not None:
            data = data.with_encoder(plan.encoder, dtype, device)
            held_out = held_out.with_encoder(plan.encoder, dtype, device)
        check_training_memory(plan, data)
        if (streaming or resume) and not plan.pretrains_every_fit:
            plan = replace(plan, pretrain=None)
        if previous is not None and replay is not None:
            plan = plan.with_n_updates(previous.training.step + 1, data)
        if validation is not None or monitor.early_stopping:
            monitor.validate = partial(held_out.validation_loss, plan.objective)

        state = fitted.training.copy_to(dtype, device, keep_slots=streaming)
        if state.weights:
            plan.objective.prepare(prepared := dict(state.weights))
            monitor.start_from(prepared)
            if not (fitted.warned_of_range or early_rows):
                warned = warn_if_out_of_range(data, fitted.encoder)
                fitted = replace(fitted, warned_of_range=warned)
        else:
            state.weights = move_weights(plan.initialize(rng), dtype, device)
            fitted = replace(fitted, buffers=plan.make_buffers(data))
        state.n_rows += len(data)
        state.total_weight += data.total_weight
        if streaming:
            data = data.with_mean_weight(state.total_weight / state.n_rows)
        data = data.with_labels_repeated()

        # Train and publish.
        attributes = partial(_attributes, fitted, plan, state, monitor)
        n_epochs = plan.solver.n_epochs(data)
        if has_callbacks(self):
            given = {"X": X, "y": y, "sample_weight": sample_weight}
            arguments = {} if client else given | validation_arguments
            method = "partial_fit" if streaming else "fit"
            monitor.callbacks = Callbacks(self, method, arguments, n_epochs, attributes)
        try:
            train(plan, state, data, monitor)
        except KeyboardInterrupt as interrupt:
            self.__dict__.update(attributes())
            raise FitInterrupted from interrupt
        # Only partial_fit resumes an optimiser, so only it pays for storing one.
        self.__dict__.update(attributes(keep_slots=streaming))
        monitor.end_fit()

        # Warn. The end of a schedule is a normal end, unless the user gave a tol.
        warn_if_unconverged(
            monitor, n_epochs, self.tol != "auto" or self._is_full_batch
        )
        if not streaming and self.n_iter_:
            result = self._fitted_model(model)
            if fault := self._diagnostics.find_fault(result, data.labeled(), held_out):
                warn(f"{monitor.name} {fault}", self._diagnostics.category)
        return self

    def _load(
        self,
        X: Any,
        y: Any,
        weight: Any,
        client: Any,
        reset: bool,
        categorical: list[int] | None,
    ) -> Runner:
        """Validate the training rows, here or chunk by chunk on a cluster."""
        if client is None:
            return validate_rows(
                self, X, y, weight, reset=reset, categorical=categorical
            )
        validate_data(self, empty_like(client, X), reset=reset, skip_check_array=True)
        reader = copy(self).set_callbacks()
        validate = partial(validate_rows, reader, reset=False, categorical=categorical)
        y = y if self.__sklearn_tags__().target_tags.required else None
        return DaskRunner.from_arrays(client, X, y, weight, validate)

    def _load_validation(
        self,
        fitted: FittedState,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Runner | None:
        needs_y = self.__sklearn_tags__().target_tags.required
        if needs_y and (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together: pass both, or neither.")
        if X_val is None:
            if sample_weight_val is not None:
                raise ValueError("sample_weight_val needs X_val: pass it too.")
            return None
        data = validate_rows(
            self,
            X_val,
            y_val,
            sample_weight_val,
            reset=False,
            categorical=fitted.encoder.layout.non_numeric,
        )
        check_sample_shape(sample_shape(X_val), fitted.structure.sample_shape)
        data = data.with_targets(fitted.targets, "y_val").labeled()
        check_some_weight(data)
        return data

    def _start(
        self, shape: Shape, data: Runner, targets: TargetsT, streaming: bool
    ) -> FittedState[StructureT, TargetsT]:
        """Return the state of a new model, as yet without weights."""
        remove_weights(self.__dict__)
        self._diagnostics.check_new_fit(self)
        structure = self._make_structure(shape)
        check_sample_shape(shape, structure.sample_shape)
        structure, encoder = fit_encoder(structure, targets, data, streaming)
        if self.random_state is None:  # Leave NumPy's global stream alone.
            seed = np.random.default_rng().integers(2**31)
        else:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        dtype = np.dtype(result_dtype(data.input_dtype)).name
        return FittedState(
            structure, targets, encoder, dtype, TrainingState({}, int(seed))
        )

    def _resume(
        self,
        shape: Shape,
        previous: FittedState[StructureT, TargetsT],
        targets: TargetsT,
        data: Runner,
        replay: Runner | None,
    ) -> FittedState[StructureT, TargetsT]:
        """Return the state that training continues from; no weights for a replay."""
        requested = self._make_structure(previous.structure.sample_shape)
        previous.structure.check_resumable(requested)
        check_sample_shape(shape, previous.structure.sample_shape)
        if replay is None:
            encoder = previous.encoder
            if len(encoder.unscaled) and len(data):
                encoder = encoder.with_new_scales(data.column_stats())
            return replace(previous, targets=targets, encoder=encoder)
        structure, encoder = fit_encoder(requested, targets, replay, streaming=True)
        training = TrainingState({}, previous.training.seed)
        return replace(
            previous,
            structure=structure,
            targets=targets,
            encoder=encoder,
            training=training,
        )

    @property
    def _is_full_batch(self) -> bool:
        return self.solver in SCIPY_METHODS

    def _n_holdout(self, n_rows: int) -> int:
        if not self.early_stopping:  # Full-batch solvers promise to use every row.
            return 0 if self._is_full_batch else self._diagnostics.n_holdout(n_rows)
        if self.validation_fraction == "auto":
            return min(math.ceil(n_rows / 10), _MAX_VALIDATION_ROWS)
        return math.ceil(self.validation_fraction * n_rows)

    def _monitor(self, streaming: bool) -> Monitor:
        name = type(self).__name__
        progress = Progress(name, enabled=bool(self.verbose), delay=float(streaming))
        if streaming:
            return Monitor(name, progress=progress)
        # A schedule gains most at its end, so by default it is not cut short.
        may_stop = self.early_stopping or self._is_full_batch
        return Monitor(
            name,
            early_stopping=self.early_stopping,
            tol=resolve(self.tol, _AUTO_TOL if may_stop else None),
            n_iter_no_change=self.n_iter_no_change,
            max_time=self.max_time,
            progress=progress,
        )

    def _solver(
        self,
        data: Runner,
        streaming: bool,
        batch_size: int,
        auto_updates: int,
        auto_rate: float,
        alpha: float,
    ) -> MinibatchSolver | FullBatchSolver:
        """Build the solver, given the automatic number of updates and learning rate."""
        if self._is_full_batch:
            max_iter = resolve(self.max_iter, _AUTO_FULL_BATCH_ITERATIONS)
            return FullBatchSolver(SCIPY_METHODS[self.solver], float(alpha), max_iter)
        # On a cluster, "auto" means as many epochs as it would on one machine.
        auto_epochs = math.ceil(auto_updates / math.ceil(len(data) / batch_size))
        n_epochs = 1 if streaming else resolve(self.max_iter, auto_epochs)
        # Without a decay to zero, a lower rate is needed to converge.
        rate = resolve(
            self.learning_rate_init, auto_rate / 3 if streaming else auto_rate
        )
        return MinibatchSolver(
            OPTIMIZERS[self.solver](self.momentum),
            rate=rate,
            alpha=alpha,
            batch_size=batch_size,
            n_steps=n_epochs * data.n_batches(batch_size),
            scheduled=not streaming,
        )

    def _read_state(self) -> FittedState[StructureT, TargetsT]:
        return FittedState.read(self.__dict__, self._structure_type, self._targets_type)

    def _fitted_model(
        self, model: ModelT | None = None
    ) -> FittedModel[StructureT, TargetsT, ModelT]:
        """Return the fitted state with its network, which is built unless given."""
        check_is_fitted(self)
        state = self._read_state()
        if model is None:
            model = self._make_model(
                state.structure, state.encoder.inputs, state.targets
            )
        name, device = type(self).__name__, device_name(self.device)
        return FittedModel(model, state, name, device, bool(self.verbose))

    def _prepare(self, X: Any) -> tuple[FittedModel[StructureT, TargetsT, ModelT], Any]:
        """Return the fitted model, and X validated for it."""
        fitted = self._fitted_model()
        categorical = fitted.state.encoder.layout.non_numeric
        rows = validate_X(self, X, reset=False, categorical=categorical).X
        check_sample_shape(sample_shape(X), fitted.state.structure.sample_shape)
        return fitted, rows

    def _column_names(self) -> Any:
        check_is_fitted(self)
        unnamed = [f"x{j}" for j in range(self.n_features_in_)]
        return getattr(self, "feature_names_in_", unnamed)

    def _input_names(self) -> np.ndarray:
        columns = self._column_names()
        return self._read_state().encoder.layout.names(columns)

    def _migrate(self, version: int) -> None:
        migrate(self.__dict__, version)

    def __getstate__(self) -> dict[str, Any]:
        # As a string, the device loads without PyTorch.
        return {**super().__getstate__(), "device": device_name(self.device)}

    def __sklearn_is_fitted__(self) -> bool:
        return is_fitted(self.__dict__)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _attributes(
    fitted: FittedState,
    plan: TrainingPlan,
    state: TrainingState,
    monitor: Monitor,
    keep_slots: bool = False,
) -> dict[str, Any]:
    """Return the estimator's attributes as they would be if training ended now."""
    weights = dict(monitor.best_weights or state.result)
    plan.objective.canonicalize(weights)
    state = replace(state, weights=weights)
    state = state.copy_to(fitted.dtype, None, keep_slots=keep_slots)
    if not all_finite(state.weights):
        raise divergence(monitor)
    scores = None if monitor.validate is None else monitor.validation_scores
    return fitted.extend(state, monitor.losses, scores).attributes()
