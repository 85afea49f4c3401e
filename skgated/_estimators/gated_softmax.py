"""The gated softmax classifier."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._data.corruption import Corruption
from .._data.inputs import InputStats
from .._data.targets import ClassTargets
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
from .flat_rows import CONSTRAINTS, flat_structure, refine_plan

# Sample 2 negative classes per row in the backward pass, once C (K + F) reaches 1,000.
CLASSES_PER_ROW = 2.0
_MIN_SAMPLED_SIZE = 1000


@public("skgated")
class GatedSoftmaxClassifier(
    BaseGatedClassifier[ClassifierRecipe, ClassifierStructure]
):
    """Gated softmax classifier: a mixture of 2^K logistic regressors, summed exactly.

    Binary hidden units choose a mixture of linear classifiers for each row, and are
    marginalised in closed form. It takes arrays and data frames as they are: in any
    units, and with categories, text and missing values.

    The "auto" settings depend on the kind of data. A *table* has columns with separate
    meanings, such as age and income. *Pixels* are flattened images. *Sparse* rows, such
    as word counts, are about 95 % zeros. After `fit`, `data_kind_` and
    `resolved_params_` tell what was chosen. The manual has the rules.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        K, the number of binary hidden units. "auto" is from 16 to 200. It follows the
        rows and classes of a table, is smaller for sparse rows, and falls with very
        many classes.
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
        up to 3 if its columns are rare flags, and otherwise 0, for no scales.
        Minibatch solvers only.
    data_kind : {"auto", "table", "pixels", "sparse"}, default="auto"
        The kind of data, on which the other "auto" settings and the clipping of extreme
        values depend. "auto" guesses it in a way that the columns' units and origins do
        not affect, and is "table" where the evidence is weak.
    n_bins : int, "auto" or None, default="auto"
        The most quantile bins in the piecewise-linear code that is added for each
        numeric column. "auto" is None, for no bins, except on a table. There it is 16,
        or up to 64 on many rows, or fewer if that makes over 4,096 in all.
    pretrain_steps : int or "auto", default="auto"
        Updates of class-conditional contrastive divergence before the first `fit`.
        "auto" is a quarter of the updates that ``max_iter="auto"`` makes, or none for
        a table or sparse rows.
    generative_weight : float, default=0.0
        Starting weight of the generative term in the hybrid objective. It falls to
        zero half-way through `fit`. Minibatch solvers only.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        How inputs are scaled, and modelled by contrastive divergence: on a unit range,
        or standardised. "auto" is Bernoulli for nearly black and white pixels, and if
        every column has two values.
    categorical_features : array-like of {str, int, bool}, "from_dtype" or None, \
default="from_dtype"
        The columns that hold categories, by name, by index or as a mask. "from_dtype"
        takes those of a categorical type, and text, unless it is numbers that seldom
        repeat. Common categories are one-hot encoded, and those of a column with over
        64 are looked up by their shares of the classes.
    corruption : {"mask", "gaussian", "flip"} or None, default="mask"
        Noise on the training rows, as a regulariser: input dropout ("mask"), which sets
        entries to their mean; Gaussian noise; or mirroring entries within their range.
    corruption_level : float or "auto", default="auto"
        The fraction of entries masked or flipped, or the noise's standard deviation on
        scaled inputs. "auto" is up to 0.04 for a table, or up to 0.3 for a small one,
        and up to 0.4 for pixels and sparse rows. It is 0 under a full-batch solver.
    class_weight : dict, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class
        the same total weight.
    unlabeled : int, str or None, default=None
        The label that marks a row without one, such as -1. The model learns to predict
        the same for such a row after a small change. They are left out of `classes_`,
        `score` and validation. Minibatch solvers only.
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
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``18 * sqrt(n_samples)`` updates on a table, with 25 in place of 18 for pixels
        and 10 for sparse rows, or else 500 iterations.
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
        for each input. Without bins, categories and gaps, those are the features.
    input_names_ : ndarray of shape (n_inputs,)
        The inputs: numeric columns, bins, flags for gaps, categories and lookups.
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
        data_kind: str = "auto",
        n_bins: int | str | None = "auto",
        pretrain_steps: int | str = "auto",
        generative_weight: float = 0.0,
        visible: str = "auto",
        categorical_features: Any = "from_dtype",
        corruption: str | None = "mask",
        corruption_level: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        unlabeled: int | str | None = None,
        solver: str = "adam",
        learning_rate_init: float | str = "auto",
        average: bool | str = "auto",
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
        self.alpha = alpha
        self.sparsity = sparsity
        self.data_kind = data_kind
        self.n_bins = n_bins
        self.pretrain_steps = pretrain_steps
        self.generative_weight = generative_weight
        self.visible = visible
        self.categorical_features = categorical_features
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.class_weight = class_weight
        self.unlabeled = unlabeled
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

    @property
    def input_names_(self) -> np.ndarray:
        """The names of the inputs that the weights act on."""
        return self._input_names()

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
        return tags
