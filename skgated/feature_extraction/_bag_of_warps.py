"""Features of the motion in whole videos, from an encoder of pairs of patches."""

from collections.abc import Callable, Iterator
from math import prod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from skgated._utils.parallel import map_in_threads
from skgated._utils.patch_grid import check_sizes
from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.progress import Progress
from skgated._utils.sklearn_compat import HasMethods, Interval, StrOptions
from skgated._utils.warnings import warn
from skgated.feature_extraction._defaults import pair_encoder
from skgated.feature_extraction._encoder import (
    MAX_SEED,
    chunk_rows,
    encode,
    fit_on_patches,
)
from skgated.feature_extraction._keypoints import DETECTORS, find_corners
from skgated.feature_extraction._reservoir import Reservoir
from skgated.feature_extraction._video import Video, check_videos

_REMEDY = 'Check for still or blank videos, or use keypoints="dense".'


@public("skgated.feature_extraction")
class BagOfWarps(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredFormatMixin, BaseEstimator
):
    """Describe a video by how patches change from each frame to the next.

    At each keypoint, the same window is cropped from two adjacent frames. The encoder
    gets them as one float32 row, ``[patch of frame t | patch of frame t + 1]``, and its
    outputs are pooled over all keypoints of all frames, as in section 4.2 of [1]_.

    A video is an array, or the path of a local file, which is streamed and needs the
    "video" extra. Colour is converted to grey. Values are not rescaled: a file gives 0
    to 255, or its native range if it is grey with more than 8 bits (0 to 4095 for 12).
    If videos differ in scale, include contrast normalisation in the encoder.

    Parameters
    ----------
    encoder : transformer, default=None
        Turns pairs of patches into features. It is cloned, unless it is a
        :class:`~sklearn.frozen.FrozenEstimator`, which is used as it is. None is a
        relational autoencoder of 100 units, after contrast normalisation and whitening.
    patch_size : int or (int, int), default=16
        The height and width of a patch. Only motion within a patch is seen.
    keypoints : {"motion", "dense", "sift"} or callable, default="motion"
        Where patches are centred. A patch that crosses the border is moved inside.

        - "dense": on a grid with a stride of half a patch.
        - "motion": where a patch of that grid changes by more than a tenth of the
          frame's standard deviation, in root mean square.
        - "sift": on the SIFT keypoints of the first of the two frames, as in [1]_. This
          needs the "sift" extra, and is much slower.
        - ``keypoints(frame, next_frame)`` takes two grey float32 frames and returns the
          (row, column) of each point, with shape (n_points, 2). To pickle the model,
          define it at the top level of a module.
    pooling : {"mean", "sum"}, default="mean"
        How the encoder's outputs are combined over a video. The sum, as in [1]_, grows
        with the video's length and size.
    max_patches : int or None, default=100_000
        Fit the encoder on at most this many pairs, sampled uniformly from the pairs of
        all videos. None uses all pairs. `fit` reads each video once, and needs about
        2.5 times the memory of this sample.
    n_jobs : int, default=None
        The number of threads, each of which processes one video at a time. At most 8
        are used, to limit memory. None means 1.
    random_state : int, RandomState instance or None, default=None
        Seeds the choice of pairs, and each `random_state` left at None in `encoder`.
    verbose : int, default=0
        If positive, show the progress of long passes over the videos, and of training
        if the encoder is a gated model or a pipeline that contains one.

    Attributes
    ----------
    encoder_ : transformer
        The fitted encoder.
    n_encoder_features_ : int
        The number of features that the encoder outputs per pair, and so per video.
    patch_shape_ : (int, int)
        The height and width of a patch. Reshape a filter to this shape to plot it.

    See Also
    --------
    PatchEncoder : Features of images and signals.

    Notes
    -----
    Files are rotated and mirrored as a player would show them. Grey is 0.299 red plus
    0.587 green plus 0.114 blue, so a lossless file and its array of values from 0 to
    255 have the same features.

    A damaged video raises an error that names it. Some truncated files cannot be
    detected, and are read as far as they go: MPEG transport streams, WMV, raw H.264,
    files that end exactly between two frames, and Matroska or WebM files that have lost
    up to about a tenth of their duration.

    References
    ----------
    .. [1] R. Memisevic, "Gradient-based learning of higher-order image features",
       ICCV 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.decomposition import PCA
    >>> from skgated.feature_extraction import BagOfWarps
    >>> rng = np.random.default_rng(0)
    >>> videos = [rng.random((5, 24, 32)), rng.random((9, 20, 20, 3))]
    >>> BagOfWarps(PCA(6), patch_size=8).fit_transform(videos).shape
    (2, 6)
    """

    _parameter_constraints = {
        "encoder": [HasMethods(["fit", "transform"]), None],
        "patch_size": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "keypoints": [StrOptions(set(DETECTORS)), callable],
        "pooling": [StrOptions({"mean", "sum"})],
        "max_patches": [Interval(Integral, 1, None, closed="left"), None],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        encoder: Any = None,
        *,
        patch_size: int | tuple[int, int] = 16,
        keypoints: str | Callable[[np.ndarray, np.ndarray], Any] = "motion",
        pooling: str = "mean",
        max_patches: int | None = 100_000,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
    ) -> None:
        self.encoder = encoder
        self.patch_size = patch_size
        self.keypoints = keypoints
        self.pooling = pooling
        self.max_patches = max_patches
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the encoder on a random sample of the pairs of patches.

        Parameters
        ----------
        X : list of ndarray, str or path-like
            Videos of any lengths and sizes: paths, or numeric arrays of shape
            (n_frames, height, width), with a further axis for RGB or RGBA.
        y : None
            Ignored.

        Returns
        -------
        self : BagOfWarps
            The fitted transformer.
        """
        videos = check_videos(X)
        self.patch_shape_ = check_sizes(self.patch_size, 2, name="patch_size")
        random_state = check_random_state(self.random_state)
        pairs = self._sample_pairs(videos, random_state)
        encoder = pair_encoder() if self.encoder is None else self.encoder
        self.encoder_, self.n_encoder_features_ = fit_on_patches(
            encoder, pairs, random_state, self.verbose
        )
        self._n_features_out = self.n_encoder_features_
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Encode all pairs of patches, and pool the features over each video.

        Parameters
        ----------
        X : list of ndarray, str or path-like
            Videos, as in `fit`.

        Returns
        -------
        features : ndarray of shape (n_videos, n_encoder_features_)
            One float32 row per video. A video without keypoints gets a row of zeros,
            with a warning that names the video.
        """
        check_is_fitted(self)
        videos = check_videos(X)
        with self._progress("encoding", videos):
            totals = map_in_threads(self._sum_features, videos, self.n_jobs)
        features = np.empty((len(videos), self.n_encoder_features_), np.float32)
        for row, video, (total, n_pairs) in zip(features, videos, totals, strict=True):
            if n_pairs == 0:
                warn(
                    f"{video.name} has no keypoints, so its features are all zero. "
                    + _REMEDY
                )
            row[:] = total / max(n_pairs, 1) if self.pooling == "mean" else total
        return features

    def _progress(self, task: str, videos: list[Video]) -> Progress:
        """Return a progress display for one pass over all the videos."""
        progress = Progress(f"{type(self).__name__} {task}", enabled=bool(self.verbose))
        for video in videos:
            video.on_read = lambda fraction: progress.add(fraction / len(videos))
        return progress

    def _sum_features(self, video: Video) -> tuple[np.ndarray, int]:
        """Return the sum of a video's encoded pairs, and the number of pairs."""
        total, n_pairs = np.zeros(self.n_encoder_features_), 0
        for pairs in self._pair_chunks(video, self.n_encoder_features_):
            total += encode(self.encoder_, pairs).sum(axis=0, dtype=np.float64)
            n_pairs += len(pairs)
        return total, n_pairs

    def _sample_pairs(
        self, videos: list[Video], random_state: np.random.RandomState
    ) -> np.ndarray:
        """Return pairs as rows, in random order, after one pass over the videos."""
        reservoir = Reservoir(self.max_patches)
        seed = random_state.randint(MAX_SEED)

        def sample_from(index: int) -> None:
            rng = np.random.default_rng([seed, index])
            for pairs in self._pair_chunks(videos[index]):
                reservoir.add(pairs, keys=rng.random(len(pairs)))

        if isinstance(self.encoder, FrozenEstimator):
            # A frozen encoder needs pairs only to find its number of output features.
            for video in videos:
                for pairs in self._pair_chunks(video):
                    return pairs
        else:
            with self._progress("sampling", videos):
                map_in_threads(sample_from, range(len(videos)), self.n_jobs)
        if reservoir.n_rows == 0:
            raise ValueError(
                f"There are no keypoints in any of the {len(videos)} video(s), so "
                f"there is nothing to fit the encoder on. {_REMEDY}"
            )
        return reservoir.sample()

    def _pair_chunks(self, video: Video, n_outputs: int = 0) -> Iterator[np.ndarray]:
        """Yield a video's pairs as rows, in chunks sized for `n_outputs` features."""
        size = self.patch_shape_
        n_rows = chunk_rows(2 * prod(size), n_outputs)
        pieces: list[np.ndarray] = []
        n_missing = n_rows
        for frames in video.frame_pairs(size):
            corners = find_corners(self.keypoints, *frames, size, name=video.name)
            views = [sliding_window_view(frame, size) for frame in frames]
            while len(corners):
                (rows, columns), corners = corners[:n_missing].T, corners[n_missing:]
                pairs = np.stack([view[rows, columns] for view in views], axis=1)
                pieces.append(pairs.reshape(len(pairs), -1))
                n_missing -= len(pairs)
                if n_missing == 0:
                    yield np.concatenate(pieces)
                    pieces, n_missing = [], n_rows
        if pieces:
            yield np.concatenate(pieces)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags
