"""The gated regressor."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._data.corruption import Corruption
from .._data.inputs import InputStats
from .._data.numeric_targets import NumericTargets
from .._models.distribution import WIDENINGS, Distribution, calibrate
from .._models.gated_softmax import GatedSoftmax
from .._models.mixture import Mixture
from .._models.objectives import Supervised
from .._models.tensors import make_tensor
from .._recipes import regressor
from .._recipes.classifier import ClassifierRecipe
from .._recipes.recipe import Params, Problem, Recipe
from .._training.fit import TrainingPlan
from .._training.runner import Runner
from .._utils.device import TorchDevice
from .._utils.patch_grid import Shape
from .._utils.persistence import public
from .base import BaseGatedEstimator, has_minibatch_solver
from .distributions import DistributionMixin
from .explanation import feature_importances
from .flat_rows import CONSTRAINTS, SoftmaxStructure, flat_structure, refine_plan
from .prediction import FittedModel, predict_sample
from .validation import check_some_weight

# Calibration takes at least 10 rows in all, and reads at most 5,000 held-out ones.
_MIN_ROWS = 10
_MAX_CALIBRATION_ROWS = 5000
# A stream's intervals follow its last 300 rows or so. Missing 10 points too often
# calls for intervals that are about 30 % wider.
_STREAM_MEMORY = 300
_WIDENING_PER_MISS = 3.0
# The scores' own factors learn at a fifth of the rate, which steadies their differences.
_CLASS_RATE = 0.2


class RegressorStructure(SoftmaxStructure):
    """The structure of a network whose outputs have no natural limit."""

    @property
    def margin(self) -> float:
        """Products of inputs that are far out would give absurd predictions."""
        return 0.1


@public("skgated")
class GatedRegressor(
    DistributionMixin,
    BaseGatedEstimator[
        ClassifierRecipe, RegressorStructure, NumericTargets, GatedSoftmax
    ],
):
    """DOC"""

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedEstimator._parameter_constraints,
        **CONSTRAINTS,
    }
    _structure_type = RegressorStructure
    _targets_type = NumericTargets

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        n_factors: int | str | None = "auto",
        alpha: float | str = "auto",
        sparsity: float | str = "auto",
        data_kind: str = "auto",
        n_bins: int | str | None = "auto",
        categorical_features: Any = "from_dtype",
        corruption: str | None = "mask",
        corruption_level: float | str = "auto",
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        average: bool | str = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        max_time: float | None = None,
        tol: float | str | None = "auto",
        early_stopping: bool = True,
        validation_fraction: float | str = "auto",
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        device: str | TorchDevice | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.n_factors = n_factors
        self.alpha = alpha
        self.sparsity = sparsity
        self.data_kind = data_kind
        self.n_bins = n_bins
        self.categorical_features = categorical_features
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.solver = solver
        self.learning_rate_init = learning_rate_init
        self.average = average
        self.momentum = momentum
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train on most of the rows, and calibrate the distribution on the others.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any units.
        y : array-like of shape (n_samples,)
            Their targets, in any units.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Rows for the calibration, `validation_scores_` and `early_stopping`. All of
            `X` then trains. Use later rows if yours are in time order, and rows of
            other groups if they come in groups.
        y_val : array-like of shape (n_val,), default=None
            Their targets.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted regressor.
        """
        return self._fit(
            X,
            y,
            sample_weight,
            X_val=X_val,
            y_val=y_val,
            sample_weight_val=sample_weight_val,
        )

    @available_if(has_minibatch_solver)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over the rows, in minibatches, at a constant learning rate.

        The inputs and the target's scale follow the rows. The intervals are calibrated
        on each batch before it trains, so they are too narrow after repeated passes
        over a few rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        self : object
            The updated regressor.
        """
        return self._fit(X, y, sample_weight, streaming=True)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the typical size of `feature_contributions`."""
        return feature_importances(self._fitted_model())

    @property
    def input_names_(self) -> np.ndarray:
        """The names of the inputs that the weights act on."""
        return self._input_names()

    def _make_targets(
        self, data: Runner, fitted: NumericTargets | None, streaming: bool, classes: Any
    ) -> NumericTargets:
        values = data.target_totals()
        if fitted is not None:
            return fitted.update(*values) if len(values[0]) else fitted
        check_some_weight(values[0])
        return (NumericTargets.start_stream if streaming else NumericTargets.fit)(
            *values
        )

    def _make_recipe(self, problem: Problem, params: Params) -> ClassifierRecipe:
        return regressor.recipe(problem, params)

    def _make_structure(
        self, recipe: ClassifierRecipe, shape: Shape
    ) -> RegressorStructure:
        return flat_structure(RegressorStructure, recipe, shape)

    def _make_head(self, targets: NumericTargets) -> Mixture:
        return Mixture.of(targets)

    def _make_model(
        self, structure: RegressorStructure, inputs: InputStats, targets: NumericTargets
    ) -> GatedSoftmax:
        head = self._make_head(targets)
        sizes = head.n_scores, structure.n_hidden, structure.n_factors
        tensor = replace(make_tensor(inputs, *sizes), class_rate=_CLASS_RATE)
        return GatedSoftmax(tensor, inputs, False, head)

    def _make_plan(
        self,
        recipe: ClassifierRecipe,
        model: GatedSoftmax,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        corruption = Corruption(recipe.corruption, float(recipe.corruption_level))
        solver = self._solver(recipe, data, streaming)
        plan = TrainingPlan(Supervised(model, corruption), solver, model.initialize)
        return refine_plan(plan, recipe, data, streaming, may_be_lazy=True)

    def _n_holdout(self, recipe: Recipe, n_rows: int, is_fold: bool) -> int:
        if n_rows < _MIN_ROWS or (is_fold and not self.early_stopping):
            return 0
        return math.ceil(round(recipe.validation_fraction * n_rows, 9))

    def _calibrate(
        self, fitted: FittedModel, unseen: Runner, streaming: bool
    ) -> NumericTargets:
        sample, targets = (
            unseen.sample(_MAX_CALIBRATION_ROWS, seed=0),
            fitted.state.targets,
        )
        outputs, head = predict_sample(fitted, sample), fitted.model.head
        y, weight = sample.y[sample.index], sample.weight[sample.index]
        if not streaming:
            return replace(targets, widening=calibrate(head, [outputs], [1], y, weight))
        found = Distribution.of(head, [outputs], [1], targets.widening)
        rate = _WIDENING_PER_MISS * len(y) / (len(y) + _STREAM_MEMORY)
        change = rate * found.excess_misses(y, weight)
        return replace(
            targets, widening=float(np.clip(targets.widening + change, *WIDENINGS))
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
