"""Bins, sparse inputs, averaged weights, and the data that gets them by default."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.metrics import log_loss

from skgated import GatedSoftmaxClassifier


def classifier(**params):
    return GatedSoftmaxClassifier(**{"n_hidden": 8, "random_state": 0} | params)


def test_bins_find_thresholds_in_a_skewed_column(rng):
    X = np.exp(3 * rng.normal(size=(3000, 2)))
    y = np.digitize(X[:, 0], np.quantile(X[:, 0], np.arange(1, 8) / 8)) % 2
    plain, binned = (
        classifier(n_bins=n_bins).fit(X[:2000], y[:2000]).score(X[2000:], y[2000:])
        for n_bins in (None, 32)
    )
    assert plain < 0.8 < 0.95 < binned


def test_bins_are_on_by_default(people):
    X, y = people
    numbers = X[["income", "member"]]
    assert len(classifier(max_iter=0).fit(numbers, y).input_names_) == 2 + 16
    plain = classifier(n_bins=None, max_iter=0).fit(numbers, y)
    assert plain.input_names_.tolist() == ["income", "member"]
    names = classifier(max_iter=0).fit(X, y).input_names_
    assert sum("income" in name for name in names) == 1 + 16
    assert sum("member" in name for name in names) == 1


def test_the_weights_act_on_the_piecewise_linear_code():
    X, y = np.array([[0.0], [1], [4]]).repeat(20, axis=0), np.repeat([0, 1, 0], 20)
    model = classifier(n_bins=4, max_iter=20).fit(X, y)
    inputs = np.array([[-1, 0, 0], [0.5, 0.5, 0], [2, 1, 1 / 3], [5, 1, 1]])
    x = (inputs - model.input_offset_) * model.input_scale_
    z = np.einsum("cki,ni->nck", model.weight_tensor(), x) + model.hidden_bias_
    expected = softmax(np.logaddexp(0, z).sum(axis=2) + model.class_bias_, axis=1)
    assert_allclose(model.predict_proba(inputs[:, :1]), expected)


def test_input_gradient_goes_through_the_bins(table, rng):
    X, y = table
    model = classifier(n_bins=4, max_iter=10).fit(X, y)
    X, step = X + rng.uniform(0.1, 0.9, X.shape), 1e-6 * rng.normal(size=X.shape)
    change = model.predict_log_proba(X + step) - model.predict_log_proba(X - step)
    expected = 2 * (model.input_gradient(X, 1) * step).sum(axis=1)
    assert_allclose(change[:, 1], expected, atol=1e-11)


def test_bins_do_not_depend_on_units_or_on_the_form_of_the_input(table):
    X, y = table
    expected = classifier(n_bins=4, max_iter=3).fit(X, y).predict_proba(X)
    for other in 1024 * X - 4096, sparse.csr_array(X), pd.DataFrame(X):
        found = classifier(n_bins=4, max_iter=3).fit(other, y).predict_proba(other)
        assert_allclose(found, expected, atol=1e-4)


def test_a_streams_bins_follow_its_rows_but_not_a_new_setting(table):
    X, y = table
    model = classifier(n_bins=4).partial_fit(X, y, classes=[0, 1, 2])
    assert "x0 from 5 to 7" in model.input_names_
    names = model.partial_fit(X + 10, y).input_names_
    assert any(name.startswith("x0 from") and name.endswith(" 17") for name in names)
    with pytest.raises(ValueError, match="cannot continue with n_bins"):
        model.set_params(n_bins=8).partial_fit(X, y)


@pytest.mark.parametrize("n_factors", ["auto", None])
def test_sparsity_switches_useless_columns_off(rng, n_factors):
    X = rng.normal(size=(2600, 30))
    y = X[:, 0] * X[:, 1] + 0.3 * rng.normal(size=2600) > 0
    losses, shares = [], []
    for sparsity in 0, 1:
        model = classifier(
            n_hidden=24, sparsity=sparsity, n_factors=n_factors, n_bins=None
        )
        model.fit(X[:600], y[:600])
        losses.append(log_loss(y[600:], model.predict_proba(X[600:])))
        shares.append(model.feature_importances_[2:].sum())
    assert losses[1] < 0.8 * losses[0]
    assert shares[1] < 0.5 * shares[0]


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "slope"), [(2000, 100, 0), (600, 30, 0.7), (1000, 50, 0.7)]
)
def test_sparsity_waits_for_a_product_to_be_found(rng, n_rows, n_columns, slope):
    X = rng.normal(size=(n_rows + 1000, n_columns))
    y = X[:, 0] * X[:, 1] + slope * X[:, -1] > 0
    model = GatedSoftmaxClassifier(random_state=0).fit(X[:n_rows], y[:n_rows])
    assert model.score(X[n_rows:], y[n_rows:]) > 0.9


@pytest.mark.parametrize(("n_bits", "order"), [(5, 5), (8, 4)])
def test_the_defaults_learn_parity(rng, n_bits, order):
    X = rng.integers(2, size=(1000, n_bits))
    y = X[:, :order].sum(axis=1) % 2
    model = GatedSoftmaxClassifier(random_state=0).fit(X[:500], y[:500])
    assert model.score(X[500:], y[500:]) > 0.97


def test_many_classes_get_more_sparsity(rng):
    X = rng.normal(size=(4500, 8))
    score = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=len(X))
    y = score.argsort().argsort() * 30 // len(X)
    models = (GatedSoftmaxClassifier(sparsity=s, random_state=0) for s in ("auto", 1))
    default, usual = (
        log_loss(y[2500:], model.fit(X[:2500], y[:2500]).predict_proba(X[2500:]))
        for model in models
    )
    assert default < 0.9 * min(usual, np.log(30))


def test_learned_scales_are_folded_into_the_filters(table):
    plain, sparse_inputs = (
        classifier(sparsity=sparsity, max_iter=5).fit(*table) for sparsity in (0, 1)
    )
    assert vars(plain).keys() == vars(sparse_inputs).keys()
    assert_array_equal(plain.input_scale_, sparse_inputs.input_scale_)
    before = sparse_inputs.predict_proba(table[0])
    sparse_inputs.set_params(warm_start=True, learning_rate_init=1e-9).fit(*table)
    assert_allclose(sparse_inputs.predict_proba(table[0]), before, atol=1e-5)


@pytest.mark.parametrize("params", [{"sparsity": 1}, {"average": True}])
def test_full_batch_solvers_refuse_what_needs_minibatches(table, params):
    with pytest.raises(ValueError, match="need minibatches"):
        classifier(solver="lbfgs", **params).fit(*table)


@pytest.mark.parametrize(
    ("kind", "n_filters"), [("amounts", 24), ("wide", 24), ("ink", 128), ("counts", 32)]
)
def test_the_size_follows_the_kind_of_data(rng, digits, kind, n_filters):
    X = {
        "amounts": rng.normal(size=(200, 10)),
        "wide": rng.normal(size=(200, 300)) * np.geomspace(1, 1000, 300),
        "ink": digits[0][:200],
        "counts": rng.poisson(20 / np.arange(1, 1001) ** 1.2, (200, 1000)),
    }[kind]
    model = GatedSoftmaxClassifier(max_iter=0, pretrain_steps=0)
    assert len(model.fit(X, np.arange(200) % 2).filters_) == n_filters
