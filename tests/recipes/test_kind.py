"""The guess at the kind of data."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from skgated import GatedSoftmaxClassifier
from skgated.datasets import make_convex


def untrained(X, **params):
    model = GatedSoftmaxClassifier(2, max_iter=0, pretrain_steps=0, **params)
    return model.fit(X, np.arange(X.shape[0]) % 2)


def one_hot(rng, n_levels, n_columns, n=300):
    return np.eye(n_levels)[rng.integers(n_levels, size=(n, n_columns))].reshape(n, -1)


@pytest.fixture
def examples(rng, digits, pictures, counts):
    def noise(width):
        return rng.normal(size=(300, width))

    def shuffled_ink():
        return make_convex(200, random_state=0)[0][:, rng.permutation(784)]

    return {
        "table: wide noise": lambda: noise(400),
        "table: flags": lambda: rng.random((300, 256)) < 0.3,
        "table: rare flags": lambda: rng.random((300, 1200)) < 0.02,
        "table: one-hot codes": lambda: one_hot(rng, 4, 64),
        "table: numbers and a postcode": lambda: np.c_[noise(9), one_hot(rng, 1200, 1)],
        "table: one common factor": lambda: noise(144) + 2 * noise(1),
        "table: a spectrum": lambda: noise(144).cumsum(axis=1),
        "table: constant columns": lambda: np.c_[noise(5), np.zeros((300, 2000))],
        "table: an age beside rare amounts": lambda: np.c_[noise(1), counts(300)],
        "table: a few rare amounts": lambda: np.c_[counts(120, 3), np.ones((300, 50))],
        "table: 5 x 5 images": lambda: pictures(5, 5).reshape(200, -1),
        "table: counts that are a third full": lambda: counts(100, 50),
        "pixels: 8 x 8 images": lambda: pictures(8, 8).reshape(200, -1),
        "pixels: wide images": lambda: pictures(12, 30).reshape(200, -1),
        "pixels: colour": lambda: pictures(16, 16, 3).reshape(200, -1),
        "pixels: digits": lambda: digits[0],
        "pixels: shuffled ink": shuffled_ink,
        "sparse: a small vocabulary": lambda: counts(300),
        "sparse: a large vocabulary": lambda: counts(3000, 40),
        "sparse: flags that are too many": lambda: rng.random((60, 5000)) < 0.01,
    }


def test_each_kind_is_recognised_in_any_units(examples, in_other_units):
    for name, make in examples.items():
        X = make().astype(float)
        for rows in X, StandardScaler().fit_transform(X), in_other_units(X):
            assert untrained(rows).data_kind_ == name.split(":")[0], name


def test_the_container_is_no_evidence(examples):
    for name, make in examples.items():
        X = sparse.csr_array(make().astype(float))
        assert untrained(X).data_kind_ == name.split(":")[0], name


def test_rare_flags_are_a_table_up_to_the_limit_of_dense_batches(rng):
    assert untrained(rng.random((60, 4999)) < 0.01).data_kind_ == "table"


@pytest.mark.parametrize(("rate", "sparsity"), [(0.3, 1), (0.03, 3)])
def test_rare_flags_get_a_stronger_penalty(rng, rate, sparsity):
    model = untrained(rng.random((500, 50)) < rate)
    assert model.resolved_params_["sparsity"] == sparsity


@pytest.mark.parametrize(("n_rows", "level"), [(100, 0.3), (400, 0.1), (2000, 0.04)])
def test_a_small_table_gets_more_dropout(rng, n_rows, level):
    model = untrained(rng.normal(size=(n_rows, 25)))
    assert model.resolved_params_["corruption_level"] == level


@pytest.mark.parametrize("kind", ["table", "pixels", "sparse"])
def test_data_kind_overrides_the_guess(digits, kind):
    model = untrained(digits[0], data_kind=kind)
    assert model.data_kind_ == kind
    assert (model.resolved_params_["n_bins"] is not None) == (kind == "table")


@pytest.mark.parametrize(("width", "n_bins"), [(256, 16), (257, 15), (2049, None)])
def test_a_very_wide_table_gets_fewer_bins(rng, width, n_bins):
    assert untrained(rng.normal(size=(20, width))).resolved_params_["n_bins"] == n_bins
