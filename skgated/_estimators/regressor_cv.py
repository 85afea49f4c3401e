"""The gated regressor that chooses its own settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from .._models.distribution import calibrate
from .._models.mixture import Mixture
from .._recipes import regressor
from .._recipes.recipe import Problem
from .._search.folds import Folds
from .._search.race import Candidate
from .._utils.persistence import public
from .base_search import BaseGatedSearch
from .distributions import DistributionMixin
from .regressor import GatedRegressor

# The intervals of the averaged models cover about 0.8 percentage points more than the
# out-of-fold intervals that calibrate them, so the calibration aims that much lower.
_AVERAGING_GAIN = 0.008


@public("skgated")
class GatedRegressorCV(DistributionMixin, BaseGatedSearch):
    """Gated regressor that tunes itself, and averages its fold models.

    Candidate settings are compared by cross-validation, and the worse ones are dropped
    early. Nothing is refitted: the prediction is a weighted mean over the fold models
    of the best three candidates. Their distributions are shifted to that mean and
    mixed. Out-of-fold predictions set the weights, and calibrate the intervals.

    Parameters
    ----------
    estimator : GatedRegressor, default=None
        The model to tune. None is ``GatedRegressor()``. Other steps go before this
        class, in a `Pipeline`.
    cv : int, cross-validation splitter or iterable, default=5
        An integer gives shuffled folds, stratified by the target. They keep each of the
        `groups` together, or without groups the copies of a row. For rows in time
        order, pass a `TimeSeriesSplit`.
    max_time : float or None, default=None
        An approximate time limit for `fit`, in seconds. Fewer candidates are tried, and
        if even one takes too long, its training is shortened.
    n_jobs : int, default=None
        The number of fits to run in parallel, as in joblib. It changes no result unless
        there is a time limit.
    param_grid : "auto", dict or list of dicts, default="auto"
        The candidates, as for `GridSearchCV`. "auto" is a short list that suits the
        data. It varies K, F, the sparsity, the bins and the epochs, but leaves alone
        any parameter that you changed in `estimator`.
    scoring : str, callable or None, default=None
        The score that ranks the candidates. None is R², against the variance of all the
        targets. The weights always minimise the squared error.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds and every fit. None takes that of `estimator`.
    verbose : int, default=0
        If positive, show progress: a bar in a terminal or notebook, else plain lines.

    Attributes
    ----------
    data_kind_ : {"table", "pixels", "sparse"}
        The kind of data that the fold models with the largest weight trained on.
    resolved_params_ : dict
        The `param_grid` that was used. Each fold model has its own `resolved_params_`.
    estimators_ : list of GatedRegressor
        The fold models, those with the largest weight first.
    estimator_weights_ : ndarray of shape (n_estimators,)
        Their weights, which add up to one.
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
    expected_value_ : float
        The prediction for a typical row. Contributions start from it.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The weighted mean of those of the fold models.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from skgated import GatedRegressorCV
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = GatedRegressorCV(cv=3, random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.35
    True
    """

    _parameter_constraints: dict[str, Any] = {
        "estimator": [GatedRegressor, None],
        **BaseGatedSearch._parameter_constraints,
    }
    _default_estimator = GatedRegressor

    def _auto_candidates(self, template: Any, problem: Problem) -> list[dict[str, Any]]:
        return regressor.candidates(problem, template.get_params())

    def _guess(self, folds: Folds, y: np.ndarray) -> tuple[Any, Any]:
        return _Guesser(), folds.targets.to_units(y)

    def _finish(self, weights: dict[Candidate, float], folds: Folds) -> None:
        """Calibrate the average. The fold models get the same widening."""
        outputs = [candidate.outputs for candidate in weights]
        truth = folds.truth(range(len(next(iter(weights)).trials)))
        head = Mixture.of(folds.targets)
        widening = calibrate(
            head, outputs, list(weights.values()), *truth, -_AVERAGING_GAIN
        )
        for model in [self, *(trial.model for c in weights for trial in c.trials)]:
            model.__dict__.update(
                replace(folds.targets, widening=widening).attributes()
            )


class _Guesser(RegressorMixin, BaseEstimator):
    """A dummy regressor for testing a scorer. Its X holds the predictions."""

    def predict(self, X: Any) -> Any:
        return X
