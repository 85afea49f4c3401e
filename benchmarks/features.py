"""Learned features before logistic regression: against rivals, and in searches."""

import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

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

from skgated import (
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)

from . import problems
from .boosting import FLOORS, geometric_mean
from .frames import splits
from .readout import Readout, read_out
from .report import run_parts, table, timed
from .rivals.tabular import boosting, on_numbers

PAPER = "the paper's model, without bins"


def rivals(folder: Path) -> None:
    """Compare 225 features of digits. Rivals are tuned on the validation rows."""
    row = table(
        "digit-features", "data", "features", "test error %", "seconds", n_keys=2
    )
    for data, problem in (
        ("digits", problems.digits()),
        ("mnist-basic", problems.mnist_basic(folder)),
    ):
        n_pixels, brightest = problem.X.shape[1], problem.X.max()
        problem = problem._replace(
            X=problem.X / brightest, X_test=problem.X_test / brightest
        )
        epochs = 300_000 // len(problem.X)
        ours = partial(MeanCovarianceAutoencoder, random_state=0)
        candidates = {
            "GatedSoftmaxClassifier()": [GatedSoftmaxClassifier(random_state=0)],
            "MeanCovarianceAutoencoder(label_weight=1)": [ours(label_weight=1)],
            "MeanCovarianceAutoencoder()": [ours()],
            "the same, untrained": [ours(max_iter=0)],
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
            best, seconds = max(results, key=lambda result: result[0].validation)
            row(data, name, f"{100 - best.test:.2f}", f"{seconds:.2g}")


def _judge(encoder: Any, problem: problems.Problem) -> tuple[Readout, float]:
    X, y, X_test, y_test, n_val = problem
    H, seconds = timed(encoder.fit_transform, X, y)
    return read_out(H, y, encoder.transform(X_test), y_test, n_val), seconds


class BinnedNystroem:
    """Nystroem on the autoencoder's bins. `width` is gamma times their variance."""

    def __init__(self, width: float) -> None:
        self.width = width

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the bins and the landmarks."""
        self.bins = MeanCovarianceAutoencoder(1, n_mean=0, topography="1d", max_iter=0)
        self.bins.fit(X)
        gamma = self.width / (inputs := self._encode(X)).var(axis=0).sum()
        self.kernel = Nystroem(n_components=225, gamma=gamma, random_state=0).fit(
            inputs
        )
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the features."""
        return self.kernel.transform(self._encode(X))

    def _encode(self, X: Any) -> np.ndarray:
        fitted, rows = self.bins._prepare(X)
        return np.nan_to_num(fitted.state.encoder.transform(rows, slice(None), float))


def _table_encoders(X: Any) -> dict[str, list[Any]]:
    """Return each method's candidates."""
    ours = partial(MeanCovarianceAutoencoder, random_state=0)
    return {
        "GatedSoftmaxClassifier()": [GatedSoftmaxClassifier(random_state=0)],
        "MeanCovarianceAutoencoder(label_weight=1)": [ours(label_weight=1)],
        "MeanCovarianceAutoencoder()": [ours()],
        "the same, untrained": [ours(max_iter=0)],
        PAPER: [ours(topography="1d", n_bins=None)],
        "Nystroem on bins": [BinnedNystroem(width) for width in (0.1, 0.3, 1)],
        "Nystroem": [
            on_numbers(partial(Nystroem, n_components=225, random_state=0))(X)
        ],
        "the encoded columns": [on_numbers(FunctionTransformer)(X)],
    }


def _table_figures(encoder: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> dict:
    """Return the errors of a tuned and of a default logistic regression."""
    encoder, seconds = timed(encoder.fit, X, y)
    H, H_test = (np.array(encoder.transform(rows)) for rows in (X, X_test))
    default = LogisticRegression().fit(H, y)
    return {
        "default": 100 - 100 * default.score(H_test, y_test),
        "unconverged": int(default.n_iter_[0] >= default.max_iter),
        "seconds": seconds,
        **read_out(H, y, H_test, y_test, len(y) // 4)._asdict(),
    }


def tables(folder: Path) -> None:
    """Compare features of real tables, by their error over that of boosting."""
    results, floor = {}, FLOORS["error"]
    for data, X, X_test, y, y_test in splits(folder):
        unit = 100 - 100 * boosting(X).fit(X, y).score(X_test, y_test) + floor
        for name, encoders in _table_encoders(X).items():
            with warnings.catch_warnings(action="ignore"):
                figures = [_table_figures(e, X, X_test, y, y_test) for e in encoders]
            best = max(figures, key=itemgetter("validation"))
            results[name, data] = best | {
                "tuned": (100 - best["test"] + floor) / unit,
                "default": (best["default"] + floor) / unit,
            }
    results = pd.DataFrame(results).T
    parts = "all tables", "tuning half", "other half"
    costs = "seconds a fit", "over the paper's model"
    row = table("table-features", "features", *parts, "default", "unconverged", *costs)
    for name in results.index.unique(0):
        own = results.loc[name]
        ratios = own.tuned, own.tuned[::2], own.tuned[1::2], own.default
        times = own.seconds.mean(), own.seconds.sum() / results.loc[PAPER].seconds.sum()
        row(
            name,
            *(f"{geometric_mean(part):.2f}" for part in ratios),
            int(own.unconverged.sum()),
            *(f"{seconds:.2g}" for seconds in times),
        )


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
