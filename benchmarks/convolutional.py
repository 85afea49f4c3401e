"""ConvolutionalGatedSoftmaxClassifier, beside a small network given the same time."""

from collections.abc import Callable
from pathlib import Path

from sklearn.base import clone

from skgated import ConvolutionalGatedSoftmaxClassifier

from . import problems
from .metrics import judge
from .report import make_parser, table, timed
from .rivals.cnn import SmallCNN
from .rivals.recipe import plan_of
from .search import choose

_EDGES = {"stride": 1, "n_regions": 1, "alpha": 1e-6, "learning_rate_init": 0.02}
_STROKES = {"n_factors": 32, "patch_size": 9, "stride": 2, "padding": 1}
_DIGITS = [{"n_hidden": 48}, {**_STROKES, "n_hidden": 96}]
_SHAPES = {"n_factors": 56, "patch_size": 17, "stride": 2, "padding": 2, "alpha": 3e-4}
_SHAPES |= {"corruption": "mask", "corruption_level": 0.15}
_WOBBLE = {"augment_shift": 1, "augment_rotation": 12}
_FLIPS = {"augment_flip": "both"}
# The candidates, the epochs of a final fit, and moves that keep an image's class.
PLANS = {
    "rectangles": ([{}, {"patch_size": 5, "n_regions": 1}], 60, _FLIPS),
    "convex": ([{**_EDGES, "patch_size": size} for size in (4, 5)], 30, _FLIPS),
    "mnist-basic": (_DIGITS, 12, _WOBBLE),
    "mnist-rot": ([{**_SHAPES, "n_hidden": 384}], 14, {"augment_rotation": 180}),
    "back-image": (_DIGITS, 12, _WOBBLE),
}


def run(folder: Path, name: str, augment: list[str], row: Callable) -> None:
    """Choose settings in fits a third as long, then fit with and without moves."""
    X, y, X_test, y_test, _ = problem = problems.larochelle(folder, name)
    candidates, n_epochs, moves = PLANS[name]
    model = ConvolutionalGatedSoftmaxClassifier(
        image_shape=(28, 28), max_iter=n_epochs // 3, random_state=0
    )
    best = choose(model, candidates, problem)[0] if candidates[1:] else candidates[0]
    print("chosen:", best)
    rate, _ = choose(SmallCNN(8), [{"rate": 0.002}, {"rate": 0.006}], problem)
    for answer in augment:
        augmentation = moves if answer == "yes" else {}
        ours = clone(model).set_params(max_iter=n_epochs, **best, **augmentation)
        seconds = timed(ours.fit, X, y)[1]
        augmentation = plan_of(ours, 1).objective.augmentation
        rival = SmallCNN(seconds, augmentation=augmentation, **rate)
        errors = (
            judge(m.predict_proba(X_test), y_test).error
            for m in (ours, rival.fit(X, y))
        )
        row(name, answer, *(f"{e:.2f}" for e in errors), f"{seconds:.0f}")


if __name__ == "__main__":
    parser, answers = make_parser(__doc__, list(PLANS)), ["no", "yes"]
    parser.add_argument("--augment", nargs="+", choices=answers, default=answers)
    arguments = parser.parse_args()
    row = table(
        "convolutional",
        "problem",
        "augmented",
        "test error %",
        "the CNN's test error %",
        "seconds",
        n_keys=2,
    )
    for part in arguments.parts:
        run(arguments.data, part, arguments.augment, row)
