"""Under `partial_fit`, the inputs keep up with the data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skgated import GatedSoftmaxClassifier, MeanCovarianceAutoencoder
from skgated._data import levels

N = 3000


def stream(model, X, y, size=100):
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        model.partial_fit(X[rows], y[rows], classes=[False, True])
    return model


@pytest.fixture(scope="module")
def orders():
    """Rows whose label depends on a price, on a country and on a gap."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "price": rng.lognormal(5, 1, N),
            "country": rng.choice([*"abcdefgh"], N),
            "rating": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N)),
        }
    )
    votes = np.c_[X.price > 150, X.country.isin([*"aceg"]), X.rating.isna()]
    return X, votes.sum(axis=1) >= 2


FIRST_BATCHES = {
    "one row": lambda X: X[:1],
    "cheap": lambda X: X.nsmallest(100, "price"),
    "one country": lambda X: X[X.country == "a"][:100],
    "no gaps": lambda X: X.dropna()[:100],
    "no prices": lambda X: X[:100].assign(price=np.nan),
    "no countries": lambda X: X[:100].assign(country=None),
    "one price": lambda X: X[:100].assign(price=1.0),
}


@pytest.mark.parametrize("first", FIRST_BATCHES)
def test_the_first_batch_does_not_matter(orders, first):
    X, y = orders

    def accuracy(batch):
        model = stream(GatedSoftmaxClassifier(random_state=0), batch, y[batch.index])
        for _ in range(2):
            stream(model, X[:2000], y[:2000])
        return model.score(X[2000:], y[2000:])

    assert accuracy(FIRST_BATCHES[first](X)) > max(accuracy(X[:100]) - 0.02, 0.95)


LATER_BATCHES = {
    "new category": lambda X: X.assign(country="z"),
    "new spelling": lambda X: X.assign(country=X.country.str.upper()),
    "first gaps": lambda X: X.assign(price=np.nan),
    "first values": lambda X: X.assign(notes=X.price),
    "other scale": lambda X: X.assign(price=2 * X.price),
}


@pytest.mark.parametrize("later", LATER_BATCHES)
@pytest.mark.parametrize(
    "model",
    [
        GatedSoftmaxClassifier(8),
        GatedSoftmaxClassifier(4, n_factors=None),
        MeanCovarianceAutoencoder(4, n_mean=8),
    ],
    ids=["factored", "unfactored", "autoencoder"],
)
def test_new_inputs_cause_no_jump(orders, output, model, later):
    X, y = orders[0][:600].assign(notes=np.nan), orders[1][:600]
    model = clone(model).set_params(random_state=0)
    extra = {"classes": [False, True]} if hasattr(model, "predict") else {}
    for _ in range(10):
        model.partial_fit(X, y, **extra)
    names, before = model.input_names_.tolist(), output(model, X)
    batch = LATER_BATCHES[later](pd.concat([X] * 3))
    model.set_params(learning_rate_init=1e-12).partial_fit(batch, np.tile(y, 3))
    assert model.input_names_.tolist() != names
    assert abs(output(model, X) - before).mean() < 0.1 * before.std(axis=0).mean()


def test_hundreds_of_levels_arrive_one_by_one(rng):
    level = rng.integers(300, size=8000)
    X = pd.DataFrame({"item": level.astype(str), "x": rng.normal(size=8000)})
    y = (rng.random(300) < 0.5)[level]
    model = stream(GatedSoftmaxClassifier(random_state=0), X[:7000], y[:7000])
    assert model.score(X[7000:], y[7000:]) > 0.95


def test_memory_is_bounded_however_many_values_pass(monkeypatch, rng):
    monkeypatch.setattr(levels, "_MAX_LEVELS", 200)
    monkeypatch.setattr(levels, "_MAX_SINGLES", 200)
    numbers = np.arange(8000)
    X = pd.DataFrame(
        {
            "once": [f"a{i:05}" for i in numbers],
            "twice": [f"b{i // 2:05}" for i in numbers],
            "x": rng.normal(size=8000),
        }
    )
    model, sizes = GatedSoftmaxClassifier(8, random_state=0), []
    for rows in slice(2000), slice(2000, None):
        sizes.append(len(pickle.dumps(stream(model, X[rows], X.x[rows] > 0, 200))))
    assert sizes[1] < 1.05 * sizes[0]
    assert model.score(X, X.x > 0) > 0.95


@pytest.mark.parametrize("size", [1, 50])
@pytest.mark.parametrize("first", [["?"], ["?", "0.5", "?"]])
def test_numbers_in_text_are_found_after_a_marker(rng, first, size):
    x = rng.normal(size=1000)
    X = pd.DataFrame({"x": x.astype(str), "other": rng.normal(size=1000)})
    model = GatedSoftmaxClassifier(8, random_state=0)
    stream(model, X[: len(first)].assign(x=first), x[: len(first)] > 0)
    stream(stream(model, X[:20], x[:20] > 0, size), X[20:800], x[20:800] > 0, 5)
    assert model.score(X[800:], x[800:] > 0) > 0.9


def test_a_counted_category_is_named_once_it_has_two_rows():
    X, y = pd.DataFrame({"c": [*"abc"], "x": range(3)}), np.array([True, False, True])
    model = GatedSoftmaxClassifier(4, random_state=0)
    model.partial_fit(X, y, [False, True], sample_weight=[9, 9, 9])
    assert "c=a" not in model.input_names_
    assert "c=a" in stream(model, pd.concat([X, X]), np.tile(y, 2)).input_names_


def test_amounts_are_refused_though_they_come_a_row_at_a_time():
    X = pd.DataFrame({"fee": [f"${i}.50" for i in range(40)], "x": range(40)})
    with pytest.raises(ValueError, match="Column 'fee' holds amounts"):
        stream(GatedSoftmaxClassifier(4), X, X.x % 2 > 0, size=1)


def test_a_useless_column_that_keeps_widening_does_no_harm(rng):
    X = np.c_[rng.normal(size=N), rng.lognormal(5, 1, N)]
    rows = X[np.argsort(X[:2000, 1])]
    model = stream(GatedSoftmaxClassifier(random_state=0), rows, rows[:, 0] > 0, 50)
    assert model.score(X[2000:], X[2000:, 0] > 0) > 0.95
