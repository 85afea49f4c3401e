"""Tables of tens of thousands to a million rows, beside boosting. It needs Linux."""

import resource
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from skgated import GatedSoftmaxClassifier

from .boosting import cpu_seconds
from .frames import splits
from .metrics import judge
from .report import run_parts, table
from .rivals.tabular import boosting

UNCUT = "adult", "bank_marketing", "electricity"
N_ROWS, N_TEST_ROWS = 1_000_000, 100_000


def make_mixed(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return 35 numeric and 15 categorical columns, with noisy labels of two classes.

    The log odds add up curves, steps, products, boxes and effects of categories. A
    third of the numbers are skewed, five have gaps, and 19 columns say nothing.
    """
    rng, effects = np.random.default_rng(seed), np.random.default_rng(0)
    z = rng.normal(size=(35, n_rows))
    n_levels = [2, 3, 5, 8, 12, 20, 30, 50, 100, 200, 2, 5, 12, 30, 100]
    codes = [(n * rng.random(n_rows) ** 2).astype(int) for n in n_levels]
    by_level = [
        effects.normal(0, 0.4, n)[c] for n, c in zip(n_levels, codes, strict=True)
    ]
    log_odds = (
        0.5 * np.sin(2 * z[:4]).sum(axis=0)
        + 0.8 * np.sum(z[4:8] > effects.normal(0, 0.7, (4, 1)), axis=0)
        + 0.5 * np.sum(z[8:10] * z[10:12], axis=0)
        + 1.5 * np.sum((z[12:15] > 0.3) & (z[15:18] < -0.2), axis=0)
        + np.sum(by_level[:10], axis=0)
        + np.sum(z[18:21] * by_level[2:5], axis=0)
    )
    y = log_odds - 2.5 > rng.logistic(size=n_rows)
    z[::3] = np.exp(z[::3])
    z[::7][rng.random((5, n_rows)) < 0.1] = np.nan
    columns = {f"x{j}": values for j, values in enumerate(z)}
    for j, (n, own) in enumerate(zip(n_levels, codes, strict=True)):
        columns[f"c{j}"] = pd.Categorical.from_codes(own, [f"l{i}" for i in range(n)])
    return pd.DataFrame(columns), y.astype(int)


def large_splits(folder: Path) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """Yield each table's name, its training and test rows, and their labels."""
    yield from (split for split in splits(folder, N_ROWS) if split[0] in UNCUT)
    (X, y), (X_test, y_test) = make_mixed(N_ROWS, 1), make_mixed(N_TEST_ROWS, 2)
    yield "generated", X, X_test, y, y_test


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


_SPLIT: list[Any] = []


def _measure(model: Any) -> tuple[float, ...]:
    X, X_test, y, y_test = _SPLIT
    before = _peak_bytes()
    seconds = cpu_seconds(model, X, y)
    memory = _peak_bytes() - before
    quality = judge(model.predict_proba(X_test), y_test)
    return quality.error, quality.log_loss, seconds, memory / 1e6


def measure(model: Any, *split: Any) -> tuple[float, ...]:
    """Return the error, log loss, seconds and added peak MB, in a forked process."""
    with warnings.catch_warnings(action="ignore"):  # This imports and compiles.
        model.fit(split[0][:2000], split[2][:2000])
    with ProcessPoolExecutor(1, get_context("fork"), _SPLIT.extend, (split,)) as pool:
        return pool.submit(_measure, model).result()


@threadpool_limits.wrap(1)
def large(folder: Path) -> None:
    """Fit both models with their defaults, on one thread."""
    names = "error %", "log loss", "seconds", "peak MB"
    row = table("large-tables", "table", "rows", *names)
    for name, *split in large_splits(folder):
        models = GatedSoftmaxClassifier(random_state=0), boosting(split[0])
        ours, rival = (measure(model, *split) for model in models)
        cells = zip(ours, rival, (2, 3, 1, 0), strict=True)
        row(
            name, f"{len(split[0]):,}", *(f"{a:.{n}f} / {b:.{n}f}" for a, b, n in cells)
        )


if __name__ == "__main__":
    run_parts(__doc__, large)
