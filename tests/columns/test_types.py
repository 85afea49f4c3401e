"""Text is read as numbers, as categories or as both, or else it is refused."""

import enum
import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

from skgated import (
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
)


@pytest.fixture
def model():
    return GatedSoftmaxClassifier(8, max_iter=40, random_state=0)


def frame(values):
    other = np.random.default_rng(1).normal(size=len(values))
    return pd.DataFrame({"value": values, "other": other})


def held_out_accuracy(model, X, y):
    return model.fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.mark.parametrize(
    "codes",
    [
        ["04109", "04155", "04177", "04229", "04315", "04357"],
        ["3_12", "31_2", "4_12", "41_2", "5_12", "51_2"],
        ["250.1", "250.10", "401.9", "401.90", "428.0", "428"],
        ["1E400", "2E400", "3E400", "4E400", "5E400", "6E400"],
        pd.Categorical(2**62 + np.arange(6)),
        pd.Categorical([b"\xff", b"\xfe", b"a", b"b", b"c", b"d"]),
    ],
    ids=["postcodes", "ranges", "diagnoses", "overflow", "64 bits", "bytes"],
)
def test_codes_that_repeat_are_told_apart(model, rng, codes):
    level = rng.integers(6, size=400)
    X = frame(pd.Series(codes)[level].array)
    assert held_out_accuracy(model, X, level % 2) == 1


def test_repeated_numbers_in_text_keep_their_order_too(model, rng):
    years = rng.integers(20, size=400) * 2
    model.fit(frame(years.astype(str)), years > 20)
    assert {"value", "value=10"} <= set(model.input_names_)
    assert model.score(frame((years + 1).astype(str)), years >= 20) > 0.9


@pytest.mark.parametrize("marker", ["?", "n/a", "-", "#VALUE!"])
def test_a_marker_among_numbers_is_a_missing_value(model, rng, marker):
    x, is_gap = rng.normal(size=300), np.arange(300) % 30 == 0
    clean = frame(np.where(is_gap, np.nan, x))
    typed = frame(np.where(is_gap, marker, x.astype(str)))
    expected = model.fit(clean, x > 0).predict_proba(clean)
    assert_array_equal(model.fit(typed, x > 0).predict_proba(typed), expected)


@pytest.mark.parametrize(
    ("write", "remedy"),
    [
        (lambda n: f"{n / 8}".replace(".", ","), 'decimal=","'),
        (lambda n: f"{n * 1001:,}", 'thousands=","'),
        (lambda n: f"{n}.{n:03},50", 'decimal=","'),
        (lambda n: f"{n % 9 + 1},{n % 100:02},{n:03}", 'thousands=","'),
        (lambda n: f"€ {n}.99", "currency"),
        (lambda n: f"{n} m²", "unit"),
        (lambda n: f"{n / 10}%", "unit"),
        (lambda n: f"{n} sq ft", "unit"),
        (lambda n: f"{n},-", "currency"),
        (lambda n: f"Rs. {n / 8} per month", "currency"),
        (lambda n: f'="{n / 8}"', "currency"),
        (lambda n: f"{n // 60}h {n % 60}m", "skrub"),
        (lambda n: f"{1 + n % 28}Aug{1950 + n % 70}", "skrub"),
        (lambda n: f"Apr-{n % 100:02}", "skrub"),
        (lambda n: f"{1950 + n % 70}年08月{1 + n % 28}日", "skrub"),
        (lambda n: f"Tue Aug {1 + n % 28} 10:00:00 {1950 + n % 70}", "skrub"),
        (lambda n: str(np.datetime64(11_323 + n, "D")), "skrub"),
        (lambda n: f"{1 + n % 28}/{1 + n % 12}/{1950 + n % 70}", "skrub"),
        (lambda n: f"{n % 24}:{n % 60:02}", "skrub"),
    ],
)
def test_amounts_and_dates_are_refused_unless_declared_codes(model, rng, write, remedy):
    X = frame([write(n) for n in rng.integers(1, 900, 100).tolist()])
    with pytest.raises(ValueError, match=f"Column 'value' .*{remedy}") as error:
        model.fit(X, X.other > 0)
    assert any(repr(value) in str(error.value) for value in X.value)
    model.set_params(categorical_features=["value"]).fit(X, X.other > 0)


@pytest.mark.parametrize(
    "write",
    [
        "ID-{}".format,
        "{:08x}".format,
        "E{}.9".format,
        "u{}@example.org".format,
        "{}".format,
        lambda n: ".".join(map(str, n.to_bytes(4))),
        lambda n: f"{n % 1000:03}-{n % 97:02}-{n % 9973:04}",
    ],
)
def test_an_identifier_is_harmless(model, rng, write):
    X = frame([write(n) for n in rng.choice(2**31, 400, replace=False).tolist()])
    assert held_out_accuracy(model, X, X.other > 0) > 0.95


def test_a_few_amounts_that_repeat_are_categories(model, rng):
    size = rng.choice(["250 ml", "500 ml", "750 ml", "1 l"], 200)
    assert held_out_accuracy(model, frame(size), size == "500 ml") == 1


def test_an_amount_is_refused_where_training_had_plain_numbers(model, rng):
    rooms = rng.integers(1, 4, 60)
    model.fit(frame(rooms.astype(str)), rooms > 1)
    with pytest.raises(ValueError, match="holds amounts as text, such as '1,5'"):
        model.predict(frame(["2", "1,5"]))


def test_an_amount_is_refused_where_training_had_other_words(model, rng):
    X = frame([*rng.normal(size=90).astype(str), *["?", "N/A"] * 5])
    with pytest.raises(ValueError, match="holds amounts as text"):
        model.fit(X, X.other > 0).predict(frame(["1,5"]))
    X.loc[:1, "value"] = "12A"
    assert len(model.fit(X, X.other > 0).predict(X[:1])) == 1


def test_large_integers_that_became_floats_are_refused(model, rng):
    level = rng.integers(10, size=100)
    X = frame(rng.integers(2**60, 2**62, 10)[level])
    model.set_params(categorical_features=["value"]).fit(X, level % 2)
    with pytest.raises(ValueError, match=r"Column 'value' .*Int64"):
        model.predict(X.mask(X.value[0] == X))
    assert model.fit(X.astype(float), level % 2).score(X.astype(float), level % 2) == 1


def test_hundreds_of_digits_are_a_code(model):
    X = frame(["10" * 200, "11" * 200] * 30)
    assert model.fit(X, X.index % 2).score(X, X.index % 2) == 1


def test_counts_in_text_suit_the_multinomial_loss(rng):
    X = rng.poisson(2, (60, 4))
    model = MeanCovarianceAutoencoder(2, loss="multinomial", max_iter=3, random_state=0)
    assert_allclose(model.fit_transform(X.astype(str)), model.fit_transform(X))


def test_a_word_in_one_row_does_not_break_other_folds(model, rng):
    floor = rng.integers(4, size=120)
    X = frame(["basement", *floor[1:].astype(str)])
    assert cross_val_score(model, X, floor % 2, cv=3, error_score="raise").min() > 0.95
    search = GatedSoftmaxClassifierCV(model, param_grid={"n_hidden": [4]}, cv=3)
    assert search.fit(X, floor % 2).score(X, floor % 2) > 0.95


Answer = enum.Enum("Answer", {"YES": "sí", "NO": "no"}, type=str)


@pytest.mark.parametrize(
    ("trained", "served"),
    [
        (["sí", "no"], ["SÍ", "No"]),
        (["sí", "no"], ["sí ", "\tno"]),
        (["sí", "no"], [unicodedata.normalize("NFD", "sí"), "no"]),
        (["sí", "no"], [Answer.YES, Answer.NO]),
        (["007", "042"], [7, 42]),
        ([0.3, 0.7], np.float32([0.3, 0.7])),
        ([2**53 + 1, 2**53 + 2], [str(2**53 + 1), str(2**53 + 2)]),
        ([True, False], ["TRUE", "FALSE"]),
    ],
)
def test_a_respelled_value_is_the_known_category(model, trained, served):
    y = np.arange(60) % 2
    X = frame(pd.Categorical(np.take(trained, y)))
    later = frame(pd.Series([served[i] for i in y], dtype=object))
    assert_array_equal(model.fit(X, y).predict_proba(later), model.predict_proba(X))


def test_common_spellings_stay_apart_and_a_slip_joins_the_commoner(model):
    X = frame(["mW"] * 300 + ["MW"] * 200 + ["mw "] * 2)
    assert model.fit(X, X.value == "MW").score(X, X.value == "MW") == 1
    names = [name for name in model.input_names_ if name.startswith("value")]
    assert names == ["value=MW", "value=mW"]


def test_record_batches_and_wide_integers(model):
    y = np.arange(100) % 2
    stamps = pa.array(2**60 + 2**40 * y, mask=np.arange(100) < 5)
    X = pa.table({"stamp": stamps, "other": np.arange(100)})
    expected = model.fit(X, y).predict_proba(X)
    assert model.score(X[5:], y[5:]) == 1
    for copy in X.to_batches()[0], pl.from_arrow(X).cast({"stamp": pl.Int128}):
        assert_allclose(model.fit(copy, y).predict_proba(copy), expected)


CSV_FORMS = {
    "plain": lambda X: X.to_csv(index=False),
    "Excel": lambda X: "\ufeff" + X.to_csv(index=False, lineterminator="\r\n"),
    "all quoted": lambda X: X.to_csv(index=False, quoting=1),
    "question marks": lambda X: X.to_csv(index=False, na_rep="?"),
    "spaces for gaps": lambda X: X.to_csv(index=False, na_rep=" "),
    "spaces after commas": lambda X: X.to_csv(index=False).replace(",", ", "),
    "exponents": lambda X: X.to_csv(index=False, float_format="%.8E"),
}


@pytest.fixture
def flats(rng):
    rent = rng.uniform(300, 3000, 200).round(2)
    area = np.where(rng.random(200) < 0.1, np.nan, rng.normal(70, 20, 200).round(3))
    X = pd.DataFrame({"rent": rent, "area": area, "city": rng.choice([*"ABC"], 200)})
    return X, (rent > 1500) ^ (X.city == "B")


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("form", CSV_FORMS)
def test_a_saved_file_gives_the_clean_result(model, flats, library, form):
    X, y = flats
    read = library.read_csv(io.BytesIO(CSV_FORMS[form](X).encode()))
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit(read, y).predict_proba(read), expected, atol=1e-6)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    "options", [{"decimal": ","}, {"float_format": "{:,.2f}".format}]
)
def test_a_file_with_local_numbers_is_refused(model, flats, library, options):
    X, y = flats
    read = library.read_csv(io.BytesIO(X.to_csv(index=False, **options).encode()))
    with pytest.raises(ValueError, match=r"Column 'rent' holds amounts.*decimal"):
        model.fit(read, y)
