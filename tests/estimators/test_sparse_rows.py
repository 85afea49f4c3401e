"""Wide, sparse input: the same model as on dense rows, at the cost of the nonzeros."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skgated import GatedSoftmaxClassifier as Classifier
from skgated import GatedSoftmaxClassifierCV
from skgated._data.column_stats import ColumnStats
from skgated._data.corruption import Corruption
from skgated._data.dataset import Batch
from skgated._data.random import RandomStream
from skgated._data.sparse_encoder import SparseEncoder
from skgated._data.sparse_stats import measure_sparse
from skgated._models.objectives import Supervised
from skgated._models.sparse_rows import SparseSupervised, for_sparse_rows
from skgated._utils import memory


def documents(n, seed, width=1200):
    """Rows of 12 words, of which 4 come from the 30 of the row's class."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 3
    own = 30 * y[:, None] + rng.integers(30, size=(n, 4))
    words = np.c_[own, rng.integers(1100, size=(n, 8))].ravel()
    values, starts = rng.uniform(0.5, 2, words.size), np.arange(n + 1) * 12
    return sparse.csr_array((values, words, starts), (n, width)), y


def with_years(X):
    years = np.random.default_rng(0).normal(2000, 10, (X.shape[0], 1))
    return sparse.hstack([X, years], format="csr")


@pytest.fixture(scope="module", params=["auto", None], ids=["factored", "full"])
def fitted(request):
    X, y = documents(300, 0)
    return Classifier(n_factors=request.param, random_state=0).fit(with_years(X), y)


def test_it_learns_beside_a_column_that_is_never_zero(fitted):
    X, y = documents(300, 1)
    assert fitted.score(with_years(X), y) > 0.9


def test_predictions_are_those_of_the_dense_rows(fitted):
    X = with_years(documents(20, 1)[0])
    X.data[[0, 20, 40]] = np.nan, 1e30, 0
    expected = fitted.predict_log_proba(X.toarray())
    assert_allclose(fitted.predict_log_proba(X), expected, atol=1e-8)
    assert_allclose(fitted.predict_log_proba(X.tocsc()), expected, atol=1e-8)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


def test_repeated_booleans_count_once(fitted):
    X = sparse.csr_array((np.ones(2, bool), [5, 5], [0, 2]), (1, 1201))
    assert_allclose(fitted.predict_proba(X), fitted.predict_proba(X.toarray()))


def test_the_gradient_is_the_dense_one_but_for_the_background(fitted):
    (X, y), parts = documents(9, 2), fitted._fitted_model()
    X, encoder, weights = with_years(X), parts.state.encoder, parts.weights()
    name, weight = parts.model.layer.tensor.filter_name, np.full(9, 1 / 9)
    background = SparseEncoder(encoder).background
    ours = SparseSupervised(
        for_sparse_rows(parts.model), Corruption(), background=background
    )
    ours.prepare(folded := dict(weights))
    x = SparseEncoder(encoder).transform(X, slice(None), float)
    assert_allclose(x + background.toarray(), encoder.transform(X, slice(None), float))
    loss, gradient = ours.loss_and_gradient(
        folded, Batch(x, y, weight), RandomStream(0), 1
    )
    expected_loss, expected = Supervised(parts.model, Corruption()).loss_and_gradient(
        folded, Batch(x.toarray(), y, weight), RandomStream(0), 1
    )
    columns, values = gradient.pop(name).by_column()
    by_column = expected.pop(name).T.reshape(X.shape[1], -1)
    assert_allclose(loss, expected_loss)
    assert_allclose(values, by_column[columns], atol=1e-12)
    assert not np.delete(by_column, columns, axis=0).any()
    for key, value in expected.items():
        assert_allclose(gradient[key], value, atol=1e-12)
    ours.canonicalize(folded)
    assert_allclose(folded["hidden_bias"], weights["hidden_bias"])


def test_a_dense_copy_gives_the_same_model():
    (X, y), model = documents(100, 0), Classifier(max_iter=5, random_state=0)
    before = X.copy()  # It has repeated and unsorted entries.
    ours, dense = (clone(model).fit(rows, y) for rows in (X, X.toarray()))
    assert_allclose(ours.predict_proba(X), dense.predict_proba(X), atol=1e-4)
    assert_array_equal(X.indices, before.indices)


@pytest.mark.parametrize("fenced", [False, True])
def test_statistics_are_those_of_the_dense_rows(fenced):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 8)) * (rng.random((30, 8)) < 0.3)
    X[:, 0], X[:, 1], X[:5, 2], X[:, 3], X[3, 4] = 0, 7, np.nan, np.nan, -999
    X[1:, 5] += 100
    weight, fences = rng.random(30), np.repeat([[-10.0], [200]], 8, axis=1)
    fences[0, 5] = 50
    arguments = weight, fences if fenced else None
    ours = measure_sparse(sparse.csr_array(X), *arguments)
    for name, expected in vars(ColumnStats.measure(X, *arguments)).items():
        assert_allclose(getattr(ours, name), expected, atol=1e-7, err_msg=name)


def test_lazy_updates_cost_no_accuracy():
    data, test = documents(300, 0), documents(1500, 1)
    lazy, eager = (
        Classifier(pretrain_steps=n, random_state=0).fit(*data).score(*test)
        for n in (0, 1)
    )
    assert lazy > eager - 0.01


def test_a_product_of_two_columns_is_found():
    X, _ = documents(3000, 0)
    flags = np.random.default_rng(1).integers(2, size=(3000, 2))
    X, y = sparse.hstack([X, flags], format="csr"), flags.sum(axis=1) % 2
    model = Classifier(random_state=0).fit(X[:2500], y[:2500])
    assert model.score(X[2500:], y[2500:]) > 0.95


def test_columns_that_training_never_saw_have_no_effect(fitted):
    assert not fitted.weight_tensor()[..., 1100:1200].any()


def test_a_stream_learns_and_takes_empty_rows():
    model, (X, y) = Classifier(random_state=0), documents(4000, 0)
    for start in range(0, 4000, 500):
        model.partial_fit(X[start : start + 500], y[start : start + 500], [0, 1, 2])
    model.partial_fit(sparse.csr_array((3, 1200)), y[:3])
    assert pickle.loads(pickle.dumps(model)).score(*documents(300, 1)) > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"early_stopping": True},
        {"solver": "lbfgs", "tol": None},
        {"average": True},
        {"corruption": "gaussian"},
        {"batch_size": 5000},
    ],
    ids=str,
)
def test_a_warm_start_keeps_what_was_learned(fitted, settings):
    model, (X, y) = pickle.loads(pickle.dumps(fitted)), documents(300, 3)
    model.set_params(warm_start=True, max_iter=2, **settings).fit(with_years(X), y)
    X, y = documents(300, 1)
    assert model.score(with_years(X), y) > 0.85


def test_the_search_keeps_the_rows_sparse():
    search = GatedSoftmaxClassifierCV(Classifier(max_iter=20), cv=2, random_state=0)
    assert search.fit(*documents(300, 0)).score(*documents(300, 1)) > 0.85
    members = [model for model in search.estimators_ if model.data_kind_ == "sparse"]
    assert members
    assert all(np.isfortran(model.filters_) for model in members)


def peak_mb(function):
    function()  # Compiling takes memory too.
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@pytest.mark.filterwarnings("ignore:.*no better than the class shares")
def test_hashed_columns_take_memory_near_that_of_the_weights():
    (X, y), model = documents(128, 0, 2**18), Classifier(max_iter=1, batch_size=128)
    peak = peak_mb(lambda: model.fit(X, y).predict(X))
    assert peak < 2.6 * model.filters_.nbytes / 1e6


def test_predictions_take_long_rows_a_chunk_at_a_time():
    X = sparse.csr_array(np.random.default_rng(0).random((1000, 4000)) < 0.09)
    model = Classifier(2, max_iter=0).fit(X, np.arange(1000) % 2)
    more = sparse.vstack([X] * 8, format="csr")
    with threadpool_limits(1):
        assert peak_mb(lambda: model.predict(more)) < 30


def test_memory_is_linear_in_the_classes():
    X, y = np.random.default_rng(0).normal(size=(128, 32)), np.arange(128) % 50
    few, many = (
        peak_mb(lambda n=n: Classifier(4, batch_size=128).partial_fit(X, y, range(n)))
        for n in (500, 2000)
    )
    assert many < 4.5 * few < 100


def test_the_memory_check_counts_a_dense_batch(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 2e8)
    X, y = documents(256, 0, 2**17)
    model = Classifier(2, batch_size=256, max_iter=0).fit(X, y)
    with pytest.raises(MemoryError, match=r"batches of 256 rows.*Lower batch_size"):
        model.set_params(corruption="gaussian").fit(X, y)
