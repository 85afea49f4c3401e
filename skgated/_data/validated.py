"""Rows that are validated once, and then shared by many fits."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np

from .._utils.patch_grid import Shape
from .targets import Targets

_Value = TypeVar("_Value")


class Memo(dict[Hashable, Any]):
    """Results by their keys."""

    def get_or_make(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        """Return the result for a key, which is made on its first use."""
        if (value := self.get(key)) is None:
            value = self[key] = make()
        return value


@dataclass(frozen=True)
class ValidatedX:
    """An X that one estimator has validated, so that its clones need not do so.

    Clones that train on the same rows, with the same labels and weights, may share a
    `memo` of what they derive from those. The fold models of `GatedRegressorCV` share
    their `targets`, and leave the calibration to the search.
    """

    matrix: Any
    sample_shape: Shape
    names: np.ndarray | None
    memo: "Memo | None" = None
    targets: Targets | None = None

    @property
    def shape(self) -> Shape:
        """The shape that X came in."""
        return self.matrix.shape[0], *self.sample_shape

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        return replace(self, matrix=self.matrix[rows], memo=None)

    def describe_to(self, estimator: Any) -> None:
        """Give an estimator the attributes that validating X would."""
        estimator.n_features_in_ = self.matrix.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if self.names is not None:
            estimator.feature_names_in_ = self.names
