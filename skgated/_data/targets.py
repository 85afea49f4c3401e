"""The map from the user's `y` to the targets of a loss."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.multiclass import unique_labels

from .._utils.warnings import warn

# The class index of a row without a label.
UNLABELED = -1


def has_label(y: np.ndarray, unlabeled: Any) -> np.ndarray:
    """Tell which rows have a label. If `unlabeled` is None, all do."""
    if unlabeled is None:
        return np.ones(len(y), bool)
    # Reading a file, or making an array of a list, turns the -1 among text into text.
    return np.asarray((y != unlabeled) & (y != str(unlabeled)))


def labels_of(y: np.ndarray, unlabeled: Any) -> np.ndarray:
    """Return the real labels, undoing an object dtype that the marker has caused."""
    labels = y[has_label(y, unlabeled)]
    is_mixed = y.dtype == object and unlabeled is not None
    return np.array(labels.tolist()) if is_mixed else labels


@dataclass(frozen=True)
class Targets:
    """Targets that a model takes as they are, or None if it has none."""

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 0 if the targets are not classes."""
        return len(getattr(self, "classes", ()))

    def encode(self, y: Any, weight: np.ndarray, name: str) -> tuple[Any, np.ndarray]:
        """Return the model's targets and the rows' weights. `name` is for errors."""
        return y, weight

    def attributes(self) -> dict[str, Any]:
        """Return the public fitted attributes from which `restore` rebuilds this."""
        return {}

    @classmethod
    def restore(cls, attributes: Mapping[str, Any]) -> Self:
        """Rebuild the targets from a fitted estimator's attributes."""
        return cls()


@dataclass(frozen=True)
class ClassTargets(Targets):
    """Labels as positions in `classes`. Only training needs the other fields."""

    classes: np.ndarray
    class_weight: np.ndarray | None = None
    unlabeled: Any = None

    @classmethod
    def from_labels(cls, labels: Any) -> Self:
        """Take the distinct labels as the classes."""
        classes = unique_labels(labels)
        if len(classes) < 2:
            raise ValueError(
                "A classifier needs at least two classes, but got only one class, "
                f"{classes.tolist()}. Add rows of another class."
            )
        return cls(classes)

    def balanced(self, labels: np.ndarray, totals: np.ndarray) -> Self:
        """Give every class the same total weight, given the totals of some labels."""
        totals = np.bincount(self.positions(labels, "y"), totals, len(self.classes))
        weight = totals.mean() / np.where(totals > 0, totals, np.inf)
        return replace(self, class_weight=weight)

    def weighted(self, by_label: dict[Any, float]) -> Self:
        """Weight the classes by a dict. A class that it omits gets a weight of 1."""
        labels = self.classes.tolist()
        keys = [label if label in by_label else _as_integer(label) for label in labels]
        unknown = [key for key in by_label if key not in keys]
        if unknown and any(key not in by_label for key in keys):
            warn(
                f"class_weight has the keys {unknown}, which are not among the classes "
                f"{labels[:10]}. They are ignored, which is right if these rows lack "
                "those classes. Otherwise, correct the keys."
            )
        weight = np.array([by_label.get(key, 1.0) for key in keys], float)
        if not np.all((weight >= 0) & np.isfinite(weight)):
            raise ValueError(
                f"class_weight must be finite and not negative: {by_label}."
            )
        return replace(self, class_weight=weight)

    def positions(self, labels: np.ndarray, name: str) -> np.ndarray:
        """Return the position of each label in `classes`."""
        known = {label: i for i, label in enumerate(self.classes.tolist())}
        distinct, inverse = np.unique(labels, return_inverse=True)
        if unknown := [label for label in distinct.tolist() if label not in known]:
            raise ValueError(
                f"{name} has the labels {unknown[:10]}, which are not among the "
                f"model's classes, {self.classes}. Use one of those. Only a new fit "
                "can add a class."
            )
        return np.array([known[label] for label in distinct.tolist()], int)[inverse]

    def encode(self, y: Any, weight: np.ndarray, name: str) -> tuple[Any, np.ndarray]:
        rows, positions = has_label(y, self.unlabeled), np.full(len(y), UNLABELED)
        positions[rows] = self.positions(y[rows], name)
        if self.class_weight is not None:
            weight = weight * np.where(rows, self.class_weight[positions], 1)
        return positions, weight

    def attributes(self) -> dict[str, Any]:
        return {"classes_": self.classes}

    @classmethod
    def restore(cls, attributes: Mapping[str, Any]) -> Self:
        return cls(attributes["classes_"])


def _as_integer(label: Any) -> Any:
    """As in scikit-learn, the key 1 of class_weight also stands for the label "1"."""
    try:
        return int(label) if isinstance(label, str) else label
    except ValueError:
        return label
