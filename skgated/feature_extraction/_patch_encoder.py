"""Features of whole images and signals, from an encoder of their patches."""

from collections.abc import Iterator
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

from skgated._utils.memory import check_memory
from skgated._utils.parallel import map_in_threads
from skgated._utils.patch_grid import (
    Grid,
    Shape,
    check_one_shape,
    check_sizes,
    holds_images,
    patch_view,
    pool,
)
from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.progress import Progress
from skgated._utils.sklearn_compat import HasMethods, Interval, StrOptions
from skgated.feature_extraction._encoder import (
    MAX_SEED,
    chunk_rows,
    encode,
    fit_encoder,
    min_n_outputs,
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
    so it may be a memory map.

    Parameters
    ----------
    encoder : transformer
        Turns patches into features. It is cloned, unless it is a
        :class:`~sklearn.frozen.FrozenEstimator`, which is used as it is.
    image_shape : tuple of int, default=None
        The shape of one image, channels included, used to reshape flattened images.
        None means ``X.shape[1:]``, so that the rows of a 2D `X` are 1D signals.
    channel_axis : {"auto", 0, -1, None}, default="auto"
        The axis of one image that holds its channels: the first, the last or none.
        With "auto" it is the last if an image has more than two axes, or more than a
        tuple `patch_size` has. So (height, width) is a grey image, and signals of
        shape (length, channels) need ``channel_axis=-1`` or ``patch_size=(size,)``.
    patch_size : int or tuple of int, default=8
        The size of a patch along each spatial axis. It spans all channels.
    stride : int or tuple of int, default=None
        The step between patches. The grid starts at index 0 of each axis and contains
        only whole patches. None means half the patch size.
    pooling : int or tuple of int, default=None
        Split the grid into this many cells per axis, as :func:`numpy.array_split` does,
        and average the features within each cell. None keeps every position.
    max_patches : int or None, default=100_000
        Fit the encoder on at most this many patches, drawn without replacement from
        all positions of all images, whatever the stride. None uses all patches.
    n_jobs : int, default=None
        The number of threads in `transform`. At most 8 are used, to limit memory.
        None means 1, in which case the encoder can still use multithreaded BLAS.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of patches, and each `random_state` left at None in `encoder`.
    verbose : int, default=0
        If positive, show the progress of a long `transform`, and of training if the
        encoder is a gated model or a pipeline that contains one.

    Attributes
    ----------
    encoder_ : transformer
        The fitted encoder.
    n_encoder_features_ : int
        The number of features that the encoder outputs per patch.
    image_shape_ : tuple of int
        The shape of one image, with its axes in the order of the input.
    channel_axis_ : {0, -1, None}
        The channel axis of `image_shape_`.
    patch_shape_ : tuple of int
        The shape of a patch, with the channels last if there are any. Reshape a
        filter to this shape to plot it.
    stride_ : tuple of int
        The step between patches along each spatial axis.
    grid_shape_ : tuple of int
        The number of patches along each spatial axis.
    output_shape_ : tuple of int
        The shape of an output row before it is flattened: the grid or the pooling
        cells, then `n_encoder_features_`.
    n_features_in_ : int
        The number of values in one image.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        The column names seen in `fit`, if they were all strings.

    See Also
    --------
    BagOfWarps : Features of the motion in videos.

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
        "encoder": [HasMethods(["fit", "transform"])],
        "image_shape": ["array-like", None],
        "channel_axis": [Integral, StrOptions({"auto"}), None],
        "patch_size": _SIZES,
        "stride": [*_SIZES, None],
        "pooling": [*_SIZES, None],
        "max_patches": [Interval(Integral, 1, None, closed="left"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        encoder: Any,
        *,
        image_shape: Shape | None = None,
        channel_axis: int | str | None = "auto",
        patch_size: int | Shape = 8,
        stride: int | Shape | None = None,
        pooling: int | Shape | None = None,
        max_patches: int | None = 100_000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.patch_size = patch_size
        self.stride = stride
        self.pooling = pooling
        self.max_patches = max_patches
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
        features : ndarray of shape (n_images, n_positions * n_encoder_features_)
            The same as the output of `transform`.
        """
        return self._fit(X, will_transform=True).transform(X)

    @fit_method
    def _fit(self, X: Any, *, will_transform: bool) -> Self:
        X = self._check_array(X, reset=True)
        self._set_geometry(
            X.shape[1:] if self.image_shape is None else self.image_shape
        )
        cells = self._check_pooling()
        if will_transform:
            _check_output_size(X, prod(cells) * min_n_outputs(self.encoder), "or more ")
        random_state = check_random_state(self.random_state)
        patches = self._sample_patches(self._as_images(X), random_state)
        self.encoder_, self.n_encoder_features_ = fit_encoder(
            self.encoder, patches, random_state, self.verbose
        )
        self.output_shape_ = (*cells, self.n_encoder_features_)
        self._n_features_out = prod(self.output_shape_)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode the patches on the grid, and pool their features.

        Parameters
        ----------
        X : array-like of shape (n_images, *image_shape) or (n_images, n_values)
            Images of the shape seen in `fit`, each of which may be flattened.

        Returns
        -------
        features : ndarray of shape (n_images, n_positions * n_encoder_features_)
            The features of each position or cell in turn, in row-major order. They
            are float64 if `X` is, and otherwise float32.
        """
        check_is_fitted(self)
        images = self._as_images(self._check_array(X, reset=False))
        _check_output_size(images, self._n_features_out)
        features = np.zeros((len(images), *self.output_shape_), _working_dtype(images))
        patches = patch_view(images, self.patch_shape_, self.stride_)
        n_rows = chunk_rows(prod(self.patch_shape_), self.n_encoder_features_)
        chunks = gen_batches(len(images), max(1, n_rows // prod(self.grid_shape_)))
        progress = Progress(type(self).__name__, enabled=bool(self.verbose))

        def encode_chunk(chunk: slice) -> None:
            for n_done in self._encode_into(features[chunk], patches[chunk], n_rows):
                progress.add(n_done / len(images) / prod(self.grid_shape_))

        with progress:
            map_in_threads(encode_chunk, list(chunks), self.n_jobs)
        return features.reshape(len(images), -1)

    def _encode_into(
        self, out: np.ndarray, patches: np.ndarray, n_rows: int
    ) -> Iterator[int]:
        """Encode into `out` in chunks of grid rows, yielding their patch counts."""
        grid, cells = self.grid_shape_, self.output_shape_[:-1]
        for rows in gen_batches(grid[0], max(1, n_rows // prod(grid[1:]))):
            chunk = patches[:, rows].astype(out.dtype, order="C")
            encoded = encode(self.encoder_, chunk.reshape(-1, prod(self.patch_shape_)))
            encoded = encoded.reshape(len(out), -1, *grid[1:], self.n_encoder_features_)
            if cells == grid:
                out[:, rows] = encoded
            else:
                out += pool(encoded, grid, cells, rows.start)
            yield prod(encoded.shape[:-1])

    def _sample_patches(
        self, images: np.ndarray, random_state: np.random.RandomState
    ) -> np.ndarray:
        """Return patches as rows, in random order."""
        n_axes = len(self.grid_shape_)
        view = patch_view(images, self.patch_shape_, stride=(1,) * n_axes)
        positions = view.shape[: 1 + n_axes]
        n_patches = min(prod(positions), self.max_patches or prod(positions))
        if isinstance(self.encoder, FrozenEstimator):
            n_patches = 1  # enough to find its number of output features
        dtype = _working_dtype(images)
        check_memory(
            n_patches * prod(self.patch_shape_) * dtype.itemsize,
            what=f"A sample of {n_patches:,} patches",
            remedy="Lower max_patches.",
        )
        # Unlike a RandomState, a Generator samples without listing all positions.
        rng = np.random.default_rng(random_state.randint(MAX_SEED))
        chosen = rng.choice(prod(positions), n_patches, replace=False)
        patches = view[np.unravel_index(chosen, positions)]
        return patches.astype(dtype, order="C", copy=False).reshape(n_patches, -1)

    def _set_geometry(self, image_shape: Shape) -> None:
        """Store the shapes of an image, of a patch and of the grid."""
        grid = Grid.of(image_shape, self.channel_axis, self.patch_size, self.stride)
        self.image_shape_, self.channel_axis_ = grid.image_shape, grid.channel_axis
        self.patch_shape_, self.stride_ = grid.patch_shape, grid.stride
        self.grid_shape_, self.n_features_in_ = grid.shape, prod(grid.image_shape)

    def _check_pooling(self) -> Shape:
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

    def _check_array(self, X: Any, *, reset: bool) -> np.ndarray:
        """Return X as an array, keeping its dtype and not copying an existing array."""
        if isinstance(X, list | tuple):
            check_one_shape(X)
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

    def _as_images(self, X: np.ndarray) -> np.ndarray:
        """Check the shape and the values of X, and view it with the channels last."""
        shape, n_values = self.image_shape_, self.n_features_in_
        if X.ndim == 2 and X.shape[1] != n_values:
            raise ValueError(
                f"X has {X.shape[1]} features, but PatchEncoder is expecting "
                f"{n_values} features as input, for images of shape {shape}."
            )
        if not holds_images(X.shape[1:], shape):
            raise ValueError(
                f"PatchEncoder is expecting images of shape {shape}, stacked along a "
                f"first axis, but X holds {len(X)} of shape {X.shape[1:]}."
            )
        if X.dtype.kind == "f":
            axes = tuple(range(1, X.ndim))
            # min and max reveal any NaN or infinity without a mask as large as X.
            finite = np.isfinite(X.min(axes)) & np.isfinite(X.max(axes))
            if not finite.all():
                raise ValueError(
                    f"Input X contains NaN or infinity, first in image "
                    f"{finite.argmin()}. Fill in those values, or drop such images."
                )
        images = X.reshape(len(X), *shape)
        return np.moveaxis(images, 1, -1) if self.channel_axis_ == 0 else images

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_output_size(images: np.ndarray, n_features: int, bound: str = "") -> None:
    check_memory(
        len(images) * n_features * _working_dtype(images).itemsize,
        what=f"The {n_features:,} {bound}features of {len(images):,} images",
        remedy="Pool to fewer cells with pooling, raise stride, or transform fewer "
        "images at a time.",
    )


def _working_dtype(images: np.ndarray) -> np.dtype:
    is_double = images.dtype.kind == "f" and images.dtype.itemsize >= 8
    return np.dtype(np.float64 if is_double else np.float32)
