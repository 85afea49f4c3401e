"""A clock that moves only when told to."""

from types import SimpleNamespace

import pytest

from skgated._training import monitor


@pytest.fixture
def clock(monkeypatch):
    """Stand in for the monitor's clock. Pair it with ``Monitor(started=0)``."""
    fake = SimpleNamespace(now=0.0, perf_counter=lambda: fake.now)
    monkeypatch.setattr(monitor, "time", fake)
    return fake
