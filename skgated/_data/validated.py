"""Rows that are validated once, and then shared by many fits."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._utils.patch_grid import Shape


@dataclass(frozen=True)
class ValidatedX:
    """An X that one estimator has validated, so that its clones need not do so."""

    matrix: Any
    sample_shape: Shape
    names: np.ndarray | None

    @property
    def shape(self) -> Shape:
        """The shape that X came in."""
        return self.matrix.shape[0], *self.sample_shape

    def take(self, rows: np.ndarray) -> Self:
        """Return some of the rows."""
        return replace(self, matrix=self.matrix[rows])

    def describe_to(self, estimator: Any) -> None:
        """Give an estimator the attributes that validating X would."""
        estimator.n_features_in_ = self.matrix.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        if self.names is not None:
            estimator.feature_names_in_ = self.names
