"""Columns with thousands of levels, misleading streams, and rows in time order."""

import time
import tracemalloc
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from skgated import GatedSoftmaxClassifier, GatedSoftmaxClassifierCV

from . import problems
from .boosting import cpu_seconds, geometric_mean
from .frames import splits
from .report import run_parts, table

WIDE = "amazon_access", "flights", "hotel_bookings"
TRAINING_ROWS = 20_000
STREAMED = "adult", "churn", "magic", "pendigits", "spambase", "splice"
BATCH_SIZE = 100


def wide_splits(folder: Path) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """Yield each table with many levels, split at random. Dates become day numbers."""
    for path in (folder / "wide_categories" / f"{name}.parquet" for name in WIDE):
        X = pd.read_parquet(path).sample(frac=1, random_state=0)
        y = X.pop("target").cat.codes.to_numpy()
        for name in X.select_dtypes("datetime"):
            X[name] = (X[name] - X[name].min()) / pd.Timedelta(days=1)
        n = TRAINING_ROWS
        yield path.stem, X[:n], X[n:], y[:n], y[n:]


def target_encoded_boosting() -> Any:
    """Return the rival."""
    categories = make_column_selector(dtype_include="category")
    encode = make_column_transformer(
        (TargetEncoder(), categories), remainder="passthrough"
    )
    return make_pipeline(encode, HistGradientBoostingClassifier(random_state=0))


def levels(folder: Path) -> None:
    """Compare log loss and time with those of boosting after a TargetEncoder."""
    row = table(
        "many-levels",
        "table",
        "log loss",
        "the rival's",
        "ratio",
        "time over the rival's",
    )
    ratios = []
    for name, X, X_test, y, y_test in wide_splits(folder):
        np.random.seed(0)  # noqa: NPY002  TargetEncoder shuffles its folds.
        models = GatedSoftmaxClassifier(random_state=0), target_encoded_boosting()
        seconds = [min(cpu_seconds(model, X, y) for _ in range(2)) for model in models]
        ours, rival = (
            log_loss(y_test, model.predict_proba(X_test)) for model in models
        )
        ratios.append(ours / rival)
        row(
            name,
            f"{ours:.3f}",
            f"{rival:.3f}",
            f"{ratios[-1]:.3f}",
            f"{seconds[0] / seconds[1]:.1f}",
        )
    row("geometric mean", "", "", f"{geometric_mean(ratios):.3f}")


def first_batches(X: Any, y: np.ndarray) -> dict[str, list[np.ndarray]]:
    """Return the rows of the first calls of each kind of stream."""
    frame = pd.DataFrame(X)
    numbers = frame.select_dtypes("number")
    size = (
        numbers.rank().mean(axis=1)
        if numbers.shape[1]
        else frame.astype(str).sum(axis=1)
    )
    return {
        "typical": [np.arange(BATCH_SIZE)],
        "one row": [np.arange(1)],
        "50 single rows": list(np.arange(50)[:, None]),
        "one class": [np.flatnonzero(y == y[0])[:BATCH_SIZE]],
        "the smallest values": [np.argsort(size.to_numpy())[:BATCH_SIZE]],
    }


def stream_error(first: list[np.ndarray], seed: int, *split: Any) -> float:
    """Stream the first batches and three passes, and return the error in percent."""
    X, X_test, y, y_test = split
    model, rows = GatedSoftmaxClassifier(random_state=seed), getattr(X, "iloc", X)
    for batch in first + 3 * np.array_split(np.arange(len(y)), len(y) // BATCH_SIZE):
        model.partial_fit(rows[batch], y[batch], classes=np.unique(y))
    return 100 - 100 * model.score(X_test, y_test)


def streams(folder: Path) -> None:
    """Compare the final error of streams that begin in different ways."""
    data = [(name, split) for name, *split in splits(folder) if name in STREAMED]
    data += [(name, split) for name, *split in wide_splits(folder) if "hotel" in name]
    X, y, X_test, y_test, _ = problems.mnist_basic(folder)
    data.append(("MNIST", [X[:5000], X_test[:5000], y[:5000], y_test[:5000]]))
    row = table("streams", "data", *first_batches(X, y))
    for name, split in data:
        errors = (
            np.mean([stream_error(first, seed, *split) for seed in range(2)])
            for first in first_batches(split[0], split[2]).values()
        )
        row(name, *(f"{error:.1f}" for error in errors))


def time_order(folder: Path) -> None:
    """Learn from the first 20,000 half hours of electricity, and predict the rest."""
    X = pd.read_parquet(folder / "tables" / "electricity.parquet")
    y, n = X.pop("target").astype(str), TRAINING_ROWS
    row = table("time-order", "cv", "log loss of the later rows")
    for name, folds in (
        ("the default", {}),
        ("TimeSeriesSplit()", {"cv": TimeSeriesSplit()}),
    ):
        model = GatedSoftmaxClassifierCV(random_state=0, **folds).fit(X[:n], y[:n])
        row(name, f"{log_loss(y[n:], model.predict_proba(X[n:])):.2f}")


def cost(n_rows: int, n_columns: int, n_levels: int) -> np.ndarray:
    """Return the seconds and the peak memory of one epoch on a generated table."""
    rng = np.random.default_rng(0)
    names = np.array([f"level {i}" for i in range(n_levels)], object)
    texts = {f"c{j}": rng.choice(names, n_rows) for j in range(n_columns // 2)}
    X = pd.DataFrame(
        texts | {f"x{j}": rng.normal(size=n_rows) for j in range(len(texts))}
    )
    model = GatedSoftmaxClassifier(32, max_iter=1, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        model.fit(X, X.x0 > 0)
        seconds = time.process_time() - start
        tracemalloc.start()
        model.fit(X, X.x0 > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def growth(folder: Path) -> None:
    """Multiply a table's rows, columns or levels by ten."""
    sizes = {"n_rows": 50_000, "n_columns": 10, "n_levels": 1000}
    cost(**sizes)  # Compiling is not part of the time.
    usual, row = cost(**sizes), table("table-growth", "ten times the", "time", "memory")
    for name, size in sizes.items():
        ratios = cost(**sizes | {name: 10 * size}) / usual
        row(name.removeprefix("n_"), *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    run_parts(__doc__, levels, streams, time_order, growth)
