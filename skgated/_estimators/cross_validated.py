"""The gated softmax classifier that chooses its own settings."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from .._recipes import convolutional, plain
from .._recipes.recipe import Problem
from .._search.folds import Folds
from .._search.race import Candidate
from .._utils.arrays import log_softmax, one_hot
from .._utils.persistence import public
from .base_search import BaseGatedSearch, as_params
from .class_explanations import ClassExplanationMixin
from .convolutional import ConvolutionalGatedSoftmaxClassifier
from .gated_softmax import GatedSoftmaxClassifier
from .prediction import blended_outputs
from .probabilities import LogProbaClassifierMixin, round_certain


@public("skgated")
class GatedSoftmaxClassifierCV(
    ClassExplanationMixin, LogProbaClassifierMixin, BaseGatedSearch
):
    """Gated softmax classifier that tunes itself, and averages its fold models.

    Candidate settings are cross-validated with successive halving. The worse half is
    dropped after a fifth of the splits, and again after two fifths, keeping at least
    three. Nothing is refitted: a prediction is a weighted sum of the log probabilities
    of the best three's fold models. The weights are fitted to out-of-fold predictions,
    which also calibrates the probabilities.

    Parameters
    ----------
    estimator : gated classifier, default=None
        A `GatedSoftmaxClassifier` or `ConvolutionalGatedSoftmaxClassifier`. None is the
        former, with its defaults. Other steps go before this class, in a `Pipeline`.
        Rows that it marks as `unlabeled` are in every training set, whatever their
        group or time, and in no validation set. A candidate with ``unlabeled=None``
        ignores them, and the "auto" grid includes one.
    cv : int, cross-validation splitter or iterable, default=5
        An integer gives shuffled, stratified folds. They keep each of the `groups`
        together, or without groups the copies of a row. For rows in time order, pass a
        `TimeSeriesSplit`. If a split's training rows lack a class, all rows of that
        class are moved into them, even from another group or a later time.
    max_time : float or None, default=None
        An approximate time limit for `fit`, in seconds. Fewer candidates are tried, and
        if even one takes too long, its training is shortened.
    n_jobs : int, default=None
        The number of fits to run in parallel, as in joblib. It changes no result unless
        there is a time limit.
    param_grid : "auto", dict or list of dicts, default="auto"
        The candidates, as for `GridSearchCV`. "auto" is a short list that suits the
        data. It varies K, F, the penalties, input dropout, and bins or pre-training,
        but leaves alone any parameter that you changed in `estimator`. With ``{}``,
        `estimator` is only averaged and calibrated.
    scoring : str, callable or None, default=None
        The score that ranks the candidates. None is minus the log loss after
        temperature scaling. The weights always minimise the log loss. Splits on which
        the score is undefined are left out of its mean.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and every fit. None takes that of `estimator`.
    verbose : int, default=0
        If positive, show progress: a bar in a terminal or notebook, else plain lines.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that the fold models with the largest weight trained on.
    resolved_params_ : dict
        The `param_grid` that was used. Each fold model has its own `resolved_params_`.
    estimators_ : list of classifiers
        The fold models, those with the largest weight first.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Their weights. The sum is an inverse temperature, and need not be one.
    best_params_ : dict
        The settings of the candidate with the best score.
    best_score_ : float
        Its mean validation score. The average of the models usually does better.
    best_index_ : int
        Its position in `cv_results_`.
    cv_results_ : dict of arrays
        A row for each candidate, as in `GridSearchCV`, with values in place of "auto".
        "n_splits" counts the splits that it ran on, and "weight" is its part in the
        average. For a candidate that was dropped early, "mean_test_score" is
        `best_score_` minus its mean gap to the best candidate on the splits it ran on.
    n_splits_ : int
        The number of splits.
    expected_value_ : float or ndarray of shape (n_classes,)
        The log odds of a typical row, from which `feature_contributions` are measured.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of those of the fold models.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Notes
    -----
    All fold models read a column as the same type, but each chooses its scales, bins
    and categories from its own training rows, and has its own `input_names_`.

    Equal rows do not count as copies if chance explains them, as in a table of a few
    binary columns, if they often differ in `y`, or if they are a common default, such
    as all zeros.

    In case the kind of data was guessed wrongly, the "auto" grid also tries other data
    of under 5,000 columns as a table, and a table of 64 or more continuous columns as
    pixels.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skgated import GatedSoftmaxClassifierCV
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GatedSoftmaxClassifierCV(cv=3, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [
            GatedSoftmaxClassifier,
            ConvolutionalGatedSoftmaxClassifier,
            None,
        ],
        **BaseGatedSearch._parameter_constraints,
    }
    _default_estimator = GatedSoftmaxClassifier

    def predict_log_proba(self, X: Any) -> np.ndarray:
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
        return round_certain(blended_outputs(*self._prepare_members(X)))

    def _migrate(self, version: int) -> None:
        if version < 4 and hasattr(self, "cv_results_"):
            self.resolved_params_ = as_params(self.cv_results_["params"])

    @property
    def _unlabeled(self) -> Any:
        return self._template().unlabeled

    @property
    def _is_convolutional(self) -> bool:
        return self._template()._is_convolutional

    def _auto_candidates(self, template: Any, problem: Problem) -> list[dict[str, Any]]:
        family = convolutional if self._is_convolutional else plain
        grid = family.candidates(problem, template.get_params())
        if problem.n_labeled < problem.n_rows:  # Unlabelled rows can lower accuracy.
            grid.insert(1, {"unlabeled": None})
        return grid

    def _pin(self, template: Any, problem: Problem) -> None:
        if not self._is_convolutional:
            return super()._pin(template, problem)
        recipe = template._make_recipe(problem, template.get_params())
        template.set_params(
            image_shape=recipe.image_shape, channel_axis=recipe.channel_axis
        )

    def _guess(self, folds: Folds, y: np.ndarray) -> tuple[Any, Any]:
        guesser = _Guesser()
        guesser.classes_ = folds.targets.classes
        return guesser, one_hot(y, len(guesser.classes_), float)

    def _finish(self, weights: dict[Candidate, float], folds: Folds) -> None:
        self.classes_ = folds.targets.classes


class _Guesser(LogProbaClassifierMixin, BaseEstimator):
    """A dummy classifier for testing a scorer. Its X holds the class scores."""

    _unlabeled = None

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(X)
