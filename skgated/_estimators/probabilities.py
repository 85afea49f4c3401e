"""What a classifier derives from its log probabilities."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d

from .._data.targets import has_label, labels_of
from .._utils.validation import check_sample_weight
from .validation import check_no_missing_label


def round_certain(log_proba: np.ndarray) -> np.ndarray:
    """Set to zero, in place, the log of any probability that would round to one."""
    log_proba[log_proba > -2 * np.finfo(log_proba.dtype).eps] = 0
    return log_proba


class LogProbaClassifierMixin(ClassifierMixin):
    """Gives a classifier that has `predict_log_proba` its other predictions."""

    @property
    @abstractmethod
    def _unlabeled(self) -> Any:
        """The value of y that marks an unlabelled row, or None."""

    @abstractmethod
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log probability of each class."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, summed exactly over hidden states.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        log_proba = self.predict_log_proba(X)
        return np.exp(log_proba, out=log_proba)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return class scores: log probabilities, or for two classes the log odds.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_classes) or (n_samples,)
            With two classes, a positive score favours ``classes_[1]``.
        """
        scores = self.predict_log_proba(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labelled rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.
        y : array-like of shape (n_samples,)
            Their labels. Rows that are marked as `unlabeled` do not count.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
            The fraction of correct predictions.
        """
        check_no_missing_label(y)
        if self._unlabeled is None:
            return super().score(X, y, sample_weight)
        predicted, y = self.predict(X), column_or_1d(y)
        check_consistent_length(predicted, y)
        if not (rows := has_label(y, self._unlabeled)).any():
            raise ValueError("Every row is marked as unlabeled. Score labelled rows.")
        weight = check_sample_weight(sample_weight, len(y))[rows]
        return accuracy_score(
            labels_of(y, self._unlabeled), predicted[rows], sample_weight=weight
        )
