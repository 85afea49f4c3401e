import gzip

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from skgated.datasets import load_amat

TEXT = "0.0 0.5 7.0\n1.0 0.25 3.0\n"
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("amat") / "data.amat"

    def load(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_amat(path)

    return load


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.strip(),
        "   0.0e+00   5.0e-01   7.0e+00\n   1.0e+00   2.5e-01   3.0e+00\n",
        "\ufeff#size: 2 3\r\n\r\n0\t.5\t7\t\r\n\t\t\r\n+1\t.25\t3 # last\r\n\r\n",
        "My digits\n\nx1 naïve label\n" + TEXT,
        '"x1"\t"info"\t"label"\n' + TEXT,
        ("\ufeff" + TEXT).encode("utf-16-be"),
        ("# Montréal\n" + TEXT).encode("cp1252"),
    ],
)
def test_ways_to_save(load, content):
    X, y = load(content)
    assert_array_equal(X, np.float32([[0, 0.5], [1, 0.25]]), strict=True)
    assert_array_equal(y, np.array([7, 3]), strict=True)
    assert X.flags.writeable


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# header\n\n" + TEXT + "1 2\n", "Line 5 .* 2 values, .* first row has 3"),
        (TEXT + "1 2 3 4\n1 x 3\n", "Line 3 .* 4 values"),
        (TEXT + "1 x 3\n", "Line 3 of .*data.amat has 'x'"),
        (TEXT + "x1 x2 label\n", "Line 3 .* 'x1'"),
        ("x 0.5 7\n" + TEXT, "Line 1 .* 'x'.*start headers with #"),
        ("NaN NA inf\n" + TEXT, "Line 1 .* 'NaN'"),
        (TEXT + "#DIV/0! 1 3\n", "Line 3 .* '#DIV/0!'"),
        ("#N/A 1 3\n" + TEXT, "Line 1 .* '#N/A'"),
        ("0,5 1 7\n", "Line 1 .* '0,5'.*with a point"),
        ("0.5,1,7\n", "Line 1 .*spaces or tabs"),
        (TEXT + "1e39 0 1\n", "Line 3 .*finite float32"),
        (TEXT + "1 0 0.5\n", "Line 3 .*whole number"),
        (TEXT + "1 0 1e30\n", "Line 3 .*label"),
        ("1\n2\n", "Line 1 .*single value"),
        ("", "no rows"),
        ("# header\nx y\n\n", "no rows"),
        (gzip.compress(TEXT.encode(), mtime=0), "compressed. Unpack"),
    ],
)
def test_faults(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_many_blocks(load, monkeypatch):
    monkeypatch.setattr("skgated.datasets._amat._CHUNK_SIZE", 5)
    text = "# header\nx1 x2 label\n" + (TEXT + "# comment\n") * 10
    X, y = load(text)
    assert (X.shape, y.tolist()) == ((20, 2), [7, 3] * 10)
    for row in ["1 2 3 4\n", "x1 x2 label\n"]:
        with pytest.raises(ValueError, match="Line 33 "):
            load(text + row)


@quick
@given(
    X=arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2),
        elements=st.floats(allow_nan=False, allow_infinity=False, width=32),
    ),
    separator=st.sampled_from([" ", "\t", "   ", " \t"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    data=st.data(),
)
def test_round_trip_and_line_of_a_fault(load, X, separator, newline, encoding, data):
    y = data.draw(arrays(np.int16, len(X)))
    filler = st.lists(st.sampled_from(["", " \t", "#size: 2 3", " # é"]), max_size=2)
    lines = data.draw(filler)
    for features, label in zip(X.tolist(), y.tolist(), strict=True):
        words = [*map(repr, features), str(label)]
        lines += [separator.join(words), *data.draw(filler)]
    loaded = load(newline.join(lines).encode(encoding))
    assert_array_equal(loaded[0], X, strict=True)
    assert_array_equal(loaded[1], y)

    fault = data.draw(st.sampled_from([words[1:], [*words, "1"], ["?", *words[1:]]]))
    with pytest.raises(ValueError, match=f"Line {len(lines) + 1} of"):
        load(newline.join([*lines, separator.join(fault)]).encode(encoding))


@quick
@given(st.binary() | st.text('01.e-_x,"# \t\r\n\0\f\x1c\x85\xa0\u2028\ufeff\u0661'))
def test_anything_loads_or_is_explained(load, content):
    try:
        X, y = load(content)
    except ValueError as error:
        message = str(error)
    else:
        assert len(X) == len(y)
        assert np.isfinite(X).all()
        return
    assert "data.amat" in message


def test_a_quick_reading_is_silent(load, capsys):
    load(TEXT)
    assert capsys.readouterr() == ("", "")


def test_a_slow_reading_shows_progress(load, slow, capsys):
    load(TEXT)
    assert capsys.readouterr() == ("", "Reading data.amat: 100%, 0 s left\n")
