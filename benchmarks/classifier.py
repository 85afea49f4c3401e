"""GatedSoftmaxClassifier on mnist-basic: a search over K, F and alpha."""

from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skgated import GatedSoftmaxClassifier

from . import problems
from .readout import logistic_penalty
from .report import run_parts, table, timed


def accuracy(folder: Path) -> None:
    """Search K, F and alpha on the validation rows, refit, and report the test rows."""
    X, y, X_test, y_test, _ = problem = problems.mnist_basic(folder)
    pipeline = Pipeline([("model", GatedSoftmaxClassifier(random_state=0))])
    grid = {
        "model__n_hidden": [50, 200, 500],
        "model__n_factors": [50, 200, 500],
        "model__alpha": [2e-5, 1e-4],
    }
    search = GridSearchCV(pipeline, grid, cv=problem.cv, n_jobs=2).fit(X, y)

    errors = 100 * (1 - search.cv_results_["mean_test_score"].reshape(2, 3, 3))
    row = table(
        "search-grid",
        "validation error %, by alpha and F",
        "K = 50",
        "K = 200",
        "K = 500",
    )
    for alpha, lines in zip(grid["model__alpha"], errors, strict=True):
        for n_factors, line in zip(grid["model__n_factors"], lines, strict=True):
            row(f"{alpha:g}, {n_factors}", *(f"{error:.2f}" for error in line))

    print("chosen:", search.best_params_)
    fits = {
        "searched": (search, search.refit_time_),
        "defaults": timed(pipeline.fit, X, y),
        "logistic regression": timed(_logistic_regression, problem),
        "untrained": timed(
            GatedSoftmaxClassifier(max_iter=0, pretrain_steps=0, random_state=0).fit,
            X,
            y,
        ),
    }
    row = table("search-models", "model", "test error %", "log loss", "seconds to fit")
    for name, (model, seconds) in fits.items():
        proba = model.predict_proba(X_test)
        error = 100 * np.mean(proba.argmax(axis=1) != y_test)
        row(name, f"{error:.2f}", f"{log_loss(y_test, proba):.3f}", round(seconds))


def _logistic_regression(problem: problems.Problem) -> GridSearchCV:
    grid = logistic_penalty(np.array([0.03, 0.1, 0.3]) / 255**2)
    search = GridSearchCV(
        LogisticRegression(max_iter=5000, tol=1e-2), grid, cv=problem.cv
    )
    return search.fit(problem.X, problem.y)


if __name__ == "__main__":
    run_parts(__doc__, accuracy)
