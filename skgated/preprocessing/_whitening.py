"""Regularised whitening of patches."""

from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_array, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from skgated._utils.memory import check_memory
from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.sklearn_compat import Interval

_DTYPES = [np.float64, np.float32]
# The covariance is summed in float64, over chunks of 4,096 rows.
_CHUNK_ROWS = 4096


@public("skgated.preprocessing")
class Whitener(
    OneToOneFeatureMixin, TransformerMixin, StoredFormatMixin, BaseEstimator
):
    """Decorrelate the columns, without amplifying faint directions to full size.

    This is zero-phase (ZCA) whitening, so a whitened patch is still a patch. A
    principal direction of variance ``v`` is divided by ``sqrt(v + offset)``.

    Parameters
    ----------
    regularization : float, default=0.1
        The offset, as a fraction of the mean variance of the columns. Directions that
        are much fainter than that, and mostly noise, stay faint.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    whitening_ : ndarray of shape (n_features, n_features)
        The symmetric matrix that multiplies the centred rows.
    n_features_in_ : int
        Number of features seen during :term:`fit`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Names of features seen during :term:`fit`, if they are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from skgated.preprocessing import Whitener
    >>> walks = np.random.default_rng(0).normal(size=(1000, 2)).cumsum(axis=1)
    >>> white = Whitener(0.001).fit_transform(walks)
    >>> abs(np.corrcoef(white.T)).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    _parameter_constraints = {
        "regularization": [Interval(Real, 0, None, closed="neither")]
    }

    def __init__(self, regularization: float = 0.1) -> None:
        self.regularization = regularization

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the mean and the covariance of the rows.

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
        X = validate_data(self, X, dtype=_DTYPES)
        check_memory(
            3 * 8 * X.shape[1] ** 2,
            what=f"The covariance of {X.shape[1]:,} columns",
            remedy="Whiten patches, or reduce the columns with PCA.",
        )
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        chunks = (X[rows] - self.mean_ for rows in gen_batches(len(X), _CHUNK_ROWS))
        variances, directions = np.linalg.eigh(sum(c.T @ c for c in chunks) / len(X))
        # The variance of constant rows is only the rounding error of their mean.
        is_constant = not np.ptp(X, axis=0).any()
        offset = 1.0 if is_constant else self.regularization * variances.mean()
        scales = np.sqrt(variances.clip(min=0) + offset)
        self.whitening_ = directions / scales @ directions.T
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Centre and whiten the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Flattened patches.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The whitened rows: float32 if `X` is, and otherwise float64.
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_DTYPES, reset=False)
        return (X - self.mean_.astype(X.dtype)) @ self.whitening_.astype(X.dtype)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Undo the whitening.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Whitened rows.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            The rows in their original units.
        """
        check_is_fitted(self)
        X = check_array(X, dtype=_DTYPES)
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} columns, but whitened rows have "
                f"{self.n_features_in_}. Pass the output of transform."
            )
        return (np.linalg.solve(self.whitening_, X.T).T + self.mean_).astype(X.dtype)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
