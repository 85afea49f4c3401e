"""
A table, from search to explanation
===================================

A data frame goes in as it is, with text and missing values, and needs no encoder,
imputer or scaler. We predict whose diabetes will have progressed most after a year,
from the data of Efron, Hastie, Johnstone and Tibshirani.
"""

# %%
# The data
# --------
# scikit-learn's copy is complete and numeric. To make it like the tables that you meet,
# we write two columns as text, and blank a twentieth of the cells.
import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

X, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X.columns = [*X.columns[:4], "cholesterol", "LDL", "HDL", "ratio", "lipids", "glucose"]
X["sex"] = X.sex.map({1: "group A", 2: "group B"})
X["age"] = pd.cut(X.age, [0, 39, 59, 99], labels=["young", "middle", "old"])
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
y = np.where(progression > progression.median(), "fast", "slow")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(X_train.iloc[:6, :7])

# %%
# The search
# ----------
# ``GatedSoftmaxClassifierCV`` tries a few settings, drops the poor ones early, and
# averages the best. Gradient boosting takes the same frame once text is a category.
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss

from skgated import GatedSoftmaxClassifierCV

model = GatedSoftmaxClassifierCV(cv=3, random_state=0).fit(X_train, y_train)
boosting = HistGradientBoostingClassifier(categorical_features=["age", "sex"])
for name, fitted in ("gated", model), ("boosting", boosting.fit(X_train, y_train)):
    accuracy = fitted.score(X_test, y_test)
    loss = log_loss(y_test, fitted.predict_proba(X_test))
    print(f"{name:9} accuracy {accuracy:.2f}, log loss {loss:.2f}")
print(pd.Series(model.best_params_, dtype=object).to_string())

# %%
# With 111 test rows, the accuracies are uncertain by about 0.04. A lower log loss means
# that the probabilities deserve more trust.
#
# The explanation
# ---------------
# A row's contributions add up to its log odds, less those of a typical row. On the left
# they are for one patient. On the right each dot is a patient, coloured by the value in
# that column.
import matplotlib.pyplot as plt

from skgated.plotting import plot_contributions, plot_interactions

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot_contributions(model, X_test[:1], target="fast", ax=axes[0])
plot_contributions(model, X_test, target="fast", ax=axes[1])
plt.show()

# %%
# Gated models multiply their inputs, so they can also show which columns act together.
# Here even the strongest pair is small beside the contributions: the effects add up.
plot_interactions(model, X_test)
plt.show()

# %%
# ``feature_importances_`` has one number a column, and serves ``SelectFromModel``.
print(pd.Series(model.feature_importances_, X.columns).nlargest(4).round(2))
