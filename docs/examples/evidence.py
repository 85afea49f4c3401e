"""Show where the convolutional classifier finds that a rectangle is tall.

Needs the "plot" extra, and takes a few seconds. The picture goes to the current folder.
"""

import matplotlib.pyplot as plt

from skgated import ConvolutionalGatedSoftmaxClassifier
from skgated.datasets import make_rectangles
from skgated.plotting import plot_evidence

X, y = make_rectangles(1200, random_state=0)
model = ConvolutionalGatedSoftmaxClassifier(
    8,
    image_shape=(28, 28),
    patch_size=3,
    stride=1,
    n_regions=1,
    max_iter=8,
    random_state=0,
)
names = "wide", "tall"
model.fit(X, [names[label] for label in y])

new, _ = make_rectangles(100, random_state=1)
images = new.reshape(-1, 28, 28)
# Patches are whole, so the outermost pixels get no evidence: show inner rectangles.
inner = images[images[:, 2:-2, 2:-2].sum(axis=(1, 2)) == images.sum(axis=(1, 2))][:4]

figure, axes = plt.subplots(1, 4, figsize=(13, 2.7), layout="constrained")
for ax, image, name in zip(axes, inner, model.predict(inner), strict=True):
    plot_evidence(model, image, target="tall", ax=ax).set_title(f"predicted: {name}")
figure.savefig("evidence.png", dpi=80)
