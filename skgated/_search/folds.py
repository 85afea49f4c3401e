"""The rows of a cross-validation: read once, and split by their weights."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from inspect import signature
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, check_cv
from sklearn.utils import check_consistent_length, column_or_1d

from .._data.targets import UNLABELED
from .._data.validated import Memo, ValidatedX

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Folds:
    """Validated rows, and the training and validation indices of each split.

    `classes` are the positions of the labels `y`, and `class_weighted` is `weight`
    times any class weights. `X` is the user's own, and is kept only for a `scorer`.
    """

    rows: ValidatedX
    y: np.ndarray
    weight: np.ndarray
    classes: np.ndarray
    class_weighted: np.ndarray
    splits: list[Split]
    scorer: Callable[..., float] | None
    X: Any
    _memos: Memo = field(default_factory=Memo)

    def __len__(self) -> int:
        return len(self.splits)

    def fit(self, model: Any, split: int) -> None:
        """Fit on a split. Other rows get no weight, so that none has to be copied.

        Successive fits on one split share its statistics and its encoders.
        """
        if (key := (split, repr(model.class_weight))) not in self._memos:
            self._memos.clear()
        rows = replace(self.rows, memo=self._memos.get_or_make(key, Memo))
        counts = np.bincount(self.splits[split][0], minlength=len(self.y))
        model.fit(rows, self.y, self.weight * counts)

    def predict(self, model: Any, split: int) -> np.ndarray:
        """Return the log probabilities for a split's validation rows."""
        rows = self.rows.take(self.splits[split][1])
        return model.predict_log_proba(rows).astype(float)

    def score(self, model: Any, split: int) -> float:
        """Apply the scorer to a split's validation rows."""
        assert self.scorer is not None
        rows = self.splits[split][1]
        extra = {"sample_weight": self.weight[rows]} if self.scores_by_weight else {}
        y = model.classes_[self.classes[rows]]
        return float(self.scorer(model, _take(self.X, rows), y, **extra))

    @property
    def scores_by_weight(self) -> bool:
        """Whether there are sample weights, and a scorer that takes them."""
        if self.scorer is None or np.all(self.weight == 1):
            return False
        return "sample_weight" in signature(self.scorer).parameters

    def targets(self, splits: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the classes and the weights of some splits' validation rows."""
        rows = np.concatenate([self.splits[split][1] for split in splits])
        return self.classes[rows], self.class_weighted[rows]


def _take(X: Any, rows: np.ndarray) -> Any:
    """Return some rows of a list, a matrix or a data frame, in the same form."""
    if isinstance(X, list | tuple):
        return [X[i] for i in rows]
    taken = nw.from_native(X, pass_through=True)[rows]
    return nw.to_native(taken, pass_through=True)


def make_splits(
    cv: Any,
    X: Any,
    y: np.ndarray,
    classes: np.ndarray,
    weight: np.ndarray,
    groups: Any,
    seed: int,
) -> list[Split]:
    """Return splits that validate on rows with weight, and train on every class.

    `classes` are the positions of the labels `y`. Rows without one always train.
    """
    check_consistent_length(y, groups)
    unlabeled = np.flatnonzero((classes == UNLABELED) & (weight > 0))
    if UNLABELED in classes:  # A splitter could not sort text labels with a mark of -1.
        y, weight = classes, weight * (classes != UNLABELED)
    if cv is None or isinstance(cv, Integral):
        cv, groups = _default_splitter(int(cv or 5), y, weight, groups, seed), None
    splits = []
    for parts in check_cv(cv).split(X, y, groups):
        training, validation = (np.arange(len(y))[part] for part in parts)
        training, validation = (a[weight[a] > 0] for a in (training, validation))
        # A model that has not seen a class would veto it in the average.
        is_unseen = ~np.isin(y, y[training]) & (weight > 0)
        training = np.concatenate([training, np.flatnonzero(is_unseen), unlabeled])
        if len(validation := validation[~is_unseen[validation]]):
            splits.append((training, validation))
    if not splits:
        raise ValueError(
            f"No split of these n_samples={len(y)} rows has a validation row whose "
            "class is also among its training rows. Give more rows, or another cv."
        )
    return splits


def _default_splitter(
    n_splits: int, y: np.ndarray, weight: np.ndarray, groups: Any, seed: int
) -> PredefinedSplit:
    """Return shuffled, stratified folds, and fewer of them if the rows require it."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
    fold = np.full(len(y), -1)
    if groups is None:  # StratifiedKFold objects to classes of fewer rows than folds.
        fold[rows[np.argsort(y[rows], kind="stable")]] = np.arange(len(rows)) % n_splits
        return PredefinedSplit(fold)
    groups = column_or_1d(groups)[rows]
    if (n_groups := len(np.unique(groups))) < 2:
        raise ValueError("groups holds only one group. Give more, or leave it out.")
    splitter = StratifiedGroupKFold(
        min(n_splits, n_groups), shuffle=True, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for i, (_, validation) in enumerate(splitter.split(rows, y[rows], groups)):
            fold[rows[validation]] = i
    return PredefinedSplit(fold)
