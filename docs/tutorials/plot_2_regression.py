"""
Regression with intervals
=========================

We predict how far a patient's diabetes will have progressed after a year, how uncertain
that is, and why. The data is that of Efron, Hastie, Johnstone and Tibshirani.
"""

# %%
# From a frame to predictions
# ---------------------------
# Neither the columns nor the target need scaling, and text and gaps are fine.
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import train_test_split

from skgated import GatedRegressorCV

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X.columns = [*X.columns[:4], "cholesterol", "LDL", "HDL", "ratio", "lipids", "glucose"]
X["sex"] = X.sex.map({1: "group A", 2: "group B"}).astype("category")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=0)

model = GatedRegressorCV(random_state=0).fit(X_train, y_train)
for fitted in model, HistGradientBoostingRegressor().fit(X_train, y_train):
    error = root_mean_squared_error(y_test, fitted.predict(X_test))
    print(f"{type(fitted).__name__}: RMSE {error:.1f}")

# %%
# Intervals
# ---------
# The same fit gives any quantile. Eight in ten patients should fall inside an 80 %
# interval. The inset checks that for every size of interval: with 133 test rows, it may
# stray about 4 points from the diagonal.
import matplotlib.pyplot as plt

from skgated.plotting import plot_contributions, plot_intervals

low, high = model.predict_interval(X_test, coverage=0.8).T
columns = {"low": low, "mean": model.predict(X_test), "high": high, "true": y_test}
print(pd.DataFrame(columns).head().round())
plot_intervals(model, X_test, y_test, coverage=0.8)
plt.show()

# %%
# The explanation
# ---------------
# A patient's contributions lead from a typical patient's prediction to their own, in
# the target's units. On the right, each dot is a patient.
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_contributions(model, X_test[:1], ax=axes[0])
plot_contributions(model, X_test, ax=axes[1])
plt.show()
