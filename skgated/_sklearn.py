"""All that skgated takes from scikit-learn's private or experimental modules."""

from collections.abc import Callable
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks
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

from ._training.monitor import Listener

__all__ = [
    "CallbackSupportMixin",
    "Callbacks",
    "HasMethods",
    "Interval",
    "StrOptions",
    "check_feature_names_in",
    "check_sample_weight",
    "get_threadpool_controller",
    "is_pandas_df",
    "is_polars_df",
    "validate_params",
    "with_callbacks",
]


class Callbacks(Listener):
    """Tells an estimator's callbacks of a fit and its epochs.

    `data` holds the hooks' X, y and metadata. `attributes` returns the fitted
    attributes as they stand, and is called only if a callback asks for a model.
    """

    def __init__(
        self,
        estimator: Any,
        n_epochs: int,
        data: dict[str, Any],
        attributes: Callable[[], dict[str, Any]],
    ) -> None:
        self._news = {"estimator": estimator, **data}
        self._fit = estimator._init_callback_context(max_subtasks=n_epochs)
        self._fit.call_on_fit_task_begin(**self._news)
        self._news["reconstruction_attributes"] = attributes
        self._epoch: Any = None
        self._listening = hasattr(estimator, "_skl_callbacks")

    def begin_epoch(self) -> None:
        """Open an epoch's task, unless one is open."""
        if self._listening and self._epoch is None:
            self._epoch = self._fit.subcontext(task_name="epoch")
            self._epoch.call_on_fit_task_begin(**self._news)

    def end_epoch(self) -> bool:
        """Close the open epoch's task, and tell whether a callback says stop."""
        epoch, self._epoch = self._epoch, None
        return epoch is not None and epoch.call_on_fit_task_end(**self._news)

    def end_fit(self) -> None:
        """Close all tasks: a line search that found no descent leaves one open."""
        self.end_epoch()
        self._fit.call_on_fit_task_end(**self._news)
