"""The manual's charts, drawn from the recorded figures."""

from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from .records import Record

OURS, RIVAL, PAPER = "tab:blue", "tab:gray", "tab:orange"
# Test errors in per cent, as the papers report them. The classifier's is that of its
# better form. Our other problems are look-alikes, and cannot be set beside these.
CLASSIFIER_PAPER = {"rectangles": 0.56, "mnist-basic": 3.70, "convex": 17.08}
AUTOENCODER_PAPER = {"225/225/0": 35.5, "900/225/0": 34.6, "576/144/81": 32.3}
_OUR_TABLE_MODELS = {
    "default": "skgated",
    "no bins": "skgated, no bins",
    "CV": "skgated CV",
}
_OUR_SIGNAL_MODELS = {
    "convolutional": "skgated, convolutional",
    "learned filters": "skgated, learned filters",
    "PatchEncoder": "skgated, PatchEncoder",
    "untrained": "PatchEncoder, untrained",
}
# Other labels would be in the way of these.
_LABELLED_LEFT = "no bins", "default", "MiniRocket", "quantile boosting"


def _number(cell: str) -> float:
    """Return the first figure of a cell such as "1.57 ± 0.16"."""
    return float(cell.split()[0])


def _points(ax: Any, points: dict[str, tuple[float, float]], ours: dict) -> None:
    """Draw labelled points over a logarithmic time axis."""
    for name, point in points.items():
        color, is_left = OURS if name in ours else RIVAL, name in _LABELLED_LEFT
        ax.scatter(*point, color=color, zorder=2)
        ax.annotate(
            ours.get(name, name),
            point,
            (-6 if is_left else 6, 0),
            textcoords="offset points",
            ha="right" if is_left else "left",
            va="center",
            color=color,
            fontsize=9,
        )
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.spines[["top", "right"]].set_visible(False)


def accuracy_and_time() -> Any:
    """Draw error against time to fit, on the tables and on the signals."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    tables = {r[0]: (_number(r[4]), _number(r[1])) for r in Record.load("tables").rows}
    _points(left, tables, _OUR_TABLE_MODELS)
    left.set(title="34 real tables", xlim=(0.015, 300))
    left.set(xlabel="time to fit, over boosting's", ylabel="error over boosting's")
    rows = Record.load("signals").rows
    signals = {r[0]: (_number(r[2]), 100 - _number(r[1])) for r in rows if r[2]}
    _points(right, signals, _OUR_SIGNAL_MODELS)
    right.set(title="21 signal problems", xlim=(0.08, 60))
    right.set(xlabel="median seconds to fit", ylabel="mean test error %")
    return figure


def regression() -> Any:
    """Draw the regressors' RMSE and pinball loss against their time to fit."""
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    rows = [row for row in Record.load("regression").rows if row[1] == "all"]
    for ax, column, name in zip(axes, (2, 3), ("RMSE", "pinball loss"), strict=True):
        points = {r[0]: (float(r[-1]), _number(r[column])) for r in rows if r[column]}
        _points(ax, points, _OUR_TABLE_MODELS)
        ax.set(xlabel="time to fit, over boosting's", ylabel=f"{name} over boosting's")
        ax.set(title="20 regression tables", xlim=(0.05, 900))
    return figure


def _bars(ax: Any, names: list[str], series: dict[str, tuple[str, list]]) -> None:
    width = 0.8 / len(series)
    for i, (label, (color, errors)) in enumerate(series.items()):
        positions = np.arange(len(names)) - 0.4 + (i + 0.5) * width
        bars = ax.bar(positions, errors, width, color=color, label=label)
        ax.bar_label(bars, fmt="{:.3g}", fontsize=8)
    ax.set_xticks(range(len(names)), names)
    ax.set_ylabel("test error %")
    ax.margins(y=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, loc="upper left")


def beside_the_papers() -> Any:
    """Draw our test errors beside those that the two papers report."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    errors = {(r[0], r[1]): _number(r[2]) for r in Record.load("larochelle").rows}

    def best(*models: str) -> list[float]:
        return [min(errors[p, m] for m in models) for p in CLASSIFIER_PAPER]

    series = {
        "the paper, better form": (PAPER, list(CLASSIFIER_PAPER.values())),
        "skgated, better form": (OURS, best("factored", "unfactored")),
        "skgated, average of models": ("lightskyblue", best("CV")),
        "tuned SVC": (RIVAL, best("SVC")),
    }
    _bars(left, list(CLASSIFIER_PAPER), series)
    left.set_title("Gated softmax classifier")
    accuracy = {r[0]: _number(r[2]) for r in Record.load("cifar10-paper").rows}
    series = {
        "the paper": (PAPER, list(AUTOENCODER_PAPER.values())),
        "skgated": (OURS, [100 - accuracy[name] for name in AUTOENCODER_PAPER]),
    }
    _bars(right, list(AUTOENCODER_PAPER), series)
    right.set(title="Mean-covariance autoencoder on CIFAR-10")
    right.set_xlabel("filters / covariance units / mean units")
    return figure


def draw_all(folder: Path) -> None:
    """Save every chart."""
    accuracy_and_time().savefig(folder / "accuracy-and-time.png", dpi=100)
    regression().savefig(folder / "regression.png", dpi=100)
    beside_the_papers().savefig(folder / "beside-the-papers.png", dpi=100)
