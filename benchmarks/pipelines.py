"""The models behind a scaler and one-hot codes, against the same on the raw data."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from skgated import GatedSoftmaxClassifier, MeanCovarianceAutoencoder

from . import problems
from .boosting import FLOORS, geometric_mean
from .frames import splits
from .report import run_parts, table

SEEDS = range(3)
MNIST_ROWS = 5000
# Three with categories, and two of numbers alone. None served to tune the defaults.
SEARCHED = "bank_marketing", "credit_approval", "sick", "spambase", "vehicle"


def scale_and_encode() -> Any:
    """Return the usual first step of a pipeline for a table."""
    numbers = make_column_selector(dtype_include="number")
    others = make_column_selector(dtype_exclude="number")
    return make_column_transformer(
        (StandardScaler(), numbers), (OneHotEncoder(handle_unknown="ignore"), others)
    )


def error(model: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> float:
    """Fit, and return the test error in percent."""
    with warnings.catch_warnings(action="ignore"):
        return 100 - 100 * model.fit(X, y).score(X_test, y_test)


def mean_error(step: Any, *split: Any) -> float:
    """Return the default classifier's test error behind a step, over three seeds."""
    models = (GatedSoftmaxClassifier(random_state=seed) for seed in SEEDS)
    return float(np.mean([error(make_pipeline(step, m), *split) for m in models]))


def mnist(folder: Path) -> tuple[Any, ...]:
    """Return 5,000 training images and 10,000 test images, and then their labels."""
    X, y, X_test, y_test, _ = problems.mnist_basic(folder)
    return X[:MNIST_ROWS], X_test[:10_000], y[:MNIST_ROWS], y_test[:10_000]


def defaults(folder: Path) -> None:
    """Fit the default classifier on all tables and on MNIST."""
    ratios, has_categories = [], []
    for _, X, *rest in splits(folder):
        raw, prepared = (mean_error(s, X, *rest) for s in (None, scale_and_encode()))
        ratios.append((prepared + FLOORS["error"]) / (raw + FLOORS["error"]))
        has_categories.append(X.select_dtypes(exclude="number").shape[1] > 0)
    row = table("pipeline-tables", "tables", "error over that on the raw frame")
    with_categories = pd.Series(ratios)[has_categories]
    row(f"all {len(ratios)}", f"{geometric_mean(ratios):.2f}")
    name = f"the {len(with_categories)} with categories"
    row(name, f"{geometric_mean(with_categories):.2f}")

    row, split = table("pipeline-mnist", "first step", "error %"), mnist(folder)
    for step in None, StandardScaler(), MinMaxScaler():
        row("none" if step is None else str(step), f"{mean_error(step, *split):.2f}")


def searches() -> Iterator[tuple[str, list[Any], dict[str, list[Any]]]]:
    """Yield each model's name, its steps, and a grid over K, F and alpha."""
    grid = {"n_hidden": [24, 96], "n_factors": [32, 128], "alpha": [1e-6, 1e-4]}
    grid = {f"model__{name}": values for name, values in grid.items()}
    yield "classifier", [("model", GatedSoftmaxClassifier(random_state=0))], grid
    readout = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000))
    autoencoder = MeanCovarianceAutoencoder(random_state=0)
    yield "autoencoder", [("model", autoencoder), ("readout", readout)], grid


def search(folder: Path) -> None:
    """Choose K, F and alpha by three-fold cross-validation, and test the choice."""
    data = [(n, scale_and_encode(), s) for n, *s in splits(folder) if n in SEARCHED]
    data.append(("MNIST", StandardScaler(), mnist(folder)))
    columns = "data", "model", "error %, raw", "behind the step"
    row = table("pipeline-search", *columns, n_keys=2)
    for name, step, split in data:
        for model, steps, grid in searches():
            pipelines = (Pipeline([("first", s), *steps]) for s in (None, step))
            searched = (GridSearchCV(clone(p), grid, cv=3) for p in pipelines)
            row(name, model, *(f"{error(s, *split):.1f}" for s in searched))


if __name__ == "__main__":
    run_parts(__doc__, defaults, search)
