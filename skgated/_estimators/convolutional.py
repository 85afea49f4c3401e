"""The convolutional gated softmax classifier."""

from dataclasses import asdict, replace
from functools import partial
from math import prod
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import Tags

from .._data.augmentation import Augmentation
from .._data.column_stats import Columns
from .._data.dataset import Rows
from .._data.inputs import Inputs
from .._models.convolutional import Convolutional
from .._utils.arrays import Array
from .._utils.device import TorchDevice
from .._utils.patch_grid import (
    Grid,
    Shape,
    check_one_shape,
    resolve_channel_axis,
    spatial_shape,
)
from .._utils.persistence import public
from .._utils.sklearn_compat import Interval, StrOptions
from .base_classifier import GatedClassifier

_SIZES = [Interval(Integral, 1, None, closed="left"), tuple, list, StrOptions({"auto"})]
_FLIPS = {None: (), "horizontal": (-1,), "vertical": (-2,), "both": (-2, -1)}


@public("skgated")
class ConvolutionalGatedSoftmaxClassifier(GatedClassifier):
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
        Noise on the training rows, as a regulariser: set values to their mean, add
        Gaussian noise, or mirror values within their range.
    corruption_level : float, default=0.1
        The share of values masked or flipped, or the noise's standard deviation in
        internal units.
    augment_shift : int, default=0
        Shift each training image at random, by up to this many pixels on each axis.
    augment_rotation : float, default=0.0
        Rotate each training image at random, by up to this many degrees either way.
    augment_flip : {"horizontal", "vertical", "both"} or None, default=None
        Mirror training images at random. "horizontal" reverses a signal.
    class_weight : dict, "balanced" or None, default=None
        Weights by label, which multiply `sample_weight`. "balanced" gives every class
        the same total weight.
    solver : {"adam", "sgd", "lbfgs", "cg"}, default="adam"
        Adam and momentum SGD take minibatches, at a rate that rises briefly and then
        falls to zero along a cosine. L-BFGS and conjugate gradients use the exact full
        gradient, with one fixed draw of the corruption.
    learning_rate_init : float or "auto", default="auto"
        The peak learning rate. "auto" is 0.006 for Adam and 0.05 for SGD, and a third
        of that in `partial_fit`.
    momentum : float, default=0.9
        SGD's momentum, and the decay of Adam's first moment.
    batch_size : int or "auto", default="auto"
        The most rows in a minibatch. "auto" is 32.
    max_iter : int or "auto", default="auto"
        Epochs, or iterations of a full-batch solver. "auto" is enough epochs for
        ``max(600, 25 * sqrt(n_samples))`` updates, or 500 iterations.
    max_time : float or None, default=None
        Seconds for `fit`. The schedule shortens to end within them.
    tol : float, "auto" or None, default="auto"
        Stop when the loss has not improved by `tol` for `n_iter_no_change` epochs. None
        runs all epochs. "auto" is 1e-4 under `early_stopping` or a full-batch solver,
        and otherwise None.
    early_stopping : bool, default=False
        Apply `tol` to the validation loss, and keep the weights of the best epoch.
    validation_fraction : float or "auto", default="auto"
        The share of rows that `early_stopping` holds out, unless `X_val` is given.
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
        What `channel_axis` came to.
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
        A unit's input, bias included, is multiplied by 1 plus a blend of these over
        the regions near its position. Regions are in row-major order.
    region_offsets_ : ndarray of shape (n_classes, n_all_regions, n_hidden)
        A like blend of these is then added to the unit's input.
    class_bias_ : ndarray of shape (n_classes,)
        The classes' biases.
    visible_bias_ : ndarray of shape (n_features,)
        The inputs' biases in the generative model. They do not affect predictions.
    visible_ : {"bernoulli", "gaussian"}
        What `visible` came to.
    input_offset_, input_scale_ : ndarray of shape (n_features,)
        The weights act on ``(X - input_offset_) * input_scale_``.
    n_iter_ : int
        Epochs that the model has been trained for, pre-training aside.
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
        **GatedClassifier._parameter_constraints,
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

    def evidence(self, X: Any, target: Any = None) -> Array:
        """Return how much each patch position speaks for a class, against the others.

        With two classes, the map and the class biases add up to the log odds.

        Parameters
        ----------
        X : array-like of shape (n_samples, *image_shape) or (n_samples, n_features)
            The images.
        target : label or array-like of shape (n_samples,), default=None
            The class: one for all rows, one a row, or by default the predicted one.

        Returns
        -------
        evidence : ndarray of shape (n_samples, *grid_shape_)
            The position's term of the class's score, less that of the other classes,
            weighed by how probable those are among themselves.
        """
        X = self._check_input(X)
        evidence = self._map_rows(self._model().evidence, X, self._targets(X, target))
        return evidence.reshape(-1, *self.grid_shape_)

    def _validate(self, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
        """Flatten a stack, and take or check the shape of its samples."""
        if isinstance(X, list | tuple):
            check_one_shape(X)
        shape = np.shape(X)[1:] if hasattr(X, "shape") else np.asarray(X).shape[1:]
        if len(shape) > 1:
            X = np.reshape(X, (-1, prod(shape)))
        validated = super()._validate(X, y, reset=reset)
        if reset:
            given = shape if self.image_shape is None else self.image_shape
            self.image_shape_ = tuple(given)
        seen, expected = (
            tuple(n for n in s if n != 1) for s in (shape, self.image_shape_)
        )
        if seen != expected and shape != (prod(expected),):
            raise ValueError(
                f"X holds samples of shape {shape}, but the model reads images of "
                f"shape {self.image_shape_}. Pass a stack of those or their flat rows, "
                "or correct image_shape."
            )
        return validated

    def _requested_grid(self) -> Grid:
        shape = self.image_shape_ if self.image_shape is None else self.image_shape
        if self.channel_axis == "auto" and len(shape) == 3 and shape[0] <= 4 < shape[2]:
            raise ValueError(
                f"Samples of shape {tuple(shape)} seem to have their channels first. "
                "Set channel_axis=0 if so, and otherwise channel_axis=-1."
            )
        size: Any = self.patch_size
        stride = self.stride
        if size == "auto":
            axis = resolve_channel_axis(self.channel_axis, tuple(shape), 1)
            size = [min(n, max(3, n // 4), 11) for n in spatial_shape(shape, axis)]
        lay_out = partial(Grid.of, shape, self.channel_axis, padding=self.padding)
        grid = lay_out(size, 1 if stride == "auto" else stride)
        if stride == "auto":
            for step in range(2, max(grid.size) // 2 + 1):
                if prod(grid.shape) > 256:
                    steps = [min(step, max(1, n // 2)) for n in grid.size]
                    grid = lay_out(size, steps)
        return grid

    def _choose_units(self, columns: Columns) -> None:
        grid = self._requested_grid()
        self.patch_shape_, self.stride_ = grid.patch_shape, grid.stride
        self.grid_shape_, self.channel_axis_ = grid.shape, grid.channel_axis
        self._blend = True
        self._choose_visible(columns)
        if prod(grid.shape) == 1:  # Nothing is shared, so each column keeps its units.
            return self._set_units(**columns.units(self.visible_))
        pixels = grid.layout().reshape(-1, grid.layout().shape[-1])
        by_channel = columns.pool(pixels)
        channel = np.argsort(pixels.ravel()) % pixels.shape[1]
        units = by_channel.units(self.visible_)
        return self._set_units(**{name: a[channel] for name, a in units.items()})

    def _requested_structure(self) -> dict[str, Any]:
        grid = asdict(self._requested_grid())
        grid["patch_size"] = grid.pop("size")
        return {**super()._requested_structure(), **grid, "n_regions": self.n_regions}

    def _check_trainable(self) -> None:
        needs_two_axes = self.augment_rotation or -2 in _FLIPS[self.augment_flip]
        if needs_two_axes and len(self.grid_shape_) < 2:
            raise ValueError(
                "Rotations and vertical flips need images, but X is read as signals of "
                f"shape {self.image_shape_}. Give image_shape, or turn them off."
            )
        super()._check_trainable()

    def _grid(self) -> Grid:
        names = "image_shape", "channel_axis", "patch_size", "stride", "padding"
        return Grid(*(self._structure[name] for name in names))

    def _model(self) -> Convolutional:
        grid, inputs = self._grid(), Inputs(**self._inputs)
        patches = grid.patches()
        return Convolutional(
            **self._settings(inputs),
            patch_model=self._softmax(inputs[patches[0]]),
            patches=patches,
            regions=grid.regions(self._structure["n_regions"], blend=self._blend),
            augmentation=Augmentation(grid.layout()),
        )

    def _objective(self) -> Any:
        model = super()._objective()
        moves = (
            int(self.augment_shift),
            self.augment_rotation,
            _FLIPS[self.augment_flip],
        )
        return replace(
            model, augmentation=Augmentation(model.augmentation.layout, *moves)
        )

    def _batch_size(self, rows: Rows) -> int:
        return 32 if self.batch_size == "auto" else int(self.batch_size)

    def _migrate(self, version: int) -> None:
        """Format 1 has no padding and no gains, and its regions have hard borders."""
        if version > 1 or not self._is_fitted():
            return
        self._structure = {**self._structure, "padding": (0,) * len(self.stride_)}
        self._blend, self.region_gains_ = False, np.zeros_like(self.region_offsets_)
        # The optimiser starts afresh: blank moments among old ones take wild steps.
        names = [*self._state["weights"], "region_gains"]
        self._state = {**self._state, "weights": names, "moments": []}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
