"""The papers' figures that need real data. Pictures go to the current folder."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import GatedSoftmaxClassifier, RelationalAutoencoder
from skgated.feature_extraction import BagOfWarps
from skgated.plotting import plot_filters
from skgated.preprocessing import ContrastNormalizer, PairTransformer

from . import problems
from .report import run_parts


def classifier(folder: Path) -> None:
    """Redraw figure 2 of "Gated Softmax Classification"."""
    models = {
        "rectangles": GatedSoftmaxClassifier(
            100, n_factors=None, alpha=1e-3, corruption_level=0.8, pretrain_steps=250
        ),
        "mnist-rot": GatedSoftmaxClassifier(100, pretrain_steps=0, alpha=5e-4),
    }
    figure, axes = plt.subplots(1, 2, figsize=(10, 5.4), layout="constrained")
    for ax, (name, model) in zip(axes, models.items(), strict=True):
        model.set_params(random_state=0).fit(*problems.larochelle(folder, name)[:2])
        plot_filters(model, image_shape=(28, 28), ax=ax).set_title(name)
    figure.savefig("classifier-filters.png", dpi=80, bbox_inches="tight")


def video(folder: Path) -> None:
    """Redraw figures 3 and 4 of "Gradient-based learning of higher-order ..."."""
    clips = [
        clip.astype(np.float32) for clip in problems.load(folder, "video").values()
    ]
    whiten = make_pipeline(ContrastNormalizer(), PCA(0.99, whiten=True))
    model = RelationalAutoencoder(36, n_factors=144, topography="2d", pretrain_steps=0)
    encoder = make_pipeline(PairTransformer(whiten), model)
    bag = BagOfWarps(encoder, patch_size=12, max_patches=100_000, random_state=0).fit(
        clips
    )
    figure, axes = plt.subplots(1, 2, figsize=(10, 5.4), layout="constrained")
    for ax, kind in zip(axes, ("x", "y"), strict=True):
        plot_filters(bag, kind=kind, max_filters=144, ax=ax).set_title(
            f"filters on {kind}"
        )
    figure.savefig("video-filters.png", dpi=80, bbox_inches="tight")


if __name__ == "__main__":
    run_parts(__doc__, classifier, video)
