"""The disparity of real stereo patches, read from mapping units."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2gray
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from skgated import RelationalAutoencoder
from skgated.preprocessing import (
    ContrastNormalizer,
    PairTransformer,
    Whitener,
    make_pairs,
)

from .problems import Problem, load
from .readout import read_out
from .report import header, row, run_parts

SIZE, MAX_SHIFT = 11, 3
PAIRS_PER_SCENE = 6000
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


def cross_correlation(pairs: np.ndarray) -> np.ndarray:
    """Return the shift at which the overlap of the two patches correlates best."""
    x, y = pairs.reshape(-1, 2, SIZE, SIZE).swapaxes(0, 1)
    scores = []
    for shift in range(-MAX_SHIFT, MAX_SHIFT + 1):
        overlap = np.arange(max(0, shift), SIZE + min(0, shift))
        a, b = (
            p.reshape(len(p), -1) for p in (x[..., overlap], y[..., overlap - shift])
        )
        a, b = (normalize(p - p.mean(axis=1, keepdims=True)) for p in (a, b))
        scores.append(np.vecdot(a, b))
    return np.argmax(scores, axis=0) - MAX_SHIFT


def disparity(folder: Path) -> None:
    """Tell seven disparities apart, in scenes that training never saw."""
    X, y, X_test, y_test, n_val = stereo(folder)

    def after(*steps: Any, **settings: Any) -> Any:
        whiten = PairTransformer(make_pipeline(ContrastNormalizer(), *steps))
        return make_pipeline(whiten, RelationalAutoencoder(random_state=0, **settings))

    advised = Whitener(0.05), ContrastNormalizer(0.01)
    encoders = {
        "Whitener(0.05), ContrastNormalizer(0.01)": after(*advised),
        "the same, untrained": after(*advised, max_iter=0, pretrain_steps=0),
        "Whitener(0.05)": after(Whitener(0.05)),
        "PCA(0.99, whiten=True)": after(PCA(0.99, whiten=True)),
        "PCA(0.999, whiten=True)": after(PCA(0.999, whiten=True)),
        "nothing": after(),
    }
    header("after ContrastNormalizer()", "validation %", "test %")
    for name, encoder in encoders.items():
        H, H_test = encoder.fit(X[:-n_val]).transform(X), encoder.transform(X_test)
        result = read_out(H, y, H_test, y_test, n_val, (0.1, 1, 10), 300)
        row(name, f"{result.validation:.1f}", f"{result.test:.1f}")
    parts = (X[-n_val:], y[-n_val:]), (X_test, y_test)
    scores = (100 * np.mean(cross_correlation(pairs) == true) for pairs, true in parts)
    row("normalised cross-correlation", *(f"{score:.1f}" for score in scores))


if __name__ == "__main__":
    run_parts(__doc__, disparity)
