"""Speed on a CPU, against the same models in PyTorch and JAX.

It needs Linux and a quiet machine. Every library gets the cores that the process may
use, so choose them with taskset: JAX obeys no other limit.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path
from timeit import timeit
from typing import Any
from unittest.mock import patch

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

import skgated
from skgated import GatedSoftmaxClassifier
from skgated._estimators import base_classifier, gated_softmax

from . import problems
from .boosting import geometric_mean
from .frames import splits
from .report import run_parts, table, timed
from .rivals.recipe import Recipe

RACERS = "skgated", "exact", "PyTorch", "JAX"


def rested(function: Any, *args: Any) -> tuple[Any, float]:
    """Time a call after a pause, since the last call's threads go on spinning."""
    time.sleep(0.3)
    return timed(function, *args)


def cores_used(function: Any, *args: Any) -> tuple[Any, float, float]:
    """Return a call's result, its seconds, and how many cores it kept busy."""
    time.sleep(0.3)
    start = time.process_time()
    result, seconds = timed(function, *args)
    return result, seconds, (time.process_time() - start) / seconds


def race(name: str, ours: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> None:
    """Time whole fits in turns, three times, and report each one's best."""
    from .rivals.jax_models import JaxTrainer
    from .rivals.torch_models import TorchTrainer

    recipe = Recipe.of(ours, X, y)

    def fit_ours(n_epochs: int) -> Any:
        return clone(ours).set_params(max_iter=n_epochs).fit(X, y)

    def fit_exactly(n_epochs: int) -> Any:
        with (
            patch.object(base_classifier, "SKIP_BELOW", 0.0),
            patch.object(gated_softmax, "CLASSES_PER_ROW", None),
        ):
            return fit_ours(n_epochs)

    def fit_rival(n_epochs: int, trainer: Any) -> Any:
        return recipe.estimator(trainer.fit(X, y, n_epochs))

    fits = {
        "skgated": fit_ours,
        "exact": fit_exactly,
        "PyTorch": partial(fit_rival, trainer=TorchTrainer(recipe)),
        "JAX": partial(fit_rival, trainer=JaxTrainer(recipe)),
    }
    for fit in fits.values():  # This compiles.
        fit(1)
    rounds = [
        {label: cores_used(fit, ours.max_iter) for label, fit in fits.items()}
        for _ in range(3)
    ]
    best = {label: min((r[label] for r in rounds), key=itemgetter(1)) for label in fits}
    cells, n_threads = dict.fromkeys(RACERS, ""), len(os.sched_getaffinity(0))
    for label, (model, seconds, cores) in best.items():
        if cores > 1.1 * n_threads:
            raise SystemExit(f"{label} used {cores:.1f} cores, of {n_threads} allowed.")
        ratio, score = seconds / best["skgated"][1], model.score(X_test, y_test)
        cells[label] = f"{ratio:.2f} / {score:.3f}"
    row = table("speed", "work", "threads", "seconds", *RACERS, n_keys=2)
    row(name, n_threads, f"{best['skgated'][1]:.1f}", *cells.values())


def _classifier(K: int, F: int | None, n_epochs: int) -> GatedSoftmaxClassifier:
    model = GatedSoftmaxClassifier(K, n_factors=F, pretrain_steps=0, batch_size=125)
    return model.set_params(max_iter=n_epochs, random_state=0)


def _digits(folder: Path) -> tuple:
    X, y, X_test, y_test, _ = problems.mnist_basic(folder)
    return X, y, X_test[:10_000], y_test[:10_000]


def factored(folder: Path) -> None:
    """Fit mnist-basic at three sizes, with the default input dropout."""
    for K, F, n_epochs in (50, 50, 20), (100, 200, 10), (500, 500, 4):
        race(f"K = {K}, F = {F}", _classifier(K, F, n_epochs), *_digits(folder))


def other_classifiers(folder: Path) -> None:
    """Fit the unfactored and the convolutional model on mnist-basic."""
    unfactored = _classifier(100, None, 4)
    race("unfactored, K = 100", unfactored, *_digits(folder))
    convolutional = skgated.ConvolutionalGatedSoftmaxClassifier(
        image_shape=(28, 28), patch_size=7, stride=2, n_regions=1, batch_size=32
    )
    convolutional.set_params(max_iter=1, random_state=0)
    race("convolutional", convolutional, *_digits(folder))


def one_row(folder: Path) -> None:
    """Time predict_proba of a single float64 row, at the default sizes."""
    X, y = (a[:2000] for a in _digits(folder)[:2])
    convolutional = skgated.ConvolutionalGatedSoftmaxClassifier(image_shape=(28, 28))
    cases = {
        "wine": (GatedSoftmaxClassifier(), *load_wine(return_X_y=True)),
        "digits": (GatedSoftmaxClassifier(), *load_digits(return_X_y=True)),
        "mnist-basic": (GatedSoftmaxClassifier(), X.astype(float), y),
        "mnist-basic, convolutional": (convolutional, X.astype(float), y),
    }
    row = table("one-row", "data", "ms", "MLPClassifier's ms", "ratio")
    for name, (ours, X, y) in cases.items():
        with warnings.catch_warnings(action="ignore"):
            models = [
                m.set_params(max_iter=1).fit(X, y) for m in (ours, MLPClassifier())
            ]
        calls = [partial(model.predict_proba, X[:1]) for model in models]
        rounds = [[timeit(call, number=20) for call in calls] for _ in range(30)]
        own, rival = np.min(rounds, axis=0) / 20 * 1000
        row(name, f"{own:.2f}", f"{rival:.2f}", f"{own / rival:.1f}")


def predict(folder: Path) -> None:
    """Compare prediction at K = F = 500 with the rate of a large float32 product."""
    X, y, X_test, _ = _digits(folder)
    model = _classifier(500, 500, 1).fit(X, y)
    # Both take about as long, so neither is likelier to catch a quiet moment.
    square, flops = np.ones((3000, 3000), "f4"), 2 * len(X_test) * 500 * (784 + 5000)
    shares = "share %", "share straight after the product %"
    row = table(
        "prediction", "BLAS threads", "product GFLOP/s", "predict GFLOP/s", *shares
    )
    calls = [
        partial(rested, np.matmul, square, square),
        partial(timed, model.predict, X_test),
        partial(rested, model.predict, X_test),
    ]
    for n_threads in sorted({1, len(os.sched_getaffinity(0))}):
        with threadpool_limits(n_threads):
            seconds = np.min([[call()[1] for call in calls] for _ in range(10)], axis=0)
        peak, after, ours = np.divide([2 * 3000**3, flops, flops], seconds) / 1e9
        figures = peak, ours, 100 * ours / peak, 100 * after / peak
        row(n_threads, *(f"{figure:.0f}" for figure in figures))


def search(folder: Path) -> None:
    """Time a grid search with one job and with two, on one thread each."""
    X, y, *_ = _digits(folder)
    grid = {"alpha": [1e-5, 1e-4]}
    searcher = GridSearchCV(
        _classifier(100, 200, 20), grid, cv=2, refit=False, n_jobs=2
    )
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        seconds = [timed(searcher.set_params(n_jobs=n).fit, X, y)[1] for n in (2, 1, 2)]
    row = table(
        "search-jobs",
        "one job, s",
        "two jobs, s",
        "ratio",
        "ratio with the workers' start",
        n_keys=0,
    )
    cold, one, two = seconds
    row(*(f"{value:.2f}" for value in (one, two, one / two, one / cold)))


def tuned_jobs(folder: Path) -> None:
    """Time GatedSoftmaxClassifierCV on the 34 tables, with one job and with two."""
    models = [
        skgated.GatedSoftmaxClassifierCV(n_jobs=n, random_state=0) for n in (1, 2)
    ]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        for model in models:  # This compiles, and starts the workers.
            model.fit(*load_wine(return_X_y=True))
        one, two = np.transpose(
            [
                [timed(model.fit, X, y)[1] for model in models]
                for _, X, _, y, _ in splits(folder)
            ]
        )
    ratios = "ratio", "mean ratio of a table"
    row = table("tuned-jobs", "one job, s", "two jobs, s", *ratios, n_keys=0)
    figures = one.sum() / two.sum(), geometric_mean(one / two)
    row(f"{one.sum():.0f}", f"{two.sum():.0f}", *(f"{f:.2f}" for f in figures))


_START = """
import sys, time, warnings, numpy as np, sklearn.base
ticks = [time.perf_counter()]
import skgated
ticks.append(time.perf_counter())
warnings.simplefilter("ignore")
X = np.random.default_rng(0).random((60, 64))
for _ in range(2):
    model = getattr(skgated, sys.argv[1])(4, max_iter=1)
    if hasattr(model, "pretrain_steps"):
        model.pretrain_steps = 1
    model.fit(X, X[:, 0] > 0.5)
    (model.predict if hasattr(model, "predict") else model.transform)(X)
    ticks.append(time.perf_counter())
importing, first, second = np.diff(ticks)
print(importing, first - second)
"""


def start(folder: Path) -> None:
    """Time the import beyond scikit-learn's, and what a process's first fit adds."""
    row = table("start-up", "model", "import s", "new environment s", "later process s")
    for name in (
        "GatedSoftmaxClassifier",
        "ConvolutionalGatedSoftmaxClassifier",
        "RelationalAutoencoder",
        "MeanCovarianceAutoencoder",
    ):
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", _START, name]
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            (_, new), (importing, later) = (
                subprocess.check_output(command, env=environment).split()
                for _ in range(2)
            )
        row(name, *(f"{float(seconds):.2f}" for seconds in (importing, new, later)))


if __name__ == "__main__":
    races = factored, other_classifiers
    run_parts(__doc__, *races, one_row, predict, search, tuned_jobs, start)
