"""Builders of rows, and a clock that moves only when told to."""

from types import SimpleNamespace

import numpy as np
import pytest

from skgated._training import monitor
from skgated._training.rows import Rows


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def make_rows():
    """Wrap X. By default y numbers the rows, so that batches can be traced."""

    def make(X, **changes):
        n_rows, n_features = X.shape
        settings = {
            "y": np.arange(n_rows),
            "weight": np.ones(n_rows),
            "index": np.arange(n_rows),
            "offset": np.zeros(n_features),
            "scale": np.ones(n_features),
            "dtype": np.float64,
        }
        return Rows(X, **settings | changes)

    return make


@pytest.fixture
def clock(monkeypatch):
    """Stand in for the monitor's clock. Pair it with ``Monitor(started=0)``."""
    fake = SimpleNamespace(now=0.0, perf_counter=lambda: fake.now)
    monkeypatch.setattr(monitor, "time", fake)
    return fake
