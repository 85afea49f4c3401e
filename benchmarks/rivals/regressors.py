"""Regressors for tables at their defaults, each behind the encoding that it needs."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline

from .tabular import catboost, on_numbers, realmlp

# The quantiles of the pinball loss, and of the 80 % interval.
PINBALL_LEVELS = 0.1, 0.5, 0.9


def boosting(X: pd.DataFrame) -> Any:
    """Return histogram boosting, which takes the table as it is."""
    return HistGradientBoostingRegressor(random_state=0)


class QuantileBoosting:
    """Histogram boosting, fitted once for each of three quantiles."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the three models."""
        self.models = {
            level: boosting(X).set_params(loss="quantile", quantile=level).fit(X, y)
            for level in PINBALL_LEVELS
        }
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the median."""
        return self.models[0.5].predict(X)

    def predict_quantiles(self, X: Any, levels: list[float]) -> np.ndarray:
        """Return NaN for the levels that have no model."""
        known = {level: model.predict(X) for level, model in self.models.items()}
        return np.transpose([known.get(q, np.full(len(X), np.nan)) for q in levels])


def _ngboost() -> Any:
    from ngboost import NGBRegressor

    return NGBRegressor(random_state=0, verbose=False)


def _quantile_forest() -> Any:
    from quantile_forest import RandomForestQuantileRegressor

    return RandomForestQuantileRegressor(default_quantiles="mean", random_state=0)


def predict_quantiles(model: Any, X: Any, levels: list[float]) -> np.ndarray:
    """Return any model's quantiles, which are NaN if it has none."""
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = step.transform(X)
        model = model[-1]
    if hasattr(model, "predict_quantiles"):
        return model.predict_quantiles(X, levels)
    if hasattr(model, "pred_dist"):
        return model.pred_dist(X).ppf(np.array(levels)[:, None]).T
    if hasattr(model, "default_quantiles"):
        return model.predict(X, quantiles=levels)
    return np.full((len(X), len(levels)), np.nan)


RIVALS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "boosting": boosting,
    "quantile boosting": lambda X: QuantileBoosting(),
    "CatBoost": lambda X: catboost(X, "Regressor"),
    "RealMLP": lambda X: realmlp(X, "Regressor"),
    "NGBoost": on_numbers(_ngboost),
    "quantile forest": on_numbers(_quantile_forest),
    "ridge": on_numbers(RidgeCV),
}
