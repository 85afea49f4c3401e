"""Features of whole images and signals, from an encoder of their patches."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import prod
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from skgated._recipes.shapes import read_shape
from skgated._utils.memory import check_memory
from skgated._utils.parallel import map_in_threads
from skgated._utils.patch_grid import (
    Grid,
    Shape,
    check_one_shape,
    check_sizes,
    holds_images,
    pool,
)
from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.progress import Progress
from skgated._utils.sklearn_compat import HasMethods, Interval, StrOptions
from skgated._utils.validation import resolve
from skgated.feature_extraction._defaults import (
    image_encoder,
    pooled_stride,
    signal_encoder,
)
from skgated.feature_extraction._encoder import (
    MAX_SEED,
    chunk_rows,
    encode,
    fit_on_patches,
    min_n_outputs,
)
from skgated.feature_extraction._stacks import (
    Stack,
    as_samples,
    sample_patches,
    stack_each,
    working_dtype,
)

_SIZES = [Interval(Integral, 1, None, closed="left"), "array-like"]


@public("skgated.feature_extraction")
class PatchEncoder(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredFormatMixin, BaseEstimator
):
    """Describe an image or a signal by encoding its patches on a regular grid.

    The encoder is fitted on patches from random positions. Each patch is flattened to
    one row, channels last, and is not rescaled. Its dtype is float64 for float64 input,
    and otherwise float32. The input is read in chunks and never converted as a whole,
    so it may be a memory map. With `pooling`, it may be a list of recordings of unequal
    length, or of images of unequal size.

    The parameters that matter most are `pooling`, `patch_size`, `stride`, `dilation`
    and `max_patches`.

    Parameters
    ----------
    encoder : transformer, default=None
        Turns patches into features. It is cloned, unless it is a
        :class:`~sklearn.frozen.FrozenEstimator`, which is used as it is. None is a
        mean-covariance autoencoder of whitened patches, with 640 units for images and
        384 for signals. It has fewer, down to 96, if an output row would otherwise have
        over 8,000 features.
    pooling : int or tuple of int, default=None
        Split the grid into this many cells per axis, as :func:`numpy.array_split` does,
        and pool the features within each cell. None keeps every position.
    patch_size : int or tuple of int, default=8
        The size of a patch along each spatial axis. It spans all channels.
    stride : int or tuple of int, default=None
        The step between patches. The grid starts at index 0 of each axis and contains
        only whole patches. None means half the patch size. If the default encoder's
        features are pooled, it means 1 for signals and a quarter patch for images.
    dilation : int, sequence of int or "auto", default=1
        A patch reads every `dilation`-th value around its centre, and repeats the edge
        where it reaches beyond the sample. With several dilations, each position has a
        patch for each, and one encoder sees them all. "auto" is 1, 2, 4 and so on,
        while a patch still fits in a sample. It is the best choice for signals.
    max_patches : int or None, default=100_000
        Fit the encoder on at most this many patches, drawn without replacement from
        all positions of all images, whatever the stride. None uses all patches.
    pooling_stats : {"auto", "mean", "max", "mean+max"}, default="auto"
        How each feature is pooled within a cell. "auto" is "mean+max" for signals with
        ``encoder=None``, and otherwise "mean". The maximum matters much for signals, so
        ask for it with your own encoder too. Ignored without `pooling`.
    image_shape : tuple of int, default=None
        The shape of one image, channels included, used to reshape flattened images.
        None takes it from a stack. Flat rows are then read as square images if their
        columns are correlated as such, and otherwise as signals. Flat images of
        another shape are refused.
    channel_axis : {"auto", 0, -1, None}, default="auto"
        The axis of one image that holds its channels: the first, the last or none.
        "auto" is the last if an image has more than two axes, or more than a tuple
        `patch_size` has. It tells grey images from signals with channels by their
        shape and their correlations, and raises an error if those leave doubt.
    n_jobs : int, default=None
        The number of threads in `transform`. At most 8 are used, to limit memory.
        None means 1, in which case the encoder can still use multithreaded BLAS. With
        more, its `transform` must be safe to call from several threads.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of patches, and each `random_state` left at None in `encoder`.
    verbose : int, default=0
        If positive, show the progress of a long `transform`, and of training if the
        encoder is a gated model or a pipeline that contains one.

    Attributes
    ----------
    encoder_ : transformer
        The fitted encoder.
    resolved_params_ : dict
        The value that each "auto" took, by parameter. A clone with these parameters
        fits the same model.
    n_encoder_features_ : int
        The number of features that the encoder outputs per patch.
    image_shape_ : tuple of int
        The shape of one image, with its axes in the order of the input. If sizes
        differed, this and `grid_shape_` are those of the sample of median size.
    channel_axis_ : {0, -1, None}
        The channel axis of `image_shape_`.
    patch_shape_ : tuple of int
        The shape of a patch, with the channels last if there are any. Reshape a
        filter to this shape to plot it.
    stride_ : tuple of int
        The step between patches along each spatial axis.
    dilations_ : tuple of int
        The dilations that were used.
    pooling_stats_ : tuple of str
        The statistics that were used.
    grid_shape_ : tuple of int
        The number of patches along each spatial axis.
    output_shape_ : tuple of int
        The shape of an output row before it is flattened: the grid or the pooling
        cells, then an axis that runs over `pooling_stats_`, within each over
        `dilations_`, and within each over the encoder's features.
    n_features_in_ : int
        The number of values in one image. Absent if sizes differed.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names seen in `fit`, if they were all strings.

    See Also
    --------
    BagOfWarps : Features of the motion in videos.

    Notes
    -----
    Unless `image_shape`, `channel_axis` or a tuple as `patch_size` settles it, images
    are told from signals by these rules. They do not depend on the data's units.

    - A sample with two axes is a signal if the longer has at least 17 values, and one
      of two things holds. Either the shorter has under 8 values and at most a quarter
      as many, or neighbours along it are under a third as correlated as along the
      longer. Any other such sample is a grey image, but if one axis is at least four
      times the other, an error asks for `channel_axis`.
    - A flat row is an image, grey or in three colours, if each value is correlated with
      the one a line later and with the next one, except at the ends of lines. If that
      image is not square, an error asks for `image_shape`. Other rows are signals.

    A fitted model takes stacks and flat rows alike. In a list of unequal sizes, each
    sample must be large enough to have a patch in every pooling cell.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.decomposition import PCA
    >>> from skgated.feature_extraction import PatchEncoder
    >>> images = load_digits().images
    >>> features = PatchEncoder(PCA(5), patch_size=4, stride=1, pooling=2).fit(images)
    >>> features.grid_shape_, features.output_shape_
    ((5, 5), (2, 2, 5))
    >>> features.transform(images).shape
    (1797, 20)
    """

    _parameter_constraints = {
        "encoder": [HasMethods(["fit", "transform"]), None],
        "image_shape": ["array-like", None],
        "channel_axis": [Integral, StrOptions({"auto"}), None],
        "patch_size": _SIZES,
        "stride": [*_SIZES, None],
        "dilation": [*_SIZES, StrOptions({"auto"})],
        "pooling": [*_SIZES, None],
        "pooling_stats": [StrOptions({"auto", "mean", "max", "mean+max"})],
        "max_patches": [Interval(Integral, 1, None, closed="left"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        encoder: Any = None,
        *,
        pooling: int | Shape | None = None,
        patch_size: int | Shape = 8,
        stride: int | Shape | None = None,
        dilation: int | Shape | str = 1,
        max_patches: int | None = 100_000,
        pooling_stats: str = "auto",
        image_shape: Shape | None = None,
        channel_axis: int | str | None = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.pooling = pooling
        self.patch_size = patch_size
        self.stride = stride
        self.dilation = dilation
        self.max_patches = max_patches
        self.pooling_stats = pooling_stats
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the encoder on patches from random positions.

        Parameters
        ----------
        X : array-like of shape (n_images, *image_shape) or (n_images, n_values)
            Images or signals of any numeric dtype, each of which may be flattened.
        y : None
            Ignored.

        Returns
        -------
        self : PatchEncoder
            The fitted transformer.
        """
        return self._fit(X, will_transform=False)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the encoder, then encode the same images.

        If the encoder's parameters already show that the output will not fit in
        memory, the error is raised before training.

        Parameters
        ----------
        X : array-like of shape (n_images, *image_shape) or (n_images, n_values)
            Images or signals of any numeric dtype, each of which may be flattened.
        y : None
            Ignored.

        Returns
        -------
        features : ndarray of shape (n_images, prod(output_shape_))
            The same as the output of `transform`.
        """
        return self._fit(X, will_transform=True).transform(X)

    @fit_method
    def _fit(self, X: Any, *, will_transform: bool) -> Self:
        stacks = self._read(X, reset=True)
        cells, n_axes = self._cells(), len(self.grid_shape_)
        self.pooling_stats_ = self._choose_stats()
        n_per_cell = len(self.pooling_stats_) * len(self.dilations_)
        n_codes = prod(cells) * n_per_cell
        random_state = check_random_state(self.random_state)
        rng = np.random.default_rng(random_state.randint(MAX_SEED))
        # A frozen encoder needs one patch, to find its number of output features.
        is_frozen = isinstance(self.encoder, FrozenEstimator)
        patches = sample_patches(stacks, 1 if is_frozen else self.max_patches, rng)
        if (encoder := self.encoder) is None:
            make_encoder = signal_encoder if n_axes == 1 else image_encoder
            encoder = make_encoder(len(patches), n_codes)
        if will_transform:
            _check_output_size(stacks, n_codes * min_n_outputs(encoder), "or more ")
        self.encoder_, self.n_encoder_features_ = fit_on_patches(
            encoder, patches, random_state, self.verbose
        )
        self.output_shape_ = (*cells, n_per_cell * self.n_encoder_features_)
        self._n_features_out = prod(self.output_shape_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode the patches on the grid, and pool their features.

        Parameters
        ----------
        X : array-like of shape (n_images, *image_shape) or (n_images, n_values)
            Images of the shape seen in `fit`, each of which may be flattened. With
            `pooling`, those in a list may have any size.

        Returns
        -------
        features : ndarray of shape (n_images, prod(output_shape_))
            The features of each position or cell in turn, in row-major order. They
            are float64 if `X` is, and otherwise float32.
        """
        check_is_fitted(self)
        stacks = self._read(X, reset=False)
        _check_output_size(stacks, self._n_features_out)
        n_images = sum(len(stack.images) for stack in stacks)
        features = np.zeros((n_images, *self.output_shape_), working_dtype(stacks))
        n_patches = chunk_rows(prod(self.patch_shape_), self.n_encoder_features_)
        n_positions = max(1, n_patches // len(self.dilations_))
        chunks = [
            (stack, images)
            for stack in stacks
            for images in gen_batches(
                len(stack.images), max(1, n_positions // prod(stack.grid.shape))
            )
        ]
        progress = Progress(type(self).__name__, enabled=bool(self.verbose))

        def encode_chunk(chunk: tuple[Stack, slice]) -> None:
            stack, images = chunk
            out = features[stack.start :][images]
            for n_done in self._encode_into(out, stack, images, n_positions):
                progress.add(n_done / n_images)

        with progress:
            map_in_threads(encode_chunk, chunks, self.n_jobs)
        return features.reshape(n_images, -1)

    def _encode_into(
        self, out: np.ndarray, stack: Stack, images: slice, n_positions: int
    ) -> Iterator[float]:
        """Encode into `out` by chunks of grid rows, yielding progress in images."""
        grid, cells = stack.grid.shape, self.output_shape_[:-1]
        parts = np.split(out, len(self.pooling_stats_), axis=-1)
        for rows in gen_batches(grid[0], max(1, n_positions // prod(grid[1:]))):
            patches = stack.patches(images, rows).astype(out.dtype, order="C")
            codes = encode(self.encoder_, patches.reshape(-1, prod(self.patch_shape_)))
            codes = codes.reshape(*patches.shape[: 1 + len(grid)], -1)
            for part, statistic in zip(parts, self.pooling_stats_, strict=True):
                if cells == grid:
                    part[:, rows] = codes
                elif rows.start == 0:
                    part[:] = pool(codes, grid, cells, 0, statistic)
                else:
                    combine = np.maximum if statistic == "max" else np.add
                    combine(
                        part, pool(codes, grid, cells, rows.start, statistic), out=part
                    )
            yield len(out) * codes.shape[1] / grid[0]

    def _read(self, X: Any, *, reset: bool) -> list[Stack]:
        """Validate X, and return one stack, or one for each sample if sizes differ."""
        samples = as_samples(X)
        if samples is not None and self._has_own_sizes(samples, reset):
            if reset:
                by_size = sorted(samples, key=np.size)
                self._set_geometry(by_size[len(samples) // 2].shape, samples)
                for name in "n_features_in_", "feature_names_in_":
                    self.__dict__.pop(name, None)
            cells = self._cells() if reset else self.output_shape_[:-1]
            return stack_each(samples, self._grid, cells)
        if samples is not None:
            check_one_shape(samples)
        X = self._check_array(X if samples is None else samples, reset=reset)
        if reset:
            self._set_geometry(X.shape[1:], X)
            self.n_features_in_ = prod(self.image_shape_)
        elif not hasattr(self, "n_features_in_"):  # It was fitted on unequal sizes.
            return stack_each(list(X), self._grid, self.output_shape_[:-1])
        self._check_shape(X)
        return [Stack.of(X, self._grid)]

    def _has_own_sizes(self, samples: list[np.ndarray], reset: bool) -> bool:
        """Tell whether samples differ in size, from each other or the fitted ones."""
        if self.pooling is None or self.image_shape is not None:
            return False
        if len({sample.shape for sample in samples}) > 1:
            return True
        return not reset and not holds_images(samples[0].shape, self.image_shape_)

    def _set_geometry(self, shape: Shape, images: Any) -> None:
        """Store the shapes of an image, of a patch and of the grid."""
        declared = self.image_shape, self.channel_axis, self.patch_size
        shape, axis = read_shape(partial(_flat_sample, images, shape), shape, *declared)
        sizes = self.patch_size, self.stride
        grid = Grid.of(shape, axis, *sizes, dilation=self.dilation)
        if self.stride is None and self.encoder is None and self.pooling is not None:
            grid = replace(grid, stride=pooled_stride(grid.size))
        self.image_shape_, self.channel_axis_ = grid.image_shape, grid.channel_axis
        self.patch_shape_, self.stride_ = grid.patch_shape, grid.stride
        self.grid_shape_, self.dilations_ = grid.shape, grid.dilations

    @property
    def _grid(self) -> Grid:
        n_axes = len(self.stride_)
        sizes = self.patch_shape_[:n_axes], self.stride_, (0,) * n_axes
        return Grid(self.image_shape_, self.channel_axis_, *sizes, self.dilations_)

    @property
    def resolved_params_(self) -> dict[str, Any]:
        """The value that each parameter that may be "auto" took."""
        check_is_fitted(self)
        has_one_size = hasattr(self, "n_features_in_")
        return {
            "image_shape": self.image_shape_ if has_one_size else None,
            "channel_axis": self.channel_axis_,
            "stride": self.stride_,
            "dilation": self.dilations_,
            "pooling_stats": "+".join(self.pooling_stats_),
        }

    def _cells(self) -> Shape:
        """Return the number of cells along each axis."""
        if self.pooling is None:
            return self.grid_shape_
        cells = check_sizes(self.pooling, len(self.grid_shape_), name="pooling")
        if any(np.greater(cells, self.grid_shape_)):
            raise ValueError(
                f"pooling asks for {cells} cells, but the grid has only "
                f"{self.grid_shape_} positions. Lower pooling or stride."
            )
        return cells

    def _choose_stats(self) -> tuple[str, ...]:
        if self.pooling is None:
            return ("mean",)
        is_default_for_signals = self.encoder is None and len(self.grid_shape_) == 1
        auto = "mean+max" if is_default_for_signals else "mean"
        return tuple(resolve(self.pooling_stats, auto).split("+"))

    def _check_array(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return X as an array, keeping its dtype and not copying an existing array."""
        X = validate_data(
            self,
            X,
            reset=reset,
            ensure_2d=False,
            allow_nd=True,
            ensure_all_finite=False,
        )
        if X.ndim < 2:
            raise ValueError(
                f"Expected a stack of images or flat rows, got shape {X.shape}. "
                "Reshape your data with X[np.newaxis] if it is a single sample."
            )
        if X.size == 0:
            raise ValueError(
                f"Found array with 0 feature(s) (shape={X.shape}) while a minimum of 1 "
                "is required by PatchEncoder."
            )
        return X

    def _check_shape(self, X: np.ndarray) -> None:
        shape, n_values = self.image_shape_, self.n_features_in_
        if X.ndim == 2 and X.shape[1] != n_values:
            raise ValueError(
                f"X has {X.shape[1]} features, but PatchEncoder is expecting "
                f"{n_values} features as input, for images of shape {shape}. "
                "With pooling, a list may hold other sizes."
            )
        if not holds_images(X.shape[1:], shape):
            raise ValueError(
                f"PatchEncoder is expecting images of shape {shape}, stacked along a "
                f"first axis, but X holds {len(X)} of shape {X.shape[1:]}."
            )

    def _migrate(self, version: int) -> None:
        if version < 3 and hasattr(self, "encoder_"):
            self.dilations_, self.pooling_stats_ = (1,), ("mean",)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _flat_sample(images: Any, shape: Shape) -> np.ndarray:
    """Return about 200 images at most, cropped to `shape` and flattened."""
    corner = tuple(map(slice, shape))
    n_images = int(np.clip(2**19 // max(1, prod(shape)), 8, 200))
    spread = images[:: max(1, len(images) // n_images)]
    cut = [image[corner] for image in spread if image.ndim == len(shape)]
    rows = [image.ravel() for image in cut if image.shape == shape]
    return np.array(rows or [np.zeros(prod(shape))])


def _check_output_size(stacks: list[Stack], n_features: int, bound: str = "") -> None:
    n_images = sum(len(stack.images) for stack in stacks)
    check_memory(
        n_images * n_features * working_dtype(stacks).itemsize,
        what=f"The {n_features:,} {bound}features of {n_images:,} images",
        remedy="Pool to fewer cells with pooling, raise stride, or transform fewer "
        "images at a time.",
    )
