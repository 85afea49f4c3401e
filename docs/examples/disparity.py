"""Draw the depth of a real stereo pair, from a model that never saw the right image.

Needs the "plot" and "sift" extras, and takes under a minute. The picture goes to the
current folder.
"""

import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter
from skimage.color import rgb2gray
from skimage.data import stereo_motorcycle
from skimage.transform import downscale_local_mean
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import RelationalAutoencoder
from skgated.preprocessing import (
    ContrastNormalizer,
    PairTransformer,
    Whitener,
    make_pairs,
)

SIZE, SCALE, N_DISPARITIES = 7, 3, 22
*photos, truth = (array[:498] for array in stereo_motorcycle())
left, right = (downscale_local_mean(rgb2gray(p), SCALE).astype("f4") for p in photos)
truth = truth[1::SCALE, 1::SCALE] / SCALE


def patches(image: np.ndarray) -> np.ndarray:
    """Return the patch around each pixel."""
    return sliding_window_view(np.pad(image, SIZE // 2, "edge"), (SIZE, SIZE))


# Learn from the left image and noisy, shifted copies of it whether two patches align.
rng = np.random.default_rng(0)
noisy = left + rng.normal(0, 0.005, left.shape).astype("f4")
rows = rng.integers(left.shape[0], size=20_000)
columns = rng.integers(4, left.shape[1] - 4, size=20_000)
shifts = rng.integers(-4, 5, size=20_000)
pairs = make_pairs(patches(left)[rows, columns], patches(noisy)[rows, columns + shifts])
whiten = make_pipeline(ContrastNormalizer(), Whitener(0.05), ContrastNormalizer(0.01))
model = make_pipeline(
    PairTransformer(whiten),
    RelationalAutoencoder(random_state=0),
    StandardScaler(),
    LogisticRegression(max_iter=1000),
).fit(pairs, shifts == 0)

# Give each pixel the disparity at which it and its neighbours align best.
scores = []
for disparity in range(N_DISPARITIES):
    moved = np.roll(right, disparity, axis=1)
    pairs = make_pairs(
        *(patches(image).reshape(left.size, -1) for image in (left, moved))
    )
    scores.append(
        gaussian_filter(model.decision_function(pairs).reshape(left.shape), 1.5)
    )
found = np.argmax(scores, axis=0)
close = np.mean(abs(found - truth)[np.isfinite(truth)] <= 1)

figure, axes = plt.subplots(1, 3, figsize=(13, 3.1), layout="constrained")
axes[0].imshow(left, cmap="gray")
for ax, image in zip(axes[1:], (found, truth), strict=True):
    drawn = ax.imshow(image, vmin=0, vmax=N_DISPARITIES - 1, interpolation="nearest")
titles = "left image", f"from mapping units: {close:.0%} within a pixel", "truth"
for ax, title in zip(axes, titles, strict=True):
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(drawn, ax=axes, label="disparity in pixels", pad=0.01)
figure.savefig("disparity.png", dpi=80)
