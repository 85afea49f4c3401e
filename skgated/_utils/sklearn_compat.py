"""The private and experimental parts of scikit-learn that the package uses.

They are parameter validation and callbacks. If a release moves one, mend it here.
"""

from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils._param_validation import (
    HasMethods,
    Interval,
    StrOptions,
    validate_parameter_constraints,
    validate_params,
)

__all__ = [
    "CallbackSupportMixin",
    "HasMethods",
    "Interval",
    "StrOptions",
    "validate_parameter_constraints",
    "validate_params",
    "with_callbacks",
]
