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
        """Calibrate the average. The fold models get the same widening."""
        outputs = [candidate.outputs for candidate in weights]
        truth = folds.truth(range(len(next(iter(weights)).trials)))
        head = Mixture.of(folds.targets)
        widening = calibrate(head, outputs, list(weights.values()), *truth)
        for model in [self, *(trial.model for c in weights for trial in c.trials)]:
            model.__dict__.update(replace(folds.targets, widening=widening).attributes())


class _Guesser(RegressorMixin, BaseEstimator):
    """Stands in for a fitted regressor. Its X is the predictions."""

    def predict(self, X: Any) -> Any:
        return X
