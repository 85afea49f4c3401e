"""Explain a classifier of the breast cancer data, for one row and for all rows."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer

from skgated import GatedSoftmaxClassifier
from skgated.plotting import plot_contributions

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]
model = GatedSoftmaxClassifier(random_state=0).fit(X, y)

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
plot_contributions(model, X[:1], max_features=8, ax=axes[0])
plot_contributions(model, X, max_features=8, ax=axes[1])
figure.savefig("contributions.png", dpi=100)
