"""What the estimators that learn features from labels share."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from .prediction import FittedModel


class FeaturesMixin(ClassNamePrefixFeaturesOutMixin, TransformerMixin):
    """A transformer whose training rows do not read their own labels in a lookup."""

    fit: Any
    _prepare: Any

    @abstractmethod
    def _features(self, fitted: FittedModel, rows: Any) -> np.ndarray:
        """Return the features of validated rows."""

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        """Fit, and return the features of the training rows.

        A model that learns from labels encodes a column of over 64 categories by their
        labels. As in scikit-learn's ``TargetEncoder``, this method cross-fits that
        code, so it differs from ``fit(X, y).transform(X)``, which would leak each row's
        label to the next step. Without such a column, the two are the same.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,), default=None
            Their labels, if the model uses them.
        **fit_params : dict
            Further arguments of `fit`.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            The features.
        """
        fitted, rows = self.fit(X, y, **fit_params)._prepare(X)
        encoder = replace(fitted.state.encoder, is_training=True)
        return self._features(
            replace(fitted, state=replace(fitted.state, encoder=encoder)), rows
        )
