"""The disparity of real stereo patches, read from mapping units."""

from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.stats import pearsonr
from skimage.color import rgb2gray
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, normalize

from skgated import RelationalAutoencoder
from skgated.preprocessing import (
    ContrastNormalizer,
    PairTransformer,
    Whitener,
    make_pairs,
)

from .problems import Problem, load
from .readout import read_out
from .report import run_parts, table

SIZE, MAX_SHIFT = 11, 3
PAIRS_PER_SCENE = 6000
WIDTHS = 1.8, 2.5, 3.5
TRAINING = "aloe", "art", "books", "cones", "piano", "tsukuba"
VALIDATION = "dolls", "teddy"
TEST = "moebius", "recycle", "reindeer", "venus"


def stereo(folder: Path) -> Problem:
    """Cut grey patches that lie from -3 to 3 pixels off their true match."""
    rng = np.random.default_rng(0)
    scenes = (*TRAINING, *VALIDATION, *TEST)
    parts = [_cut(load(folder / "stereo", name), rng) for name in scenes]
    X, y = map(np.concatenate, zip(*parts, strict=True))
    n_test, n_val = (PAIRS_PER_SCENE * len(part) for part in (TEST, VALIDATION))
    return Problem(X[:-n_test], y[:-n_test], X[-n_test:], y[-n_test:], n_val)


def _cut(scene: dict[str, np.ndarray], rng: Any) -> tuple[np.ndarray, np.ndarray]:
    left, right = (
        sliding_window_view(rgb2gray(scene[side]).astype(np.float32), (SIZE, SIZE))
        for side in ("left", "right")
    )
    disparity = scene["disparity"][SIZE // 2 : -(SIZE // 2), SIZE // 2 : -(SIZE // 2)]
    match = np.arange(left.shape[1]) - np.round(disparity)
    is_inside = (match >= MAX_SHIFT) & (match < left.shape[1] - MAX_SHIFT)
    rows, columns = rng.choice(np.argwhere(is_inside), PAIRS_PER_SCENE, replace=False).T
    shifts = rng.integers(-MAX_SHIFT, MAX_SHIFT + 1, PAIRS_PER_SCENE)
    moved = match[rows, columns].astype(int) + shifts
    return make_pairs(left[rows, columns], right[rows, moved]), shifts


def window(width: float) -> np.ndarray:
    """Return Gaussian weights that favour the centre, whose disparity is the label."""
    along = np.exp(-0.5 * ((np.arange(SIZE) - SIZE // 2) / width) ** 2)
    return np.outer(along, along).astype(np.float32)


def cross_correlation(pairs: np.ndarray, width: float) -> np.ndarray:
    """Return the shift at which the overlap of the two patches correlates best."""
    x, y = pairs.reshape(-1, 2, SIZE, SIZE).swapaxes(0, 1)
    scores = []
    for shift in range(-MAX_SHIFT, MAX_SHIFT + 1):
        overlap = np.arange(max(0, shift), SIZE + min(0, shift))
        weights = window(width)[:, overlap].ravel()
        parts = [
            p.reshape(len(p), -1) for p in (x[..., overlap], y[..., overlap - shift])
        ]
        centred = [p - (p @ weights)[:, None] / weights.sum() for p in parts]
        scores.append(np.vecdot(*(normalize(p * np.sqrt(weights)) for p in centred)))
    return np.argmax(scores, axis=0) - MAX_SHIFT


def disparity(folder: Path) -> None:
    """Tell seven disparities apart, in scenes that training never saw."""
    X, y, X_test, y_test, n_val = stereo(folder)

    def units(*steps: Any, **settings: Any) -> tuple[float, float]:
        whiten = PairTransformer(make_pipeline(ContrastNormalizer(), *steps))
        model = RelationalAutoencoder(random_state=0, **settings)
        encoder = make_pipeline(whiten, model).fit(X[:-n_val])
        H, H_test = encoder.transform(X), encoder.transform(X_test)
        return read_out(H, y, H_test, y_test, n_val, (0.1, 1, 10), 300)[:2]

    def correlation(width: float) -> tuple[float, ...]:
        parts = (X[-n_val:], y[-n_val:]), (X_test, y_test)
        return tuple(100 * np.mean(cross_correlation(a, width) == b) for a, b in parts)

    def fade(width: float) -> Any:
        return FunctionTransformer(partial(np.multiply, window(width).ravel()))

    white, again = Whitener(0.05), ContrastNormalizer(0.01)
    candidates = {
        "Whitener(0.05), ContrastNormalizer(0.01)": [units(white, again)],
        "the same, untrained": [units(white, again, max_iter=0, pretrain_steps=0)],
        "the same, trained, with a window": [
            units(white, fade(w), again) for w in WIDTHS
        ],
        "Whitener(0.05)": [units(white)],
        "PCA(0.99, whiten=True)": [units(PCA(0.99, whiten=True))],
        "PCA(0.999, whiten=True)": [units(PCA(0.999, whiten=True))],
        "nothing": [units()],
        "normalised cross-correlation": [correlation(np.inf)],
        "the same, with a window": [correlation(width) for width in WIDTHS],
    }
    row = table("stereo", "method", "validation %", "test %")
    for name, results in candidates.items():
        row(name, *(f"{accuracy:.1f}" for accuracy in max(results, key=itemgetter(0))))


def matching(folder: Path) -> None:
    """Tell true matches from near misses and from unrelated patches, by AUC."""
    X, y, X_test, y_test, n_val = stereo(folder)
    X, y = X[:-n_val], y[:-n_val]
    true, near = X_test[y_test == 0], X_test[abs(y_test) >= 2]
    left, right = np.hsplit(true, 2)
    unrelated = make_pairs(left, np.random.default_rng(0).permutation(right))

    steps = ContrastNormalizer(), Whitener(0.05), ContrastNormalizer(0.01)
    whiten = PairTransformer(make_pipeline(*steps))
    encoder = make_pipeline(whiten, RelationalAutoencoder(random_state=0))
    readout = StandardScaler(), LogisticRegression(max_iter=1000)
    is_clear = abs(y) != 1
    labelled = make_pipeline(clone(encoder), *readout).fit(
        X[is_clear], y[is_clear] == 0
    )
    unlabelled = encoder.fit(X[y == 0])

    def correlation(pairs: np.ndarray) -> np.ndarray:
        return pearsonr(*np.hsplit(pairs, 2), axis=1).statistic

    scores = {
        "logistic regression on the units": labelled.decision_function,
        "the autoencoder's decision_function": unlabelled.decision_function,
        "normalised cross-correlation": correlation,
        "the same, whitened": lambda pairs: correlation(whiten.transform(pairs)),
    }
    row = table("matching", "score", "2 or 3 pixels off", "unrelated")
    for name, score in scores.items():
        aucs = (
            roc_auc_score(
                np.r_[[1] * len(true), [0] * len(wrong)], score(np.r_[true, wrong])
            )
            for wrong in (near, unrelated)
        )
        row(name, *(f"{auc:.3f}" for auc in aucs))


if __name__ == "__main__":
    run_parts(__doc__, disparity, matching)
