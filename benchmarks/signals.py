"""Signal problems of the UCR and UEA archives, beside ROCKET and its successors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skgated import ConvolutionalGatedSoftmaxClassifier
from skgated.feature_extraction import PatchEncoder

from .problems import load
from .report import run_parts, table, timed


def compare(folder: Path, make_models: Any) -> None:
    """Print each model's accuracy and seconds to fit, on the official splits."""
    published = pd.read_csv(folder / "signals/published_accuracy.csv", index_col=0)
    results = {}
    for problem in published.index:
        data = load(folder / "signals", problem)
        for name, model in make_models(data["X_train"]):
            _, seconds = timed(model.fit, data["X_train"], data["y_train"])
            accuracy = model.score(data["X_test"], data["y_test"])
            results[problem, name] = {"accuracy": accuracy, "seconds": seconds}
    accuracy, seconds = (
        v.unstack(sort=False) for _, v in pd.DataFrame(results).iterrows()
    )
    accuracy = 100 * accuracy.join(published[["ROCKET", "HIVE-COTE 2"]])
    row = table("signals", "model", "mean accuracy %", "median seconds", "most seconds")
    for name in accuracy:
        times = seconds[name].agg(["median", "max"]).round(1) if name in seconds else []
        row(name, f"{accuracy[name].mean():.1f}", *times)
    row = table("signals-by-problem", "problem", *accuracy.index)
    for name in accuracy:
        row(name, *(f"{value:.1f}" for value in accuracy[name]))


def with_ridge(*steps: Any) -> Any:
    """Add the classifier that ROCKET uses."""
    ridge = RidgeClassifierCV(np.logspace(-3, 3, 10))
    return make_pipeline(*steps, StandardScaler(), ridge)


def classifier(folder: Path) -> None:
    """Fit the convolutional classifier at its defaults, and with learned filters."""
    model = ConvolutionalGatedSoftmaxClassifier(channel_axis=-1, random_state=0)
    learned = clone(model).set_params(init="random")
    compare(folder, lambda X: [("convolutional", model), ("learned filters", learned)])


def features(folder: Path) -> None:
    """Pool the default encoder's features, trained and untrained."""
    settings = {"channel_axis": -1, "dilation": "auto", "pooling": 1, "random_state": 0}

    def models(X: np.ndarray) -> Any:
        trained = PatchEncoder(**settings)
        yield "PatchEncoder", with_ridge(trained)
        untrained = clone(trained.encoder_)
        untrained[-1].set_params(max_iter=0)
        same = {"stride": trained.stride_, "pooling_stats": "mean+max", **settings}
        yield "untrained", with_ridge(PatchEncoder(untrained, **same))

    compare(folder, models)


def minirocket(folder: Path) -> None:
    """Run aeon's MiniRocket, after a fit that compiles it."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    def models(X: np.ndarray) -> Any:
        channels_first = FunctionTransformer(lambda X: X.transpose(0, 2, 1).copy())
        steps = channels_first, MiniRocket(random_state=0)
        make_pipeline(*steps).fit_transform(X[:5])
        yield "MiniRocket", with_ridge(*steps)

    compare(folder, models)


if __name__ == "__main__":
    run_parts(__doc__, classifier, features, minirocket)
