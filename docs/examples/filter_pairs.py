"""Redraw figure 2 of "Gradient-based learning of higher-order image features".

Filter pairs from shifts, rotations and motion discontinuities, and some analogies.
Needs the "plot" extra, and takes a few minutes. Pictures go to the current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from skgated import RelationalAutoencoder
from skgated.datasets import make_shifted_dots, make_transformed_patches
from skgated.plotting import plot_analogies, plot_filter_pairs
from skgated.preprocessing import ContrastNormalizer, PairTransformer

figure, axes = plt.subplots(1, 3, figsize=(13, 4.8), layout="constrained")

dots = make_shifted_dots(30_000, max_shift=3, random_state=0)
shifts = RelationalAutoencoder(60, n_factors=340, random_state=0).fit(dots)
plot_filter_pairs(shifts, ax=axes[0]).set_title("shifted dots")

photos = [photo.mean(axis=2, dtype=np.float32) for photo in load_sample_images().images]
tasks = {"rotations": "rotation", "motion discontinuities": "discontinuity"}
for ax, (title, kind) in zip(axes[1:], tasks.items(), strict=True):
    pairs = make_transformed_patches(
        photos, 100_000, transformation=kind, random_state=0
    )
    whiten = make_pipeline(ContrastNormalizer(), PCA(0.97, whiten=True))
    autoencoder = RelationalAutoencoder(random_state=0)
    model = make_pipeline(PairTransformer(whiten), autoencoder).fit(pairs)
    plot_filter_pairs(model, ax=ax).set_title(title)
figure.savefig("filter-pairs.png", dpi=80, bbox_inches="tight")

examples = make_shifted_dots(4, max_shift=3, random_state=1)
new_images = make_shifted_dots(4, random_state=2)[:, :169]
plot_analogies(shifts, examples, new_images).figure.savefig(
    "analogies.png", dpi=70, bbox_inches="tight"
)
