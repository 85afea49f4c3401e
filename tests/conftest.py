import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_regressor
from sklearn.datasets import load_digits

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedRegressor,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated._data.encoder import InputEncoder, widest_limits
from skgated._data.inputs import InputStats
from skgated._data.layout import ColumnLayout
from skgated._training.runner import LocalRunner

SMALL = {
    "factored": lambda: GatedSoftmaxClassifier(6, pretrain_steps=5),
    "unfactored": lambda: GatedSoftmaxClassifier(4, n_factors=None, pretrain_steps=5),
    "convolutional": lambda: ConvolutionalGatedSoftmaxClassifier(4),
    "regressor": lambda: GatedRegressor(
        4, n_factors=5, early_stopping=False, average=False
    ),
    "relational": lambda: RelationalAutoencoder(4, pretrain_steps=5),
    "mean-covariance": lambda: MeanCovarianceAutoencoder(4, n_mean=3),
}


@pytest.fixture(params=SMALL)
def estimator(request):
    """Each gated estimator, small and briefly trained."""
    return SMALL[request.param]().set_params(max_iter=3, random_state=0)


@pytest.fixture
def table():
    """Ninety rows of small whole numbers, which every numeric type holds exactly."""
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    return (rng.integers(0, 6, (90, 8)) + 2 * np.eye(3, 8)[y]).astype(float), y


@pytest.fixture
def output():
    """What a fitted estimator mainly gives: probabilities, means or features."""

    def call(estimator, X):
        if is_regressor(estimator):
            return estimator.predict(X)[:, None]
        method = getattr(estimator, "predict_proba", None) or estimator.transform
        return method(X)

    return call


@pytest.fixture(scope="session")
def digits():
    """Training and test halves of the digits: X, y, X_test, y_test."""
    X, y = load_digits(return_X_y=True)
    return X[::2], y[::2], X[1::2], y[1::2]


@pytest.fixture(scope="module")
def client():
    """The client of a real Dask cluster, of two worker processes."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[None, "mask", "gaussian", "flip"])
def corruption(request):
    return request.param


@pytest.fixture
def centre():
    """Turn values in [0, 1] into centred rows and their `InputStats`."""

    def convert(values):
        mean = values.mean(axis=0)
        return values - mean, InputStats(
            low=-mean, high=1 - mean, std=values.std(axis=0)
        )

    return convert


@pytest.fixture
def make_rows():
    """Wrap X. By default y numbers the rows, so that batches can be traced."""

    def make(X, offset=0, scale=1, **changes):
        n_rows, n_features = X.shape
        zeros = np.zeros(n_features)
        layout, limits = ColumnLayout.identity(n_features), widest_limits(n_features)
        inputs = InputStats(zeros, zeros, zeros)
        encoder = InputEncoder(layout, offset + zeros, scale + zeros, limits, inputs)
        settings = {
            "y": np.arange(n_rows),
            "weight": np.ones(n_rows),
            "index": np.arange(n_rows),
            "encoder": encoder,
            "dtype": np.float64,
        }
        return LocalRunner(X, **settings | changes)

    return make


@pytest.fixture
def people(rng):
    """A table with text, a categorical type and gaps, on which its labels depend."""
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(600) < 0.2, np.nan, rng.uniform(18, 80, 600)),
            "income": rng.normal(40_000, 9000, 600),
            "member": rng.random(600) < 0.3,
            "town": rng.choice(["north", "south", None], 600),
            "size": pd.Categorical(rng.choice(["small", "large"], 600)),
        }
    )
    return X, (X.age.isna() | (X.town == "south")).to_numpy()
