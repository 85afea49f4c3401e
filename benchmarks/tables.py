"""The fixed problems on which the defaults are judged."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import StratifiedKFold

from . import problems

Split = tuple[Any, np.ndarray, Any, np.ndarray]


def suite(folder: Path, seed: int = 0) -> Iterator[tuple[str, list[Split]]]:
    """Yield each problem's splits into training and test rows."""
    for name in "iris", "wine", "breast_cancer", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        folds = StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y)
        yield name.replace("_", " "), [(X[a], y[a], X[b], y[b]) for a, b in folds]
    for name in "mnist-basic", "convex":
        yield name, [problems.larochelle(folder, name)[:4]]
    for name, (X, y), n_train in generated(seed):
        yield name, [(X[:n_train], y[:n_train], X[n_train:], y[n_train:])]


def generated(seed: int) -> Iterator[tuple[str, tuple[Any, np.ndarray], int]]:
    """Yield a name, the rows and how many of them train."""
    yield "two moons", datasets.make_moons(6000, noise=0.25, random_state=seed), 1000
    imbalanced = datasets.make_classification(
        60_000, 30, n_informative=12, weights=[0.95], random_state=seed
    )
    yield "imbalanced", imbalanced, 50_000
    many = datasets.make_classification(
        25_000, 40, n_informative=20, n_classes=50, class_sep=1.5, random_state=seed
    )
    yield "50 classes", many, 20_000
    yield "one-hot and real", _mixed(15_000, np.random.default_rng(seed)), 10_000
    yield "sparse text", _text(10_000, np.random.default_rng(seed)), 5000


def _mixed(n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Make a table whose categories set both an offset and the real columns' slopes."""
    real, score = rng.normal(size=(n_rows, 8)), rng.logistic(size=n_rows)
    columns = [real * 10.0 ** np.arange(-3, 5)]
    for n_levels in 3, 8, 30:
        level = rng.choice(n_levels, n_rows, p=rng.dirichlet(np.ones(n_levels)))
        slopes = rng.normal(0, 0.6, (n_levels, 8))
        score += rng.normal(size=n_levels)[level] + np.sum(slopes[level] * real, axis=1)
        columns.append(np.eye(n_levels)[level])
    return np.hstack(columns), (score > 0).astype(int)


def _text(n_rows: int, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
    """Make tf-idf rows of 40 words, from ten topics over a Zipf vocabulary of 3,000."""
    topics = rng.lognormal(0, 0.5, (10, 3000)) / np.arange(10, 3010)
    y = rng.integers(10, size=n_rows)
    counts = rng.multinomial(40, (topics / topics.sum(axis=1, keepdims=True))[y])
    return TfidfTransformer().fit_transform(sparse.csr_array(counts)), y
