"""Real tables as they come: the gated classifiers beside boosting and other rivals.

Each result is kept under --cache, so a stopped run goes on from there. The chart goes
to that folder too.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import skgated

from .frames import splits
from .metrics import judge
from .report import header, make_parser, print_machine, row
from .rivals.tabular import RIVALS, boosting
from .search import remember

OURS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "default": lambda X: skgated.GatedSoftmaxClassifier(random_state=0),
    "16 bins": lambda X: skgated.GatedSoftmaxClassifier(n_bins=16, random_state=0),
    "CV": lambda X: skgated.GatedSoftmaxClassifierCV(random_state=0),
}
MODELS = OURS | RIVALS
# CatBoost is very slow on so many classes and categorical columns together.
SKIPPED = {("soybean", "CatBoost")}
# Added before a ratio is taken, so that nearly solved tables do not dominate.
FLOORS = {"error": 0.3, "log_loss": 0.01}


def cpu_seconds(model: Any, X: Any, y: Any) -> float:
    """Fit, and return the processor time, which other programs hardly affect."""
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def measure(name: str, X: Any, X_test: Any, y: Any, y_test: Any) -> dict[str, float]:
    """Fit a model on one thread, right after boosting, which is the unit of time."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = MODELS[name](X)
        with threadpool_limits(1):
            unit = cpu_seconds(boosting(X), X, y)
            caught.clear()
            seconds = cpu_seconds(model, X, y)
            quality = judge(model.predict_proba(X_test), y_test)
    times = {"seconds": seconds, "time": seconds / unit}
    return quality._asdict() | times | {"warnings": len(caught)}


def collect(folder: Path, names: list[str], cache: Path) -> pd.DataFrame:
    """Return the results by table, with a column for each figure and model."""
    results = {}
    for position, (table, *split) in enumerate(splits(folder)):
        if position == 0:  # Importing and compiling are not part of the time.
            for make in OURS["default"], boosting:
                make(split[0]).fit(split[0][:200], split[2][:200])
        for name in (name for name in names if (table, name) not in SKIPPED):
            work = partial(measure, name, *split)
            results[table, name] = remember(cache / table / f"{name}.json", work)
    return pd.DataFrame(results).T.unstack()


def ratios(results: pd.DataFrame, figure: str) -> pd.DataFrame:
    """Return a figure of each model over that of boosting, by table."""
    if figure == "time":
        return results[figure]
    values = results[figure] + FLOORS[figure]
    return values.div(values["boosting"], axis=0)


def geometric_mean(values: Any) -> Any:
    """Average ratios over the tables."""
    return np.exp(np.log(values).mean())


def print_summary(results: pd.DataFrame, names: list[str]) -> None:
    """Print mean ratios. Every other table, from the first, served to tune defaults."""
    header("model", "all tables", "tuning half", "other half", "time", "warnings")
    for name in names:
        error, loss = (ratios(results, figure)[name] for figure in FLOORS)
        cells = [
            f"{geometric_mean(error[part]):.2f} / {geometric_mean(loss[part]):.2f}"
            for part in (slice(None), slice(0, None, 2), slice(1, None, 2))
        ]
        cost = geometric_mean(results["time"][name])
        row(name, *cells, f"{cost:.2g}", int(results["warnings"][name].sum()))


def print_tables(results: pd.DataFrame, names: list[str]) -> None:
    """Print each table's error and log loss."""
    header("table", *names)
    for table, line in results.iterrows():
        cells = (f"{line.error[n]:.2f} / {line.log_loss[n]:.3f}" for n in names)
        row(table, *(cell.replace("nan / nan", "") for cell in cells))


def draw(results: pd.DataFrame, names: list[str], path: Path) -> None:
    """Draw every table's ratio to boosting as a dot, and their mean as a bar."""
    figure, axes = plt.subplots(
        1, 3, figsize=(10, 4), sharey=True, layout="constrained"
    )
    labels = [f"skgated, {name}" if name in OURS else name for name in names]
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(results))
    panels = {
        "error": ("error", [0.5, 1, 2, 4]),
        "log_loss": ("log loss", [0.25, 0.5, 1, 2, 4]),
        "time": ("time to fit", [0.01, 0.1, 1, 10, 100, 1000]),
    }
    for ax, (column, (title, ticks)) in zip(axes, panels.items(), strict=True):
        limits = ticks[0] / 1.3, ticks[-1] * 1.3
        for i, name in enumerate(names):
            values = ratios(results, column)[name]
            color = "tab:blue" if name in OURS else "tab:gray"
            ax.scatter(values.clip(*limits), i + jitter, 9, color, alpha=0.5, lw=0)
            ax.vlines(geometric_mean(values), i - 0.4, i + 0.4, color, lw=3)
        ax.axvline(1, color="black", lw=0.5)
        ax.set(xscale="log", xlabel=f"{title} over boosting's")
        ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        ax.minorticks_off()
    axes[0].set_yticks(range(len(names)), labels)
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    parser = make_parser(__doc__, list(MODELS))
    parser.add_argument("--cache", type=Path, default=Path("build/boosting"))
    arguments = parser.parse_args()
    print_machine()
    chosen = [name for name in MODELS if name in (*arguments.parts, "boosting")]
    found = collect(arguments.data, chosen, arguments.cache)
    print_summary(found, chosen)
    print_tables(found, chosen)
    draw(found, chosen, arguments.cache / "tables.png")
