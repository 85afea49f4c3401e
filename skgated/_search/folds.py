"""The rows of a cross-validation. A fold gives zero weight to those it leaves out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, check_cv
from sklearn.utils import check_consistent_length, column_or_1d

from .._data.copies import copy_groups, deal
from .._data.numeric_targets import NumericTargets
from .._data.targets import UNLABELED
from .._data.validated import Memo, ValidatedX
from .._models.heads import Head

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Folds:
    """Validated rows, and the training and validation indices of each split.

    `encoded` is what the `targets` make of `y`, and `class_weighted` is `weight` times
    any class weights.
    """

    rows: ValidatedX
    y: np.ndarray
    weight: np.ndarray
    targets: Any
    head: Head
    encoded: np.ndarray
    class_weighted: np.ndarray
    splits: list[Split]
    _memos: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return len(self.splits)

    def fit(self, model: Any, split: int) -> None:
        """Fit on a split. Other rows get no weight, so that none has to be copied.

        Successive fits on one split share its statistics and its encoders.
        """
        unlabeled = getattr(model, "unlabeled", None)
        key = split, repr(getattr(model, "class_weight", None)), unlabeled
        if key not in self._memos:
            self._memos.clear()
        rows = replace(self.rows, memo=self._memos.get_or_make(key, Memo))
        if isinstance(self.targets, NumericTargets):
            rows = replace(rows, targets=self.targets)
        counts = np.bincount(self.splits[split][0], minlength=len(self.y))
        y, has_target = self.y, self.head.has_target(self.encoded)
        if unlabeled is None and not has_target.all():  # Drop the unlabelled rows.
            y, counts = self.plain_y, counts * has_target
        model.fit(rows, y, self.weight * counts)

    @property
    def plain_y(self) -> np.ndarray:
        """The targets, with an arbitrary class in place of the `unlabeled` marker."""
        if isinstance(self.targets, NumericTargets):
            return self.y
        return self.targets.classes[self.encoded]

    def predict(self, model: Any, split: int) -> np.ndarray:
        """Return the head's outputs for a split's validation rows."""
        return model._outputs(self.rows.take(self.splits[split][1])).astype(float)

    def truth(self, splits: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the encoded targets and weights of some splits' validation rows."""
        rows = np.concatenate([self.splits[split][1] for split in splits])
        return self.encoded[rows], self.class_weighted[rows]


def make_splits(
    cv: Any,
    X: Any,
    matrix: Any,
    y: np.ndarray,
    encoded: np.ndarray,
    weight: np.ndarray,
    metadata: dict[str, Any],
    seed: int,
) -> list[Split]:
    """Return splits that validate on rows with weight, and train on every class.

    `matrix` is X validated, and `encoded` has the positions of the labels `y`, or
    numbers. Rows without a label always train. `metadata` is for the splitter.
    """
    check_consistent_length(y, groups := metadata.get("groups"))
    classes = encoded if encoded.dtype.kind == "i" else np.zeros(len(y), int)
    unlabeled = np.flatnonzero((classes == UNLABELED) & (weight > 0))
    if UNLABELED in classes:  # A splitter cannot sort text labels mixed with -1.
        y, weight = classes, weight * (classes != UNLABELED)
    if cv is None or isinstance(cv, Integral):
        cv = _default_splitter(int(cv or 5), matrix, y, weight, groups, seed)
        metadata = {}
    splits = []
    for parts in check_cv(cv).split(X, y, **metadata):
        training, validation = (np.arange(len(y))[part] for part in parts)
        training, validation = (a[weight[a] > 0] for a in (training, validation))
        # A fold model that never saw a class would pull its averaged probability to 0.
        is_unseen = ~np.isin(classes, classes[training]) & (weight > 0)
        training = np.concatenate([training, np.flatnonzero(is_unseen), unlabeled])
        if len(validation := validation[~is_unseen[validation]]):
            splits.append((training, validation))
    if not splits:
        raise ValueError(
            f"No split of these n_samples={len(y)} rows has rows to train on, and "
            "others of the same classes to validate on. Give more rows, or another cv."
        )
    return splits


def _default_splitter(
    n_splits: int,
    matrix: Any,
    y: np.ndarray,
    weight: np.ndarray,
    groups: Any,
    seed: int,
) -> PredefinedSplit:
    """Return shuffled, stratified folds, and fewer of them if the rows require it."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    fold = np.full(len(y), -1)
    if groups is None:  # StratifiedKFold rejects classes with fewer rows than folds.
        fold[rows] = deal(copy_groups(matrix, rows, y), y[rows], n_splits)
        return PredefinedSplit(fold)
    groups = column_or_1d(groups)[rows]
    if (n_splits := min(n_splits, len(np.unique(groups)))) < 2:
        raise ValueError("groups holds only one group. Give more, or leave it out.")
    # So does StratifiedGroupKFold, so merge such classes into the largest one.
    _, strata, counts = np.unique(y[rows], return_inverse=True, return_counts=True)
    strata[counts[strata] < n_splits] = counts.argmax()
    splitter = StratifiedGroupKFold(n_splits, shuffle=True, random_state=seed)
    for i, (_, validation) in enumerate(splitter.split(rows, strata, groups)):
        fold[rows[validation]] = i
    return PredefinedSplit(fold)
