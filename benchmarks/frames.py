"""Real tables as they come, and how well an autoencoder fills gaps in them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skgated import MeanCovarianceAutoencoder

from .get_data import all_files
from .report import run_parts, table

MAX_TRAINING_ROWS = 6000
HIDDEN_FRACTION = 0.1


def splits(
    folder: Path, max_rows: int = MAX_TRAINING_ROWS
) -> Iterator[tuple[str, Any, Any, np.ndarray, np.ndarray]]:
    """Yield each table's name, with a stratified split into two thirds and one."""
    for path in all_files(folder, "tables"):
        X = pd.read_parquet(path)
        X = X[X.groupby("target", observed=True).target.transform("size") >= 10]
        y = np.unique(X.pop("target").astype(str), return_inverse=True)[1]
        sizes = {
            "train_size": min(max_rows, len(X) * 2 // 3),
            "test_size": len(X) // 3,
        }
        yield path.stem, *train_test_split(X, y, stratify=y, random_state=0, **sizes)


def impute(folder: Path) -> None:
    """Hide cells of the test rows, and print the error of filling them in."""
    row = table(
        "filling-gaps",
        "table",
        "error over that of the mean or mode",
        "untrained",
    )
    ratios = []
    for name, X, X_test, _, _ in splits(folder):
        hidden = np.random.default_rng(0).random(X_test.shape) < HIDDEN_FRACTION
        gaps = X_test.mask(hidden)
        filled = MeanCovarianceAutoencoder(random_state=0).fit(X).reconstruct(gaps)
        untrained = MeanCovarianceAutoencoder(max_iter=0, random_state=0).fit(X)
        numeric = X.select_dtypes("number")
        constant = X_test.assign(**{**X.mode().iloc[0], **numeric.mean()})
        errors = [
            _error(np.asarray(guess), X_test, hidden, numeric.std())
            for guess in (filled, untrained.reconstruct(gaps), constant)
        ]
        ratios.append(np.divide(errors[:2], errors[2]))
        row(name, *(f"{r:.2f}" for r in ratios[-1]))
    row("geometric mean", *(f"{r:.2f}" for r in np.exp(np.log(ratios).mean(axis=0))))


def _error(guess: np.ndarray, truth: Any, hidden: np.ndarray, std: Any) -> float:
    """Add up wrong categories, and absolute errors in standard deviations."""
    total = 0.0
    for j, (name, column) in enumerate(truth.items()):
        rows = hidden[:, j] & column.notna().to_numpy()
        true, guessed = column.to_numpy()[rows], guess[rows, j]
        total += np.sum(
            abs(true - guessed) / (std[name] or 1) if name in std else true != guessed
        )
    return total


if __name__ == "__main__":
    run_parts(__doc__, impute)
