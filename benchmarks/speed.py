"""Speed on a CPU, against the same models in PyTorch and JAX. Needs a quiet machine."""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from joblib import parallel_config
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

import skgated
from skgated import GatedSoftmaxClassifier
from skgated._estimators import base_classifier
from skgated.datasets import make_transformed_patches
from skgated.preprocessing import ContrastNormalizer, PairTransformer

from . import problems
from .report import header, row, run_parts, timed
from .rivals.recipe import Recipe


def rested(function: Any, *args: Any) -> tuple[Any, float]:
    """Time a call after a pause, since the last call's threads go on spinning."""
    time.sleep(0.3)
    return timed(function, *args)


def race(name: str, ours: Any, X: Any, y: Any, X_test: Any, y_test: Any) -> None:
    """Time whole fits in turns, three times, and print each one's best."""
    from .rivals.jax_models import JaxTrainer
    from .rivals.torch_models import TorchTrainer

    recipe = Recipe.of(ours, X, y)

    def fit_ours(n_epochs: int, skip_below: float) -> Any:
        with patch.object(base_classifier, "SKIP_BELOW", skip_below):
            return clone(ours).set_params(max_iter=n_epochs).fit(X, y)

    def fit_rival(n_epochs: int, trainer: Any) -> Any:
        return recipe.estimator(trainer.fit(X, y, n_epochs))

    fits = {
        "skgated": partial(fit_ours, skip_below=base_classifier.SKIP_BELOW),
        "skgated, exact": partial(fit_ours, skip_below=0.0),
        "PyTorch": partial(fit_rival, trainer=TorchTrainer(recipe)),
        "torch.compile": partial(
            fit_rival, trainer=TorchTrainer(recipe, compiled=True)
        ),
        "JAX": partial(fit_rival, trainer=JaxTrainer(recipe)),
    }
    if not hasattr(ours, "predict"):  # The autoencoders skip nothing.
        del fits["skgated, exact"]
    first = {label: timed(fit, 1)[1] for label, fit in fits.items()}
    rounds = [
        {label: rested(fit, ours.max_iter) for label, fit in fits.items()}
        for _ in range(3)
    ]
    best = {label: min(result[label][1] for result in rounds) for label in fits}
    for label, seconds in best.items():
        compiling = max(0, first[label] - seconds / ours.max_iter)
        score = rounds[0][label][0].score(X_test, y_test)
        figures = f"{seconds:.2f}", f"{seconds / best['skgated']:.2f}"
        row(name, label, *figures, f"{compiling:.1f}", f"{score:.4f}")


def _start_races() -> None:
    header("work", "by", "seconds", "× skgated's", "compiling s", "test score")


def _classifier(K: int, F: int | None) -> GatedSoftmaxClassifier:
    return GatedSoftmaxClassifier(
        K, n_factors=F, pretrain_steps=0, batch_size=125, max_iter=20, random_state=0
    )


def _digits(folder: Path) -> tuple:
    X, y, X_test, y_test, _ = problems.mnist_basic(folder)
    return X, y, X_test[:10_000], y_test[:10_000]


def factored(folder: Path) -> None:
    """Fit mnist-basic for 20 epochs, with the default masking."""
    _start_races()
    for K, F in (50, 50), (100, 200), (500, 500):
        race(f"K = {K}, F = {F}", _classifier(K, F), *_digits(folder))


def other_classifiers(folder: Path) -> None:
    """Fit the unfactored and the convolutional model on mnist-basic."""
    _start_races()
    unfactored = _classifier(100, None).set_params(max_iter=10)
    race("unfactored, K = 100", unfactored, *_digits(folder))
    convolutional = skgated.ConvolutionalGatedSoftmaxClassifier(
        image_shape=(28, 28), patch_size=7, stride=2, n_regions=1, batch_size=32
    )
    convolutional.set_params(max_iter=2, random_state=0)
    race("convolutional", convolutional, *_digits(folder))


def autoencoders(folder: Path) -> None:
    """Fit whitened patches of photographs, at the paper's sizes."""
    _start_races()
    warnings.filterwarnings("ignore", "RelationalAutoencoder")  # One epoch is too few.
    shared = {"batch_size": 125, "max_iter": 5, "random_state": 0}
    whiten = make_pipeline(ContrastNormalizer(), PCA(120, whiten=True))
    pairs = make_transformed_patches(
        problems.photographs(folder)[0], 22_000, random_state=0
    )
    pairs, y = PairTransformer(whiten).fit_transform(pairs), np.zeros(20_000, int)
    models = {
        "relational, 1024/256": skgated.RelationalAutoencoder(256, pretrain_steps=0),
        "mean-covariance, 576/144/81": skgated.MeanCovarianceAutoencoder(),
    }
    for (name, model), X in zip(models.items(), (pairs, pairs[:, :120]), strict=True):
        X = np.ascontiguousarray(X, np.float32)
        race(name, model.set_params(**shared), X[:20_000], y, X[20_000:], None)


def predict(folder: Path) -> None:
    """Compare prediction at K = F = 500 with the rate of a large float32 product."""
    X, y, X_test, _ = _digits(folder)
    model = _classifier(500, 500).set_params(max_iter=1).fit(X, y)
    # Both take about as long, so neither is likelier to catch a quiet moment.
    square, flops = np.ones((3000, 3000), "f4"), 2 * len(X_test) * 500 * (784 + 5000)
    shares = "share %", "share straight after the product %"
    header("BLAS threads", "product GFLOP/s", "predict GFLOP/s", *shares)
    calls = [
        partial(rested, np.matmul, square, square),
        partial(timed, model.predict, X_test),
        partial(rested, model.predict, X_test),
    ]
    for n_threads in 1, os.cpu_count():
        with threadpool_limits(n_threads):
            seconds = np.min([[call()[1] for call in calls] for _ in range(10)], axis=0)
        peak, after, ours = np.divide([2 * 3000**3, flops, flops], seconds) / 1e9
        figures = peak, ours, 100 * ours / peak, 100 * after / peak
        row(n_threads, *(f"{figure:.0f}" for figure in figures))


def search(folder: Path) -> None:
    """Time a grid search with one job and with two, on one thread each."""
    X, y, *_ = _digits(folder)
    grid = {"alpha": [1e-5, 1e-4]}
    searcher = GridSearchCV(_classifier(100, 200), grid, cv=2, refit=False, n_jobs=2)
    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1):
        seconds = [timed(searcher.set_params(n_jobs=n).fit, X, y)[1] for n in (2, 1, 2)]
    header("one job, s", "two jobs, s", "ratio", "ratio with the workers' start")
    cold, one, two = seconds
    row(*(f"{value:.2f}" for value in (one, two, one / two, one / cold)))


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
    header("model", "import s", "new environment s", "later process s")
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
    parts = factored, other_classifiers, autoencoders, predict, search, start
    with tempfile.TemporaryDirectory() as empty:  # Or an earlier run hides compiling.
        os.environ.update(NUMBA_CACHE_DIR=empty, TORCHINDUCTOR_CACHE_DIR=empty)
        run_parts(__doc__, *parts)
