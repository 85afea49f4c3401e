"""The gated regressor."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from .._data.corruption import Corruption
from .._data.inputs import InputStats
from .._data.numeric_targets import NumericTargets, fit_numeric_targets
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

# Calibrate only if `fit` has at least 10 rows, and on at most 5,000 held-out rows.
_MIN_ROWS = 10
_MAX_CALIBRATION_ROWS = 5000
# The held-out rows also chose the epoch, so a small set gives optimistic coverage. As
# in conformal prediction, add 1.5 / (n + 10) to the miss rate measured on n rows.
_EXTRA_MISSES, _EXTRA_ROWS = 1.5, 10
# In `partial_fit`, the calibration follows about the last 300 rows. Coverage that is
# 10 percentage points too low widens the intervals by about 30 %.
_STREAM_MEMORY = 300
_WIDENING_PER_MISS = 3.0
# `class_factors_` learn at a fifth of the rate, which keeps the differences between
# the six scores stable.
_CLASS_RATE = 0.2


class RegressorStructure(SoftmaxStructure):
    """The structure of a network whose outputs have no natural limit."""

    @property
    def margin(self) -> float:
        """Clip inputs a tenth of their range out, as the model extrapolates badly."""
        return 0.1


@public("skgated")
class GatedRegressor(
    DistributionMixin,
    BaseGatedEstimator[
        ClassifierRecipe, RegressorStructure, NumericTargets, GatedSoftmax
    ],
):
    """Gated regressor, which predicts a calibrated distribution for each row.

    It is the network of `GatedSoftmaxClassifier`, whose scores are read as a mixture of
    two logistic distributions. One fit gives the mean, quantiles, intervals, densities
    and samples. It takes arrays and data frames as they are, and targets in any units.
    A target that is never negative gets no negative prediction, and many exact zeros or
    a cap get a probability of their own.

    `fit` holds out some rows, which choose the best epoch and calibrate the intervals.
    `GatedRegressorCV` uses every row for both, and is more accurate. After `fit`,
    `resolved_params_` tells what each "auto" became. The first five parameters matter
    most, and `sparsity` is the one to search first.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        K, the number of binary hidden units. "auto" is 16 for most tables.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filters that the six scores share. "auto" is `n_hidden` if that
        is given, and otherwise from 16 to 200. None gives the unfactored model, with K
        filters for every score.
    alpha : float or "auto", default="auto"
        The factor of a penalty on the squares of the weights, biases excluded. The
        target is standardised, so its units do not matter. "auto" is 0 for a table that
        `fit` trains by Adam, and otherwise small.
    sparsity : float or "auto", default="auto"
        The strength of an L1 penalty that switches useless inputs off. Raise it for a
        noisy target, and lower it for a precise one. "auto" is 0.5 for a table under
        Adam, more if most targets are equal, and otherwise 0. Minibatch solvers only.
    n_bins : int, "auto" or None, default="auto"
        The maximum number of quantile bins in each numeric column's piecewise-linear
        encoding, or None for no bins. For a table, "auto" is 16, and rises to 64
        between 6,000 and 24,000 rows, with at most 4,096 bins over all columns. Other
        data gets none.
    corruption_level : float or "auto", default="auto"
        The fraction of entries masked or flipped, or the noise's standard deviation on
        scaled inputs. On a table, "auto" rises from 0 at 12 columns to 0.15 at 72.
        On other data it is at most 0.15.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for about
        ``36 * sqrt(n_samples)`` updates on a table, or else 500 iterations.
    max_time : float or None, default=None
        A time limit for `fit`, in seconds. The schedule is shortened to end in time.
    data_kind : {"auto", "table", "pixels", "sparse"}, default="auto"
        The kind of data, on which the other "auto" settings and the clipping of extreme
        values depend. "auto" guesses it, whatever the columns' units, and chooses
        "table" where the evidence is weak.
    categorical_features : array-like of {str, int, bool}, "from_dtype" or None, \
default="from_dtype"
        The columns that hold categories, by name, by index or as a mask. "from_dtype"
        takes categorical dtypes and text, except numeric text that seldom repeats. None
        reads all columns as numbers. Common categories are one-hot encoded, and a
        column with over 64 is target encoded.
    corruption : {"mask", "gaussian", "flip"} or None, default="mask"
        Noise on the training rows, as a regulariser: input dropout ("mask"), which sets
        entries to their mean; Gaussian noise; or mirroring entries within their range.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a learning rate that warms up and
        decays to zero along a cosine. L-BFGS and conjugate gradients use the exact
        full gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.025 for Adam on a table, and lower for other
        data, for SGD and in `partial_fit`.
    average : bool or "auto", default="auto"
        Make `fit` keep the learning rate at its peak, and return an average of the
        weights over the updates. "auto" is on for a table under Adam. Minibatch solvers
        only.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is from 32 to about 128.
    tol : float, "auto" or None, default="auto"
        Stop when the loss has not improved by `tol` for `n_iter_no_change` epochs. None
        runs all epochs. "auto" is 1e-4 under a full-batch solver, and otherwise None.
    early_stopping : bool, default=True
        Keep the weights of the epoch with the least validation loss, and apply `tol` to
        that loss.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows held out, unless `X_val` is given. "auto" is a fifth up to
        900 rows, a ninth of 4,000, and at most 5,000 rows. Under 10 rows, none are held
        out, and the intervals are not calibrated.
    n_iter_no_change : int, default=10
        Epochs without improvement before `tol` stops the fit. An epoch of over 1,000
        updates is checked in parts, and each part counts.
    warm_start : bool, default=False
        Make `fit` continue from the fitted weights, with a new schedule or solver. If
        the rows have changed, pass `X_val`, or the intervals may be calibrated on rows
        that the model has already trained on.
    device : str, torch.device or None, default=None
        A PyTorch device to compute on, such as "cuda". None uses NumPy and compiled
        kernels. Fitted attributes are NumPy arrays either way.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the shuffling and all noise.
    verbose : int, default=0
        If positive, show progress: a bar in a terminal or notebook, else plain lines.

    Attributes
    ----------
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that was used.
    resolved_params_ : dict
        The value that each "auto" took in the last call, by parameter. A clone with
        these parameters fits the same model.
    expected_value_ : float
        The prediction for a typical row, in which every input has its mean.
        Contributions start from it.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's root mean square `feature_contributions`, as a share of their
        sum. It is computed on access, from simulated rows with independent columns.
    input_names_ : ndarray of shape (n_inputs,)
        The names of the inputs that the columns became: numbers, bins, missing-value
        indicators, one-hot categories and target encodings.
    input_offset_, input_scale_ : ndarray of shape (n_inputs,)
        The weights act on ``(X - input_offset_) * input_scale_``, where X has a column
        for each input. For complete numeric data without bins, those are the features.
    filters_ : ndarray of shape (n_factors, n_inputs)
        The shared filters of a factored model.
    class_factors_ : ndarray of shape (6, n_factors)
        How each of the six scores weighs the filters of a factored model.
    hidden_factors_ : ndarray of shape (n_hidden, n_factors)
        How each hidden unit weighs the filters of a factored model.
    tensor_ : ndarray of shape (6, n_hidden, n_inputs)
        The weights of an unfactored model.
    hidden_bias_ : ndarray of shape (6, n_hidden)
        The hidden units' biases, by score.
    class_bias_ : ndarray of shape (6,)
        The scores' biases.
    log_error_ : ndarray of shape (1,)
        The log of the mean squared error in training, in standardised units.
    visible_bias_ : ndarray of shape (n_inputs,)
        Always zero. Only the classifier's generative model uses these biases.
    n_iter_ : int
        The number of epochs trained so far.
    loss_curve_ : list of float
        The objective in each epoch, on corrupted rows.
    validation_scores_ : list of float or None
        Minus the loss of the validation rows after each epoch, if it was measured.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    The notes on `GatedSoftmaxClassifier` tell how columns are read. The target is
    treated as follows.

    **Bounds.** The least or greatest value is a bound, with a probability of its own,
    if at least 3 rows and 2 % of all rows have it, and no fewer than have the next
    value. With a tenth of the rows, the next value does not matter.

    **Counts and ratings.** Quantiles and samples are not rounded. No peak of the
    density is much narrower than the step between values. More than two modes are
    smoothed over.

    **Long tails.** If the median is within 0.3 standard deviations of the least value,
    and under half of the rows are equal, the network predicts the fourth root of the
    excess over about that value. All results are still in the target's own units.

    **Outliers.** Training clips a target that is 4 times as far from the median as the
    third farthest, or as the farthest 0.5 %. It also clips up to ten targets that are
    20 times as far as all others.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgated import GatedRegressor
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GatedRegressor(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.3
    True
    >>> model.predict_interval(X[1::2], coverage=0.8).shape
    (221, 2)
    """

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
        n_bins: int | str | None = "auto",
        corruption_level: float | str = "auto",
        max_iter: int | str = "auto",
        max_time: float | None = None,
        data_kind: str = "auto",
        categorical_features: Any = "from_dtype",
        corruption: str | None = "mask",
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        average: bool | str = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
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
        self.n_bins = n_bins
        self.corruption_level = corruption_level
        self.max_iter = max_iter
        self.max_time = max_time
        self.data_kind = data_kind
        self.categorical_features = categorical_features
        self.corruption = corruption
        self.solver = solver
        self.learning_rate_init = learning_rate_init
        self.average = average
        self.momentum = momentum
        self.batch_size = batch_size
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
        totals = data.target_totals()
        if fitted is None or not streaming:
            check_some_weight(totals[0])
        return fit_numeric_targets(fitted, totals, streaming)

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
        return recipe.n_held_out(n_rows)

    def _calibrate(
        self, fitted: FittedModel, unseen: Runner, streaming: bool
    ) -> NumericTargets:
        sample = unseen.sample(_MAX_CALIBRATION_ROWS, seed=0)
        targets = fitted.state.targets
        outputs, head = predict_sample(fitted, sample), fitted.model.head
        y, weight = sample.y[sample.index], sample.weight[sample.index]
        if not streaming:
            allowance = _EXTRA_MISSES / (len(y) + _EXTRA_ROWS)
            widening = calibrate(head, [outputs], [1], y, weight, allowance)
            return replace(targets, widening=widening)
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
