"""The methods by which a classifier, or an average of several, explains itself."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from .explanation import (
    expected_values,
    feature_contributions,
    feature_interactions,
)
from .prediction import Members, blended_outputs


class ClassExplanationMixin:
    """Explains the log odds of a weighted sum of fitted models."""

    classes_: np.ndarray
    _members: Callable[[], Members]
    _prepare_members: Callable[[Any], tuple[Members, Any]]  # It also validates X.
    _is_convolutional: Any = False

    @property
    def expected_value_(self) -> Any:
        """The log odds of a typical row, from which contributions are measured."""
        log_odds = expected_values(self._members())
        return float(log_odds[1]) if len(log_odds) == 2 else log_odds

    def feature_contributions(self, X: Any, target: Any = None) -> np.ndarray:
        """Return how much each column raises a class's log odds in each row.

        These are integrated gradients. A row's contributions add up to its log odds,
        log(p / (1 - p)), less `expected_value_`. A column's bins, categories and
        missing values count towards the column.

        With two classes the integral is exact. With more, the path is cut into 16
        segments. The sum is still exact, and each part is within about 1 % of the
        largest.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : label or array-like of shape (n_samples,), default=None
            One class for all rows, or one per row. By default it is ``classes_[1]``, or
            with over two classes the predicted one.

        Returns
        -------
        contributions : ndarray of shape (n_samples, n_features)
            Positive where a value makes `target` more likely, and otherwise negative.
        """
        members, X = self._prepare_members(X)
        if target is None and len(self.classes_) == 2:
            target = self.classes_[1]
        classes = target_positions(members, X, target)
        return feature_contributions(members, X, classes)

    @available_if(lambda self: not self._is_convolutional)
    def feature_interactions(self, X: Any, target: Any = None) -> np.ndarray:
        """Return how strongly each two columns act together.

        An entry is the root mean square, over the rows, of the exact second derivative
        of the log odds by the two columns, each measured from its typical value. A term
        ``b * x1 * x2`` of standardised columns scores from about b / 2 to b. Effects
        that are additive score zero, even if they are nonlinear. A fitted model is
        never exactly additive, least of all where the classes do not overlap, so trust
        only pairs that stand well above the rest.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows. A few hundred are enough.
        target : label or array-like of shape (n_samples,), default=None
            With over two classes, the class to explain. By default, the root mean
            square is over all classes. Log odds are taken against the geometric mean of
            the other classes, since even a linear model has interactions against their
            sum.

        Returns
        -------
        interactions : ndarray of shape (n_features, n_features)
            It is symmetric, with zeros on the diagonal.
        """
        members, X = self._prepare_members(X)
        classes = None if target is None else target_positions(members, X, target)
        return feature_interactions([(1.0, members)], X, classes)


def target_positions(members: Members, X: Any, target: Any) -> np.ndarray:
    """Return each row's class index: that of `target`, or else the predicted one."""
    if target is None:
        return blended_outputs(members, X).argmax(axis=1)
    target = np.asarray(target)
    if target.shape not in ((), X.shape[:1]):
        raise ValueError(
            f"target must be one label, or one for each of the {X.shape[0]} rows, but "
            f"it has the shape {target.shape}."
        )
    positions = members[0][1].state.targets.positions(target.ravel(), "target")
    return np.broadcast_to(positions, X.shape[:1])
