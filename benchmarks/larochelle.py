"""The table of "Gated Softmax Classification", blind to the layout of the pixels.

Finished searches and fits are kept under --cache, so a stopped run goes on from there.
"""

import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit

from skgated import GatedSoftmaxClassifier, GatedSoftmaxClassifierCV

from . import problems
from .metrics import judge
from .report import make_parser, table, timed
from .rivals import mlp
from .rivals.svc import RbfSVC
from .search import as_grid, choose, remember

MODELS = "factored", "unfactored", "SVC", "MLP", "CV"
SHOWN = "n_hidden", "n_factors", "alpha", "corruption_level"


def settings(K: int, F: int | None, alpha: float, masking: float, **more: Any) -> dict:
    """Spell out one candidate."""
    sizes = {"n_hidden": K, "n_factors": F}
    return {**sizes, "alpha": alpha, "corruption_level": masking, **more}


def candidates(name: str) -> tuple[list[dict], list[dict]]:
    """Return short lists of factored and of unfactored settings for a problem."""
    if name == "rectangles":
        short = partial(settings, pretrain_steps=250)
        return (
            [
                short(K, K, a, 0.8, max_iter=200)
                for K in (100, 400)
                for a in (1e-3, 3e-3)
            ],
            [short(100, None, 1e-3, 0.8, learning_rate_init=r) for r in (0.002, 0.004)]
            + [short(100, None, 1e-4, 0.6)],
        )
    if name == "convex":
        long = partial(settings, pretrain_steps=3000)
        return (
            [
                long(100, 100, 1e-4, 0.1),
                long(200, 200, 1e-4, 0.1),
                long(100, 200, 3e-4, 0.2),
            ],
            [settings(100, None, 1e-3, 0.1, pretrain_steps=n) for n in (300, 1500)],
        )
    if name.startswith("mnist"):
        long = partial(settings, max_iter=60)
        return (
            [
                long(200, 200, 1e-4, 0.55),
                long(300, 300, 5e-5, 0.55),
                long(100, 300, 1e-4, 0.65),
            ],
            [settings(50, None, 1e-4, 0.55), settings(50, None, 1e-3, 0.3)],
        )
    ink = partial(settings, visible="bernoulli")
    return (
        [
            ink(200, 200, 1e-4, 0.4),
            settings(200, 200, 1e-4, 0.5),
            settings(100, 300, 3e-4, 0.4),
        ],
        [ink(50, None, 3e-4, 0.4), settings(50, None, 1e-3, 0.5)],
    )


def averaged(name: str) -> GatedSoftmaxClassifierCV:
    """Return the classifier that averages its fold models, with a problem's grid."""
    cv: Any = 10
    if name == "rectangles":
        full = partial(settings, 100, None, 1e-3, 0.8, pretrain_steps=250)
        grid = [full(), full(generative_weight=0.3)]
    elif name == "convex":
        grid = [settings(100, 100, 1e-4, 0.1, pretrain_steps=3000)]
    elif name == "mnist-basic":  # More training rows gain more here than more models.
        cv = StratifiedShuffleSplit(4, test_size=400, random_state=0)
        grid = [
            settings(100, 400, 3e-5, 0.55, max_iter=60),
            settings(200, 200, 3e-5, 0.55, max_iter=60, average=True),
        ]
    else:
        cv, grid = 5, candidates(name)[0][:1]
    return GatedSoftmaxClassifierCV(param_grid=as_grid(grid), cv=cv, random_state=0)


def final(model: Any, problem: problems.Problem) -> list[float]:
    """Fit on training and validation rows; return the test quality and the seconds."""
    X, y, X_test, y_test, _ = problem
    fitting = timed(model.fit, X, y)[1]
    if not hasattr(model, "predict_proba"):
        accuracy, predicting = timed(model.score, X_test, y_test)
        return [100 * (1 - accuracy), np.nan, np.nan, fitting, predicting]
    proba, predicting = timed(model.predict_proba, X_test)
    return [*judge(proba, y_test), fitting, predicting]


def summarize(runs: list) -> tuple[str, ...]:
    """Return the cells for the mean of a model's runs."""
    error, loss, calibration, fitting, predicting = np.mean(runs, axis=0)
    spread = f" ± {np.std(runs, axis=0, ddof=1)[0]:.2f}" if len(runs) > 1 else ""
    figures = (
        f"{error:.2f}{spread}",
        f"{loss:.3f}".replace("nan", ""),
        f"{calibration:.1f}".replace("nan", ""),
    )
    return *figures, f"{fitting:.0f}", f"{predicting:.1f}"


def run(folder: Path, name: str, store: Path, labels: list[str]) -> Iterator[tuple]:
    """Yield a problem's row for each of some models."""
    load = cache(lambda: problems.larochelle(folder, name))
    factored, unfactored = candidates(name)
    kernels = [{"C": 10, "sharpness": s} for s in (1, 2, 4, 8)]
    entries = {
        "factored": (GatedSoftmaxClassifier(random_state=0), factored, 3),
        "unfactored": (GatedSoftmaxClassifier(random_state=0), unfactored, 3),
        "SVC": (RbfSVC(), [*kernels, {"C": 2, "sharpness": 3}], 1),
        "MLP": (mlp.make_mlp(len(load().y)), mlp.CANDIDATES, 1),
    }
    for label, (model, options, n_seeds) in entries.items():
        if label not in labels:
            continue
        place = store / name / label
        best, _ = remember(
            place / "search.json", partial(choose, model, options, load())
        )
        runs = []
        for seed in range(n_seeds):
            chosen = clone(model).set_params(
                **best, **({"random_state": seed} if seed else {})
            )
            runs.append(
                remember(place / f"{seed}.json", partial(final, chosen, load()))
            )
        shown = [str(best[key]) for key in SHOWN if key in best]
        yield name, label, *summarize(runs), ", ".join(shown) if n_seeds > 1 else ""
    if "CV" in labels:
        work = partial(final, averaged(name), load())
        yield name, "CV", *summarize([remember(store / name / "CV" / "0.json", work)])


if __name__ == "__main__":
    parser = make_parser(__doc__, problems.LAROCHELLE)
    parser.add_argument("--cache", type=Path, default=Path("build/larochelle"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    row = table(
        "larochelle",
        *("problem", "model", "test error %", "log loss"),
        *("calibration %", "fit s", "predict s", "K, F, λ, dropout"),
        n_keys=2,
    )
    for part in arguments.parts:
        for cells in run(arguments.data, part, arguments.cache, arguments.models):
            row(*cells)
