"""Learning from unlabelled rows too, beside other ways to use or ignore them.

Each result is kept under --cache, so a stopped run goes on from there.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from skgated import GatedSoftmaxClassifier

from . import problems
from .frames import splits
from .report import make_parser, table
from .rivals.tabular import RIVALS
from .search import remember

METHODS = "unlabeled=-1", "labelled alone", "self-training", "LabelSpreading"
N_DRAWS = 3
N_TABLES = 12
Task = tuple[str, int, Any, Any, np.ndarray, np.ndarray]


def mnist(folder: Path) -> Iterator[Task]:
    """Yield mnist-basic with 100 and with 1,000 labels."""
    X, y, X_test, y_test, _ = problems.mnist_basic(folder)
    for n_labels in 100, 1000:
        yield "mnist-basic", n_labels, X, X_test, y, y_test


def tables(folder: Path) -> Iterator[Task]:
    """Yield the tables with the most training rows, with a twentieth labelled."""
    largest = sorted(splits(folder), key=lambda split: -len(split[1]))[:N_TABLES]
    for name, X, *rest in largest:
        yield name, len(X) // 20, X, *rest


def cifar10(folder: Path) -> Iterator[Task]:
    """Yield the pixels of as many images as mnist-basic has, a twentieth labelled."""
    X, y, X_test, y_test, _ = problems.cifar10(folder)
    X, X_test = (a.reshape(len(a), -1).astype(np.float32) for a in (X[:12_000], X_test))
    yield "CIFAR-10", 600, X, X_test, y[:12_000], y_test


def error(method: str, task: Task, seed: int) -> float:
    """Hide all but a stratified draw of the labels, fit, and return the test error."""
    _, n_labels, X, X_test, y, y_test = task
    rows = np.arange(len(y))
    known = train_test_split(rows, train_size=n_labels, stratify=y, random_state=seed)[
        0
    ]
    is_known = np.isin(rows, known)
    y, model = (
        np.where(is_known, y.astype(int), -1),
        GatedSoftmaxClassifier(random_state=0),
    )
    if method == "unlabeled=-1":
        model.set_params(unlabeled=-1).fit(X, y)
    elif method == "labelled alone":
        model.fit(X[is_known], y[is_known])
    else:
        if hasattr(X, "columns"):  # These two need complete numbers.
            encode = RIVALS["logistic"](X)[0].fit(X)
            X, X_test = encode.transform(X), encode.transform(X_test)
        if method == "self-training":
            model = SelfTrainingClassifier(model, max_iter=2).fit(X, y)
        else:
            model = LabelSpreading(kernel="knn", alpha=0.8, max_iter=100).fit(X, y)
    return 100 * np.mean(model.predict(X_test) != y_test)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mnist, tables, cifar10)}
    parser = make_parser(__doc__, list(parts))
    parser.add_argument("--cache", type=Path, default=Path("build/few_labels"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    row = table("few-labels", "data", "labels", *METHODS, n_keys=2)
    for part in arguments.parts:
        methods = METHODS[:2] if part == "mnist" else METHODS
        for task in parts[part](arguments.data):
            place = arguments.cache / f"{task[0]}-{task[1]}"
            errors = [
                [
                    remember(place / f"{m}-{seed}.json", partial(error, m, task, seed))
                    for seed in range(N_DRAWS)
                ]
                for m in methods
            ]
            row(*task[:2], *(f"{mean:.1f}" for mean in np.mean(errors, axis=1)))
