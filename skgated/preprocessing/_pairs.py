"""Joining pairs into rows, and applying one transformer to both halves."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin, clone
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from skgated._utils.pairs import check_pairs_are_joined, split_pairs
from skgated._utils.persistence import StoredFormatMixin, fit_method, public
from skgated._utils.sklearn_compat import HasMethods
from skgated._utils.warnings import warn

# Validation options for code that only rearranges values, and so accepts any.
_ANY_VALUES = {"accept_sparse": "csr", "dtype": None, "ensure_all_finite": False}


def make_pairs(x: Any, y: Any) -> Any:
    """Flatten two stacks of samples and join them into rows ``[x | y]``.

    With one row per pair, splitters, pipelines and searches keep each pair together.

    Parameters
    ----------
    x : {array-like, sparse matrix, dataframe} of shape (n_samples, ...)
        The first member of each pair.

    y : {array-like, sparse matrix, dataframe} of shape (n_samples, ...)
        The second member of each pair, whose size may differ from the first's. Rows
        are matched by position. If `x` and `y` are both pandas or both polars data
        frames with the same column names, those of `y` take the order of `x`.

    Returns
    -------
    pairs : {ndarray, sparse matrix, dataframe} of shape (n_samples, n_features)
        The pairs, in the inputs' common data type, and sparse if either input is. Two
        data frames give a data frame with the index of `x`, and
        columns named ``x_<name>`` and ``y_<name>``.

    Examples
    --------
    >>> import numpy as np
    >>> from skgated.preprocessing import make_pairs
    >>> video = np.zeros((10, 4, 4))
    >>> make_pairs(video[:-1], video[1:]).shape
    (9, 32)
    """
    if all(is_pandas_dataframe(part) or is_polars_dataframe(part) for part in (x, y)):
        _check_same_length(x, y)
        return _join_frames(x, y)
    x, y = (
        check_array(part, ensure_2d=False, allow_nd=True, **_ANY_VALUES)
        for part in (x, y)
    )
    _check_same_length(x, y)
    return _hstack([part.reshape(part.shape[0], -1) for part in (x, y)])


def _check_same_length(x: Any, y: Any) -> None:
    if x.shape[0] != y.shape[0]:
        raise ValueError(
            f"x has {x.shape[0]} samples and y has {y.shape[0]}. Give one y for each "
            "x, stacked along the first axis."
        )


def _join_frames(x: Any, y: Any) -> Any:
    """Join two data frames, with `y` in the order of `x` if their names agree."""
    if is_pandas_dataframe(x) != is_pandas_dataframe(y):
        raise TypeError(
            "One of x and y is a pandas data frame and the other a polars one. "
            "Convert one to the other's type."
        )
    if any(len(set(frame.columns)) < frame.shape[1] for frame in (x, y)):
        raise ValueError(
            "x or y repeats a column name, so their columns cannot be matched by "
            "name. Make the names unique, or pass arrays to join them as they are."
        )
    y_names = x.columns if set(x.columns) == set(y.columns) else y.columns
    if is_pandas_dataframe(x):
        y = y.set_axis(x.index)  # or pandas would match the rows by label
    return type(x)(
        {f"x_{name}": x[name] for name in x.columns}
        | {f"y_{name}": y[name] for name in y_names}
    )


def _hstack(parts: Sequence[Any]) -> Any:
    """Stack matrices horizontally. The result is sparse if any of them is."""
    if any(sparse.issparse(part) for part in parts):
        return sparse.hstack(parts, format="csr")
    return np.hstack(parts)


def _transformer_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(getattr(self, "transformer_", self.transformer), method)


@public("skgated.preprocessing")
class PairTransformer(TransformerMixin, StoredFormatMixin, BaseEstimator):
    """Fit one transformer on both halves of pairs ``[x | y]``, and apply it to each.

    Whitening whole rows would mix x with y. This transforms x and y separately, and
    into the same feature space.

    Parameters
    ----------
    transformer : transformer
        Cloned, and fitted without targets on the x and y halves stacked as rows. It
        receives arrays or sparse matrices, never data frames. A
        :class:`~sklearn.frozen.FrozenEstimator` is used as it is.

    Attributes
    ----------
    transformer_ : transformer
        The fitted transformer, which takes one half at a time.

    n_features_in_ : int
        Number of features seen during :term:`fit`, both halves counted.

    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Names of features seen during :term:`fit`, if they are all strings.

    Notes
    -----
    To share a transformer, x and y must have the same width. With an odd number of
    columns `fit` warns, and the last column is passed through unchanged. For x and y
    of different widths, use a :class:`~sklearn.compose.ColumnTransformer`.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from skgated.datasets import make_shifted_dots
    >>> from skgated.preprocessing import PairTransformer
    >>> pairs = make_shifted_dots(100, size=5, random_state=0)
    >>> whitener = PairTransformer(PCA(10, whiten=True))
    >>> white = whitener.fit_transform(pairs)
    >>> white.shape, whitener.inverse_transform(white).shape
    ((100, 20), (100, 50))
    """

    _parameter_constraints = {"transformer": [HasMethods(["fit", "transform"])]}

    def __init__(self, transformer: Any) -> None:
        self.transformer = transformer

    @fit_method
    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the transformer on both halves.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Pairs ``[x | y]``.

        y : None
            Ignored.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        check_pairs_are_joined(self, X, y)
        X = validate_data(self, X, ensure_min_features=2, **_ANY_VALUES)
        if X.shape[1] % 2:
            warn(
                f"X has an odd number of columns ({X.shape[1]}), so PairTransformer "
                "leaves the last one out of both halves and passes it through. Drop "
                "that column or, if x and y differ in width, give each its own "
                "transformer with a ColumnTransformer."
            )
        stack = sparse.vstack if sparse.issparse(X) else np.vstack
        self.transformer_ = clone(self.transformer)
        # FrozenEstimator.fit requires the argument y.
        self.transformer_.fit(stack(split_pairs(X)[:2]), None)
        return self

    def transform(self, X: Any) -> Any:
        """Transform each half.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Pairs ``[x | y]``.

        Returns
        -------
        X_new : {ndarray, sparse matrix} of shape (n_samples, n_features_new)
            Pairs of transformed halves.
        """
        check_is_fitted(self)
        x, y, *odd = split_pairs(validate_data(self, X, reset=False, **_ANY_VALUES))
        transform = self.transformer_.transform
        return _hstack([transform(x), transform(y), *odd])

    @available_if(_transformer_has("inverse_transform"))
    def inverse_transform(self, X: Any) -> Any:
        """Transform each half back to the original space.

        For single halves, such as analogies, use ``transformer_.inverse_transform``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features_new)
            Pairs of transformed halves.

        Returns
        -------
        X_original : {ndarray, sparse matrix} of shape (n_samples, n_features)
            Pairs ``[x | y]``.
        """
        check_is_fitted(self)
        X = check_array(X, **_ANY_VALUES)
        if X.shape[1] % 2 != self.n_features_in_ % 2:
            raise ValueError(
                f"X has {X.shape[1]} columns, which transform cannot have returned. "
                "Pass whole pairs, or use transformer_.inverse_transform for one half."
            )
        x, y, *odd = split_pairs(X)
        invert = self.transformer_.inverse_transform
        return _hstack([invert(x), invert(y), *odd])

    @available_if(_transformer_has("get_feature_names_out"))
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Get the names of the output features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input features; by default, those seen during `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
            The transformer's names for each half, prefixed with ``x_`` and ``y_`` if
            they would otherwise clash.
        """
        check_is_fitted(self)
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        x, y, *odd = split_pairs(names)
        # A frozen transformer that was fitted with feature names accepts no others.
        if hasattr(self.transformer_, "feature_names_in_"):
            x = y = None
        x, y = (self.transformer_.get_feature_names_out(half) for half in (x, y))
        if not set(x).isdisjoint(y):
            x, y = [f"x_{name}" for name in x], [f"y_{name}" for name in y]
        return np.concatenate([x, y, *odd], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.transformer)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.input_tags.positive_only = inner.input_tags.positive_only
        if inner.transformer_tags is not None:
            tags.transformer_tags = inner.transformer_tags
        return tags
