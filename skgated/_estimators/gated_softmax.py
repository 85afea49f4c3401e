"""The gated softmax classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._data.corruption import Corruption
from .._data.inputs import InputStats
from .._data.targets import ClassTargets
from .._models.class_features import ClassFeatures
from .._models.consistency import FOR_IMAGES, FOR_TABLES
from .._models.gated_softmax import GatedSoftmax
from .._models.objectives import Supervised
from .._models.tensors import make_tensor
from .._recipes import plain
from .._recipes.classifier import ClassifierRecipe
from .._recipes.recipe import Params, Problem
from .._training.fit import TrainingPlan
from .._training.runner import Runner
from .._utils.device import TorchDevice
from .._utils.patch_grid import Shape
from .._utils.persistence import public
from .base_classifier import BaseGatedClassifier, ClassifierStructure
from .features import FeaturesMixin
from .flat_rows import CONSTRAINTS, flat_structure, refine_plan
from .prediction import FittedModel, map_projected

# Sample 2 negative classes per row in the backward pass, once C (K + F) reaches 1,000.
# A residual under the cutoff u is rounded at random to u or 0, which adds no bias, and
# a variance of at most 2 u (1 - p(y | x)) to a row's residuals.
CLASSES_PER_ROW = 2.0
_MIN_SAMPLED_SIZE = 1000


@public("skgated")
class GatedSoftmaxClassifier(
    FeaturesMixin, BaseGatedClassifier[ClassifierRecipe, ClassifierStructure]
):
    """Gated softmax classifier: a mixture of 2^K logistic regressors, summed exactly.

    Binary hidden units choose a mixture of linear classifiers for each row, and are
    marginalised in closed form. It takes arrays and data frames as they are: in any
    units, and with categories, text and missing values.

    The "auto" settings depend on the kind of data. A *table* has columns with separate
    meanings, such as age and income. *Pixels* are flattened images. *Sparse* rows, such
    as word counts, are about 95 % zeros. After `fit`, `data_kind_` and
    `resolved_params_` tell what was chosen.

    The first five parameters matter most. `GatedSoftmaxClassifierCV` tunes them.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        K, the number of binary hidden units. "auto" is from 16 to 200. It grows with
        a table's rows and classes, is at least 100 for pixels, and is usually 32 for
        sparse rows. It is reduced when there are very many classes.
    n_factors : int, "auto" or None, default="auto"
        F, the number of filters that the classes share. "auto" is `n_hidden` if that is
        given, and otherwise from 16 to 200. None gives the unfactored model, with K
        filters for every class.
    alpha : float or "auto", default="auto"
        The objective is the weighted mean log loss plus `alpha` times the sum of
        squares of the weights, biases excluded, and any `sparsity` penalty. "auto" is 0
        for a table that `fit` trains by Adam, ``12 / n_samples``, up to 0.003, for
        sparse rows, and otherwise small.
    sparsity : float or "auto", default="auto"
        Switches useless inputs off. `fit` learns a scale for each input, under an L1
        penalty of ``1.3 * sparsity / n_samples ** 0.75`` and with decay of the other
        weights, and folds it into the filters. "auto" is 1 for a table under Adam, or
        up to 3 with over ten classes or rarely set binary columns. Otherwise it is 0,
        which turns the scales off. Minibatch solvers only.
    corruption_level : float or "auto", default="auto"
        The fraction of entries masked or flipped, or the noise's standard deviation on
        scaled inputs. "auto" is up to 0.04 for a table, or up to 0.3 for a small one,
        and up to 0.4 for pixels and sparse rows. It is 0 under a full-batch solver.
    n_bins : int, "auto" or None, default="auto"
        The maximum number of quantile bins in each numeric column's piecewise-linear
        encoding, or None for no bins. For a table, "auto" is 16, and rises to 64
        between 6,000 and 24,000 rows, with at most 4,096 bins over all columns. Other
        data gets none.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``18 * sqrt(n_samples)`` updates on a table, with 25 in place of 18 for pixels
        and 10 for sparse rows, or else 500 iterations.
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
    class_weight : dict, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class
        the same total weight.
    unlabeled : int, str or None, default=None
        The value of `y` that marks an unlabelled row, such as -1. The model learns
        to predict the same for such a row after a small change. These rows take their
        sample weight but no class weight, and are left out of `classes_`, `score`,
        validation and pre-training. They do count towards the columns' scales, bins
        and categories. Minibatch solvers only.
    corruption : {"mask", "gaussian", "flip"} or None, default="mask"
        Noise on the training rows, as a regulariser: input dropout ("mask"), which sets
        entries to their mean; Gaussian noise; or mirroring entries within their range,
        which suits binary columns only. Masks and flips treat a column's bins and
        categories together.
    pretrain_steps : int or "auto", default="auto"
        Updates of class-conditional contrastive divergence before the first `fit`.
        "auto" is a quarter of the updates that ``max_iter="auto"`` makes, or none for
        a table or sparse rows.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a learning rate that warms up and
        decays to zero along a cosine. L-BFGS and conjugate gradients use the exact
        full gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.05 for SGD, and for Adam 0.02 on a table,
        0.006 on pixels and 0.001 on sparse rows. It is lower in `partial_fit`.
    average : bool or "auto", default="auto"
        Make `fit` keep the learning rate at its peak, and return an average of the
        weights over the updates. "auto" is on for a table under Adam. Minibatch solvers
        only.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is ``n_samples // 16``, from 32 to 128,
        or to 256 for a table.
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
    generative_weight : float, default=0.0
        Starting weight of the generative term in the hybrid objective. It falls to
        zero half-way through `fit`. Try 0.1 on images with few rows and classes.
        Minibatch solvers only.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        The distribution of the inputs in pre-training and the generative term.
        Bernoulli inputs are scaled to a range of 1, and Gaussian ones are standardised.
        "auto" is Bernoulli for nearly black and white pixels, and if every column has
        two values. "bernoulli" may also suit grey images with a bounded intensity.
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
    classes_ : ndarray of shape (n_classes,)
        The labels.
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that was used.
    resolved_params_ : dict
        The value that each "auto" took in the last call, by parameter. A clone with
        these parameters fits the same model.
    filters_ : ndarray of shape (n_factors, n_inputs)
        The shared filters of a factored model.
    class_factors_ : ndarray of shape (n_classes, n_factors)
        How each class weighs the filters of a factored model.
    hidden_factors_ : ndarray of shape (n_hidden, n_factors)
        How each hidden unit weighs the filters of a factored model.
    tensor_ : ndarray of shape (n_classes, n_hidden, n_inputs)
        The weights of an unfactored model. `weight_tensor` serves both forms.
    hidden_bias_ : ndarray of shape (n_classes, n_hidden)
        The hidden units' biases, by class.
    class_bias_ : ndarray of shape (n_classes,)
        The classes' biases.
    visible_bias_ : ndarray of shape (n_inputs,)
        The inputs' biases in the generative model. They do not affect predictions.
    visible_ : {"bernoulli", "gaussian"}
        The distribution of the inputs that was used.
    input_offset_, input_scale_ : ndarray of shape (n_inputs,)
        The weights act on ``(X - input_offset_) * input_scale_``, where X has a column
        for each input. For complete numeric data without bins, those are the features.
    input_names_ : ndarray of shape (n_inputs,)
        The names of the inputs that the columns became: numbers, bins, missing-value
        indicators, one-hot categories and target encodings.
    expected_value_ : float or ndarray of shape (n_classes,)
        The log odds of a typical row, in which every input has its mean: those of
        ``classes_[1]``, or of each of over two classes. Contributions start from it.
    feature_importances_ : ndarray of shape (n_features_in_,)
        Each column's root mean square `feature_contributions`, as a share of their
        sum. It is computed on access, from simulated rows with independent columns.
    n_iter_ : int
        The number of epochs trained so far, without pre-training.
    loss_curve_ : list of float
        The objective in each epoch, on corrupted rows.
    validation_scores_ : list of float or None
        The negative log loss of the validation rows after each epoch, if there are any.
        It is NaN for an epoch of a call that had none.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    These rules also hold for `GatedRegressor` and `MeanCovarianceAutoencoder`, except
    that there is no target encoding without labels.

    **Text columns.** Text is read as numbers if all its values are plain numbers, or if
    it has at least 10 distinct numbers and no more distinct words than numbers. Such a
    column is categorical too if most rows share their value with another row, or if it
    has several words. Amounts and dates as text are accepted as categories up to 20
    distinct values, or 8 if half of the rows have a value of their own. A data frame is
    copied to one number per cell, whereas arrays, sparse matrices and memory maps are
    encoded a batch at a time.

    **Categories.** They are matched exactly, so "250.1" and "250.10" differ. A value
    with no exact match, or too rare for its own input, is matched ignoring case, outer
    spaces, Unicode form and numeric type, so "07" finds 7 and True finds 1. A one-hot
    input needs 5 rows, or ``sqrt(n_samples) / 6`` if that is fewer, but at least 2.
    A value in a single row counts only if its sample weight is at least 5, most values
    of its column occur once, and that column has at most 64 values or is the only one.

    **Target encoding** covers up to 100,000 categories of a column. Their class shares
    are shrunk towards the overall shares with the weight of 10 rows, and cross-fitted
    in five folds. Beyond 16 classes, the shares are those of groups of classes.

    **Bins.** A column with few distinct values gets a bin between each two of them, and
    a binary column gets none. A frequent value, such as zero, counts for at most one
    bin's share of the rows. Where a value is missing, each bin takes its mean.

    **Scaling.** A Gaussian input that mostly holds one value, such as zero, is divided
    by the size of its other values instead of its standard deviation. A table's binary
    column is divided by its range. `alpha` and Gaussian noise act on the scaled inputs.

    **Extreme values.** A column's ordinary range starts from its middle values, and
    grows to include any value within 5 times its width, or 100 times with under ten
    distinct values. Values beyond that are extreme. A classifier clips values half a
    width outside the range on a side that had extreme values in training. Otherwise it
    clips pixels and sparse rows at one width, and a table where extreme values begin.

    References
    ----------
    Memisevic, Zach, Hinton and Pollefeys, "Gated Softmax Classification".

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgated import GatedSoftmaxClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = GatedSoftmaxClassifier(50, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.96
    True
    """

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedClassifier._parameter_constraints,
        **CONSTRAINTS,
    }
    _structure_type = ClassifierStructure

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        n_factors: int | str | None = "auto",
        alpha: float | str = "auto",
        sparsity: float | str = "auto",
        corruption_level: float | str = "auto",
        n_bins: int | str | None = "auto",
        max_iter: int | str = "auto",
        max_time: float | None = None,
        data_kind: str = "auto",
        categorical_features: Any = "from_dtype",
        class_weight: dict[Any, float] | str | None = None,
        unlabeled: int | str | None = None,
        corruption: str | None = "mask",
        pretrain_steps: int | str = "auto",
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        average: bool | str = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        tol: float | str | None = "auto",
        early_stopping: bool = False,
        validation_fraction: float | str = "auto",
        n_iter_no_change: int = 10,
        generative_weight: float = 0.0,
        visible: str = "auto",
        warm_start: bool = False,
        device: str | TorchDevice | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.n_factors = n_factors
        self.alpha = alpha
        self.sparsity = sparsity
        self.corruption_level = corruption_level
        self.n_bins = n_bins
        self.max_iter = max_iter
        self.max_time = max_time
        self.data_kind = data_kind
        self.categorical_features = categorical_features
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.corruption = corruption
        self.pretrain_steps = pretrain_steps
        self.solver = solver
        self.learning_rate_init = learning_rate_init
        self.average = average
        self.momentum = momentum
        self.batch_size = batch_size
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.generative_weight = generative_weight
        self.visible = visible
        self.warm_start = warm_start
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @property
    def input_names_(self) -> np.ndarray:
        """The names of the inputs that the weights act on."""
        return self._input_names()

    def transform(self, X: Any) -> np.ndarray:
        """Return K features that the model has learned from the labels.

        With two classes, a feature is one hidden unit's part of the log odds. With C
        classes, it is a group of units' part of one of C - 1 contrasts between them.
        So from K = C - 1 on, a linear model of the features can reproduce the
        classifier. They need no scaler.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        features : ndarray of shape (n_samples, n_hidden)
            Zero for a typical row, in which every input has its mean.
        """
        return self._features(*self._prepare(X))

    def _features(self, fitted: FittedModel, rows: Any) -> np.ndarray:
        features = ClassFeatures(*self.hidden_bias_.shape)
        values = map_projected(fitted, rows, features)
        values -= features.at_typical_row(fitted.weights(values.dtype))
        return values

    @property
    def _n_features_out(self) -> int:
        return self.hidden_bias_.shape[1]

    def _make_recipe(self, problem: Problem, params: Params) -> ClassifierRecipe:
        return plain.recipe(problem, params)

    def _make_structure(
        self, recipe: ClassifierRecipe, shape: Shape
    ) -> ClassifierStructure:
        return flat_structure(ClassifierStructure, recipe, shape)

    def _make_model(
        self, structure: ClassifierStructure, inputs: InputStats, targets: ClassTargets
    ) -> GatedSoftmax:
        sizes = len(targets.classes), structure.n_hidden, structure.n_factors
        bernoulli = structure.visible == "bernoulli"
        return GatedSoftmax(
            make_tensor(inputs, *sizes), inputs, bernoulli, self._make_head(targets)
        )

    def _make_plan(
        self,
        recipe: ClassifierRecipe,
        model: GatedSoftmax,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        corruption = Corruption(recipe.corruption, float(recipe.corruption_level))
        objective = Supervised(model, corruption)
        is_large = model.row_size - len(model.inputs) >= _MIN_SAMPLED_SIZE
        if recipe.classes_per_row and len(data.labeled()) == len(data):
            objective = replace(objective, classes_per_row=recipe.classes_per_row)
        elif is_large and not self._is_full_batch:
            objective = replace(objective, classes_per_row=CLASSES_PER_ROW)
        consistency = FOR_TABLES if recipe.data_kind == "table" else FOR_IMAGES
        plan = self._classification_plan(
            recipe, objective, data, streaming, consistency
        )
        return refine_plan(plan, recipe, data, streaming, self.unlabeled is None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
