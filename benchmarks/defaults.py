"""GatedSoftmaxClassifier() with no scaler, against a scaler and MLPClassifier()."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import GatedSoftmaxClassifier

from .metrics import judge
from .report import run_parts, table, timed
from .tables import Split, suite


def measure(model: Any, splits: list[Split]) -> list[float]:
    """Return the quality on all test rows, the seconds to fit, and the warnings."""
    seconds, probabilities = 0.0, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for X, y, X_test, _ in splits:
            seconds += timed(model.fit, X, y)[1]
            probabilities.append(model.predict_proba(X_test))
    quality = judge(np.vstack(probabilities), np.concatenate([s[3] for s in splits]))
    return [*quality, seconds, sum(w.category is ConvergenceWarning for w in caught)]


def defaults(folder: Path) -> None:
    """Print each figure for skgated, then for the rival."""
    row = table(
        "defaults",
        "problem",
        "error %",
        "log loss",
        "calibration %",
        "seconds",
        "warnings",
    )

    def show(name: str, figures: np.ndarray) -> None:
        columns = zip(figures.T, (2, 3, 1, 1, 0), strict=True)
        row(name, *(f"{a:.{digits}f} / {b:.{digits}f}" for (a, b), digits in columns))

    results = []
    for name, splits in suite(folder):
        scaler = StandardScaler(with_mean=not sparse.issparse(splits[0][0]))
        rival = make_pipeline(scaler, MLPClassifier(random_state=0))
        models = GatedSoftmaxClassifier(random_state=0), rival
        results.append(np.array([measure(model, splits) for model in models]))
        show(name, results[-1])
    totals = np.sum(results, axis=0)
    totals[:, :3] /= len(results)
    show("mean, or total", totals)


if __name__ == "__main__":
    run_parts(__doc__, defaults)
