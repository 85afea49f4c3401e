"""Choosing settings on validation rows, and remembering finished work."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import GridSearchCV

from .metrics import judge
from .problems import Problem


def as_grid(candidates: list[dict[str, Any]]) -> list[dict[str, list[Any]]]:
    """Return a list of settings as a `param_grid`."""
    return [{name: [value] for name, value in c.items()} for c in candidates]


def choose(model: Any, candidates: list[dict[str, Any]], problem: Problem) -> Any:
    """Return the settings with the least validation error, and that error."""
    grids = as_grid(candidates)
    search = GridSearchCV(
        model, grids, scoring=_score, cv=problem.cv, refit=False, error_score="raise"
    )
    search.fit(problem.X, problem.y)
    return search.best_params_, -search.best_score_


def _score(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """Return minus the error in per cent. The log loss only breaks ties."""
    if not hasattr(model, "predict_proba"):
        return 100 * (model.score(X, y) - 1)
    quality = judge(model.predict_proba(X), y)
    return -quality.error - 1e-4 * quality.log_loss


def remember(path: Path, work: Callable[[], Any]) -> Any:
    """Return the result stored at `path`, or else do the work and store it."""
    if not path.exists():
        result = json.dumps(work(), default=float)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(result)
        path.with_suffix(".part").replace(path)
    return json.loads(path.read_text())
