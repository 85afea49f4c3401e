"""Finding each x's partner among 500 candidates, and the cost of scoring them all."""

import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import RelationalAutoencoder
from skgated._estimators import matching
from skgated.datasets import make_transformed_patches
from skgated.preprocessing import ContrastNormalizer, PairTransformer

from . import problems
from .report import run_parts, table, timed
from .rivals.matching import cca, two_towers

N_CANDIDATES, MAX_TRAINING = 500, 5000


def tasks(folder: Path) -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """Yield each task's name, its training x and y, and its test x and y."""

    def split(name: str, x: Any, y: Any) -> tuple[str, Any, Any, Any, Any]:
        order = np.random.default_rng(0).permutation(len(x))
        test, train = order[:N_CANDIDATES], order[N_CANDIDATES:][:MAX_TRAINING]
        return name, x[train], y[train], x[test], y[test]

    views = problems.load(folder / "pairs", "mfeat")
    for first, second in ("fou", "kar"), ("zer", "fac"):
        yield split(f"{first}, {second}", views[first], views[second])
    robot = pd.read_parquet(folder / "tables" / "wall_robot.parquet")
    sensors = robot.drop(columns="target").to_numpy(float)
    yield split("sensors", sensors[:, ::2], sensors[:, 1::2])
    digits = problems.load(folder, "mnist")["X_train"][:6000]
    small = digits.reshape(-1, 14, 2, 14, 2).mean(axis=(2, 4))
    yield split("halves", *(h.reshape(len(h), -1) for h in np.split(small, 2, axis=2)))
    train, test = (
        make_transformed_patches(photos, n, patch_size=11, max_shift=3, random_state=0)
        for photos, n in zip(
            problems.photographs(folder), (MAX_TRAINING, N_CANDIDATES), strict=True
        )
    )
    steps = make_pipeline(ContrastNormalizer(), PCA(0.99, whiten=True))
    whiten = PairTransformer(steps).fit(train).transform
    yield "shifts", *np.hsplit(whiten(train), 2), *np.hsplit(whiten(test), 2)


def first_place(scores: np.ndarray) -> float:
    """Return how often the true partner, on the diagonal, comes first, in per cent."""
    return 100 * np.mean(scores.argmax(axis=1) == np.arange(len(scores)))


def all_pairs(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Join every x with every y."""
    return np.hstack([X.repeat(len(Y), axis=0), np.tile(Y, (len(X), 1))])


def fitted(x: np.ndarray, y: np.ndarray) -> RelationalAutoencoder:
    """Fit the default model on true pairs."""
    model = RelationalAutoencoder(n_features_x=x.shape[1], random_state=0)
    return model.fit(np.hstack([x, y]))


def gates_alone(model: RelationalAutoencoder, X: Any, Y: Any) -> np.ndarray:
    """Return the scores without the connections that are not gated."""
    matcher = matching.read_matcher(model._fitted_model())
    gated = replace(matcher, coefficients=(1, 0, 0))
    with patch.object(matching, "read_matcher", lambda fitted: gated):
        return model.pairwise_scores(X, Y)


def with_labels(model: RelationalAutoencoder, x: Any, y: Any, X: Any, Y: Any) -> Any:
    """Return the scores of logistic regression on the units of true and wrong pairs."""
    pairs = np.vstack([np.hstack([x, y]), np.hstack([x, np.roll(y, 1, axis=0)])])
    readout = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    readout.fit(model.transform(pairs), np.repeat([1, 0], len(x)))
    units = model.transform(all_pairs(X, Y))
    return readout.decision_function(units).reshape(len(X), -1)


def tuned(rival: Any, x: Any, y: Any, X: Any, Y: Any) -> np.ndarray:
    """Choose a rival's settings on 300 training pairs, and refit it on all of them."""
    ranks = [first_place(f(x[:300], y[:300])) for f in rival(x[300:], y[300:])]
    return list(rival(x, y))[np.argmax(ranks)](X, Y)


def retrieval(folder: Path) -> None:
    """Rank the candidates, and see whether zero tells true pairs from wrong ones."""
    names = "pairwise_scores", "the gates alone", "logistic regression on the units"
    row = table("retrieval", "task", *names, "CCA", "two towers")
    thresholds = []
    for name, x, y, X, Y in tasks(folder):
        scores = (model := fitted(x, y)).pairwise_scores(X, Y)
        rivals = (tuned(rival, x, y, X, Y) for rival in (cca, two_towers))
        others = gates_alone(model, X, Y), with_labels(model, x, y, X, Y), *rivals
        row(name, *(f"{first_place(each):.0f}" for each in (scores, *others)))
        is_true, scores = np.eye(len(X), dtype=bool).ravel(), scores.ravel()
        weight = np.where(is_true, len(X) - 1, 1)
        loss = log_loss(
            is_true, np.exp(-np.logaddexp(0, -scores)), sample_weight=weight
        )
        errors = np.mean(scores[is_true] < 0), np.mean(scores[~is_true] > 0)
        thresholds.append([name, *(f"{100 * e:.1f}" for e in errors), f"{loss:.2f}"])
    columns = "true pairs under 0, %", "wrong pairs over 0, %", "log loss"
    row = table("match-threshold", "task", *columns)
    for cells in thresholds:
        row(*cells)


def cost(folder: Path) -> None:
    """Compare with decision_function on every pair, and with the output's memory."""
    _, x, y, *_ = list(tasks(folder))[-1]
    model = fitted(x, y)
    columns = "seconds", "every pair's time over that", "peak memory, MB", "output, MB"
    row = table("pairwise-cost", "candidates", *columns)
    for n in 300, 3000:
        seconds = min(timed(model.pairwise_scores, x[:n], y[:n])[1] for _ in range(2))
        ratio = ""
        if n == 300:
            pairs = all_pairs(x[:n], y[:n])
            ratio = f"{timed(model.decision_function, pairs)[1] / seconds:.0f}"
        tracemalloc.start()
        sizes = (
            model.pairwise_scores(x[:n], y[:n]).nbytes,
            tracemalloc.get_traced_memory()[1],
        )
        tracemalloc.stop()
        megabytes = (f"{size / 1e6:.1f}" for size in sizes[::-1])
        row(f"{n:,} × {n:,}", f"{seconds:.2f}", ratio, *megabytes)


if __name__ == "__main__":
    run_parts(__doc__, retrieval, cost)
