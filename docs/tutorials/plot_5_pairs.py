"""
Depth from a stereo pair
========================

A ``RelationalAutoencoder`` learns how one patch turns into another, whatever they show.
We use it to find each pixel's disparity: how far it moves between a left and a right
photograph. The pair is from the Middlebury 2014 data of Scharstein and others, and
comes with scikit-image.
"""

# %%
# Training pairs
# --------------
# A pair is one row, ``[x | y]``. We train on the left photograph alone: y is a noisy
# copy of x, shifted sideways by up to four pixels.
import matplotlib.pyplot as plt
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2gray
from skimage.data import stereo_motorcycle
from skimage.transform import downscale_local_mean

from skgated.preprocessing import make_pairs

SIZE, SCALE, N_DISPARITIES = 7, 3, 22
*photos, truth = (array[:498] for array in stereo_motorcycle())
left, right = (downscale_local_mean(rgb2gray(p), SCALE).astype("f4") for p in photos)
truth = truth[1::SCALE, 1::SCALE] / SCALE


def patches(image: np.ndarray) -> np.ndarray:
    """Return the patch around each pixel."""
    return sliding_window_view(np.pad(image, SIZE // 2, "edge"), (SIZE, SIZE))


rng = np.random.default_rng(0)
noisy = left + rng.normal(0, 0.005, left.shape).astype("f4")
rows = rng.integers(left.shape[0], size=20_000)
columns = rng.integers(4, left.shape[1] - 4, size=20_000)
shifts = rng.integers(-4, 5, size=20_000)
pairs = make_pairs(patches(left)[rows, columns], patches(noisy)[rows, columns + shifts])

# %%
# The model
# ---------
# Patches of photographs need whitening, and ``PairTransformer`` applies it to both
# halves alike. The autoencoder sees no labels. From its hidden units, logistic
# regression learns whether two patches align.
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import RelationalAutoencoder
from skgated.plotting import plot_filter_pairs
from skgated.preprocessing import ContrastNormalizer, PairTransformer, Whitener

whiten = make_pipeline(ContrastNormalizer(), Whitener(0.05), ContrastNormalizer(0.01))
model = make_pipeline(
    PairTransformer(whiten),
    RelationalAutoencoder(max_iter=15, random_state=0),
    StandardScaler(),
    LogisticRegression(max_iter=1000),
).fit(pairs, shifts == 0)

plot_filter_pairs(model, max_filters=32).set_title("filters on x, left of those on y")
plt.show()

# %%
# Good filters look like stripes or edges, and the two of a pair differ by a shift. A
# unit multiplies the responses of such pairs, and so detects that shift.
#
# The real pair
# -------------
# Each pixel gets the disparity at which it and its neighbours align best, by the
# logistic regression's log odds. The truth is white where it is unknown.
from scipy.ndimage import gaussian_filter

scores = []
for disparity in range(N_DISPARITIES):
    images = left, np.roll(right, disparity, axis=1)
    pairs = make_pairs(*(patches(image).reshape(left.size, -1) for image in images))
    alignment = model.decision_function(pairs).reshape(left.shape)
    scores.append(gaussian_filter(alignment, 1.5))
found = np.argmax(scores, axis=0)
close = np.mean(abs(found - truth)[np.isfinite(truth)] <= 1)
print(f"{close:.0%} of the known disparities are right to within a pixel")

figure, axes = plt.subplots(1, 3, figsize=(13, 3.1), layout="constrained")
axes[0].imshow(left, cmap="gray")
for ax, image in zip(axes[1:], (found, truth), strict=True):
    drawn = ax.imshow(image, vmin=0, vmax=N_DISPARITIES - 1, interpolation="nearest")
for ax, title in zip(axes, ("left image", "from hidden units", "truth"), strict=True):
    ax.set(title=title, xticks=[], yticks=[])
figure.colorbar(drawn, ax=axes, label="disparity in pixels", pad=0.01)
plt.show()

# %%
# To ask only whether two patches belong together, or to rank candidates, see
# :doc:`/relational`.
