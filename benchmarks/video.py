"""Bags of warps: generated motion, real actions, and KTH if it is at hand."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import RelationalAutoencoder
from skgated.feature_extraction import BagOfWarps
from skgated.preprocessing import ContrastNormalizer, PairTransformer

from . import problems
from .readout import read_out
from .report import make_parser, table
from .rivals.frame_difference import frame_difference


def encoders(n_hidden: int) -> dict[str, Any]:
    """Return the relational encoder and its two baselines."""

    def relational(**settings: Any) -> Any:
        whiten = make_pipeline(ContrastNormalizer(), PCA(0.97, whiten=True))
        autoencoder = RelationalAutoencoder(n_hidden, **settings)
        return make_pipeline(PairTransformer(whiten), autoencoder)

    return {
        "relational autoencoder": relational(),
        "untrained weights": relational(max_iter=0, pretrain_steps=0),
        "frame difference": frame_difference(),
    }


def compare(
    title: str, problem: problems.Problem, n_hidden: int, **settings: Any
) -> None:
    """Print each encoder's accuracy on a problem with a fixed split."""
    X, y, X_test, y_test, n_val = problem
    row = table(title, "encoder", "test accuracy %")
    for name, encoder in encoders(n_hidden).items():
        bag = BagOfWarps(encoder, random_state=0, **settings)
        bag.fit(X[:-n_val])
        result = read_out(bag.transform(X), y, bag.transform(X_test), y_test, n_val)
        row(name, f"{result.test:.1f}")


def generated(folder: Path) -> None:
    """Tell eight kinds of motion apart, in photographs that training never saw."""
    compare("motion", problems.moving_photographs(folder), 100, keypoints="dense")


def actions(folder: Path) -> None:
    """Recognise the actions of a person left out. Too few clips to tune anything on."""
    X, y, person = problems.actions(folder)
    row = table("actions", "encoder", "clips right", "95 % interval")
    for name, encoder in encoders(100).items():
        bag = BagOfWarps(encoder, max_patches=30_000, random_state=0)
        model = make_pipeline(bag, StandardScaler(), LogisticRegression())
        predicted = cross_val_predict(model, X, y, groups=person, cv=LeaveOneGroupOut())
        right = int(np.sum(predicted == y))
        low, high = binomtest(right, len(y)).proportion_ci()
        row(name, f"{right} of {len(y)}", f"{100 * low:.0f} to {100 * high:.0f} %")


if __name__ == "__main__":
    parts = {"generated": generated, "actions": actions}
    parser = make_parser(__doc__, list(parts))
    parser.add_argument("--kth", action="store_true", help="DATA holds the KTH videos")
    arguments = parser.parse_args()
    if arguments.kth:  # The paper's keypoints, pooling and number of factors.
        kth = problems.kth(arguments.data)
        compare("kth", kth, 256, keypoints="sift", pooling="sum", n_jobs=-1)
    else:
        for part in arguments.parts:
            parts[part](arguments.data)
