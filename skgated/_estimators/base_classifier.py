"""The scikit-learn side of a gated softmax model: labels, and what it predicts."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Rows
from .._utils.arrays import Array
from .._utils.memory import check_memory
from .._utils.persistence import fit_method
from .._utils.sklearn_compat import StrOptions, with_callbacks
from .base import has_minibatch_solver
from .softmax import SoftmaxEstimator


class GatedClassifier(ClassifierMixin, SoftmaxEstimator):
    """Fitting and predicting, for a model whose hidden units sum out exactly."""

    _parameter_constraints: dict[str, Any] = {
        **SoftmaxEstimator._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    @fit_method
    @with_callbacks
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Pre-train the model, then train it to classify.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, in any units.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        X_val : {array-like, sparse matrix} of shape (n_val, n_features), default=None
            Validation rows. They fill `validation_scores_`, and `early_stopping` uses
            them instead of holding out a part of `X`.
        y_val : array-like of shape (n_val,), default=None
            Their labels.
        sample_weight_val : array-like of shape (n_val,), default=None
            Their weights.

        Returns
        -------
        self : object
            The fitted classifier.
        """
        resume = self.warm_start and self._is_fitted()
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        given |= {
            "X_val": X_val,
            "y_val": y_val,
            "sample_weight_val": sample_weight_val,
        }
        X, y = self._validate(X, y, reset=not resume)
        weight = self._check_weights(sample_weight, X)
        by_class = self._prepare_labels(y, weight, resume=resume)
        rows = self._labelled(X, y, weight, by_class)

        validation = None
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together: pass both, or neither.")
        if X_val is not None:
            X_val, y_val = self._validate(X_val, y_val, reset=False)
            weight = self._check_weights(sample_weight_val, X_val)
            validation = self._labelled(X_val, y_val, weight, by_class, "y_val")
            _check_some_weight(validation.weight)
        elif sample_weight_val is not None:
            raise ValueError("sample_weight_val needs X_val and y_val: pass them too.")
        self._train(rows, validation, resume=resume, given=given)
        return self

    @available_if(has_minibatch_solver)
    @fit_method
    @with_callbacks
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Make one pass over the rows, in minibatches, at a constant learning rate.

        The rate is eased in over the first 50 updates. The first call fixes the
        internal units, so give it typical rows. There is no pre-training or early
        stopping, and `generative_weight` is not annealed.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,)
            Their labels, which need not cover every class.
        classes : array-like of shape (n_classes,), default=None
            All labels that will ever be seen. Required in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights.

        Returns
        -------
        self : object
            The updated classifier.
        """
        resume = self._is_fitted()
        given = {"X": X, "y": y, "sample_weight": sample_weight}
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all labels at once, so partial_fit "
                "cannot use it. Pass a dict, made with "
                "sklearn.utils.class_weight.compute_class_weight."
            )
        X, y = self._validate(X, y, reset=not resume)
        if not resume:
            if classes is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
            self._set_classes(classes)
        elif classes is not None and not np.array_equal(
            unique_labels(classes), self.classes_
        ):
            raise ValueError(
                f"classes={classes!r} is not the same as on the first call, "
                f"{self.classes_!r}. Leave it out, or call fit to start again."
            )
        weight = self._check_weights(sample_weight, X, allow_all_zero=resume)
        check_classification_targets(y)
        rows = self._labelled(X, y, weight, self._class_weights())
        if not resume:
            _check_some_weight(rows.weight)
        self._train(rows, resume=resume, one_pass=True, given=given)
        return self

    def predict_log_proba(self, X: Any) -> Array:
        """Return the log probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
            Columns are in the order of `classes_`.
        """
        X = self._check_input(X)
        log_proba = self._map_rows(self._model().log_proba, X)
        # Agree with the log of `predict_proba`, which rounds so small a doubt away.
        log_proba[log_proba > -2 * np.finfo(log_proba.dtype).eps] = 0
        return log_proba

    def predict_proba(self, X: Any) -> Array:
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

    def decision_function(self, X: Any) -> Array:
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

    def predict(self, X: Any) -> Array:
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

    def hidden_proba(self, X: Any, target: Any = None) -> Array:
        """Return the probability that each hidden unit is on, given a row and a class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : label or array-like of shape (n_samples,), default=None
            The class: one for all rows, one a row, or by default the predicted one.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_hidden)
            p(h_k = 1 | x, target). A convolutional model has `n_hidden` columns for
            each patch position in turn.
        """
        X = self._check_input(X)
        return self._map_rows(self._model().hidden_proba, X, self._targets(X, target))

    def input_gradient(self, X: Any, target: Any = None) -> Array:
        """Return the exact gradient of a class's log probability at each row.

        It is the blend of logistic regressors that the model applies to that row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.
        target : label or array-like of shape (n_samples,), default=None
            The class: one for all rows, one a row, or by default the predicted one.

        Returns
        -------
        gradient : ndarray of shape (n_samples, n_features)
            d log p(target | x) / dx, in the units of `X`.
        """
        X = self._check_input(X)
        targets = self._targets(X, target)
        gradient = self._map_rows(self._model().input_gradient, X, targets)
        gradient *= self.input_scale_
        return gradient

    def weight_tensor(self) -> Array:
        """Return the three-way weights, multiplied out if the model is factored.

        Returns
        -------
        tensor : ndarray of shape (n_classes, n_hidden, n_features)
            It acts on internal units, ``(X - input_offset_) * input_scale_``. In a
            convolutional model, the last axis is a patch, with its channels last, and
            the gains by region are not included.
        """
        check_is_fitted(self)
        shape = self._model().tensor_shape
        check_memory(
            math.prod(shape) * self.hidden_bias_.itemsize,
            what=f"A weight tensor of shape {shape}",
            remedy="Work with filters_, class_factors_ and hidden_factors_ instead.",
        )
        return self._model().tensor(self._weights(self._dtype))

    def _prepare_labels(self, y: Array, weight: Array, *, resume: bool) -> Array:
        """Fix the classes of a new fit, and return the weight of each."""
        check_classification_targets(y)
        if not resume:
            self._set_classes(y)
        totals = np.bincount(self._encode(y, "y"), weight, minlength=len(self.classes_))
        if self.class_weight == "balanced":
            by_class = totals.mean() / np.where(totals > 0, totals, np.inf)
        else:
            by_class = self._class_weights()
        _check_some_weight(totals * by_class)
        return by_class

    def _labelled(
        self, X: Array, y: Array, weight: Array, by_class: Array, name: str = "y"
    ) -> Rows:
        y = self._encode(y, name)
        return Rows.of(X, y, weight * by_class[y])

    def _chunk_rows(self, X: Any, y: Any, weight: Any, by_class: Array) -> Rows:
        X, y = self._validate(X, y, reset=False)
        weight = self._check_weights(weight, X, allow_all_zero=True)
        return self._labelled(X, y, weight, by_class)

    def _set_classes(self, labels: Any) -> None:
        self.classes_ = unique_labels(labels)
        if len(self.classes_) < 2:
            raise ValueError(
                f"{type(self).__name__} needs at least two classes, but got only one "
                f"class, {self.classes_.tolist()}. Add rows of another class."
            )

    def _encode(self, labels: Array, name: str) -> Array:
        """Turn labels into positions in `classes_`."""
        known = {label: i for i, label in enumerate(self.classes_.tolist())}
        distinct, inverse = np.unique(labels, return_inverse=True)
        if unknown := [label for label in distinct.tolist() if label not in known]:
            raise ValueError(
                f"{name} has the labels {unknown[:10]}, which are not among the "
                f"model's classes, {self.classes_}. Only a new fit can add a class."
            )
        return np.array([known[label] for label in distinct.tolist()])[inverse]

    def _targets(self, X: Array, target: Any) -> Array:
        if target is None:
            return self._map_rows(self._model().log_proba, X).argmax(axis=1)
        target = np.asarray(target)
        if target.shape not in ((), X.shape[:1]):
            raise ValueError(
                f"target must be one label, or one for each of the {X.shape[0]} rows, "
                f"but it has the shape {target.shape}."
            )
        return np.broadcast_to(self._encode(target.ravel(), "target"), X.shape[:1])

    def _class_weights(self) -> Array:
        requested, labels = self.class_weight or {}, self.classes_.tolist()
        # As in scikit-learn, the key 1 also stands for the label "1".
        given = {str(key): value for key, value in requested.items()} | requested
        unknown = [k for k in requested if k not in labels and str(k) not in labels]
        if unknown and any(label not in given for label in labels):
            warnings.warn(
                f"class_weight has the keys {unknown}, which are not among the classes "
                f"{labels[:10]}. They are ignored, which is right if these rows lack "
                "those classes. Otherwise, correct the keys.",
                stacklevel=6,
            )
        by_class = np.array([given.get(label, 1.0) for label in labels], float)
        if not np.all((by_class >= 0) & np.isfinite(by_class)):
            raise ValueError(
                f"class_weight must be finite and not negative: {self.class_weight}."
            )
        return by_class


def _check_some_weight(weight: Array) -> None:
    if not weight.any():
        raise ValueError(
            "Every row has zero weight once class_weight is applied. Give a positive "
            "weight to a class that has rows."
        )
