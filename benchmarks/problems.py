"""The data of the benchmarks. `get_data` builds the folder that holds it."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.model_selection import PredefinedSplit, train_test_split

from skgated.datasets import (
    make_digit_variations,
    make_rectangles_images,
    make_shifted_dots,
)


class Problem(NamedTuple):
    """Rows to learn from, whose last `n_val` validate, and rows that only report."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    n_val: int

    @property
    def cv(self) -> PredefinedSplit:
        """The one split into training and validation rows."""
        n_train = len(self.y) - self.n_val
        return PredefinedSplit(np.repeat([-1, 0], [n_train, self.n_val]))


def load(folder: Path, name: str) -> dict[str, np.ndarray]:
    """Read one file of the data folder."""
    if not (path := folder / f"{name}.npz").is_file():
        raise SystemExit(f"{path} is missing. Run benchmarks.get_data.")
    with np.load(path) as file:
        return dict(file)


def mnist_basic(folder: Path) -> Problem:
    """Rebuild mnist-basic from the first 62,000 MNIST images, as pixels of 0 to 255."""
    data = load(folder, "mnist")
    X = np.concatenate([data["X_train"], data["X_test"]]).reshape(70_000, -1)
    X, y = X.astype(np.float32), np.concatenate([data["y_train"], data["y_test"]])
    return Problem(X[:12_000], y[:12_000], X[12_000:62_000], y[12_000:62_000], 2000)


_VARIATIONS = {  # Whether the digits are rotated, and what lies behind them.
    "mnist-rot": (True, None),
    "back-rand": (False, "random"),
    "back-image": (False, "photographs"),
    "rot-back-image": (True, "photographs"),
}
LAROCHELLE = ("rectangles", "convex", "mnist-basic", *_VARIATIONS, "rectangles-images")


def larochelle(folder: Path, name: str) -> Problem:
    """Load or rebuild a problem of the 2007 benchmark, as pixels of 0 to 1."""
    if name in ("rectangles", "convex"):
        data = load(folder, name)
        X, X_test = (data[k].reshape(-1, 784) for k in ("X_train", "X_test"))
        X, X_test = (np.divide(a, X.max(), dtype=np.float32) for a in (X, X_test))
        n_val = 200 if name == "rectangles" else 2000
        return Problem(X, data["y_train"], X_test, data["y_test"], n_val)

    photos = [photo for _, photo in sorted(load(folder, "photos").items())]
    if name == "rectangles-images":
        X, y = make_rectangles_images(photos, 62_000, random_state=0)
    else:
        X, y, X_test, y_test, _ = mnist_basic(folder)
        X, y = np.vstack([X, X_test]) / np.float32(255), np.concatenate([y, y_test])
    if name in _VARIATIONS:
        rotate, behind = _VARIATIONS[name]
        X = make_digit_variations(
            X.reshape(-1, 28, 28),
            rotate=rotate,
            background=photos if behind == "photographs" else behind,
            random_state=0,
        )
    return Problem(X[:12_000], y[:12_000], X[12_000:], y[12_000:], 2000)


def digits() -> Problem:
    """Split scikit-learn's digits in two halves."""
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=0.5, random_state=0, stratify=y
    )
    return Problem(X, y, X_test, y_test, 300)


def dots(n_pairs: int, max_shift: int) -> Problem:
    """Make pairs of 13 × 13 dots, labelled by their shift."""
    pairs, shifts = make_shifted_dots(
        n_pairs + 5000, max_shift=max_shift, return_transformation=True, random_state=0
    )
    y = (shifts + max_shift) @ [2 * max_shift + 1, 1]
    return Problem(pairs[5000:], y[5000:], pairs[:5000], y[:5000], 1000)


def cifar10(folder: Path) -> Problem:
    """Load CIFAR-10 as stacks of bytes."""
    data = load(folder, "cifar10")
    return Problem(
        data["X_train"], data["y_train"], data["X_test"], data["y_test"], 10_000
    )


def photographs(folder: Path) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return grey photographs to learn from, and the last 30 % to test on."""
    photos = [photo for _, photo in sorted(load(folder, "photos").items())]
    n_train = round(0.7 * len(photos))
    return photos[:n_train], photos[n_train:]


def moving_photographs(folder: Path) -> Problem:
    """Make videos of eight kinds of motion. The test set's photographs are new."""
    train, test = photographs(folder)
    rng = np.random.default_rng(0)
    parts = []
    for photos, n_videos in (train[:-3], 800), (train[-3:], 200), (test, 800):
        kinds = np.arange(n_videos) % 8
        chosen = rng.integers(len(photos), size=n_videos)
        videos = [_film(photos[i], k, rng) for i, k in zip(chosen, kinds, strict=True)]
        parts.append((videos, kinds))
    (X, y), (X_val, y_val), (X_test, y_test) = parts
    return Problem(X + X_val, np.concatenate([y, y_val]), X_test, y_test, len(y_val))


def _film(photo: np.ndarray, kind: int, rng: np.random.Generator) -> np.ndarray:
    """Film 10 frames of 48 × 48: panning four ways, turning two, zooming in or out.

    The frame's edge moves by 0.5 to 2.5 pixels a frame, whatever the kind.
    """
    speed = rng.uniform(0.5, 2.5)
    pan = speed * [1, -1, 1j, -1j, 0, 0, 0, 0][kind]
    warp = speed / 24 * [0, 0, 0, 0, 1j, -1j, 1, -1][kind]
    centre = complex(*(rng.uniform(60, size - 60) for size in photo.shape))
    axis, times = np.arange(48) - 23.5, np.arange(10)[:, None, None] - 4.5
    points = centre + times * pan + np.exp(times * warp) * (axis[:, None] + 1j * axis)
    return ndimage.map_coordinates(photo, [points.real, points.imag], order=1)


def actions(folder: Path) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return real clips, the action in each, and the person."""
    data = load(folder, "actions")
    return np.split(data["frames"], data["offsets"][1:-1]), data["y"], data["person"]


def kth(folder: Path) -> Problem:
    """List the KTH videos under a folder, in the official split by subject."""
    subjects = [
        range(11, 19),
        (1, 4, 19, 20, 21, 23, 24, 25),
        (2, 3, 5, 6, 7, 8, 9, 10, 22),
    ]
    named = [
        (path, int(match[1]), match[2])
        for path in sorted(folder.rglob("*.avi"))
        if (match := re.match(r"person(\d+)_([a-z]+)_", path.name))
    ]
    train, val, test = ([(p, a) for p, s, a in named if s in part] for part in subjects)
    if not (train and val and test):
        raise SystemExit(
            f"{folder} must hold KTH videos of all three parts of the split, named "
            "like person01_boxing_d1_uncomp.avi."
        )
    (X, y), (X_test, y_test) = zip(*train, *val, strict=True), zip(*test, strict=True)
    return Problem(list(X), np.array(y), list(X_test), np.array(y_test), len(val))
