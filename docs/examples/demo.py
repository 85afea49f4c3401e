"""On scikit-learn's digits: a search over K, F and alpha, and learned features."""

from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

from skgated import GatedSoftmaxClassifier, MeanCovarianceAutoencoder

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(f"{len(X_train)} digits to search on, {len(X_test)} to test on", flush=True)

# scikit-learn 1.10 replaced the C of logistic regression with its inverse, alpha.
penalty = "alpha" if "alpha" in LogisticRegression().get_params() else "C"
linear = [("scale", StandardScaler()), ("model", LogisticRegression(max_iter=1000))]
autoencoder = MeanCovarianceAutoencoder(random_state=0).fit(X_train)  # Without labels.
searches = {
    "gated softmax": (
        [("model", GatedSoftmaxClassifier(random_state=0))],
        {
            "model__n_hidden": [50, 100],
            "model__n_factors": [50, 100],
            "model__alpha": [1e-4, 1e-3],
        },
    ),
    "logistic regression": (linear, {f"model__{penalty}": [0.1, 1, 10]}),
    "the same on an autoencoder's features": (
        [("features", FrozenEstimator(autoencoder)), *linear],
        {f"model__{penalty}": [0.1, 1, 10]},
    ),
}

for name, (steps, grid) in searches.items():
    search = GridSearchCV(Pipeline(steps), grid, cv=3, n_jobs=2).fit(X_train, y_train)
    error = 1 - search.score(X_test, y_test)
    chosen = {key.removeprefix("model__"): v for key, v in search.best_params_.items()}
    print(f"{name:38} test error {error:.1%}  with {chosen}", flush=True)
