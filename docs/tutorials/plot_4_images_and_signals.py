"""
Features of images and signals
==============================

``PatchEncoder`` learns features of small patches without labels, and pools them over
each image or signal. We tell brick, grass and gravel apart, in the photographs that
come with scikit-image.
"""

# %%
# Images
# ------
# We cut the photographs into squares, and give each the same brightness and contrast.
# Those of the upper half train, and those of the lower half test.
import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.util import view_as_blocks

photos = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}


def cut(rows: slice, shape: tuple[int, int], n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return n standardised pieces of each photograph, and their labels."""
    pieces = [
        view_as_blocks(p[rows], shape).reshape(-1, *shape) for p in photos.values()
    ]
    X = np.concatenate([np.random.default_rng(0).permutation(p)[:n] for p in pieces])
    X = (X - X.mean(axis=(1, 2), keepdims=True)) / X.std(axis=(1, 2), keepdims=True)
    return X.squeeze().astype(np.float32), np.repeat(list(photos), n)


upper, lower = slice(256), slice(256, None)
X_train, y_train = cut(upper, (16, 16), 150)
X_test, y_test = cut(lower, (16, 16), 150)

# %%
# No single pixel says anything about a texture, so logistic regression fails on pixels.
# The encoder's units respond to how pixels vary together.
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated.feature_extraction import PatchEncoder
from skgated.plotting import plot_filters

linear = LogisticRegression(max_iter=1000).fit(X_train.reshape(450, -1), y_train)
print(f"pixels:   {linear.score(X_test.reshape(450, -1), y_test):.1%} right")

encoder = PatchEncoder(patch_size=6, pooling=1, max_patches=5000, random_state=0)
model = make_pipeline(encoder, StandardScaler(), LogisticRegression(max_iter=1000))
print(f"features: {model.fit(X_train, y_train).score(X_test, y_test):.1%} right")

figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
axes[0].imshow(np.block([[*X_test[i : i + 4]] for i in (0, 150, 300)]), cmap="gray")
axes[0].set(title="four test images of each class", xticks=[], yticks=[])
plot_filters(encoder, max_filters=48, ax=axes[1]).set_title("learned filters")
plt.show()

# %%
# Signals
# -------
# A line through a photograph is a signal. ``dilation="auto"`` reads it at every scale.
# For signals with channels, of shape (length, channels), add ``channel_axis=-1``.
from sklearn.linear_model import RidgeClassifierCV

S_train, y_train = cut(upper, (1, 128), 40)
S_test, y_test = cut(lower, (1, 128), 60)
encoder = PatchEncoder(dilation="auto", pooling=1, max_patches=3000, random_state=0)
ridge = RidgeClassifierCV(np.logspace(-1, 4, 6))
model = make_pipeline(encoder, StandardScaler(), ridge).fit(S_train, y_train)
print(f"features and ridge: {model.score(S_test, y_test):.1%} right")

# %%
# The convolutional classifier does this in one step. It also gives probabilities, and
# shows which parts of a signal speak for a class (red) or against it (blue).
from skgated import ConvolutionalGatedSoftmaxClassifier
from skgated.plotting import plot_evidence

classifier = ConvolutionalGatedSoftmaxClassifier(random_state=0).fit(S_train, y_train)
print(f"convolutional classifier: {classifier.score(S_test, y_test):.1%} right")

figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
plot_evidence(classifier, S_test[0], target="brick", ax=ax)
plt.show()
