"""Data frames with categories, text and gaps, in the two estimators that take them."""

import datetime
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)

MODELS = [
    GatedSoftmaxClassifier(8, max_iter=20, random_state=0),
    MeanCovarianceAutoencoder(4, n_mean=8, max_iter=20, random_state=0),
]


@pytest.fixture(params=MODELS, ids=["classifier", "autoencoder"])
def model(request):
    return clone(request.param)


def result(model, X):
    if is_classifier(model):
        return model.predict_proba(X)
    return np.column_stack([model.transform(X), model.score_samples(X)])


def stream(model, X, y, size):
    extra = {"classes": [False, True]} if is_classifier(model) else {}
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **extra)
    return model


def test_categories_and_gaps_are_learned(people):
    X, y = people
    model = GatedSoftmaxClassifier(20, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.98
    model.set_params(n_bins=None).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.98
    assert model.input_names_.tolist() == [
        *("age", "income", "member", "age missing", "town missing"),
        *("town=north", "town=south", "size=large", "size=small"),
    ]
    assert model.filters_.shape == (20, 9)
    assert model.n_features_in_ == 5


def copies(X):
    """Yield the same table from other libraries, and with other types."""
    columns = {k: [None if pd.isna(v) else v for v in X[k].tolist()] for k in X.columns}
    texts = [k for k in X.columns if any(isinstance(v, str) for v in columns[k])]
    levels = {k: sorted({*columns[k], "unused"} - {None}, reverse=True) for k in texts}
    yield X.astype(object)
    yield pd.DataFrame(columns).convert_dtypes()
    yield pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow")
    yield X.astype(dict.fromkeys(texts, object)).astype(
        {k: pd.CategoricalDtype(levels[k]) for k in texts}
    )
    yield X.astype(
        {
            k: pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))
            for k in texts
            if X[k].dtype != "category"
        }
    )
    yield pl.DataFrame(columns)
    yield pl.DataFrame(columns).cast(dict.fromkeys(texts, pl.Categorical))
    yield pl.DataFrame(columns).cast({k: pl.Enum(levels[k]) for k in texts})
    yield pa.table(columns)
    yield pa.table(
        {
            k: pa.array(v).dictionary_encode() if k in texts else v
            for k, v in columns.items()
        }
    )


CELLS = [
    st.sampled_from(["a", "b", "é ü", "7"]),
    st.integers(-3, 3).map(lambda n: n / 2),
    st.integers(0, 1000),
    st.booleans(),
]


@st.composite
def frames(draw):
    n_rows = draw(st.integers(2, 60))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=4))
    cells = [st.lists(k | st.none(), min_size=n_rows, max_size=n_rows) for k in kinds]
    columns = {f"c{j}": draw(values) for j, values in enumerate(cells)}
    # A column of digits alone is numeric as text, but not as a categorical type.
    columns = {k: v for k, v in columns.items() if {*v} - {None} != {"7"}}
    return pd.DataFrame(columns | {"row": range(n_rows)})


@pytest.mark.parametrize("model", MODELS, ids=["classifier", "autoencoder"])
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(X=frames())
def test_copies_of_a_frame_give_one_result(model, X):
    y = np.arange(len(X)) % 2
    model = clone(model).set_params(max_iter=2)
    reference = clone(model).fit(X, y)
    expected = result(reference, X)
    assert np.isfinite(expected).all()
    for copy in copies(X):
        assert_allclose(result(reference, copy), expected, atol=1e-9)
        assert_allclose(result(model.fit(copy, y), copy), expected, atol=1e-9)


@pytest.mark.parametrize("listed", [[1], [-2], [False, True, False], np.array([1])])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_array])
def test_arrays_with_categorical_features(model, listed, form, rng):
    X = np.c_[rng.normal(size=90), rng.choice([5, 0, 40, np.nan], 90), rng.random(90)]
    y, frame = X[:, 1] == 5, pd.DataFrame(X).astype({1: "category"})
    expected = result(clone(model).fit(frame, y), frame)
    model.set_params(categorical_features=listed).fit(form(X), y)
    assert_allclose(result(model, form(X)), expected)
    assert model.input_names_[-3:].tolist() == ["x1=0", "x1=5", "x1=40"]


def test_text_in_an_array_and_columns_by_name(model, people):
    X, y = people
    expected = result(clone(model).fit(X, y), X)
    for rows in X.to_numpy(), X.to_numpy().tolist():
        assert_allclose(result(clone(model).fit(rows, y), rows), expected)
    model.set_params(categorical_features=["size", "town"])
    assert_allclose(result(model.fit(X, y), X), expected)


def test_numbers_that_come_as_text_stay_numbers(model, people):
    X, y = people
    text = X.assign(age=[repr(age) if age == age else "" for age in X.age.tolist()])
    assert_allclose(result(model.fit(text, y), text), result(model.fit(X, y), X))
    marked = text.replace("", "?")
    assert_allclose(result(model.fit(marked, y), marked), result(model.fit(X, y), X))


@pytest.mark.parametrize("codes", [[3, 10, 200], [-1.0, 0.0, 1.0], [False, True]])
def test_codes_match_whether_they_come_as_text_or_as_numbers(model, rng, codes):
    numbers = pd.DataFrame({"code": rng.choice(codes, 90), "x": rng.random(90)})
    model.fit(numbers.astype({"code": str}).astype({"code": "category"}), numbers.code)
    assert_array_equal(
        result(model, numbers), result(model, numbers.astype({"code": str}))
    )
    assert np.ptp(result(model, numbers.assign(x=0.5)), axis=0).max() > 0.1


def test_rare_and_unseen_categories_share_a_fallback(model, people):
    X, y = people
    X.loc[:1, "town"] = ["hamlet", "village"]
    model.fit(X, y)
    hamlet, unseen, north, missing = (
        result(model, X[:9].assign(town=town))
        for town in ("hamlet", "new", "north", None)
    )
    assert "town other" in model.input_names_
    assert_array_equal(hamlet, unseen)
    assert not np.allclose(hamlet, north)
    assert not np.allclose(hamlet, missing)


def test_an_identifier_costs_little_and_does_no_harm(rng):
    X = pd.DataFrame(
        {"id": [f"n{i}" for i in range(100_000)], "x": rng.normal(size=10**5)}
    )
    model = GatedSoftmaxClassifier(8, max_iter=1, random_state=0).fit(
        X[:9], X.x[:9] > 0
    )
    tracemalloc.start()
    model.fit(X, X.x > 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    without = clone(model).fit(X[["x"]], X.x > 0)
    assert len(pickle.dumps(model)) < len(pickle.dumps(without)) + 1000
    assert model.score(X.assign(id="new"), X.x > 0) > 0.99


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_gap_that_is_first_met_in_a_prediction_is_the_mean(model, people, gap):
    X, y = people
    if "n_bins" in model.get_params():  # Bins take their own means.
        model.set_params(n_bins=None)
    method = getattr(model.fit(X, y), "predict_proba", None) or model.transform
    expected = method(X.assign(income=X.income.mean()))
    assert_allclose(method(X.assign(income=gap)), expected, atol=1e-6)
    assert np.isfinite(result(model, X.assign(**dict.fromkeys(X.columns, gap)))).all()


@pytest.mark.parametrize("empty", [None, np.nan, pd.Categorical([None] * 600, ["a"])])
def test_an_empty_column_is_ignored_whatever_it_holds_later(model, people, empty):
    X, y = people
    expected = result(clone(model).fit(X, y), X)
    model.fit(X.assign(notes=empty), y)
    for later in empty, 1e9, "text":
        assert_allclose(result(model, X.assign(notes=later)), expected)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "value", [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1), [1]]
)
def test_dates_and_lists_are_refused_by_name(estimator, library, value):
    X = library({"x": [0.5, 1.5], "when": [value, value]})
    with pytest.raises(TypeError, match=r"Column 'when' holds .* Drop the column"):
        estimator.fit(X, [0, 1])


@pytest.mark.parametrize(
    ("params", "change", "message"),
    [
        ({"categorical_features": ["city"]}, {}, r"lists \['city'\], which X does not"),
        ({"categorical_features": [5]}, {}, "indices under 5"),
        ({"categorical_features": [True]}, {}, "a boolean for each of the 5"),
        ({"categorical_features": None}, {}, "Column 'town' holds the string"),
        ({"warm_start": True}, {"income": "high"}, "Column 'income' holds the string"),
        ({"warm_start": True, "categorical_features": [3]}, {}, "cannot continue"),
        ({}, {"income": np.inf}, "infinity"),
        ({}, dict.fromkeys(["age", "income", "member", "town", "size"]), "is missing"),
    ],
)
def test_a_refusal_loses_nothing(model, people, params, change, message):
    X, y = people
    before = result(model.fit(X, y), X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X.assign(**change), y)
    assert_array_equal(result(model, X), before)


@pytest.mark.parametrize(
    "model",
    [
        RelationalAutoencoder(),
        ConvolutionalGatedSoftmaxClassifier(),
        MeanCovarianceAutoencoder(loss="multinomial"),
    ],
)
def test_other_models_refuse_gaps(model):
    with pytest.raises(ValueError, match="does not accept missing values"):
        model.fit(pl.DataFrame({"a": [1, None], "b": [1, 2]}), [0, 1])


def test_a_row_of_zero_weight_brings_no_category_and_no_gap(model, people):
    X, y = people
    padded = pd.concat([X, X.assign(town="west", income=np.nan)])
    weighted = clone(model).fit(padded, np.r_[y, y], np.repeat([2.0, 0], len(X)))
    assert_allclose(result(weighted, X), result(model.fit(X, y), X), atol=1e-5)


def test_validation_rows_may_hold_new_categories(model, people):
    X, y = people
    model.fit(X, y, X_val=X.assign(size="huge", income=None), y_val=y)
    assert np.isfinite(model.validation_scores_).all()


@pytest.mark.parametrize("size", [1, 7, 100])
def test_a_stream_learns_categories_and_gaps(people, size):
    X, y = people
    model = GatedSoftmaxClassifier(20, learning_rate_init=0.02, random_state=0)
    for _ in range(1 + size // 10):
        stream(model, X[:400], y[:400], size)
    assert model.score(X[400:], y[400:]) > 0.95


def test_a_stream_gains_inputs_for_new_categories(model, people):
    X, y = people
    stream(model, X[X["size"] == "small"], y[X["size"] == "small"], 100)
    assert "size=large" not in model.input_names_
    assert "size=large" in stream(model, X[:100], y[:100], 100).input_names_


@pytest.mark.parametrize("n_rows", [3, 200])
def test_a_stored_stream_goes_on_and_needs_only_its_class(model, people, n_rows):
    X, y = people
    stored = skops.io.dumps(stream(model, X[:n_rows], y[:n_rows], n_rows))
    loaded = skops.io.loads(stored, trusted=[f"skgated.{type(model).__name__}"])
    expected = result(stream(model, X, y, 20), X)
    assert_array_equal(result(stream(loaded, X, y, 20), X), expected)


def test_a_memory_map_with_categories_is_read_in_batches(model, tmp_path, rng):
    np.save(tmp_path / "rows.npy", rng.integers(50, size=(60_000, 8), dtype="u1"))
    X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model.set_params(categorical_features=range(8), max_iter=1).fit(X[:9], X[:9, 0] % 2)
    tracemalloc.start()
    model.fit(X, X[:, 0] % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 4 * 60_000 * 400


def test_the_gradient_is_by_the_users_columns(people):
    X, y = people
    model = clone(MODELS[0]).fit(X, y)
    X = X.assign(age=X.age + 0.0123)  # Off the edges of the bins.
    gradient = model.input_gradient(X, target=True)
    ahead, behind = (
        model.predict_log_proba(X.assign(age=X.age + h)) for h in (1e-4, -1e-4)
    )
    assert_allclose(gradient[:, 0], (ahead - behind)[:, 1] / 2e-4, atol=1e-6)
    assert gradient[:, 0].any()
    assert not gradient[:, 3:].any()


@pytest.fixture(scope="module")
def filler():
    """An autoencoder of a table in which each column tells about the others."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=1500)
    X = pd.DataFrame(
        {f"x{j}": 10 * j + z + 0.2 * rng.normal(size=1500) for j in range(4)}
    )
    X = X.assign(
        sign=np.where(z > 0, "plus", "minus"), grade=pd.Categorical(1 + (z > 1))
    )
    gaps = X.mask(rng.random(X.shape) < 0.15)
    return MeanCovarianceAutoencoder(8, n_mean=16, random_state=0).fit(gaps), X, gaps


def test_reconstruct_fills_gaps_in_the_users_terms(filler):
    model, X, gaps = filler
    filled = model.reconstruct(gaps[::-1])[::-1]
    assert filled.index.equals(X.index)
    assert filled.columns.equals(X.columns)
    assert r2_score(X.x2[gaps.x2.isna()], filled.x2[gaps.x2.isna()]) > 0.8
    for name in "sign", "grade":
        assert (filled[name] == X[name].tolist())[gaps[name].isna()].mean() > 0.88
    for copy in list(copies(gaps))[5::3]:
        other = model.reconstruct(copy)
        assert type(other) is type(copy)
        assert np.asarray(other["sign"]).tolist() == filled.sign.tolist()


def test_scores_leave_missing_cells_out(filler):
    model, X, _ = filler
    assert model.score(X.assign(x0=np.nan)) == pytest.approx(model.score(X), abs=0.05)
    assert (
        model.score(X.assign(x0=X.x0.mean())) < model.score(X.assign(x0=np.nan)) - 0.05
    )
    assert model.score(X.assign(**dict.fromkeys(X.columns))) == pytest.approx(0)


def test_a_category_is_not_scored_from_its_own_code(rng):
    X = pd.DataFrame(rng.choice([*"abcdefgh"], (1500, 3)))
    model = MeanCovarianceAutoencoder(4, n_mean=30, random_state=0).fit(X[:1000])
    assert model.score(X[1000:]) < 0.02


def test_reconstruct_gives_what_fillna_accepts(rng):
    x = rng.normal(size=90)
    X = pd.DataFrame(
        {"x": x, "n": pd.array((3 * x).astype(int)), "on": pd.array(x > 0)}
    )
    X = X.assign(band=pd.cut(x, 3), yes=pd.Categorical(x > 1)).mask(
        rng.random((90, 5)) < 0.1
    )
    for frame in X, X[["x", "n"]]:
        filled = frame.fillna(clone(MODELS[1]).fit(frame).reconstruct(frame))
        assert filled.notna().all().all()
        assert filled.dtypes.equals(frame.dtypes)


def test_an_index_that_is_also_another_columns_name_is_refused(model, table):
    X = pd.DataFrame(table[0]).drop(columns=0)
    with pytest.raises(ValueError, match="takes 1 as a position"):
        model.set_params(categorical_features=[1]).fit(X, table[1])


def test_a_lazy_frame_is_refused(model, table):
    with pytest.raises(TypeError, match="collect"):
        model.fit(pl.LazyFrame(table[0]), table[1])
