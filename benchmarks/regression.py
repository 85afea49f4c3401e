"""Regression on real tables: errors, quantiles and intervals, beside seven rivals.

Each result is kept under --cache, so a stopped run goes on from there.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import skgated

from .boosting import cpu_seconds, geometric_mean
from .report import make_parser, table
from .rivals.regressors import PINBALL_LEVELS, RIVALS, boosting, predict_quantiles
from .search import remember

# The defaults were tuned on rows of the first half that are not its test rows.
TUNING_HALF = (
    *("airfoil", "ames", "california", "concrete", "crime"),
    *("diamonds", "doctor_visits", "elevators", "kin8nm", "protein"),
)
OTHER_HALF = (
    *("abalone", "bike", "car_claims", "energy", "house_sales"),
    *("naval", "pol", "power", "wine_red", "yacht"),
)
OURS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "default": lambda X: skgated.GatedRegressor(random_state=0),
    "CV": lambda X: skgated.GatedRegressorCV(random_state=0),
}
MODELS = OURS | RIVALS
# What each figure is divided by.
UNITS = {"rmse": "boosting", "pinball": "quantile boosting"}


def splits(folder: Path) -> Iterator[tuple[str, Any, Any, np.ndarray, np.ndarray]]:
    """Yield each table's name, with two thirds or 4,000 rows, and a third or 3,000."""
    for name in sorted(TUNING_HALF + OTHER_HALF):
        if not (path := folder / "regression" / f"{name}.parquet").exists():
            raise SystemExit(f"{path} is missing. See docs/results/data.md.")
        X = pd.read_parquet(path)
        y = X.pop("target").to_numpy(float)
        n_train, n_test = min(4000, len(X) * 2 // 3), min(3000, len(X) // 3)
        sizes = {"train_size": n_train, "test_size": n_test}
        yield name, *train_test_split(X, y, random_state=0, **sizes)


def judge(model: Any, X: Any, y: np.ndarray) -> dict[str, float]:
    """Return the RMSE, the pinball loss, and the coverage of two intervals."""
    quantiles = predict_quantiles(model, X, [0.025, *PINBALL_LEVELS, 0.975])
    errors, levels = y[:, None] - quantiles, np.array(PINBALL_LEVELS)
    inner = errors[:, 1:-1]
    figures = {
        "rmse": np.mean((y - np.ravel(model.predict(X))) ** 2) ** 0.5,
        "pinball": np.maximum(levels * inner, (levels - 1) * inner).mean(),
    }
    for name, (above, below) in {"80": inner.T[::2], "95": errors.T[::4]}.items():
        is_inside = np.where(np.isnan(above), np.nan, (above >= 0) & (below <= 0))
        figures[name] = 100 * is_inside.mean()
    return figures


def measure(name: str, X: Any, X_test: Any, y: Any, y_test: Any) -> dict[str, float]:
    """Fit a model on one thread, right after boosting, which is the unit of time."""
    with warnings.catch_warnings(action="ignore"):
        model = MODELS[name](X)
        with threadpool_limits(1):
            unit = cpu_seconds(boosting(X), X, y)
            time = cpu_seconds(model, X, y) / unit
            return judge(model, X_test, y_test) | {"time": time}


def collect(folder: Path, names: list[str], cache: Path) -> pd.DataFrame:
    """Return the results by table, with a column for each figure and model."""
    results = {}
    for position, (data, *split) in enumerate(splits(folder)):
        for name in names:
            if position == 0 and name in (*OURS, "boosting"):  # Compiling is not timed.
                MODELS[name](split[0]).fit(split[0][:200], split[2][:200])
            work = partial(measure, name, *split)
            results[data, name] = remember(cache / data / f"{name}.json", work)
    return pd.DataFrame(results).T.unstack()


def report(results: pd.DataFrame, names: list[str]) -> None:
    """Report the ratios to boosting and the coverages: their means, and by table."""
    rmse, pinball = (results[f].div(results[f][u], axis=0) for f, u in UNITS.items())
    halves = {"all": list(results.index), "tuning": TUNING_HALF, "other": OTHER_HALF}
    row = table(
        "regression",
        *("model", "tables", "RMSE", "pinball loss", "worst RMSE"),
        *("80 % covers", "95 % covers", "time"),
        n_keys=2,
    )
    for name in names:
        for half, tables in halves.items():
            ratios = [each.loc[list(tables), name] for each in (rmse, pinball)]
            shares = [results[c].loc[list(tables), name] for c in ("80", "95")]
            cells = [
                *(f"{geometric_mean(r):.2f} ({r.median():.2f})" for r in ratios),
                f"{ratios[0].max():.2f}",
                *(f"{s.mean():.1f} ({s.min():.1f})" for s in shares),
                f"{geometric_mean(results['time'].loc[list(tables), name]):.2g}",
            ]
            row(name, half, *(cell.replace("nan (nan)", "") for cell in cells))
    row = table("regression-by-table", "table", *results.index)
    for name in names:
        pairs = zip(rmse[name], pinball[name], strict=True)
        row(name, *(f"{a:.2f} / {b:.2f}".removesuffix(" / nan") for a, b in pairs))
    for name in (name for name in names if name in OURS):
        pairs = zip(results["80"][name], results["95"][name], strict=True)
        row(f"{name} covers", *(f"{a:.0f} / {b:.0f}" for a, b in pairs))


if __name__ == "__main__":
    parser = make_parser(__doc__, list(MODELS))
    parser.add_argument("--cache", type=Path, default=Path("build/regression"))
    arguments = parser.parse_args()
    chosen = [name for name in MODELS if name in (*arguments.parts, *UNITS.values())]
    report(collect(arguments.data, chosen, arguments.cache), chosen)
