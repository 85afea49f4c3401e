"""Data as people have it, and calls that must be refused, for every gated estimator."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError


def read_only(X):
    X.flags.writeable = False
    return X


FORMS = {
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "polars": pl.DataFrame,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": read_only,
    **{
        t: lambda X, t=t: X.astype(t)
        for t in ["u1", "i2", "u8", "f2", "f4", ">f8", "O"]
    },
    **{
        f: lambda X, f=f: sparse.coo_array(X).asformat(f)
        for f in ["csr", "csc", "coo", "lil", "dok", "bsr"]
    },
    "csr_matrix": sparse.csr_matrix,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_one_result(estimator, table, output, form):
    X, y = table
    expected = output(clone(estimator).fit(X, y), X)
    data = FORMS[form](X.copy())
    result = output(estimator.fit(data, y), data)
    assert result.dtype == (
        "f4" if form == "f4" and not is_regressor(estimator) else "f8"
    )
    assert_allclose(result, expected, atol=1e-5)
    after = data.toarray() if sparse.issparse(data) else np.asarray(data, dtype=float)
    assert_array_equal(after, X)


def test_boolean_and_mixed_frames(estimator, table, output):
    X, y = table
    frame = pd.DataFrame(X > 2).astype({0: "boolean", 1: "Float32", 2: "Int8"})
    expected = output(clone(estimator).fit(1.0 * (X > 2), y), 1.0 * (X > 2))
    assert_allclose(output(estimator.fit(frame, y), frame), expected, atol=1e-5)


def test_float32_is_stored_as_float32(estimator, table):
    estimator.fit(table[0].astype("f4"), table[1])
    assert estimator.hidden_bias_.dtype == "f4"
    assert is_regressor(estimator) or estimator.weight_tensor().dtype == "f4"


@pytest.mark.filterwarnings("ignore:.*(Autoencoder (has|explains)|class shares)")
def test_sparse_rows_are_never_dense_all_at_once(estimator, table, output):
    X = sparse.random_array((10_000, 3000), density=1e-3, format="csr", random_state=0)
    estimator.set_params(max_iter=1).fit(*table)  # Compiling takes memory too.
    tracemalloc.start()
    output(estimator.fit(X, np.arange(10_000) % 2), X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * 8 * 10_000 * 3000


AWKWARD = {
    "constant columns": lambda X, y: (X * (np.arange(8) % 2), y),
    "all constant": lambda X, y: (np.ones_like(X), y),
    "duplicate rows": lambda X, y: (X[y], y),
    "one row a class": lambda X, y: (X[:3], y[:3]),
    "wide": lambda X, y: (np.tile(X[:6], 20), y[:6]),
    "huge": lambda X, y: (X * 1e200, y),
    "tiny": lambda X, y: (X * 1e-200, y),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_trains_without_nan(estimator, table, output, case):
    X, y = AWKWARD[case](*table)
    assert np.isfinite(output(estimator.fit(X, y), X)).all()


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    n_rows=st.integers(2, 70),
    exponents=st.lists(st.integers(-12, 12), min_size=1, max_size=12),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_any_shape_and_scale_gives_unit_outputs(
    estimator, output, n_rows, exponents, dtype
):
    scales = 10.0 ** np.tile(exponents, 2)
    X = (np.random.default_rng(0).normal(size=(n_rows, len(scales))) * scales).astype(
        dtype
    )
    result = output(estimator.fit(X, np.arange(n_rows) % 2), X)
    assert len(result) == n_rows
    assert np.all((result >= 0) & (result <= 1))


def spoil(X, value):
    X = X.astype(type(value))
    X[3, 2] = value
    return X


REFUSED = {
    "infinity": lambda m, X, y: m.partial_fit(spoil(X, np.inf), y),
    "string": lambda m, X, y: m.partial_fit(spoil(X.astype(str), "x"), y),
    "expecting 8 features": lambda m, X, y: m.partial_fit(X[:, :6], y),
    "expecting 6 features": lambda m, X, y: m.fit(X[:, :6], y, X_val=X, y_val=y),
    "Negative values": lambda m, X, y: m.fit(X[:, :4], y, -np.ones(90)),
    "sample_weight_val needs": lambda m, X, y: m.fit(X, y, sample_weight_val=y),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_data_is_refused_and_nothing_is_lost(estimator, table, message):
    before = pickle.dumps(estimator.fit(*table))
    with pytest.raises(ValueError, match=message):
        REFUSED[message](estimator, *table)
    assert pickle.dumps(estimator) == before


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"corruption_level": None}, ValueError, "'corruption_level' parameter"),
        ({"n_factors": 0}, ValueError, "'n_factors' parameter"),
        ({"corruption": "mask", "corruption_level": 1}, ValueError, "under 1"),
        (
            {"warm_start": True, "n_hidden": 9},
            ValueError,
            "n_hidden=9.*warm_start=False",
        ),
        ({"n_hidden": 10**11}, MemoryError, "GB.*Lower n_hidden"),
        (
            {"solver": "sgd", "learning_rate_init": 1e20},
            ValueError,
            r"diverged in epoch \d.*lower learning_rate_init",
        ),
    ],
)
def test_bad_settings_are_refused_and_nothing_is_lost(
    estimator, table, output, params, error, message
):
    X, y = table
    before = output(estimator.fit(X, y), X)
    with pytest.raises(error, match=message):
        estimator.set_params(**params).fit(X, y)
    assert_array_equal(output(estimator, X), before)


def test_a_refused_first_fit_leaves_the_model_unfitted(estimator, table, output):
    with pytest.raises(ValueError, match="infinity"):
        estimator.fit(spoil(table[0], np.inf), table[1])
    with pytest.raises(NotFittedError):
        output(estimator, table[0])


def test_a_later_pass_of_zero_weight_changes_nothing(estimator, table, output):
    X, y = table
    before = output(estimator.fit(X, y), X)
    more = {"classes": [0, 1, 2]} if is_classifier(estimator) else {}
    estimator.partial_fit(X, y, sample_weight=np.zeros(90), **more)
    assert_array_equal(output(estimator, X), before)


@pytest.mark.filterwarnings("ignore:.*(Autoencoder (has|explains)|class shares)")
def test_a_read_only_map_of_bytes_is_never_converted_whole(estimator, table, tmp_path):
    path = tmp_path / "rows.npy"
    np.save(
        path, np.random.default_rng(0).integers(256, size=(60_000, 400), dtype="u1")
    )
    X, y = np.load(path, mmap_mode="r"), np.arange(60_000) % 2
    if hasattr(estimator, "stride"):
        estimator.set_params(patch_size=100, stride=100)
    estimator.set_params(max_iter=1, batch_size=200).fit(X[:9], y[:9])
    tracemalloc.start()
    estimator.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 4 * X.size


def test_small_numpy_integers_serve_as_settings(estimator, table, output):
    X, y = table
    settings = {"n_hidden": 70, "batch_size": 100, "max_iter": 2}
    expected = output(estimator.set_params(**settings).fit(X, y), X)
    estimator.set_params(**{name: np.uint8(n) for name, n in settings.items()})
    assert_array_equal(output(estimator.fit(X, y), X), expected)
