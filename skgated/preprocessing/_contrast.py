"""Contrast normalisation of patches."""

from collections.abc import Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.sklearn_compat import Interval

# Rows are centred in chunks of this many values, which stay in the processor's cache.
_CHUNK_SIZE = 2**16


@public("skgated.preprocessing")
class ContrastNormalizer(
    OneToOneFeatureMixin, TransformerMixin, StoredFormatMixin, BaseEstimator
):
    """Remove the brightness and contrast of each row.

    A row ``x`` becomes ``(x - mean(x)) / sqrt(var(x) + variance_offset_)``. The offset
    keeps the noise in nearly constant patches from being amplified. It scales with the
    training data, so pixels in 0..255 and in 0..1 give the same result.

    Parameters
    ----------
    regularization : float, default=0.005
        The offset, as a fraction of the mean variance of the training rows. With 0,
        every row that is not constant gets variance 1. The default corresponds to the
        usual offset of 10 for CIFAR-10 patches in 0..255.

    with_mean : bool, default=True
        Subtract each row's mean. If False, the row is only scaled, and its mean square
        takes the place of its variance.

    Attributes
    ----------
    variance_offset_ : float
        The offset added to each row's variance, on the scale of the squared data.

    n_features_in_ : int
        Number of features seen during :term:`fit`.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Names of features seen during :term:`fit`, if they are all strings.

    Notes
    -----
    Centring the rows removes one dimension. Follow it with :class:`Whitener`, since
    ``PCA(whiten=True)`` would amplify the rounding errors in that dimension.

    Examples
    --------
    >>> from skgated.preprocessing import ContrastNormalizer
    >>> ContrastNormalizer().fit_transform([[0, 100], [150, 170], [80, 80]]).round(2)
    array([[-1.  ,  1.  ],
           [-0.98,  0.98],
           [ 0.  ,  0.  ]])
    """

    _parameter_constraints = {
        "regularization": [Interval(Real, 0, None, closed="left")],
        "with_mean": ["boolean"],
    }

    def __init__(
        self, regularization: float = 0.005, *, with_mean: bool = True
    ) -> None:
        self.regularization = regularization
        self.with_mean = with_mean

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the offset from the variances of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Flattened patches.

        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        X = validate_data(self, X)
        total = sum(
            variance.sum(dtype=float) for *_, variance in _chunks(X, self.with_mean)
        )
        self.variance_offset_ = float(self.regularization * total / len(X))
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Scale each row, after centring it if `with_mean` is set.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Flattened patches.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The normalised rows. Centring makes a constant row zero. The dtype is
            float32 if `X` casts to it safely (as uint8 does), and otherwise float64.
        """
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        X_new = np.empty(X.shape, _float_dtype(X))
        for rows, centred, variance in _chunks(X, self.with_mean):
            scale = np.sqrt(variance + self.variance_offset_)
            scale[scale == 0] = 1
            np.divide(centred, scale[:, None], out=X_new[rows])
        return X_new

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _float_dtype(X: np.ndarray) -> np.dtype:
    return np.promote_types(X.dtype, np.float32)


def _chunks(
    X: np.ndarray, with_mean: bool
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield each chunk's slice, its rows, centred if asked, and their mean squares."""
    n_samples, n_features = X.shape
    for rows in gen_batches(n_samples, max(1, _CHUNK_SIZE // n_features)):
        # Subtracting its first value beforehand makes a constant row exactly zero,
        # which subtracting its rounded mean would not.
        first = X[rows, :1] if with_mean else 0
        centred = np.subtract(X[rows], first, dtype=_float_dtype(X), order="C")
        if with_mean:
            centred -= np.einsum("ij->i", centred)[:, None] / n_features
        yield rows, centred, np.vecdot(centred, centred) / n_features
