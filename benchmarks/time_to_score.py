"""How soon the autoencoders and the same models in JAX reach one score.

It needs Linux and a quiet machine. Choose the cores with taskset, as for `speed`.
"""

import os
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import MeanCovarianceAutoencoder, RelationalAutoencoder
from skgated._estimators.base import BaseGatedEstimator
from skgated.datasets import make_transformed_patches
from skgated.preprocessing import ContrastNormalizer, PairTransformer

from . import problems
from .report import run_parts, table
from .rivals.jax_models import JaxTrainer
from .rivals.recipe import Recipe
from .speed import rested

N_ROWS, USUAL_BATCH, USUAL_EPOCHS = 20_000, 125, 4
BATCH_SIZES = 125, 250, 500


def cases(folder: Path) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield models of the paper's sizes, with their training and validation rows."""
    photos = problems.photographs(folder)[0]
    pairs = make_transformed_patches(photos, N_ROWS + 2000, random_state=0)
    whiten = make_pipeline(ContrastNormalizer(), PCA(120, whiten=True))
    white = PairTransformer(whiten).fit_transform(pairs).astype(np.float32)
    yield "relational, 1024/256", RelationalAutoencoder(256, random_state=0), white
    # No whitened pixel can be predicted from the others, so `score` would be zero.
    patches = pairs[:, :169].reshape(-1, 13, 13)[:, :11, :11].reshape(-1, 121)
    patches = ContrastNormalizer().fit_transform(patches).astype(np.float32)
    model = MeanCovarianceAutoencoder(data_kind="pixels", random_state=0)
    yield "mean-covariance, 576/144/81", model, patches


def train(recipe: Recipe, X: np.ndarray, n_epochs: int) -> Any:
    """Train from the start that JAX gets. Neither side fits a match score."""
    model = deepcopy(recipe.start).set_params(warm_start=True, max_iter=n_epochs)
    with patch.object(BaseGatedEstimator, "_finish"):
        return model.fit(X)


def train_in_jax(trainer: JaxTrainer, X: np.ndarray, n_epochs: int) -> Any:
    """Train the rival."""
    return trainer.recipe.estimator(trainer.fit(X, np.zeros(len(X)), n_epochs))


def race(folder: Path) -> None:
    """Give each library its best batch size, and the epochs that it then needs."""
    warnings.filterwarnings("ignore", "RelationalAutoencoder")  # An untrained start.
    columns = (
        "target score",
        "skgated: batch, epochs, seconds",
        "JAX",
        "JAX's time over ours",
    )
    row = table("time-to-score", "model", "threads", *columns, n_keys=2)
    for name, model, rows in cases(folder):
        X, X_val = rows[:N_ROWS], rows[N_ROWS:]
        recipes = {}
        for size in BATCH_SIZES:
            rate = 0.005 * (size / USUAL_BATCH) ** 0.5
            model.set_params(batch_size=size, learning_rate_init=rate)
            recipes[size] = Recipe.of(model, X, None)
        # The margin keeps the noise of a fit from costing either side an epoch.
        target = train(recipes[USUAL_BATCH], X, USUAL_EPOCHS).score(X_val) - 0.003
        timings = []
        for size, recipe in recipes.items():
            fits = (
                partial(train, recipe, X),
                partial(train_in_jax, JaxTrainer(recipe), X),
            )
            fits[1](1)  # This compiles.
            # Both minimise the same loss, so their mean score decides for both.
            for n_epochs in range(1, USUAL_EPOCHS + 1):
                results, first = zip(
                    *(rested(fit, n_epochs) for fit in fits), strict=True
                )
                if np.mean([result.score(X_val) for result in results]) >= target:
                    again = [
                        [rested(fit, n_epochs)[1] for fit in fits] for _ in range(2)
                    ]
                    timings.append((np.min([first, *again], axis=0), size, n_epochs))
                    break
        best = [min(timings, key=lambda timing: timing[0][i]) for i in (0, 1)]
        seconds = [timing[0][i] for i, timing in enumerate(best)]
        cells = (f"{b[1]}, {b[2]}, {s:.1f}" for b, s in zip(best, seconds, strict=True))
        n_threads, ratio = len(os.sched_getaffinity(0)), seconds[1] / seconds[0]
        row(name, n_threads, f"{target:.3f}", *cells, f"{ratio:.2f}")


if __name__ == "__main__":
    run_parts(__doc__, race)
