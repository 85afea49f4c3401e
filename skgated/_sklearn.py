"""All that skgated takes from scikit-learn's private modules."""

from sklearn.utils._dataframe import is_pandas_df, is_polars_df
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_params,
)
from sklearn.utils.parallel import (
    _get_threadpool_controller as get_threadpool_controller,
)
from sklearn.utils.validation import _check_feature_names_in as check_feature_names_in
from sklearn.utils.validation import _check_sample_weight as check_sample_weight

__all__ = [
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_feature_names_in",
    "check_sample_weight",
    "get_threadpool_controller",
    "is_pandas_df",
    "is_polars_df",
    "validate_params",
]
