"""Warnings that point to the user's own line of code."""

import inspect
import warnings

_LIBRARIES = "skgated", "sklearn"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first caller that is outside skgated and scikit-learn."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
