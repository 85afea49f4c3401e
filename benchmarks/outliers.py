"""GatedOutlierDetector() beside scikit-learn's detectors, on tables and on digits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skgated import GatedOutlierDetector, MeanCovarianceAutoencoder

from . import problems
from .get_data import all_files
from .report import run_parts, table


def _scores_of(detector: Any) -> Callable[[Any, Any], np.ndarray]:
    return lambda X, X_test: -detector.fit(X).score_samples(X_test)


def _fifth_neighbour(X: Any, X_test: Any) -> np.ndarray:
    return NearestNeighbors(n_neighbors=5).fit(X).kneighbors(X_test)[0][:, -1]


UNTRAINED = MeanCovarianceAutoencoder(16, n_mean=32, max_iter=0)
RIVALS = {
    "untrained": _scores_of(GatedOutlierDetector(UNTRAINED, random_state=0)),
    "IsolationForest": _scores_of(IsolationForest(random_state=0)),
    "LocalOutlierFactor": _scores_of(LocalOutlierFactor(novelty=True)),
    "fifth neighbour": _fifth_neighbour,
}
COLUMNS = "GatedOutlierDetector", *RIVALS, "outliers flagged", "others flagged"


def measure(X: Any, X_test: Any, is_outlier: np.ndarray, scale: bool) -> list[float]:
    """Return every detector's AUC, and the shares of rows that ours flags."""
    ours = -GatedOutlierDetector(random_state=0).fit(X).decision_function(X_test)
    if scale:
        X, X_test = map(StandardScaler().fit(X).transform, (X, X_test))
    scores = [ours, *(rival(X, X_test) for rival in RIVALS.values())]
    flagged = [np.mean(ours[rows] > 0) for rows in (is_outlier, ~is_outlier)]
    return [roc_auc_score(is_outlier, values) for values in scores] + flagged


def tables(folder: Path) -> None:
    """Train on half of each table: on its normal rows / on all its rows."""
    paths = all_files(folder, "anomaly")
    row = table("outliers", "table", *COLUMNS)
    results = {}
    for path in paths:
        data = problems.load(path.parent, path.stem)
        X, X_test, y, y_test = train_test_split(
            data["X"], data["y"] == 1, test_size=0.5, stratify=data["y"], random_state=0
        )
        results[path.stem] = [measure(a, X_test, y_test, True) for a in (X[~y], X)]
    results["mean"] = np.mean(list(results.values()), axis=0)
    for name, figures in results.items():
        row(name, *(f"{a:.3f} / {b:.3f}" for a, b in zip(*figures, strict=True)))


def digits(folder: Path) -> None:
    """Leave each digit out of training in turn, and look for it among new images."""
    mnist = problems.mnist_basic(folder)
    sets = {
        "digits": load_digits(return_X_y=True),
        "MNIST": (mnist.X_test, mnist.y_test),
    }
    row = table("left-out-digits", "images", *COLUMNS, "worst digit's AUC")
    for name, (X, y) in sets.items():
        X, X_test, y, y_test = train_test_split(
            X[:4000], y[:4000], test_size=0.5, random_state=0
        )
        results = np.array(
            [measure(X[y != c], X_test, y_test == c, False) for c in range(10)]
        )
        worst = f"{results[:, 0].min():.2f}, for {results[:, 0].argmin()}"
        row(name, *(f"{mean:.3f}" for mean in results.mean(axis=0)), worst)


if __name__ == "__main__":
    run_parts(__doc__, tables, digits)
