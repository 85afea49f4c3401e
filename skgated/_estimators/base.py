"""The one fit of all gated models: validate, start or resume, plan, train, publish."""

import time
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Generic, NamedTuple, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._data.inputs import InputStats
from .._data.summary import Summary
from .._data.survey import Survey
from .._data.targets import Targets
from .._data.validated import Memo, ValidatedX
from .._recipes.kind import KINDS, DataTraits
from .._recipes.recipe import Params, Problem, Recipe, RecipeT
from .._training.callbacks import Callbacks, has_callbacks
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
from .._utils.arrays import Weights, result_dtype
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
from .._utils.validation import sample_shape
from .._utils.warnings import warn
from .diagnostics import Diagnostics, warn_if_unconverged
from .encoding import fit_encoder
from .loading import load_training_rows, load_validation_rows
from .migration import migrate
from .prediction import FittedModel, Members, ModelT, predict_outputs
from .state import FittedState, StructureT, TargetsT, is_fitted, remove_weights
from .streaming import MIN_ROWS_FOR_WEIGHTS, YOUNG_ROWS, follow, survey_stream
from .units import warn_if_out_of_range
from .validation import (
    check_same_categorical,
    check_sample_shape,
    check_some_weight,
    validate_X,
)

AUTO = StrOptions({"auto"})
N_BINS = [Interval(Integral, 2, None, closed="left"), AUTO, None]
CATEGORICAL_FEATURES = ["array-like", StrOptions({"from_dtype"}), None]
DATA_KIND = [StrOptions({"auto", *KINDS})]


class _Call(NamedTuple):
    """What a call of `fit` or `partial_fit` was given, apart from its training rows.

    `arguments` are those that callbacks may see. `memo` is that of a `ValidatedX`.
    """

    shape: Shape
    streaming: bool
    validation: dict[str, Any]
    arguments: dict[str, Any]
    started: float
    memo: Memo
    is_fold: bool


def has_minibatch_solver(estimator: "BaseGatedEstimator") -> bool:
    """Make `partial_fit` available, or say why it is not."""
    if estimator.solver in SCIPY_METHODS:
        raise AttributeError(
            f"partial_fit needs solver='adam' or 'sgd', not {estimator.solver!r}."
        )
    return True


class BaseGatedEstimator(
    CallbackSupportMixin,
    StoredFormatMixin,
    BaseEstimator,
    Generic[RecipeT, StructureT, TargetsT, ModelT],
    metaclass=ABCMeta,
):
    """Turns parameters and data into a call of `train`, and stores the result.

    A subclass defines the five ``_make_`` methods, none of which sets an attribute.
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
    def _make_recipe(self, problem: Problem, params: Params) -> RecipeT:
        """Return the settings of a fit, with every "auto" of `params` resolved."""

    @abstractmethod
    def _make_structure(self, recipe: RecipeT, shape: Shape) -> StructureT:
        """Return the settings that fix the weights, for samples of a shape."""

    @abstractmethod
    def _make_model(
        self, structure: StructureT, inputs: InputStats, targets: TargetsT
    ) -> ModelT:
        """Build the network. Predictions use it too, so it may read no parameter."""

    @abstractmethod
    def _make_plan(
        self, recipe: RecipeT, model: ModelT, data: Runner, streaming: bool
    ) -> TrainingPlan:
        """Assemble a recipe's parts. `streaming` is true in `partial_fit`."""

    def _calibrate(
        self, fitted: FittedModel, unseen: Runner, streaming: bool
    ) -> TargetsT:
        """Return the targets, with what rows that have not trained the model teach."""
        return fitted.state.targets

    def _measure(
        self, fitted: FittedModel, seen: Runner, unseen: Runner | None, streaming: bool
    ) -> Weights:
        """Return the buffers, with any that describe the model once it has trained."""
        return fitted.state.buffers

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
        **validation: Any,
    ) -> Self:
        """Run `fit`, `partial_fit` or, given a Dask client, `distributed.fit`."""
        started = time.perf_counter()
        resume = (streaming or self.warm_start) and is_fitted(self.__dict__)
        previous = self._read_state() if resume else None
        self._diagnostics.check_arguments(self, X, y)
        check_device(device_name(self.device))
        types = None
        if previous is not None:
            check_same_categorical(self, previous.encoder.layout)
            types = previous.encoder.layout.types
        data = load_training_rows(self, X, y, sample_weight, client, not resume, types)
        shared: Any = X.targets if isinstance(X, ValidatedX) else None
        targets = shared or self._make_targets(
            data, previous.targets if previous else None, streaming, classes
        )
        data = data.with_targets(targets)

        given = {"X": X, "y": y, "sample_weight": sample_weight} | validation
        memo = X.memo if isinstance(X, ValidatedX) and X.memo is not None else Memo()
        given = {} if client else given
        call = _Call(
            sample_shape(X),
            streaming,
            validation,
            given,
            started,
            memo,
            shared is not None,
        )
        if streaming:
            self._stream(call, data, targets, previous)
        else:
            check_some_weight(data.labeled())
            self._fit_all(call, data, targets, previous)
        return self

    def _fit_all(
        self, call: _Call, data: Runner, targets: TargetsT, previous: FittedState | None
    ) -> None:
        """Train on a whole schedule, with any validation, and judge the result."""
        if previous is None:
            look = partial(Survey.of, data, targets.n_classes)
            survey = call.memo.get_or_make("survey", look)
            fitted, recipe = self._start(call, survey, targets, self.get_params(False))
        else:
            fitted, recipe = self._resume(call, data, targets, previous)
            if fitted.structure.is_table and len(fitted.encoder.constant_columns):
                survey, summary = survey_stream(fitted, data, targets.n_classes)
                if survey.raw_stats.varies[fitted.encoder.constant_columns].any():
                    fitted = self._follow(fitted, survey, summary)
        rng = np.random.default_rng(fitted.training.seed)
        validation = load_validation_rows(self, fitted, **call.validation)
        is_validated = validation is not None or self.early_stopping
        n_holdout = self._n_holdout(recipe, len(data.labeled()), call.is_fold)
        is_surveyed = validation is None  # Rows that are held out were surveyed too.
        if validation is None and n_holdout:
            data, validation = data.split(n_holdout, rng)
        model, plan = self._plan(fitted, recipe, data, call, is_new=previous is None)
        data = self._encode(data, fitted, plan)
        held_out = data
        if validation is not None:
            held_out = self._encode(validation, fitted, plan, is_surveyed)
        name = type(self).__name__
        monitor = Monitor(
            name,
            early_stopping=self.early_stopping,
            tol=recipe.tol,
            n_iter_no_change=self.n_iter_no_change,
            max_time=self.max_time,
            progress=Progress(name, enabled=bool(self.verbose), delay=0.0),
            started=call.started,
        )
        if is_validated:
            monitor.validate = partial(held_out.validation_loss, plan.objective)
        n_epochs = self._train(call, fitted, plan, data, monitor, rng)

        if validation is not None:
            result = self._fitted_model(model)
            self.__dict__.update(self._calibrate(result, held_out, False).attributes())
        self._finish(model, data, None if validation is None else held_out, False)

        # The end of a schedule is a normal end, unless the user gave a tol.
        expects_tol = self.tol != "auto" or self._is_full_batch
        warn_if_unconverged(monitor, n_epochs, expects_tol)
        if self.n_iter_:
            result = self._fitted_model(model)
            if fault := self._diagnostics.find_fault(result, data.labeled(), held_out):
                warn(f"{name} {fault}", self._diagnostics.category)

    def _stream(
        self, call: _Call, data: Runner, targets: TargetsT, previous: FittedState | None
    ) -> None:
        """Let the inputs follow a batch, and make one pass over it."""
        if previous is None:
            check_some_weight(data)  # A later batch may have no weight at all.
            survey, summary = survey_stream(None, data, targets.n_classes)
            survey = survey.with_column_fences()
            fitted, recipe = self._start(call, survey, targets, self.get_params(False))
            fitted = replace(fitted, summary=summary)
        else:
            fitted, recipe = self._resume(call, data, targets, previous)
            if len(data) == 0:
                return
            survey, summary = survey_stream(fitted, data, targets.n_classes)
            if restarted := self._restart(call, survey, summary, fitted):
                fitted, recipe = restarted
            else:
                fitted = self._follow(fitted, survey, summary)
        model, plan = self._plan(
            fitted, recipe, data, call, not fitted.training.weights
        )
        data = self._encode(data, fitted, plan)
        if fitted.training.weights:
            before = FittedModel(model, fitted, "", None, verbose=False)
            fitted = replace(fitted, targets=self._calibrate(before, data, True))
        name = type(self).__name__
        progress = Progress(name, enabled=bool(self.verbose), delay=1.0)
        monitor = Monitor(name, progress=progress)
        rng = np.random.default_rng(fitted.training.seed)
        self._train(call, fitted, plan, data, monitor, rng)
        self._finish(model, data, None, True)

    def _finish(
        self, model: ModelT, seen: Runner, unseen: Runner | None, streaming: bool
    ) -> None:
        """Store the buffers that `_measure` returns for the trained model."""
        fitted = self._fitted_model(model)
        try:
            buffers = self._measure(fitted, seen, unseen, streaming)
        except KeyboardInterrupt as interrupt:  # The trained weights must survive it.
            raise FitInterrupted from interrupt
        if buffers is not fitted.state.buffers:
            self.__dict__.update(replace(fitted.state, buffers=buffers).attributes())

    def _start(
        self, call: _Call, survey: Survey, targets: TargetsT, params: Params
    ) -> tuple[FittedState[StructureT, TargetsT], RecipeT]:
        """Return a new model without weights."""
        remove_weights(self.__dict__)
        new, recipe = self._design(call, survey, targets, params)
        self._diagnostics.check_new_fit(self)
        if self.random_state is None:  # Leave NumPy's global stream alone.
            seed = np.random.default_rng().integers(2**31)
        else:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
        dtype = np.dtype(result_dtype(survey.data.input_dtype)).name
        training = TrainingState({}, int(seed))
        return FittedState(dtype=dtype, training=training, **new), recipe

    def _design(
        self, call: _Call, survey: Survey, targets: TargetsT, params: Params
    ) -> tuple[dict[str, Any], RecipeT]:
        """Return the parts of a fitted state that the rows decide, and the recipe."""
        problem = self._make_problem(
            survey, call.shape, survey.data, targets, call.streaming, params
        )
        recipe = self._make_recipe(problem, params)
        structure = self._make_structure(recipe, call.shape)
        check_sample_shape(call.shape, structure.sample_shape)
        unsized = replace(structure, n_hidden=0, n_factors=0)
        encoder = call.memo.get_or_make(unsized, lambda: fit_encoder(structure, survey))
        return {
            "structure": structure,
            "traits": problem.traits,
            "resolved_params": recipe.as_params(params),
            "targets": targets,
            "encoder": encoder,
        }, recipe

    def _restart(
        self, call: _Call, survey: Survey, summary: Summary, fitted: FittedState
    ) -> tuple[FittedState[StructureT, TargetsT], RecipeT] | None:
        """Return a young stream without its weights, if its first rows misled it."""
        if fitted.summary is None or fitted.summary.n_rows >= YOUNG_ROWS:
            return None
        # Evidence of images or of sparse rows is not undone by a later batch without.
        params, structure = self.get_params(deep=False), fitted.structure
        if not structure.is_table:
            params["data_kind"] = structure.data_kind
        if len(structure.sample_shape) > 1:
            params["image_shape"] = structure.sample_shape
            params["channel_axis"] = structure.as_params()["channel_axis"]
        survey = survey.with_column_fences()
        new, recipe = self._design(call, survey, fitted.targets, params)
        # Initial weights are scaled to the spread of the inputs, which a few rows lack.
        if (
            new["structure"] == structure
            and fitted.summary.n_rows >= MIN_ROWS_FOR_WEIGHTS
        ):
            return None
        training = TrainingState({}, fitted.training.seed)
        summary = replace(summary, n_fitted_rows=summary.n_rows)
        return replace(fitted, training=training, summary=summary, **new), recipe

    def _follow(
        self, fitted: FittedState, survey: Survey, summary: Summary
    ) -> FittedState:
        model: Any = partial(self._make_model, fitted.structure, targets=fitted.targets)
        return follow(fitted, survey, summary, model)

    def _resume(
        self, call: _Call, data: Runner, targets: TargetsT, previous: FittedState
    ) -> tuple[FittedState[StructureT, TargetsT], RecipeT]:
        """Return the state to continue from. Its structure settles what is "auto"."""
        params, structure = self.get_params(deep=False), previous.structure
        shape = structure.sample_shape
        for name, value in structure.as_params().items():
            if params.get(name, value) == (None if name == "image_shape" else "auto"):
                params[name] = value
        problem = Problem.of(
            previous.traits, shape, None, data, targets, call.streaming
        )
        recipe = self._make_recipe(problem, params)
        structure.check_resumable(self._make_structure(recipe, shape))
        check_sample_shape(call.shape, shape)
        # A stream's scales follow its rows, whatever the first ones were.
        if len(data) and not (previous.warned_of_range or previous.summary):
            warned = warn_if_out_of_range(data, previous.encoder)
            previous = replace(previous, warned_of_range=warned)
        resolved = recipe.as_params(params)
        return replace(previous, targets=targets, resolved_params=resolved), recipe

    def _make_problem(
        self,
        survey: Survey,
        shape: Shape,
        data: Runner,
        targets: TargetsT,
        streaming: bool,
        params: Params,
    ) -> Problem:
        """Return what a new model's recipe may depend on."""
        # A model of patches has no such parameter: its columns are always alike.
        traits = DataTraits.of(survey, params.get("data_kind", "pixels"))
        return Problem.of(traits, shape, survey.sample, data, targets, streaming)

    def _plan(
        self,
        fitted: FittedState[StructureT, TargetsT],
        recipe: RecipeT,
        data: Runner,
        call: _Call,
        is_new: bool,
    ) -> tuple[ModelT, TrainingPlan]:
        model = self._make_model(
            fitted.structure, fitted.encoder.inputs, fitted.targets
        )
        data = self._encode(data, fitted, None)
        plan = self._make_plan(recipe, model, data, call.streaming)
        if (call.streaming or not is_new) and not plan.pretrains_every_fit:
            plan = replace(plan, pretrain=None)
        return model, plan

    def _encode(
        self,
        data: Runner,
        fitted: FittedState,
        plan: TrainingPlan | None,
        is_training: bool = True,
    ) -> Runner:
        # A minibatch's gradient is far noisier than float32's rounding, so minibatch
        # solvers take the faster type whatever they are given.
        dtype = fitted.dtype if self._is_full_batch else np.float32
        encoder = (plan and plan.encoder) or replace(
            fitted.encoder, is_training=is_training
        )
        return data.with_encoder(encoder, dtype, device_name(self.device))

    def _train(
        self,
        call: _Call,
        fitted: FittedState,
        plan: TrainingPlan,
        data: Runner,
        monitor: Monitor,
        rng: np.random.Generator,
    ) -> int:
        """Run a plan and publish the result. Return the number of planned epochs."""
        check_training_memory(plan, data)
        # Only partial_fit resumes an optimiser, so only it pays for storing one.
        keep_slots = call.streaming
        state = fitted.training.copy_to(data.dtype, data.device, keep_slots=keep_slots)
        if state.weights:
            plan.objective.prepare(prepared := dict(state.weights))
            monitor.start_from(prepared)
        else:
            state.weights = move_weights(plan.initialize(rng), data.dtype, data.device)
            fitted = replace(fitted, buffers=plan.make_buffers(data))
        state.n_rows += len(data)
        state.total_weight += data.total_weight
        if call.streaming:
            data = data.with_mean_weight(state.total_weight / state.n_rows)
        data = data.with_labels_repeated()

        attributes = partial(_attributes, fitted, plan, state, monitor)
        n_epochs = plan.solver.n_epochs(data)
        if has_callbacks(self):
            method = "partial_fit" if call.streaming else "fit"
            monitor.callbacks = Callbacks(
                self, method, call.arguments, n_epochs, attributes
            )
        try:
            train(plan, state, data, monitor)
        except KeyboardInterrupt as interrupt:
            self.__dict__.update(attributes())
            raise FitInterrupted from interrupt
        self.__dict__.update(attributes(keep_slots=keep_slots))
        monitor.end_fit()
        return n_epochs

    @property
    def _is_full_batch(self) -> bool:
        return self.solver in SCIPY_METHODS

    def _n_holdout(self, recipe: Recipe, n_rows: int, is_fold: bool) -> int:
        if self.early_stopping:
            return recipe.n_held_out(n_rows)
        # Full-batch solvers promise to use every row.
        return 0 if self._is_full_batch else self._diagnostics.n_holdout(n_rows)

    def _solver(
        self, recipe: Recipe, data: Runner, streaming: bool
    ) -> MinibatchSolver | FullBatchSolver:
        if self._is_full_batch:
            method = SCIPY_METHODS[self.solver]
            return FullBatchSolver(method, float(recipe.alpha), recipe.max_iter)
        n_epochs = 1 if streaming else recipe.max_iter
        return MinibatchSolver(
            OPTIMIZERS[self.solver](self.momentum),
            rate=recipe.learning_rate_init,
            alpha=recipe.alpha,
            batch_size=recipe.batch_size,
            n_steps=n_epochs * data.n_batches(recipe.batch_size),
            scheduled=not streaming,
        )

    def _store_as_trained(self) -> None:
        """Halve the size of weights that were trained in float32, at no loss."""
        if not self._is_full_batch:
            state = self._read_state()
            training = state.training.copy_to("float32", None, keep_slots=False)
            self.__dict__.update(
                replace(state, dtype="float32", training=training).attributes()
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
        rows = validate_X(
            self, X, reset=False, types=fitted.state.encoder.layout.types
        ).X
        check_sample_shape(sample_shape(X), fitted.state.structure.sample_shape)
        return fitted, rows

    def _outputs(self, X: Any) -> np.ndarray:
        """Return the outputs of a supervised model's head, without any calibration."""
        return predict_outputs(*self._prepare(X))

    def _members(self) -> Members:
        return [(1.0, self._fitted_model())]

    def _prepare_members(self, X: Any) -> tuple[Members, Any]:
        fitted, rows = self._prepare(X)
        return [(1.0, fitted)], rows

    def _column_names(self) -> Any:
        unnamed = [f"x{j}" for j in range(self.n_features_in_)]
        return getattr(self, "feature_names_in_", unnamed)

    def _input_names(self) -> np.ndarray:
        check_is_fitted(self)
        columns = self._column_names()
        return self._read_state().encoder.layout.names(columns)

    def _migrate(self, version: int) -> None:
        migrate(self.__dict__, version, self._structure_type)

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
