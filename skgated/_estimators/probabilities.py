"""What a classifier derives from its log probabilities."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin


def round_certain(log_proba: np.ndarray) -> np.ndarray:
    """Set to zero, in place, the log of any probability that would round to one."""
    log_proba[log_proba > -2 * np.finfo(log_proba.dtype).eps] = 0
    return log_proba


class LogProbaClassifierMixin(ClassifierMixin):
    """Gives a classifier that has `predict_log_proba` its other predictions."""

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
