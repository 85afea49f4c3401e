"""scikit-learn's MLPClassifier on centred pixels, and the settings it is tuned over."""

from typing import Any

from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

CANDIDATES = [
    {"mlp__hidden_layer_sizes": sizes, "mlp__alpha": alpha}
    for sizes, alpha in [((256,), 0.01), ((256,), 0.3), ((256, 256), 0.1)]
]


def make_mlp(n_rows: int) -> Any:
    """Return a network that makes at least 30 epochs and 1,000 updates."""
    mlp = MLPClassifier(
        max_iter=max(30, 200_000 // n_rows), learning_rate_init=0.002, random_state=0
    )
    return Pipeline([("centre", StandardScaler(with_std=False)), ("mlp", mlp)])
