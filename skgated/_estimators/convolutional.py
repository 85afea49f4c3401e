"""The convolutional gated softmax classifier."""

from dataclasses import dataclass, field
from functools import partial
from math import prod
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from sklearn.utils import Tags

from .._data.augmentation import Augmentation
from .._data.column_stats import ColumnStats
from .._data.corruption import Corruption
from .._data.encoder import InputEncoder
from .._data.fences import pooled_fences
from .._data.inputs import InputStats
from .._data.targets import ClassTargets
from .._models.convolutional import ConvolutionalLayer
from .._models.gated_softmax import GatedSoftmax
from .._models.objectives import ConvolutionalClassification
from .._models.tensors import make_tensor
from .._training.fit import TrainingPlan
from .._training.runner import Runner
from .._utils.device import TorchDevice
from .._utils.patch_grid import Grid, Shape, resolve_channel_axis, spatial_shape
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval, StrOptions
from .._utils.validation import resolve
from .base import AUTO
from .base_classifier import (
    BaseGatedClassifier,
    SoftmaxStructure,
    auto_updates,
    effective_rows,
    target_positions,
)

_SIZES = [Interval(Integral, 1, None, closed="left"), tuple, list, AUTO]
_FLIPS = {None: (), "horizontal": (-1,), "vertical": (-2,), "both": (-2, -1)}
# A step costs in proportion to the positions, which "auto" therefore limits.
_MAX_AUTO_POSITIONS = 256
# Every position gives a gradient, so a small batch is enough.
_AUTO_BATCH_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class ConvolutionalStructure(SoftmaxStructure):
    """The classifier's structure, with the geometry of its patches and regions."""

    channel_axis: int | None
    patch_size: Shape
    stride: Shape
    padding: Shape
    n_regions: int
    blend_regions: bool = field(default=False, compare=False)

    @property
    def grid(self) -> Grid:
        """Where the patches lie."""
        sizes = self.patch_size, self.stride, self.padding
        return Grid(self.sample_shape, self.channel_axis, *sizes)

    @property
    def _channels(self) -> np.ndarray:
        """The user's columns, as a matrix with a column for each channel."""
        layout = self.grid.layout()
        return layout.reshape(-1, layout.shape[-1])

    def find_fences(self, rows: np.ndarray, stats: ColumnStats) -> np.ndarray:
        if prod(self.grid.shape) == 1:
            return super().find_fences(rows, stats)
        return pooled_fences(rows, stats, self._channels)

    def make_encoder(self, stats: ColumnStats) -> InputEncoder:
        """Scale by channel, since filters are shared, unless there is one position."""
        if prod(self.grid.shape) == 1:
            return super().make_encoder(stats)
        pixels = self._channels
        channel_of_column = np.argsort(pixels.ravel()) % pixels.shape[1]
        return super().make_encoder(stats.pool(pixels))[channel_of_column]

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {
            "image_shape_": self.sample_shape,
            "channel_axis_": self.channel_axis,
            "patch_shape_": self.grid.patch_shape,
            "stride_": self.stride,
            "grid_shape_": self.grid.shape,
        }


@public("skgated")
class ConvolutionalGatedSoftmaxClassifier(BaseGatedClassifier[ConvolutionalStructure]):
    """Gated softmax classifier for images and signals, with weights shared by patches.

    Every patch position has binary hidden units of its own, and they are still summed
    out exactly. `X` is a stack of images or signals, or flat rows.

    Parameters
    ----------
    n_hidden : int, default=32
        K, the number of hidden units at each position.
    image_shape : tuple of int or None, default=None
        The shape of one sample, channels included. None takes it from a stack, and
        reads flat rows as one-dimensional signals.
    channel_axis : {"auto", 0, -1} or None, default="auto"
        The axis of one sample that holds its channels. "auto" is the last of three
        axes, and otherwise none: signals of shape (length, channels) need -1.
    patch_size : int, tuple of int or "auto", default="auto"
        The size of a patch, on all axes or on each. "auto" is a quarter of each axis,
        from 3 to 11, or the whole of an axis shorter than that.
    stride : int, tuple of int or "auto", default="auto"
        The step between patches. "auto" is the smallest that leaves at most 256
        positions, but no more than half a patch.
    padding : int or tuple of int, default=0
        Repeat the image's edge this many times, at both ends of all axes or of each,
        so that large patches can also be centred near the border.
    n_regions : int, default=5
        Positions are split into this many regions along each axis, each with its own
        gains and offsets for the hidden units, so that the model can learn where a
        pattern matters. Regions fade into each other. At 1 all positions are alike.
    n_factors : int, "auto" or None, default="auto"
        F, the number of patch filters that the classes share. "auto" is `n_hidden`.
        None gives the unfactored model, with K filters for every class.
    alpha : float, default=1e-4
        The objective is the weighted mean log loss plus `alpha` times the sum of
        squares of the weights, region gains and offsets, biases excluded.
    pretrain_steps : int, default=0
        Updates of class-conditional contrastive divergence before the first `fit`.
    generative_weight : float, default=0.0
        Starting weight of the generative term in the hybrid objective. It falls to
        zero half-way through `fit`. Minibatch solvers only.
    visible : {"auto", "bernoulli", "gaussian"}, default="auto"
        How each channel is scaled, and modelled by contrastive divergence: on a unit
        range, or standardised. "auto" is Bernoulli if values gather at its ends.
    corruption : {"mask", "gaussian", "flip"} or None, default=None
        Noise on the training rows, as a regulariser: input dropout ("mask"), which sets
        values to their mean; Gaussian noise; or mirroring values within their range.
    corruption_level : float, default=0.1
        The fraction of values masked or flipped, or the noise's standard deviation on
        scaled inputs.
    augment_shift : int, default=0
        Shift each training image at random, by up to this many pixels on each axis.
    augment_rotation : float, default=0.0
        Rotate each training image at random, by up to this many degrees either way.
    augment_flip : {"horizontal", "vertical", "both"} or None, default=None
        Mirror training images at random. "horizontal" reverses a signal.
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
        The peak learning rate. "auto" is 0.006 for Adam and 0.05 for SGD, and a third
        of that in `partial_fit`.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The maximum size of a minibatch. "auto" is 32.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(600, 25 * sqrt(n_samples))`` updates, or 500 iterations.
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
    image_shape_ : tuple of int
        The shape of one sample.
    channel_axis_ : {0, -1} or None
        The axis of the channels that was used.
    patch_shape_ : tuple of int
        The shape of a patch, with any channels last.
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
        "patch_size": _SIZES,
        "stride": _SIZES,
        "padding": [Interval(Integral, 0, None, closed="left"), tuple, list],
        "n_regions": [Interval(Integral, 1, None, closed="left")],
        "pretrain_steps": [Interval(Integral, 0, None, closed="left")],
        "corruption_level": [Interval(Real, 0, None, closed="left")],
        "augment_shift": [Interval(Integral, 0, None, closed="left")],
        "augment_rotation": [Interval(Real, 0, 180, closed="both")],
        "augment_flip": [StrOptions({"horizontal", "vertical", "both"}), None],
    }
    _structure_type = ConvolutionalStructure

    def __init__(
        self,
        n_hidden: int = 32,
        *,
        image_shape: Shape | None = None,
        channel_axis: int | str | None = "auto",
        patch_size: int | Shape | str = "auto",
        stride: int | Shape | str = "auto",
        padding: int | Shape = 0,
        n_regions: int = 5,
        n_factors: int | str | None = "auto",
        alpha: float = 1e-4,
        pretrain_steps: int = 0,
        generative_weight: float = 0.0,
        visible: str = "auto",
        corruption: str | None = None,
        corruption_level: float = 0.1,
        augment_shift: int = 0,
        augment_rotation: float = 0.0,
        augment_flip: str | None = None,
        class_weight: dict[Any, float] | str | None = None,
        unlabeled: int | str | None = None,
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
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.patch_size = patch_size
        self.stride = stride
        self.padding = padding
        self.n_regions = n_regions
        self.n_factors = n_factors
        self.alpha = alpha
        self.pretrain_steps = pretrain_steps
        self.generative_weight = generative_weight
        self.visible = visible
        self.corruption = corruption
        self.corruption_level = corruption_level
        self.augment_shift = augment_shift
        self.augment_rotation = augment_rotation
        self.augment_flip = augment_flip
        self.class_weight = class_weight
        self.unlabeled = unlabeled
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
            layer.evidence, X, target_positions(fitted, X, target)
        )
        return evidence.reshape(-1, *self.grid_shape_)

    def _make_structure(self, shape: Shape) -> ConvolutionalStructure:
        grid = self._grid(
            shape if self.image_shape is None else tuple(self.image_shape)
        )
        needs_two_axes = self.augment_rotation or -2 in _FLIPS[self.augment_flip]
        if needs_two_axes and len(grid.shape) < 2:
            raise ValueError(
                "Rotations and vertical flips need images, but X is read as signals of "
                f"shape {grid.image_shape}. Give image_shape, or turn them off."
            )
        return ConvolutionalStructure(
            sample_shape=grid.image_shape,
            n_hidden=self.n_hidden,
            n_factors=resolve(self.n_factors, self.n_hidden),
            visible=self.visible,
            channel_axis=grid.channel_axis,
            patch_size=grid.size,
            stride=grid.stride,
            padding=grid.padding,
            n_regions=self.n_regions,
            blend_regions=True,
        )

    def _make_model(
        self,
        structure: ConvolutionalStructure,
        inputs: InputStats,
        targets: ClassTargets,
    ) -> GatedSoftmax:
        patches = structure.grid.patches()
        regions = structure.grid.regions(
            structure.n_regions, blend=structure.blend_regions
        )
        sizes = len(targets.classes), structure.n_hidden, structure.n_factors
        tensor = make_tensor(inputs[patches[0]], *sizes)
        layer = ConvolutionalLayer(tensor, structure.grid.layout(), patches, regions)
        return GatedSoftmax(layer, inputs, structure.visible == "bernoulli")

    def _make_plan(
        self,
        structure: ConvolutionalStructure,
        model: GatedSoftmax,
        data: Runner,
        streaming: bool,
    ) -> TrainingPlan:
        layer, flips = cast(ConvolutionalLayer, model.layer), _FLIPS[self.augment_flip]
        objective = ConvolutionalClassification(
            model,
            Corruption(self.corruption, float(self.corruption_level)),
            augmentation=Augmentation(
                layer.layout, int(self.augment_shift), self.augment_rotation, flips
            ),
            damp_filter_means=layer.shares_weights,
        )
        return self._classification_plan(
            objective,
            data,
            streaming,
            batch_size=resolve(self.batch_size, _AUTO_BATCH_SIZE),
            pretrain_steps=int(self.pretrain_steps),
            alpha=self.alpha,
            n_updates=auto_updates(effective_rows(data)),
        )

    def _grid(self, shape: Shape) -> Grid:
        """Lay out the patches, with what "auto" means for their size and stride."""
        if self.channel_axis == "auto" and len(shape) == 3 and shape[0] <= 4 < shape[2]:
            raise ValueError(
                f"Samples of shape {shape} seem to have their channels first. Set "
                "channel_axis=0 if so, and otherwise channel_axis=-1."
            )
        size: Any = self.patch_size
        if size == "auto":
            axis = resolve_channel_axis(self.channel_axis, shape, 1)
            size = [min(n, max(3, n // 4), 11) for n in spatial_shape(shape, axis)]
        lay_out = partial(Grid.of, shape, self.channel_axis, size, padding=self.padding)
        grid = lay_out(resolve(self.stride, 1))
        if self.stride == "auto":
            for step in range(2, max(grid.size) // 2 + 1):
                if prod(grid.shape) > _MAX_AUTO_POSITIONS:
                    grid = lay_out([min(step, max(1, n // 2)) for n in grid.size])
        return grid

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
