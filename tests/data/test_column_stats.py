import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits

from skgated._data.encoder import InputEncoder
from skgated._training.runner import LocalRunner
from skgated._utils import arrays

column_kinds = pytest.mark.parametrize("kind", ["gaussian", "bernoulli"])
all_kinds = pytest.mark.parametrize("kind", ["gaussian", "bernoulli", "multinomial"])


def measure(X, weight=None):
    ones = np.ones(X.shape[0]) if weight is None else weight
    return LocalRunner(X, None, ones, np.flatnonzero(ones)).column_stats()


def scaling(X, kind):
    encoder = InputEncoder.from_stats([measure(X)], kind, is_table=False)
    stats = {name: getattr(encoder.inputs, name) for name in ("low", "high", "std")}
    return {"offset": encoder.offset, "scale": encoder.scale, **stats}


def rescaled(X, kind):
    units = scaling(X, kind)
    return (X - units["offset"]) * units["scale"]


def assert_same_columns(got, expected):
    for name, value in vars(expected).items():
        assert_allclose(getattr(got, name), value, atol=1e-12, err_msg=name)


@pytest.fixture
def pixels():
    """Digits on 0 to 255, whose first pixel is blank but for one faint speck."""
    X = (load_digits().data * 255 / 16).astype(np.uint8)
    X[0, 0] = 1
    return X


def test_statistics_equal_numpys(rng):
    X = np.column_stack(
        [rng.normal(1e9, 1, 100), np.arange(100) < 10, np.arange(100) > 4]
    )
    columns = measure(X)
    assert_array_equal([columns.low, columns.high], [X.min(axis=0), X.max(axis=0)])
    assert_allclose([columns.mean, columns.std], [X.mean(axis=0), X.std(axis=0)])
    assert_allclose(columns.activity, [0.99, 0.1, 0.05])
    assert_same_columns(columns[1:], measure(X[:, 1:]))


def test_pooled_columns_equal_their_values_stacked(pixels):
    index = np.arange(21).reshape(7, 3)
    stacked = measure(pixels[:, :21].reshape(-1, 3))
    assert_same_columns(measure(pixels).pool(index), stacked)


def test_weights_count_as_repeated_rows(rng):
    X, counts = rng.poisson(1, (50, 3)).astype(float), rng.integers(4, size=50)
    X[counts == 0] = 1e9
    assert_same_columns(measure(X, 1.0 * counts), measure(X.repeat(counts, axis=0)))


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
def test_storage_and_chunks_change_nothing(pixels, container, monkeypatch):
    expected = measure(pixels.astype(float))
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 1000 * pixels.shape[1])
    assert_same_columns(measure(container(pixels)), expected)


@pytest.mark.parametrize("sizes", [[1, 1e6], [1e-6, 1, 1e6], [1e-200, 1, 1e200]])
def test_columns_of_any_scale_are_standardised(rng, sizes):
    X = rng.normal(3, 1, (200, len(sizes))) * sizes
    assert_allclose(rescaled(X, "gaussian").mean(axis=0), 0, atol=1e-12)
    assert_allclose(rescaled(X, "gaussian").std(axis=0), 1)
    assert_allclose(np.ptp(rescaled(X, "bernoulli"), axis=0), 1)


@pytest.mark.parametrize("n_large", [2, 20])
def test_a_small_column_among_large_ones_keeps_its_own_unit(rng, n_large):
    X = rng.normal(size=(200, n_large + 1)) * [1, *[1e6] * n_large]
    assert_allclose(rescaled(X, "gaussian").std(axis=0), 1)


@column_kinds
@pytest.mark.parametrize("n_real", [0, 2, 20])
@pytest.mark.parametrize("size", [1, 1e4])
def test_rare_one_hot_columns_are_neither_blown_up_nor_lost(rng, kind, n_real, size):
    one_hot = np.eye(4).repeat([1, 9, 990, 1000], axis=0)
    X = np.hstack([one_hot, rng.normal(0, size, (2000, n_real))])
    jumps = np.ptp(rescaled(X, kind), axis=0)[:4]
    assert ((jumps > 0.5) & (jumps < 3)).all()


@column_kinds
@pytest.mark.parametrize("size", [1, 1e4])
def test_a_rare_flag_in_a_table_is_neither_blown_up_nor_lost(rng, kind, size):
    X = np.column_stack([np.arange(500) < 50, rng.normal(0, size, (500, 3))])
    assert 0.5 < np.ptp(rescaled(X, kind)[:, 0]) < 3


@column_kinds
def test_pixels_give_the_same_inputs_in_any_units(pixels, rng, kind):
    unit, origin = 10 ** rng.uniform(-3, 3, 64), rng.normal(size=64)
    other = rescaled(pixels * unit + origin, kind)
    assert_allclose(other, rescaled(pixels, kind), atol=1e-6)


@column_kinds
def test_a_tables_flag_has_the_range_of_a_one_hot_code(rng, kind):
    X = (rng.random((500, 3)) < [0.02, 0.5, 0.9]) * [1, 7, 0.01]
    encoder = InputEncoder.from_stats([measure(X)], kind, is_table=True)
    assert_allclose(encoder.inputs.high - encoder.inputs.low, 1)


@all_kinds
def test_a_change_of_unit_changes_nothing(pixels, kind):
    assert_allclose(rescaled(pixels / 255, kind), rescaled(pixels, kind), atol=1e-12)


@all_kinds
@pytest.mark.parametrize("n_varying", [0, 3])
@pytest.mark.parametrize("value", [0, 0.1, 1e12])
def test_constant_columns_become_zero(rng, kind, n_varying, value):
    X = np.column_stack([np.full(30, value), rng.random((30, n_varying))])
    units = scaling(X, kind)
    assert all(np.isfinite(a).all() for a in units.values())
    assert (units["scale"] > 0).all()
    assert not rescaled(X, kind)[:, 0].any()


@column_kinds
def test_rounding_error_is_not_taken_for_signal(rng, kind):
    X = np.column_stack([rng.choice([0.3, 0.1 + 0.2], 50), rng.normal(size=50)])
    assert abs(rescaled(X, kind)[:, 0]).max() < 1e-12


@all_kinds
def test_units_describe_the_rescaled_rows(pixels, kind):
    units, x = scaling(pixels, kind), rescaled(pixels, kind)
    assert_allclose(units["std"], x.std(axis=0), atol=1e-12)
    assert (x >= units["low"] - 1e-12).all()
    if kind != "multinomial":  # Counts start at zero, whatever the least one seen.
        assert_allclose(units["low"], x.min(axis=0), atol=1e-12)
    assert (x <= units["high"] + 1e-12).all()
    if kind == "bernoulli":
        assert_allclose(units["high"] - units["low"], 1)
    if kind == "multinomial":
        assert_allclose(max(units["high"] - units["low"]), 1)


def test_counts_keep_their_zero_and_their_ratios(rng):
    X = rng.poisson([20, 100, 3000], (50, 3))
    counts = rescaled(X, "multinomial") - scaling(X, "multinomial")["low"]
    assert_allclose(counts / counts[0, 0], X / X[0, 0])
