"""
Learning from few labels
========================

Labels cost more than rows. With ``unlabeled=-1``, the classifier also learns from the
rows that have none. Here it gets five labels of each handwritten digit, from the data
of Alpaydin and Kaynak.
"""

# %%
# Mark the rows without a label as -1.
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
known = np.concatenate([np.flatnonzero(y_train == digit)[:5] for digit in range(10)])
marked = np.full_like(y_train, -1)
marked[known] = y_train[known]
print(f"{len(known)} of {len(marked)} training rows have a label")

# %%
# We fit on the labelled rows alone, and then on all rows. For each unlabelled row, the
# model learns to predict the same after a small change. That moves the boundaries
# between classes to where rows are few.
from skgated import GatedSoftmaxClassifier

models = {
    "labelled rows alone": GatedSoftmaxClassifier(random_state=0),
    "all rows": GatedSoftmaxClassifier(unlabeled=-1, random_state=0),
}
models["labelled rows alone"].fit(X_train[known], y_train[known])
models["all rows"].fit(X_train, marked)

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay

figure, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    error = 1 - model.score(X_test, y_test)
    print(f"{name}: test error {error:.1%}")
    ConfusionMatrixDisplay.from_estimator(
        model, X_test, y_test, ax=ax, cmap="Blues", colorbar=False
    )
    ax.set_title(f"{name}: {error:.1%} wrong")
plt.show()

# %%
# The gain is large where classes form separate clusters, as digits do. Where they
# overlap, as in most tables, expect under a point. Always compare with the labelled
# rows alone.
