"""The gated regressor that chooses its own settings."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from .._models.distribution import calibrate
from .._recipes import regressor
from .._recipes.recipe import Problem
from .._search.folds import Folds
from .._search.race import Candidate
from .._utils.persistence import public
from .base_search import BaseGatedSearch
from .distributions import DistributionMixin
from .regressor import GatedRegressor


@public("skgated")
class GatedRegressorCV(DistributionMixin, BaseGatedSearch):
    """DOC."""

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
        """Calibrate the average, and each fold model as one of its candidate's."""

        def calibrated(candidate: Candidate, outputs: Any) -> dict[str, Any]:
            truth = folds.truth(range(len(candidate.trials)))
            calibration = calibrate(folds.head, outputs, *truth)
            return replace(folds.targets, calibration=calibration).attributes()

        for candidate in weights:
            attributes = calibrated(candidate, candidate.outputs)
            for trial in candidate.trials:
                vars(trial.model).update(attributes)
        blended = sum(weight * c.outputs for c, weight in weights.items())
        self.__dict__.update(calibrated(candidate, blended))


class _Guesser(RegressorMixin, BaseEstimator):
    """Stands in for a fitted regressor. Its X is the predictions."""

    def predict(self, X: Any) -> Any:
        return X
