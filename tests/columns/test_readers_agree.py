"""Data frames of all libraries, Dask, a stream and ONNX read each value alike."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skgated import GatedSoftmaxClassifier, distributed
from skgated.export import to_onnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytestmark = [
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore:.*no better than the class shares"),
]

# One full-batch step makes every input count, in whatever order the rows come.
MODEL = GatedSoftmaxClassifier(
    3, solver="lbfgs", max_iter=1, tol=None, pretrain_steps=0, random_state=0
)
POOLS = [
    ["yes", "Yes", " yes", "no", "NO", "", " ", "nan"],
    ["é", "e\u0301", "ß", "SS", "日本", "a\tb"],
    ["01", "1", "1.0", "+1", "1e0", "2", " 2", "10"],
    ["18_25", "1_825", "2E400", "inf", "0x10", "7", "N1"],
    [*(str(n / 4) for n in range(-20, 20)), "?"],
    [f"{n * 37 % 101:05}" for n in range(101)],
    [f"level {n}" for n in range(150)],
    [2**62 + n for n in range(4)],
    [-3, 0, 1, 7, 1000],
    [0.1, -0.0, 0.0, 2.5, 1e-7, 3e12],
    [False, True],
]


@st.composite
def tables(draw):
    """Return an Arrow table, whose rows are sorted so that its parts differ."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_rows, columns = draw(st.sampled_from([12, 60, 400])), {}
    for j, pool in enumerate(
        draw(st.lists(st.sampled_from(POOLS), min_size=2, max_size=5))
    ):
        values = [pool[i] for i in np.sort(rng.integers(len(pool), size=n_rows))]
        gaps = np.arange(n_rows) >= n_rows * draw(st.sampled_from([1, 0.9, 0.5]))
        column = pa.array(values, mask=gaps)
        is_categorical = draw(st.booleans()) and isinstance(pool[0], str)
        columns[f"c{j}"] = column.dictionary_encode() if is_categorical else column
    return pa.table(columns | {"x": rng.normal(size=n_rows)})


def for_tables(n_examples):
    options = {"derandomize": True, "deadline": None, "database": None}
    return lambda test: settings(max_examples=n_examples, **options)(
        given(X=tables())(test)
    )


def labels(X):
    return np.arange(len(X)) % 3


def as_pandas(X):
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    return X.to_pandas(types_mapper=nullable.get)


def check_same(model, reference, X):
    assert_array_equal(model.input_names_, reference.input_names_)
    assert_allclose(model.predict_proba(X), reference.predict_proba(X), atol=1e-6)


@for_tables(25)
def test_libraries(X):
    reference = clone(MODEL).fit(X, labels(X))
    for copy in as_pandas(X), pl.from_arrow(X), X.to_batches()[0]:
        assert_allclose(reference.predict_proba(copy), reference.predict_proba(X))
        check_same(clone(MODEL).fit(copy, labels(X)), reference, X)


@for_tables(15)
def test_a_row_alone_is_read_as_in_its_table(X):
    model = clone(MODEL).fit(X, labels(X))
    rows = range(0, len(X), len(X) // 12)
    alone = [model.predict_proba(pd.DataFrame(X[i : i + 1].to_pylist())) for i in rows]
    assert_allclose(np.vstack(alone), model.predict_proba(X)[rows], atol=1e-9)


@for_tables(8)
def test_dask(client, X):
    parts = pytest.importorskip("dask.dataframe").from_pandas(
        as_pandas(X).assign(y=pd.array(labels(X), "Int64")), npartitions=3
    )
    model = distributed.fit(clone(MODEL), parts[X.column_names], parts.y, client)
    check_same(model, clone(MODEL).fit(X, labels(X)), X)


@for_tables(15)
def test_a_stream(X):
    """Values that `fit` tells apart, a stream does too, and it has the same numbers."""
    X = pa.concat_tables([X] * 5)
    X = X.set_column(X.num_columns - 1, "x", pa.array(np.arange(len(X))))
    whole, streamed = (
        GatedSoftmaxClassifier(3, max_iter=1, random_state=0) for _ in "ab"
    )
    whole.fit(X, labels(X))
    for batch in X.to_batches(max_chunksize=len(X) // 10):
        streamed.partial_fit(batch, labels(batch), classes=range(3))

    def read(model):
        fitted, table = model._prepare(X)
        layout = fitted.state.encoder.layout
        return layout, layout.read(table, slice(None))

    (layout, expected), (later_layout, found) = read(whole), read(streamed)
    assert set(layout.numeric) <= set(later_layout.numeric)
    assert_array_equal(found.numbers, expected.numbers)
    for j, positions in expected.positions.items():
        pairs = np.unique(np.c_[positions, found.positions[j]], axis=0)
        assert len(pairs) == len(np.unique(positions)) == len(np.unique(pairs[:, 1]))


@for_tables(25)
def test_onnx(X):
    runtime = pytest.importorskip("onnxruntime")
    model = clone(MODEL).fit(X, labels(X))
    session = runtime.InferenceSession(
        to_onnx(model, as_pandas(X)[:1]).SerializeToString()
    )
    fed = {}
    for tensor in session.get_inputs():
        is_text = tensor.type == "tensor(string)"
        gap, dtype = ("", object) if is_text else (np.nan, tensor.type[7:-1])
        values = [gap if v is None else v for v in X[tensor.name].to_pylist()]
        fed[tensor.name] = np.array(values, dtype)[:, None]
    assert_allclose(session.run(None, fed)[1], model.predict_proba(X), atol=1e-6)
