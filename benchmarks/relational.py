"""What RelationalAutoencoder learns: shifts of dots, analogies, and related pairs."""

import warnings
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from skgated import RelationalAutoencoder
from skgated.datasets import make_transformed_patches
from skgated.preprocessing import ContrastNormalizer, PairTransformer, make_pairs

from . import problems
from .readout import read_out
from .report import run_parts, table


def dots(folder: Path) -> None:
    """Read the shift of new pairs of dots from the mapping units."""
    row = table(
        "dots",
        "shifts, pairs",
        "model",
        "accuracy %",
        "cross-entropy",
        "analogy error ratio",
        n_keys=2,
    )
    small = {"n_hidden": 25, "n_factors": 100}
    variants = {
        "K = 25, F = 100": small,
        "random start": {**small, "pretrain_steps": 0},
        "untrained": {**small, "pretrain_steps": 0, "max_iter": 0},
        "default size": {},
    }
    for max_shift, n_pairs in (1, 5000), (3, 50_000), (3, 5000):
        X, y, X_test, y_test, n_val = problem = problems.dots(n_pairs, max_shift)
        task = f"±{max_shift}, {n_pairs:,}"
        for name, settings in variants.items():
            model = RelationalAutoencoder(random_state=0, **settings)
            H = model.fit_transform(X)
            result = read_out(
                H, y, model.transform(X_test), y_test, n_val, (0.01, 0.1, 1), 100
            )
            entropy = _cross_entropy(model.reconstruct(X_test), X_test)
            ratio = _analogy_ratio(model, problem, max_shift)
            row(task, name, f"{result.test:.1f}", f"{entropy:.1f}", f"{ratio:.2f}")
        constant = _cross_entropy(X.mean(axis=0, keepdims=True), X_test)
        row(task, "constant", "", f"{constant:.1f}", "")
        row(task, "MLPClassifier", f"{_mlp_accuracy(problem):.1f}", "", "")


def _cross_entropy(predicted: np.ndarray, pairs: np.ndarray) -> float:
    """Return the nats of the reconstruction of one y."""
    proba, y = predicted[:, 169:].astype(float).clip(1e-7, 1 - 1e-7), pairs[:, 169:]
    return -np.mean(np.sum(y * np.log(proba) + (1 - y) * np.log1p(-proba), axis=1))


def _analogy_ratio(
    model: RelationalAutoencoder, problem: problems.Problem, max_shift: int
) -> float:
    """Divide an analogy's squared error by that under a mismatched pair's mapping."""
    pairs, x = problem.X_test, np.roll(problem.X_test[:, :169], 1, axis=0)
    shifts = np.transpose(np.divmod(problem.y_test, 2 * max_shift + 1)) - max_shift
    images = zip(x.reshape(-1, 13, 13), shifts, strict=True)
    truth = np.reshape([np.roll(image, s, axis=(0, 1)) for image, s in images], x.shape)
    own, other = (model.analogy(p, x) for p in (pairs, np.roll(pairs, 2, axis=0)))
    return np.mean((own - truth) ** 2) / np.mean((other - truth) ** 2)


def _mlp_accuracy(problem: problems.Problem) -> float:
    """Choose among a few networks on the validation rows, and score the best."""
    X, y, X_test, y_test, n_val = problem
    networks = [
        MLPClassifier(
            256,
            alpha=alpha,
            learning_rate_init=0.003,
            max_iter=1_500_000 // len(X),
            random_state=0,
        )
        for alpha in (1e-3, 3e-2)
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        scores = [
            n.fit(X[:-n_val], y[:-n_val]).score(X[-n_val:], y[-n_val:])
            for n in networks
        ]
        return 100 * networks[np.argmax(scores)].fit(X, y).score(X_test, y_test)


def related(folder: Path) -> None:
    """Tell transformed patches of new photographs from unrelated ones, by AUC."""
    train, test = problems.photographs(folder)
    row = table(
        "related-pairs",
        "pairs",
        "input",
        "decision_function",
        "with contrasts of 0.1 to 1",
        "untrained",
        "cosine",
        n_keys=2,
    )
    for kind in "translation", "rotation":
        X = make_transformed_patches(train, 50_000, transformation=kind, random_state=0)
        true = make_transformed_patches(test, 3000, transformation=kind, random_state=1)
        x, y = np.hsplit(true, 2)
        halves = np.vstack([x, x]), np.vstack([y, np.roll(y, 1, axis=0)])
        pairs, faded = make_pairs(*halves), make_pairs(*map(_fade, halves, [0, 1]))
        labels = np.repeat([1, 0], len(true))
        whiten = make_pipeline(ContrastNormalizer(), PCA(0.99, whiten=True))
        for name, front in (
            ("whitened", PairTransformer(whiten)),
            ("raw", "passthrough"),
        ):
            trained, untrained = (
                make_pipeline(front, RelationalAutoencoder(random_state=0, **s)).fit(X)
                for s in ({}, {"max_iter": 0, "pretrain_steps": 0})
            )
            seen = np.hsplit(trained[:-1].transform(pairs), 2)
            a, b = (normalize(h - h.mean(axis=1, keepdims=True)) for h in seen)
            scores = (
                trained.decision_function(pairs),
                trained.decision_function(faded),
                untrained.decision_function(pairs),
                np.sum(a * b, axis=1),
            )
            row(kind, name, *(f"{roc_auc_score(labels, s):.3f}" for s in scores))


def _fade(images: np.ndarray, seed: int) -> np.ndarray:
    contrast = 10 ** np.random.default_rng(seed).uniform(-1, 0, (len(images), 1))
    brightness = images.mean(axis=1, keepdims=True)
    return brightness + contrast * (images - brightness)


if __name__ == "__main__":
    run_parts(__doc__, dots, related)
