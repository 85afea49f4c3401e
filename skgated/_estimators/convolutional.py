"""The convolutional gated softmax classifier."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from sklearn.utils import Tags

from .._data.augmentation import Augmentation
from .._data.corruption import Corruption
from .._data.inputs import InputStats
from .._data.targets import ClassTargets
from .._models.convolutional import ConvolutionalLayer
from .._models.gated_softmax import GatedSoftmax
from .._models.objectives import ConvolutionalClassification
from .._models.tensors import make_tensor
from .._recipes import convolutional
from .._recipes.convolutional import ConvolutionalRecipe
from .._recipes.recipe import Params, Problem
from .._training.fit import TrainingPlan
from .._training.pretraining import fit_by_ridge
from .._training.runner import Runner
from .._utils.device import TorchDevice
from .._utils.patch_grid import Shape, check_sizes
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval, StrOptions
from .._utils.warnings import warn
from .base import AUTO
from .base_classifier import BaseGatedClassifier
from .class_explanations import target_positions
from .convolutional_structure import ConvolutionalStructure, make_geometry

_SIZES = [Interval(Integral, 1, None, closed="left"), tuple, list, AUTO]
_FLIPS = {None: (), "horizontal": (-1,), "vertical": (-2,), "both": (-2, -1)}
# These parameters act through gradient descent, so they hardly affect a ridge start.
_NEED_LEARNED_FILTERS = (
    "pretrain_steps",
    "generative_weight",
    "corruption",
    "augment_shift",
    "augment_flip",
)
# After the ridge start, steps of the usual size would undo the ridge solution.
_RATE_AFTER_RIDGE = 1e-4


@public("skgated")
class ConvolutionalGatedSoftmaxClassifier(
    BaseGatedClassifier[ConvolutionalRecipe, ConvolutionalStructure]
):
    """Gated softmax classifier for images and signals, with weights shared by patches.

    Every patch position has binary hidden units of its own, and they are still summed
    out exactly. `X` is a stack of images or signals, or flat rows.

    Small sets of signals get the *ridge start* by default: the filters stay random, and
    ridge regression fits the remaining weights in closed form. On other data, the
    filters are learned by gradient descent. `init` chooses between the two.

    The parameters that matter most are `n_hidden`, `patch_size`, `stride`, `n_regions`
    and those for augmentation.

    Parameters
    ----------
    n_hidden : int or "auto", default="auto"
        K, the number of hidden units at each position. "auto" is 32 for images and 64
        for signals of 17 or more samples. For the ridge start it is 1,024, or as few as
        256 if there are many classes and positions.
    patch_size : int, tuple of int or "auto", default="auto"
        The size of a patch: one number for all axes, or one for each. "auto" is 9 for
        signals of 17 or more samples. Otherwise it is a quarter of each axis, limited
        to the range 3 to 11 and to the length of the axis.
    stride : int, tuple of int or "auto", default="auto"
        The step between patches. "auto" is the smallest that leaves at most 256
        positions, but no more than half a patch. The time grows with the positions.
    n_regions : int or "auto", default="auto"
        Positions are split into this many regions along each axis, each with its own
        gains and offsets for the hidden units, so that the model can learn where a
        pattern matters. With 1, only how often and how strongly a pattern occurs
        counts. "auto" is 5, or 2 for the ridge start.
    augment_shift : int, default=0
        Shift each training image at random, by up to this many pixels on each axis.
        Shifts and rotations fill the gap by repeating the edge.
    augment_rotation : float, default=0.0
        Rotate each training image at random, by up to this many degrees either way.
    augment_flip : {"horizontal", "vertical", "both"} or None, default=None
        Mirror training images at random. "horizontal" reverses a signal.
    n_factors : int, "auto" or None, default="auto"
        F, the number of patch filters that the classes share. "auto" is `n_hidden`, or
        up to 24 for each dilation under the ridge start. None gives the unfactored
        model, with K filters for every class.
    alpha : float, default=1e-4
        The objective is the weighted mean log loss plus `alpha` times the sum of
        squares of the weights, region gains and offsets, biases excluded. The ridge
        start chooses its own penalty, from a range that is proportional to `alpha`.
    init : {"auto", "ridge", "random"}, default="auto"
        "ridge" keeps random filters and solves for the rest in closed form, which is
        best for a few hundred signals. "random" learns the filters by gradient descent.
        "auto" is "ridge" if `fit` is given up to 3,000 signals of 17 or more samples,
        all labelled, and classes times positions of the default grid are at most
        15,625. A model that starts with `partial_fit` gets "random".
    image_shape : tuple of int or None, default=None
        The shape of one sample, channels included. None takes it from a stack. Flat
        rows are then read as square images if their columns are correlated as such,
        and otherwise as signals. Flat images of another shape are refused.
    channel_axis : {"auto", 0, -1} or None, default="auto"
        The axis of one sample that holds its channels. "auto" is the last of three
        axes. It tells grey images from signals with channels by their shape and their
        correlations, and raises an error if those leave doubt.
    padding : int or tuple of int, default=0
        The number of pixels added at both ends of each axis, by repeating the edge. It
        lets large patches be centred near the border too.
    dilation : int, tuple of int or "auto", default="auto"
        A patch reads every `dilation`-th value around its centre, and repeats the edge
        where it reaches beyond the sample. With several dilations, a filter reads one
        patch for each, and is that many times as large. "auto" is 1, 2, 4 and so on for
        signals of 17 or more samples, while a patch still fits, and otherwise 1.
    corruption : {"mask", "gaussian", "flip"} or None, default=None
        Noise on the training rows, as a regulariser: input dropout ("mask"), which sets
        values to their mean; Gaussian noise; or mirroring values within their range.
    corruption_level : float, default=0.1
        The fraction of values masked or flipped, or the noise's standard deviation on
        scaled inputs.
    class_weight : dict, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class
        the same total weight.
    unlabeled : int, str or None, default=None
        The label that marks a row without one, such as -1. The model learns to predict
        the same for such a row after a small perturbation. These rows are left out of
        `classes_`, `score` and validation. Minibatch solvers only.
    pretrain_steps : int, default=0
        Updates of class-conditional contrastive divergence before the first `fit`.
    generative_weight : float, default=0.0
        Starting weight of a term that also fits p(x | class), as in the paper's hybrid
        objective. It falls to zero half-way through `fit`, and needs a minibatch
        solver. Try it as a regulariser when rows and classes are few: the plain
        classifier gained from it on the small "rectangles" problem, but did no better
        than with pre-training on two larger ones. Its effect on the convolutional model
        has not been measured.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        "bernoulli" divides each channel by its range, and "gaussian" by its standard
        deviation. Pre-training and `generative_weight` model the inputs with that
        distribution. "auto" is Bernoulli for nearly black and white pixels, and if
        every column has two values. It seldom needs changing. Try "bernoulli" for
        bright strokes on a grey background: validation chose it for the plain
        classifier on digits in front of photographs.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a learning rate that warms up and
        decays to zero along a cosine. L-BFGS and conjugate gradients use the exact
        full gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.006 for Adam and 0.05 for SGD, and a third
        of that in `partial_fit`.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is 32.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(600, 25 * sqrt(n_samples))`` updates, one after the ridge start, or 500
        iterations.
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
    data_kind_ : str
        Always "pixels", for signals too.
    resolved_params_ : dict
        The value that each "auto" took in the last call, by parameter. A clone with
        these parameters fits the same model.
    image_shape_ : tuple of int
        The shape of one sample.
    channel_axis_ : {0, -1} or None
        The axis of the channels that was used.
    patch_shape_ : tuple of int
        The shape of a patch, with any channels last. Dilations, if several, come first.
    dilations_ : tuple of int
        The dilations that were used.
    stride_, grid_shape_ : tuple of int
        The step between patches, and the number of positions, along each axis.
    filters_ : ndarray of shape (n_factors, n_patch_values)
        The shared filters of a factored model.
    class_factors_ : ndarray of shape (n_classes, n_factors)
        How each class weighs those filters.
    hidden_factors_ : ndarray of shape (n_hidden, n_factors)
        How each hidden unit weighs them.
    tensor_ : ndarray of shape (n_classes, n_hidden, n_patch_values)
        The weights of an unfactored model. `weight_tensor` serves both forms.
    hidden_bias_ : ndarray of shape (n_classes, n_hidden)
        The hidden units' biases, by class.
    region_gains_ : ndarray of shape (n_classes, n_all_regions, n_hidden)
        A unit's input, bias included, is multiplied by 1 plus a weighted mean of these
        over the regions near its position. Regions are in row-major order.
    region_offsets_ : ndarray of shape (n_classes, n_all_regions, n_hidden)
        A mean of these, weighted likewise, is then added to the unit's input.
    class_bias_ : ndarray of shape (n_classes,)
        The classes' biases.
    visible_bias_ : ndarray of shape (n_features,)
        The inputs' biases in the generative model. They do not affect predictions.
    visible_ : {"bernoulli", "gaussian"}
        The distribution of the inputs that was used.
    input_offset_, input_scale_ : ndarray of shape (n_features,)
        The weights act on ``(X - input_offset_) * input_scale_``.
    expected_value_ : float or ndarray of shape (n_classes,)
        The log odds of a typical row, in which every input has its mean: those of
        ``classes_[1]``, or of each of over two classes. Contributions start from it.
    n_iter_ : int
        The number of epochs trained so far, without pre-training.
    loss_curve_ : list of float
        The objective in each epoch, on corrupted rows.
    validation_scores_ : list of float or None
        The negative log loss of the validation rows after each epoch, if there are any.
        It is NaN for an epoch of a call that had none.
    n_features_in_ : int
        The number of values in one image.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    A position's gains and offsets are a weighted mean of the regions'. Along each axis,
    a region's weight falls linearly from its centre, to zero at a distance of 1.2
    regions. An offset weighs whether a unit is on, and a gain how strongly.

    The ridge start gives each random unit a threshold from the data. It is followed by
    one epoch at 1e-4 times the learning rate, which changes almost nothing. A later
    `fit` always solves afresh, even with `warm_start`. `partial_fit` instead corrects
    the gains and offsets by a ridge regression of its rows' residuals, which gains less
    than a `fit` on all rows would.

    The Notes of :class:`~skgated.feature_extraction.PatchEncoder` say how images are
    told from signals.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skgated import ConvolutionalGatedSoftmaxClassifier
    >>> digits = load_digits()
    >>> X, y = digits.images, digits.target
    >>> model = ConvolutionalGatedSoftmaxClassifier(16, patch_size=5, random_state=0)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.96
    True
    """

    _parameter_constraints: dict[str, Any] = {
        **BaseGatedClassifier._parameter_constraints,
        "image_shape": [tuple, list, None],
        "channel_axis": [Integral, StrOptions({"auto"}), None],
        "init": [StrOptions({"auto", "ridge", "random"})],
        "patch_size": _SIZES,
        "stride": _SIZES,
        "dilation": _SIZES,
        "n_hidden": [Interval(Integral, 1, None, closed="left"), AUTO],
        "padding": [Interval(Integral, 0, None, closed="left"), tuple, list],
        "n_regions": [Interval(Integral, 1, None, closed="left"), AUTO],
        "pretrain_steps": [Interval(Integral, 0, None, closed="left")],
        "corruption_level": [Interval(Real, 0, None, closed="left")],
        "augment_shift": [Interval(Integral, 0, None, closed="left")],
        "augment_rotation": [Interval(Real, 0, 180, closed="both")],
        "augment_flip": [StrOptions({"horizontal", "vertical", "both"}), None],
    }
    _is_convolutional = True
    _structure_type = ConvolutionalStructure

    def __init__(
        self,
        n_hidden: int | str = "auto",
        *,
        patch_size: int | Shape | str = "auto",
        stride: int | Shape | str = "auto",
        n_regions: int | str = "auto",
        augment_shift: int = 0,
        augment_rotation: float = 0.0,
        augment_flip: str | None = None,
        n_factors: int | str | None = "auto",
        alpha: float = 1e-4,
        init: str = "auto",
        image_shape: Shape | None = None,
        channel_axis: int | str | None = "auto",
        padding: int | Shape = 0,
        dilation: int | Shape | str = "auto",
        corruption: str | None = None,
        corruption_level: float = 0.1,
        class_weight: dict[Any, float] | str | None = None,
        unlabeled: int | str | None = None,
        pretrain_steps: int = 0,
        generative_weight: float = 0.0,
        visible: str = "auto",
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
        self.patch_size = patch_size
        self.stride = stride
        self.n_regions = n_regions
        self.augment_shift = augment_shift
        self.augment_rotation = augment_rotation
        self.augment_flip = augment_flip
        self.n_factors = n_factors
        self.alpha = alpha
        self.init = init
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.padding = padding
        self.dilation = dilation
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.class_weight = class_weight
        self.unlabeled = unlabeled
        self.pretrain_steps = pretrain_steps
        self.generative_weight = generative_weight
        self.visible = visible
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

    def evidence(self, X: Any, target: Any = None) -> np.ndarray:
        """Return how much each patch position favours a class over the others.

        With two classes, the map and the class biases add up to the log odds.

        Parameters
        ----------
        X : array-like of shape (n_samples, *image_shape) or (n_samples, n_features)
            The images.
        target : label or array-like of shape (n_samples,), default=None
            One class for all rows, or one per row. By default, the predicted class.

        Returns
        -------
        evidence : ndarray of shape (n_samples, *grid_shape_)
            The position's term in the class's score, minus its mean term in the other
            classes' scores, weighted by their probabilities.
        """
        fitted, X = self._prepare(X)
        layer = cast(ConvolutionalLayer, fitted.model.layer)
        evidence = fitted.map_rows(
            layer.evidence, X, target_positions([(1.0, fitted)], X, target)
        )
        return evidence.reshape(-1, *self.grid_shape_)

    def _make_recipe(self, problem: Problem, params: Params) -> ConvolutionalRecipe:
        return convolutional.recipe(problem, params)

    def _make_structure(
        self, recipe: ConvolutionalRecipe, shape: Shape
    ) -> ConvolutionalStructure:
        n_axes = len(recipe.patch_size)
        if n_axes < 2 and (self.augment_rotation or -2 in _FLIPS[self.augment_flip]):
            raise ValueError(
                "Rotations and vertical flips need images, but X is read as signals of "
                f"shape {recipe.image_shape}. Give image_shape, or turn them off."
            )
        return ConvolutionalStructure(
            data_kind=recipe.data_kind,
            sample_shape=recipe.image_shape,
            n_hidden=recipe.n_hidden,
            n_factors=recipe.n_factors,
            visible=recipe.visible,
            channel_axis=recipe.channel_axis,
            patch_size=recipe.patch_size,
            stride=recipe.stride,
            padding=check_sizes(self.padding, n_axes, name="padding", minimum=0),
            n_regions=recipe.n_regions,
            dilation=recipe.dilation,
            init=recipe.init,
        )

    def _make_model(
        self,
        structure: ConvolutionalStructure,
        inputs: InputStats,
        targets: ClassTargets,
    ) -> GatedSoftmax:
        geometry = make_geometry(
            structure.grid, structure.n_regions, structure.blend_regions
        )
        sizes = len(targets.classes), structure.n_hidden, structure.n_factors
        tensor = make_tensor(inputs[geometry.patches[0]], *sizes)
        rate_scale = _RATE_AFTER_RIDGE if structure.init == "ridge" else 1.0
        layer = ConvolutionalLayer(tensor, *geometry, rate_scale)
        return GatedSoftmax(
            layer, inputs, structure.visible == "bernoulli", self._make_head(targets)
        )

    def _make_plan(
        self,
        recipe: ConvolutionalRecipe,
        model: GatedSoftmax,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        layer, flips = cast(ConvolutionalLayer, model.layer), _FLIPS[self.augment_flip]
        objective = ConvolutionalClassification(
            model,
            Corruption(recipe.corruption, float(recipe.corruption_level)),
            augmentation=Augmentation(
                layer.pixel_columns,
                int(self.augment_shift),
                self.augment_rotation,
                flips,
            ),
            damp_filter_means=layer.shares_weights,
        )
        plan = self._classification_plan(recipe, objective, data, streaming)
        if recipe.init == "random":
            return plan
        if idle := [name for name in _NEED_LEARNED_FILTERS if getattr(self, name)]:
            warn(
                f"The ridge start leaves {' and '.join(idle)} almost without effect. "
                "Set init='random' to learn the filters by gradient descent."
            )
        ridge = partial(
            fit_by_ridge,
            model=model,
            n_dilations=len(recipe.dilation),
            alpha=recipe.alpha,
            correct=streaming,
        )
        return replace(plan, pretrain=ridge, pretrains_every_fit=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
