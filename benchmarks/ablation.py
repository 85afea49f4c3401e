"""What each part of the classifier's training is worth, on the validation rows."""

from pathlib import Path

from skgated import GatedSoftmaxClassifier

from . import problems
from .metrics import judge
from .report import run_parts, table, timed

VARIANTS = {
    "K = F = 100, otherwise defaults": {},
    "no pre-training": {"pretrain_steps": 0},
    "3,000 steps of pre-training": {"pretrain_steps": 3000},
    "hybrid objective instead of pre-training": {
        "pretrain_steps": 0,
        "generative_weight": 0.1,
    },
    "hybrid objective after pre-training": {"generative_weight": 0.1},
    "no masking": {"corruption": None},
    "unfactored, K = 50": {"n_factors": None, "n_hidden": 50},
    "40 iterations of conjugate gradients": {
        "solver": "cg",
        "max_iter": 40,
        "tol": None,
    },
}


def ablation(folder: Path) -> None:
    """Print the error in per cent, the log loss and the seconds of each variant."""
    names = "rectangles", "convex", "mnist-basic"
    tasks = [problems.larochelle(folder, name) for name in names]
    row = table("ablation", "variant", *names)
    for label, settings in VARIANTS.items():
        cells = []
        for X, y, _, _, n_val in tasks:
            model = GatedSoftmaxClassifier(100, random_state=0).set_params(**settings)
            seconds = timed(model.fit, X[:-n_val], y[:-n_val])[1]
            error, loss, _ = judge(model.predict_proba(X[-n_val:]), y[-n_val:])
            cells.append(f"{error:.1f} / {loss:.2f} / {seconds:.0f}")
        row(label, *cells)


if __name__ == "__main__":
    run_parts(__doc__, ablation)
