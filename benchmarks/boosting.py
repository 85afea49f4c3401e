"""Real tables as they come: the gated classifiers beside boosting and other rivals.

Each result is kept under --cache, so a stopped run goes on from there.
"""

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import skgated

from .frames import splits
from .metrics import judge
from .report import make_parser, table
from .rivals.tabular import RIVALS, boosting
from .search import remember

OURS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "default": lambda X: skgated.GatedSoftmaxClassifier(random_state=0),
    "no bins": lambda X: skgated.GatedSoftmaxClassifier(n_bins=None, random_state=0),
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
    with warnings.catch_warnings(action="ignore"):
        model = MODELS[name](X)
        with threadpool_limits(1):
            unit = cpu_seconds(boosting(X), X, y)
            seconds = cpu_seconds(model, X, y)
            quality = judge(model.predict_proba(X_test), y_test)
    times = {"seconds": seconds, "time": seconds / unit}
    return quality._asdict() | times


def collect(folder: Path, names: list[str], cache: Path) -> pd.DataFrame:
    """Return the results by table, with a column for each figure and model."""
    results = {}
    for position, (data, *split) in enumerate(splits(folder)):
        if position == 0:  # Importing and compiling are not part of the time.
            for make in OURS["default"], boosting:
                make(split[0]).fit(split[0][:200], split[2][:200])
        for name in (name for name in names if (data, name) not in SKIPPED):
            work = partial(measure, name, *split)
            results[data, name] = remember(cache / data / f"{name}.json", work)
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


def report(results: pd.DataFrame, names: list[str]) -> None:
    """Report mean ratios, and each table's error and log loss.

    Every other table, from the first, served to tune the defaults.
    """
    row = table("tables", "model", "all tables", "tuning half", "other half", "time")
    for name in names:
        error, loss = (ratios(results, figure)[name] for figure in FLOORS)
        cells = [
            f"{geometric_mean(error[part]):.2f} / {geometric_mean(loss[part]):.2f}"
            for part in (slice(None), slice(0, None, 2), slice(1, None, 2))
        ]
        row(name, *cells, f"{geometric_mean(results['time'][name]):.2g}")
    row = table("tables-by-table", "table", *results.index)
    for name in names:
        pairs = zip(results["error"][name], results["log_loss"][name], strict=True)
        row(name, *(f"{a:.2f} / {b:.3f}".replace("nan / nan", "") for a, b in pairs))


if __name__ == "__main__":
    parser = make_parser(__doc__, list(MODELS))
    parser.add_argument("--cache", type=Path, default=Path("build/boosting"))
    arguments = parser.parse_args()
    chosen = [name for name in MODELS if name in (*arguments.parts, "boosting")]
    report(collect(arguments.data, chosen, arguments.cache), chosen)
