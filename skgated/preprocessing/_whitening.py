"""Regularised whitening of patches."""

from functools import reduce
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
        n_rows, n_columns = X.shape
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        is_wide = 2 * n_rows < n_columns
        if is_wide:  # Store only the directions that the few rows span.
            _, lengths, rows = np.linalg.svd(X - self.mean_, full_matrices=False)
            variances, directions = lengths**2 / n_rows, rows.T
        else:
            _check_square_fits(n_columns)
            chunks = (X[part] - self.mean_ for part in gen_batches(n_rows, _CHUNK_ROWS))
            covariance = sum(chunk.T @ chunk for chunk in chunks) / n_rows
            variances, directions = np.linalg.eigh(covariance)
        # If all rows are equal, their variance is only rounding error, so ignore it.
        is_constant = not np.ptp(X, axis=0).any()
        offset = (
            1.0 if is_constant else self.regularization * variances.sum() / n_columns
        )
        gains = (variances.clip(min=0) + offset) ** -0.5
        # The matrix is the product of the factors, plus this multiple of the identity.
        self._diagonal = float(offset**-0.5) if is_wide else 0.0
        factors = [directions * (gains - self._diagonal), directions.T]
        self._factors = factors if is_wide else [factors[0] @ factors[1]]
        return self

    @property
    def whitening_(self) -> np.ndarray:
        """The symmetric matrix that multiplies the centred rows."""
        check_is_fitted(self)
        _check_square_fits(len(self.mean_))
        diagonal = self._diagonal * np.eye(len(self.mean_))
        return reduce(np.matmul, self._factors) + diagonal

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
        centred = X - self.mean_.astype(X.dtype)
        white = reduce(np.matmul, (f.astype(X.dtype) for f in self._factors), centred)
        return white + self._diagonal * centred if self._diagonal else white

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

    def _migrate(self, version: int) -> None:
        if version < 4 and "whitening_" in vars(self):
            self._factors, self._diagonal = [self.__dict__.pop("whitening_")], 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _check_square_fits(n_columns: int) -> None:
    check_memory(
        3 * 8 * n_columns**2,
        what=f"The covariance of {n_columns:,} columns",
        remedy="Whiten patches, or reduce the columns with PCA.",
    )
