"""The two features that need private or experimental parts of scikit-learn.

They are parameter validation and callbacks. If a release of scikit-learn moves either,
stand-ins take its place and say so, and everything else keeps working.
"""

from collections.abc import Callable
from typing import Any

import sklearn

from .warnings import warn

__all__ = [
    "CallbackSupportMixin",
    "HasMethods",
    "Interval",
    "StrOptions",
    "validate_parameter_constraints",
    "validate_params",
    "with_callbacks",
]


def _describe_loss(feature: str, error: ImportError) -> str:
    return (
        f"skgated cannot {feature} under scikit-learn {sklearn.__version__} ({error}). "
        "Upgrade skgated, or install an earlier scikit-learn."
    )


try:
    from sklearn.utils._param_validation import (
        HasMethods,
        Interval,
        StrOptions,
        validate_parameter_constraints,
        validate_params,
    )
except ImportError as error:
    warn(_describe_loss("check parameter values", error))

    def _do_nothing(*args: Any, **kwargs: Any) -> None:
        pass

    HasMethods = Interval = StrOptions = validate_parameter_constraints = _do_nothing

    def validate_params(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        """Return a decorator that leaves a function as it is."""
        return lambda function: function


try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError as error:
    _NO_CALLBACKS = _describe_loss("run callbacks", error)

    class CallbackSupportMixin:  # type: ignore[no-redef]
        """Refuses callbacks."""

        def set_callbacks(self, *callbacks: Any) -> Any:
            """Raise an ImportError, unless there are no callbacks to set."""
            if callbacks:
                raise ImportError(_NO_CALLBACKS)
            return self

    def with_callbacks(method: Any) -> Any:
        """Return the method as it is."""
        return method
