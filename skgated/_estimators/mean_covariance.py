"""The mean-covariance autoencoder."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._data.column_stats import ColumnStats
from .._data.encoder import InputEncoder
from .._data.inputs import InputStats
from .._data.numeric_targets import NumericTargets, fit_numeric_targets
from .._data.optional_targets import OptionalTargets, are_classes
from .._data.targets import ClassTargets, Targets
from .._models.denoising import DenoisingWithLabels
from .._models.heads import Head, Softmax
from .._models.losses import LOSSES
from .._models.mean_covariance import MeanCovariance
from .._models.mixture import Mixture
from .._models.sparsity import LearnedScales
from .._models.table_start import random_start
from .._recipes import autoencoders
from .._recipes.autoencoders import AutoencoderRecipe
from .._recipes.recipe import Params, Problem
from .._training.fit import TrainingPlan
from .._training.pretraining import start_from_principal
from .._training.runner import Runner
from .._training.solvers import MinibatchSolver
from .._utils.arrays import Weights
from .._utils.device import TorchDevice
from .._utils.patch_grid import Shape
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval, StrOptions
from .base import AUTO, CATEGORICAL_FEATURES, N_BINS
from .base_autoencoder import AutoencoderStructure, BaseGatedAutoencoder
from .prediction import FittedModel, can_look_up, map_responses
from .validation import check_some_weight

# The units' means come from 1,000 rows.
_MEAN_ROWS = 1000


@dataclass(frozen=True, kw_only=True)
class MeanCovarianceStructure(AutoencoderStructure):
    """An autoencoder's structure, with the number of mean units."""

    n_mean: int

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Let missing values reach the model, which leaves them out of its loss."""
        return replace(super().make_encoder(stats), fill=np.nan)


@public("skgated")
class MeanCovarianceAutoencoder(
    BaseGatedAutoencoder[MeanCovarianceStructure, MeanCovariance]
):
    """Mean-covariance autoencoder: features of how a row's columns vary together.

    Covariance units pool squared filter responses, and mean units are ordinary hidden
    units. Both learn by reconstructing a row from corrupted copies of it, and if asked,
    by predicting its label. It takes data frames as they are, with categories, text and
    missing values.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        K, the number of covariance units. 0 leaves a plain denoising autoencoder.
        "auto" is the paper's 144, or 48 on a table if `n_mean` is "auto" too.
    n_mean : int or "auto", default="auto"
        The number of mean units. 0 is the paper's covariance autoencoder. "auto" is the
        paper's 81, or 177 on a table if `n_hidden` is "auto" too.
    label_weight : float, default=0.0
        The weight of a term that predicts `y` from the units. 1 is a good value. At 0,
        `y` is ignored, which fills in missing values better.
        The Notes say when `y` counts as classes, and when as numbers.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filters that the covariance units pool. "auto" is
        ``4 * n_hidden``, or on a table ``2 * n_hidden`` and at most 16 a column. None
        gives the unfactored model, which reads the product of every two columns.
    corruption_level : float or "auto", default="auto"
        The fraction of entries masked or flipped, or the noise's standard deviation on
        scaled inputs. "auto" masks 0.2 of a table, or down to 0.02 with labels. For
        other data it grows with the number of features d: ``1 - d ** -0.2`` for
        masking, and ``min(1, sqrt(d) / 10)`` for noise. It is 0.1 for flips.
    alpha : float, default=1e-4
        The objective is the weighted mean loss of a row, summed over its features, plus
        `alpha` times the sum of squares of the weights, biases excluded. A table
        with labels also gets the classifier's `sparsity` penalty, at 0.3.
    data_kind : {"auto", "table", "pixels", "sparse"}, default="auto"
        The kind of data, on which the other "auto" settings and the clipping of extreme
        values depend. "auto" guesses it in a way that the columns' units and origins do
        not affect, and is "table" where the evidence is weak. Set "pixels" for whitened
        images, whose correlations are gone.
    loss : {"auto", "squared_error", "cross_entropy", "multinomial"}, default="auto"
        For real values, which are standardised inside; for values between two bounds,
        such as binary pixels; or for counts and one-hot rows. "auto" is cross-entropy
        for nearly black and white pixels and for binary sparse rows, and otherwise
        squared error.
    categorical_features : array-like of {str, int, bool}, "from_dtype" or None, \
default="from_dtype"
        The columns that hold categories, by name, by index or as a mask. "from_dtype"
        takes those of a categorical type, and text, unless it is numbers that seldom
        repeat. A column's 255 commonest categories are one-hot encoded, and rare and
        unseen ones share one input.
    n_bins : int, "auto" or None, default="auto"
        The most quantile bins in the piecewise-linear code that is added for each
        numeric column. "auto" is 16 for a table, or fewer if it has over 32 such
        columns. It is None, for no bins, for other data, for an unfactored model and
        under the multinomial loss.
    corruption : {"auto", "mask", "gaussian", "flip"} or None, default="auto"
        The noise to be undone: set entries to their mean, add Gaussian noise, or mirror
        entries within their range. "auto" is masking for a table and for data with gaps
        or categories, and otherwise Gaussian noise under squared error.
    topography : {"auto", "1d", "2d"} or None, default="auto"
        Start each unit on neighbouring factors of a ring or a torus, so that neighbours
        learn similar filters, which helps to read pictures of them. None is a random
        start. "auto" is None for a table, and otherwise "1d". Factored models only.
    normalize_filters : bool, default=True
        Keep all filters at one norm, which is free to grow. Minibatch solvers only.
    tie_mappings : bool, default=False
        Decode with the encoder's mappings, as the paper's equations do.
    positive_mappings : bool, default=False
        Keep the mappings non-negative.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a learning rate that warms up and
        decays to zero along a cosine. L-BFGS and conjugate gradients use the exact
        full gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.005 for Adam, or 0.02 on a table, and for
        SGD less the wider the rows are. SGD's gradients are clipped.
        `partial_fit` takes a third of "auto".
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is ``n_samples // 16``, from 32 to 128,
        or to 96 on a table without labels.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``40 * sqrt(n_samples)`` updates and at least 400, or 500 iterations. In place
        of 40, whole images without labels have 28, and a table 5. A table with labels
        has 10, and at least 600 updates.
    max_time : float or None, default=None
        A time limit for `fit`, in seconds. The schedule is shortened to end in time.
    tol : float, "auto" or None, default="auto"
        Stop when the loss has not improved by `tol` for `n_iter_no_change` epochs. None
        runs all epochs. "auto" is 1e-4 under `early_stopping` or a full-batch solver,
        and otherwise None.
    early_stopping : bool, default=False
        Apply `tol` to the validation loss, and keep the weights of the best epoch.
    validation_fraction : float or "auto", default="auto"
        The fraction of rows that `early_stopping` holds out, unless `X_val` is given.
        "auto" is a tenth, and at most 10,000 rows.
    n_iter_no_change : int, default=10
        Epochs without improvement before `tol` stops the fit. An epoch of over 1,000
        updates is checked in parts, and each part counts.
    warm_start : bool, default=False
        Make `fit` continue from the fitted weights, with a new schedule or solver.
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
    filters_ : ndarray of shape (n_factors, n_inputs)
        The covariance filters of a factored model.
    mappings_ : ndarray of shape (n_hidden, n_factors)
        How each unit reads the products of filter responses. In an unfactored model it
        has a column for each product of two inputs.
    decoder_mappings_ : ndarray of the same shape
        How each unit gates the decoder. Absent if `tie_mappings` is set.
    hidden_bias_ : ndarray of shape (n_hidden,)
        The biases of those units.
    mean_filters_ : ndarray of shape (n_mean, n_inputs)
        The weights of the mean units.
    mean_bias_ : ndarray of shape (n_mean,)
        Their biases.
    visible_bias_ : ndarray of shape (n_inputs,)
        The biases of the reconstruction.
    head_weights_ : ndarray of shape (n_scores, n_hidden + n_mean)
        With `label_weight`, how the units less 0.5 give the scores of the classes, or
        the six scores from which `GatedRegressor` makes a distribution.
    head_bias_ : ndarray of shape (n_scores,)
        Their biases.
    log_error_ : ndarray of shape (1,)
        For a numeric target, the log variance of the head's standardised errors.
    classes_ : ndarray of shape (n_classes,)
        The labels, if `y` was used and holds classes.
    unit_types_ : ndarray of shape (n_hidden + n_mean,)
        "covariance" or "mean", for each column that `transform` returns.
    loss_ : str
        The loss that was used.
    input_offset_, input_scale_ : ndarray of shape (n_inputs,)
        The weights act on ``(X - input_offset_) * input_scale_``, where X has a column
        for each input. Without categories, bins and gaps, those are the features.
    input_names_ : ndarray of shape (n_inputs,)
        The inputs: numeric columns, bins, flags for missing values, and categories.
    n_iter_ : int
        The number of epochs trained so far.
    loss_curve_ : list of float
        The objective in each epoch.
    validation_scores_ : list of float or None
        The negative loss of the validation rows after each epoch, if there are any,
        under one fixed draw of the corruption. NaN for an epoch that had none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    **Classes or numbers.** Words, booleans and a pandas categorical are classes, and
    other fractions are numbers.
    Up to 20 distinct whole numbers are classes if any repeats. More are classes if they
    occur three times each on average, and are text or nearly consecutive, as codes are.
    `classes_` exists only if `y` was read as classes. Make other codes categorical, and
    pass ``y + 0.5`` for counts that you want read as numbers.

    **The paper's model on a table.** A `topography` of "1d" or "2d",
    ``n_factors=None``, ``n_hidden=0`` or ``n_mean=0`` gives a table the sizes and the
    training of other data. Adam's rate is then lower with over 80 bins in all.

    References
    ----------
    Memisevic, "Gradient-based learning of higher-order image features".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgated import MeanCovarianceAutoencoder
    >>> X = load_digits().data
    >>> model = MeanCovarianceAutoencoder(20, n_mean=10, random_state=0).fit(X)
    >>> model.transform(X).shape
    (1797, 30)
    """

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedAutoencoder._parameter_constraints,
        "n_hidden": [Interval(Integral, 0, None, closed="left"), AUTO],
        "categorical_features": CATEGORICAL_FEATURES,
        "n_bins": N_BINS,
        "n_mean": [Interval(Integral, 0, None, closed="left"), AUTO],
        "topography": [StrOptions({"auto", "1d", "2d"}), None],
        "label_weight": [Interval(Real, 0, None, closed="left")],
    }
    _targets_type = OptionalTargets
    _structure_type = MeanCovarianceStructure

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        n_mean: int | str = "auto",
        label_weight: float = 0.0,
        n_factors: int | str | None = "auto",
        corruption_level: float | str = "auto",
        alpha: float = 1e-4,
        data_kind: str = "auto",
        loss: str = "auto",
        categorical_features: Any = "from_dtype",
        n_bins: int | str | None = "auto",
        corruption: str | None = "auto",
        topography: str | None = "auto",
        normalize_filters: bool = True,
        tie_mappings: bool = False,
        positive_mappings: bool = False,
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        max_iter: int | str = "auto",
        max_time: float | None = None,
        tol: float | str | None = "auto",
        early_stopping: bool = False,
        validation_fraction: float | str = "auto",
        n_iter_no_change: int = 10,
        warm_start: bool = False,
        device: str | TorchDevice | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.n_factors = n_factors
        self.n_mean = n_mean
        self.label_weight = label_weight
        self.alpha = alpha
        self.data_kind = data_kind
        self.loss = loss
        self.categorical_features = categorical_features
        self.n_bins = n_bins
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.topography = topography
        self.normalize_filters = normalize_filters
        self.tie_mappings = tie_mappings
        self.positive_mappings = positive_mappings
        self.solver = solver
        self.learning_rate_init = learning_rate_init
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

    @property
    def _n_features_out(self) -> int:
        return len(self.hidden_bias_) + len(self.mean_bias_)

    @property
    def input_names_(self) -> np.ndarray:
        """The names of the inputs that the weights act on."""
        return self._input_names()

    @property
    def unit_types_(self) -> np.ndarray:
        """The kind of unit behind each column that `transform` returns."""
        check_is_fitted(self)
        counts = len(self.hidden_bias_), len(self.mean_bias_)
        return np.repeat(["covariance", "mean"], counts)

    def _features(self, fitted: FittedModel, rows: Any) -> np.ndarray:
        model = fitted.model
        if model.gating.filter_inputs and can_look_up(fitted, rows):
            filters = ["filters", "mean_filters"]
            units = map_responses(fitted, rows, filters, model.units_from_responses)
        else:
            units = super()._features(fitted, rows)
        if model.head is not None:
            units -= unit_means(fitted)
        return units

    def _make_targets(
        self, data: Runner, fitted: Targets | None, streaming: bool, classes: Any
    ) -> Targets:
        if fitted is None:
            OptionalTargets.forget(self.__dict__)
        has_labels = isinstance(fitted, ClassTargets | NumericTargets)
        if not self.label_weight:
            if has_labels:
                raise ValueError(
                    "Training cannot continue with label_weight=0, because the model "
                    "has learned from labels. Set it back, or call fit with "
                    "warm_start=False to start again."
                )
            return Targets()
        if isinstance(fitted, ClassTargets):
            return fitted
        values, weight, n_rows = data.target_totals()
        if not has_labels:
            check_some_weight(values)
            if classes is not None or are_classes(values, n_rows, streaming):
                classes = np.unique(values if classes is None else classes)
                if len(classes) < 2:
                    raise ValueError(
                        f"y has only one class, {classes.tolist()}, so there is "
                        "nothing to learn. Add rows of another, or pass classes."
                    )
                return ClassTargets(classes)
        previous = cast(NumericTargets, fitted) if has_labels else None
        return fit_numeric_targets(
            previous, (values.astype(float), weight, n_rows), streaming
        )

    def _make_recipe(self, problem: Problem, params: Params) -> AutoencoderRecipe:
        return autoencoders.mean_covariance(problem, params)

    def _make_structure(
        self, recipe: AutoencoderRecipe, shape: Shape
    ) -> MeanCovarianceStructure:
        if self.n_hidden == self.n_mean == 0:
            raise ValueError(
                "n_hidden=0 and n_mean=0 leave the model no unit. Raise one of them."
            )
        if self.loss == "multinomial" and recipe.n_bins is not None:
            raise ValueError(
                'loss="multinomial" models counts, which bins are not. Set n_bins=None.'
            )
        return MeanCovarianceStructure(
            **self._structure_fields(recipe, shape), n_mean=recipe.n_mean
        )

    def _make_model(
        self, structure: MeanCovarianceStructure, inputs: InputStats, targets: Targets
    ) -> MeanCovariance:
        gating = structure.make_gating(inputs, inputs, ("filters", "filters"))
        loss = LOSSES[structure.loss](inputs)
        head: Head | None = None
        if isinstance(targets, ClassTargets):
            head = Softmax(targets.n_classes)
        elif isinstance(targets, NumericTargets):
            head = Mixture.of(targets)
        return MeanCovariance(inputs, gating, (loss, loss), structure.n_mean, head)

    def _make_plan(
        self,
        recipe: AutoencoderRecipe,
        model: MeanCovariance,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        plan = super()._make_plan(recipe, model, data, streaming)
        if recipe.principal_start:
            pretrain = partial(start_from_principal, model=model)
            plan = replace(
                plan, initialize=partial(random_start, model), pretrain=pretrain
            )
        if model.head is None:
            return plan
        weight = recipe.label_scale * self.label_weight
        objective = DenoisingWithLabels(**vars(plan.objective), label_weight=weight)
        if not (recipe.sparsity and isinstance(plan.solver, MinibatchSolver)):
            return replace(plan, objective=objective)
        scaled = LearnedScales.of_autoencoder(objective, recipe.sparsity, len(data))
        return replace(
            plan, objective=scaled, solver=replace(plan.solver, average=True)
        )

    def _measure(
        self, fitted: FittedModel, seen: Runner, unseen: Runner | None, streaming: bool
    ) -> Weights:
        """Find the units' means. A stream's follow its last 1,000 rows or so."""
        model, buffers = fitted.model, fitted.state.buffers
        if model.head is None:
            return buffers
        sample, weights = seen.sample(_MEAN_ROWS, seed=0), fitted.weights(seen.dtype)
        batches = sample.chunks(model.row_size)
        means = sum(b.weight @ model.transform(weights, b.x) for b in batches)
        n_earlier = streaming * min(buffers.get("n_rows", 0), _MEAN_ROWS - len(sample))
        n_rows = n_earlier + len(sample)
        means += n_earlier / n_rows * (unit_means(fitted) - means)
        return {"unit_means": means, "n_rows": np.array(n_rows)}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.loss != "multinomial"
        tags.target_tags.required = self.label_weight != 0
        return tags


def unit_means(fitted: FittedModel) -> Any:
    """Return what is subtracted from the units of a model that has used labels."""
    return fitted.state.buffers.get("unit_means", 0.5)  # A fit may be interrupted.
