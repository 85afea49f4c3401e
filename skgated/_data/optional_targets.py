"""The targets of a transformer, whose `y` may be classes, numbers or unused."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .numeric_targets import NumericTargets
from .targets import ClassTargets, Targets

# Up to 20 distinct whole numbers are classes, if any repeats. More must occur 3 times
# on average, and be text or fill four fifths of their range, as codes do.
_FEW_CLASSES, _ROWS_PER_CLASS, _MIN_FILLED = 20, 3, 0.8
_KINDS: dict[str, type[Targets]] = {
    "classes_": ClassTargets,
    "_targets": NumericTargets,
}


class OptionalTargets(Targets):
    """Restores whichever kind of targets an estimator's attributes hold."""

    @classmethod
    def restore(cls, attributes: Mapping[str, Any]) -> Any:
        for key, kind in _KINDS.items():
            if key in attributes:
                return kind.restore(attributes)
        return Targets()

    @staticmethod
    def forget(attributes: dict[str, Any]) -> None:
        """Remove an earlier fit's targets, which may be of another kind."""
        for key in _KINDS:
            attributes.pop(key, None)


def are_classes(values: np.ndarray, n_rows: np.ndarray, streaming: bool) -> bool:
    """Tell classes from a numeric target, given distinct values and their counts."""
    try:
        numbers = values.astype(float)
    except ValueError:
        return True
    if np.any(numbers % 1):
        return False
    if len(values) <= _FEW_CLASSES:
        repeats = bool(n_rows.sum() > len(values))
        if streaming and not repeats:
            raise ValueError(
                f"The first {len(values)} values of y may be classes or numbers. Pass "
                f"classes, or start a numeric target with over {_FEW_CLASSES} rows."
            )
        return repeats
    is_code = isinstance(values[0], str) or len(values) > _MIN_FILLED * np.ptp(numbers)
    return bool(is_code and n_rows.mean() >= _ROWS_PER_CLASS)


def declared_classes(y: Any) -> np.ndarray | None:
    """Return the categories of a `y` that has pandas' categorical type."""
    is_categorical = getattr(getattr(y, "dtype", None), "name", None) == "category"
    return np.asarray(y.dtype.categories) if is_categorical else None
