"""What ``encoder=None`` means for images, for signals and for pairs of frames.

The numbers are tuned on the training rows of ``benchmarks/cifar10.py``, ``signals.py``
and ``stereo.py``.
"""

import math

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import MeanCovarianceAutoencoder, RelationalAutoencoder
from skgated._utils.patch_grid import Shape
from skgated.preprocessing import ContrastNormalizer, PairTransformer, Whitener

# An encoder has 640 units for images and 384 for signals. It gets fewer, down to 96, if
# a row of pooled features would be wider than 8,000.
_ROW_WIDTH = 8000
_MIN_UNITS = 96
_MAX_IMAGE_UNITS = 640
_MAX_SIGNAL_UNITS = 384
_BATCH_SIZE = 128
# Features of signals gain nothing from more updates, and those of images little.
_MIN_UPDATES = 400


def image_encoder(n_patches: int, n_codes: int) -> Pipeline:
    """Return the encoder of image patches, with 3 covariance units per mean unit.

    A row of features holds `n_codes` outputs of the encoder.
    """
    n_units = _n_units(n_codes, _MAX_IMAGE_UNITS)
    autoencoder = MeanCovarianceAutoencoder(
        n_units - n_units // 4,
        n_factors=n_units,
        n_mean=n_units // 4,
        loss="squared_error",
        batch_size=_BATCH_SIZE,
        max_iter=_n_epochs(max(_MIN_UPDATES, 7 * n_patches**0.5), n_patches),
    )
    return make_pipeline(ContrastNormalizer(), Whitener(), autoencoder)


def signal_encoder(n_patches: int, n_codes: int) -> Pipeline:
    """Return the encoder of signal patches, which does not subtract their means.

    Channels may differ in scale, so they are standardised. Patches are brought to
    similar norms, so that the maximum over a signal finds a shape and not only a peak.
    """
    third = _n_units(n_codes, _MAX_SIGNAL_UNITS) // 3
    autoencoder = MeanCovarianceAutoencoder(
        third,
        n_factors=2 * third,
        n_mean=2 * third,
        loss="squared_error",
        batch_size=_BATCH_SIZE,
        max_iter=_n_epochs(_MIN_UPDATES, n_patches),
    )
    normalizer = ContrastNormalizer(0.1, with_mean=False)
    return make_pipeline(StandardScaler(), Whitener(0.03), normalizer, autoencoder)


def pair_encoder() -> Pipeline:
    """Return the encoder of pairs, which normalises before and after whitening."""
    whiten = make_pipeline(
        ContrastNormalizer(), Whitener(0.05), ContrastNormalizer(0.01)
    )
    autoencoder = RelationalAutoencoder(100, loss="squared_error")
    return make_pipeline(PairTransformer(whiten), autoencoder)


def pooled_stride(patch_size: Shape) -> Shape:
    """Return a small stride, since more positions do not widen pooled features."""
    if len(patch_size) == 1:
        return (1,)
    return tuple(max(1, size // 4) for size in patch_size)


def _n_units(n_codes: int, most: int) -> int:
    return int(np.clip(_ROW_WIDTH // n_codes, _MIN_UNITS, most))


def _n_epochs(n_updates: float, n_patches: int) -> int:
    return math.ceil(n_updates / math.ceil(n_patches / _BATCH_SIZE))
