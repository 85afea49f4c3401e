"""The autoencoders before logistic regression: against rivals, and in searches."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import BernoulliRBM
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skgated import MeanCovarianceAutoencoder, RelationalAutoencoder

from . import problems
from .boosting import FLOORS, geometric_mean
from .frames import splits
from .readout import Readout, read_out
from .report import run_parts, table, timed
from .rivals.tabular import boosting, on_numbers


def rivals(folder: Path) -> None:
    """Compare 225 features of digits. Rivals are tuned on the validation rows."""
    row = table("digit-features", "data", "features", "test error %", n_keys=2)
    for data, problem in (
        ("digits", problems.digits()),
        ("mnist-basic", problems.mnist_basic(folder)),
    ):
        n_pixels, brightest = problem.X.shape[1], problem.X.max()
        problem = problem._replace(
            X=problem.X / brightest, X_test=problem.X_test / brightest
        )
        epochs = 300_000 // len(problem.X)
        candidates = {
            "MeanCovarianceAutoencoder()": [MeanCovarianceAutoencoder(random_state=0)],
            "the same, untrained": [
                MeanCovarianceAutoencoder(max_iter=0, random_state=0)
            ],
            "raw pixels": [FunctionTransformer(np.copy)],
            "PCA": [PCA(min(n, n_pixels), random_state=0) for n in (20, 40, 100, 225)],
            "BernoulliRBM": [
                BernoulliRBM(
                    225, learning_rate=rate, batch_size=20, n_iter=n, random_state=0
                )
                for rate in (0.01, 0.03, 0.1)
                for n in (epochs // 3, epochs)
            ],
        }
        for name, encoders in candidates.items():
            results = [_judge(encoder, problem) for encoder in encoders]
            best = max(results, key=lambda result: result.validation)
            row(data, name, f"{100 - best.test:.2f}")


def _judge(encoder: Any, problem: problems.Problem) -> Readout:
    X, y, X_test, y_test, n_val = problem
    return read_out(
        encoder.fit_transform(X), y, encoder.transform(X_test), y_test, n_val
    )


def tables(folder: Path) -> None:
    """Compare 225 features of real tables, by their error over that of boosting."""

    def ours(**settings: Any) -> Any:
        return lambda X: MeanCovarianceAutoencoder(random_state=0, **settings)

    encoders = {
        "MeanCovarianceAutoencoder()": ours(),
        "the same, untrained": ours(max_iter=0),
        "without bins": ours(n_bins=None),
        "without bins, untrained": ours(n_bins=None, max_iter=0),
        "Nystroem": on_numbers(lambda: Nystroem(n_components=225, random_state=0)),
        "the encoded columns": on_numbers(FunctionTransformer),
    }
    errors, seconds = [], dict.fromkeys(encoders, 0.0)
    for _, X, X_test, y, y_test in splits(folder):
        errors.append([100 - 100 * boosting(X).fit(X, y).score(X_test, y_test)])
        for name, make in encoders.items():
            with warnings.catch_warnings(action="ignore"):
                encoder, fitting = timed(make(X).fit, X)
            H, H_test = (np.array(encoder.transform(rows)) for rows in (X, X_test))
            errors[-1].append(100 - read_out(H, y, H_test, y_test, len(y) // 4).test)
            seconds[name] += fitting
    errors = pd.DataFrame(errors, columns=["boosting", *encoders]) + FLOORS["error"]
    row = table(
        "table-features",
        "features",
        "all tables",
        "tuning half",
        "other half",
        "seconds a fit",
    )
    for name in encoders:
        ratios = errors[name] / errors["boosting"]
        parts = ratios, ratios[::2], ratios[1::2]
        means = (f"{geometric_mean(part):.2f}" for part in parts)
        row(name, *means, f"{seconds[name] / len(errors):.2g}")


def selection(folder: Path) -> None:
    """Search K, F and alpha by accuracy and by `score`, and test both choices."""
    row = table(
        "selection", "data", "chosen by", "K", "F", "alpha", "test accuracy %", n_keys=2
    )
    searches = {
        "dots, ±3": (RelationalAutoencoder(), problems.dots(10_000, 3)),
        "digits": (MeanCovarianceAutoencoder(n_mean=10), problems.digits()),
    }
    grid = {
        "model__n_hidden": [10, 50],
        "model__n_factors": [20, 150],
        "model__alpha": [1e-4, 1e-2],
    }
    scoring = {
        "labels": "accuracy",
        "score": lambda pipeline, X, y: pipeline[0].score(X),
    }
    for data, (model, problem) in searches.items():
        readout = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        pipeline = Pipeline(
            [("model", model.set_params(random_state=0)), ("readout", readout)]
        )
        search = GridSearchCV(
            pipeline, grid, scoring=scoring, cv=problem.cv, refit=False
        )
        results = search.fit(problem.X, problem.y).cv_results_
        for criterion in scoring:
            params = results["params"][results[f"rank_test_{criterion}"].argmin()]
            chosen = clone(pipeline).set_params(**params).fit(problem.X, problem.y)
            accuracy = 100 * chosen.score(problem.X_test, problem.y_test)
            row(data, criterion, *map(params.get, grid), f"{accuracy:.1f}")


if __name__ == "__main__":
    run_parts(__doc__, rivals, tables, selection)
