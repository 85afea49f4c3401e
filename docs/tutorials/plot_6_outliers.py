"""
Outliers, and what makes them so
================================

``GatedOutlierDetector`` learns how the columns of ordinary rows go together. We show it
benign tumours alone, from the data of Wolberg, Street and Mangasarian, and see whether
it finds the malignant ones unusual.
"""

# %%
# The detector needs no labels. A lower ``score_samples`` means a more unusual row, and
# ``predict`` gives -1 for an outlier.
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skgated import GatedOutlierDetector

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
benign, is_malignant = X_train[y_train == 1], y_test == 0

detector = GatedOutlierDetector(random_state=0).fit(benign)
for model in detector, IsolationForest(random_state=0).fit(benign):
    auc = roc_auc_score(is_malignant, -model.score_samples(X_test))
    print(f"{type(model).__name__}: AUC {auc:.3f}")
flagged = detector.predict(X_test) == -1
print(f"flagged: {flagged[is_malignant].mean():.0%} of the malignant tumours,", end=" ")
print(f"and {flagged[~is_malignant].mean():.0%} of the benign ones")

# %%
# A wrong cell
# ------------
# Now we double the area in a benign row. The new value lies within the column's range,
# but it does not go with that row's radius. The contributions point to it.
import matplotlib.pyplot as plt

from skgated.plotting import plot_contributions

typo = X_test[~is_malignant].nsmallest(20, "mean area").tail(1).copy()
before = detector.predict(typo)[0]
typo["mean area"] *= 2
print(f"before: {before}, after: {detector.predict(typo)[0]}")

figure, ax = plt.subplots(figsize=(7, 3.5), layout="constrained")
plot_contributions(detector, typo, max_features=6, ax=ax)
plt.show()
