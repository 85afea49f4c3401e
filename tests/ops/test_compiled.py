"""Every compiled kernel against its plain version."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skgated._ops import compiled, plain

EXTREMES = [0, 1e-30, 1e-8, 17, 39.9, 40.1, 88, 104, 750, 1e10, 1e30, np.inf]


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


@pytest.fixture
def normal(dtype):
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype(dtype)


@pytest.fixture
def extremes(dtype):
    return np.array([*EXTREMES, *np.negative(EXTREMES), np.nan], dtype)


@pytest.fixture
def agree(dtype):
    """Compare the versions' results, or their arguments if they work in place."""

    def run(backend, name, args):
        args = [a.copy(order="K") if isinstance(a, np.ndarray) else a for a in args]
        with np.errstate(over="ignore", invalid="ignore"):
            result = getattr(backend, name)(*args)
        if result is None:
            return [a for a in args if isinstance(a, np.ndarray)]
        return result if isinstance(result, tuple) else [result]

    def check(name, *args):
        tolerance = 20 * np.finfo(dtype).eps
        results = run(compiled, name, args)
        for got, expected in zip(results, run(plain, name, args), strict=True):
            assert_allclose(got, expected, tolerance, tolerance, strict=True)
        return results

    return check


@pytest.mark.parametrize("stored", [bool, np.uint8, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_rescale(agree, dtype, stored, order):
    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(5, 7)).astype(stored, order=order)
    agree("rescale", x, rng.normal(100, 10, 7), rng.random(7), dtype)


def test_rescale_subtracts_before_it_rounds(agree, dtype):
    x = 1e12 + np.arange(4.0)[:, None]
    (out,) = agree("rescale", x, np.array([1e12]), np.array([2.0]), dtype)
    assert_array_equal(out[:, 0], [0, 2, 4, 6])


def test_rescale_at_extremes(agree, dtype, extremes):
    agree("rescale", extremes[:, None], np.array([0.5]), np.array([3.0]), dtype)


@pytest.mark.parametrize("threshold", [0, 20_000, 2**16 - 1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_mask(agree, normal, extremes, threshold, order):
    x = np.array([extremes, extremes, *normal(3, len(extremes))], order=order)
    draws = np.random.default_rng(0).integers(2**16, size=x.shape, dtype=np.uint16)
    draws[0], draws[-1] = 2**16 - 1, threshold
    agree("mask", x, draws, threshold, 1.25)


def test_box_muller_agrees_on_random_and_extreme_words():
    ends = [0, 1, -1, 2**30, 2**31 - 1, -(2**31), 2**31 - 200]
    drawn = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 100_001))
    words = np.hstack([np.reshape(np.meshgrid(ends, ends), (2, -1)), drawn]).astype(
        "i4"
    )
    normal = compiled.box_muller(words)
    assert np.isfinite(normal).all()
    assert_allclose(normal, plain.box_muller(words), atol=3e-6, strict=True)


@pytest.mark.parametrize("orders", ["CCCC", "FFFF", "CFFC"])
def test_multiply_add(agree, normal, orders):
    agree("multiply_add", *(np.array(normal(5, 37), order=o) for o in orders))


@pytest.mark.parametrize("shape", [(1, 1), (5, 301)])
def test_equalize_lengths(agree, normal, shape):
    agree("equalize_lengths", np.vstack([normal(*shape), 0 * normal(*shape)]))


@pytest.mark.parametrize("shape", [(3, 5000), (7, 1), (4, 0), (0, 4)])
def test_sigmoid(agree, normal, shape):
    agree("sigmoid", 10 * normal(*shape))


def test_sigmoid_at_extremes(agree, extremes):
    (out,) = agree("sigmoid", extremes[None])
    assert_array_equal(np.isnan(out[0]), np.isnan(extremes))


def test_sigmoid_is_relatively_accurate_in_its_tail(dtype):
    z = np.linspace(-40, 0, 10_001, dtype=dtype)[None]
    expected = plain.sigmoid(z.astype(float))
    assert_allclose(compiled.sigmoid(z), expected, rtol=40 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n_units", [0, 1, 7, 1000, 1001, 5003])
@pytest.mark.parametrize("size", [0, 1, 100])  # At 0 the product of terms is largest.
def test_softplus_sum(agree, normal, n_units, size):
    agree("softplus_sum", size * normal(4, 3, n_units), size * normal(3, n_units))


@pytest.mark.parametrize("n_units", [1, 2500])
def test_softplus_sum_at_extremes(agree, normal, extremes, n_units):
    z = normal(len(extremes), 2, n_units)
    z[:, 0, -1] = extremes
    sums, _ = agree("softplus_sum", z, normal(2, n_units))
    assert_array_equal(np.isnan(sums[:, 0]), np.isnan(extremes))
    assert np.isfinite(sums[:, 1]).all()


@pytest.mark.parametrize(("n_pairs", "n_factors"), [(0, 3), (9, 1), (9, 3001)])
def test_split_product_gradient(agree, normal, n_pairs, n_factors):
    rng = np.random.default_rng(0)
    # Some indices repeat, and the last row and class are never used.
    rows, classes = np.divmod(rng.permutation(12)[:n_pairs], 3)
    arrays = (normal(n, n_factors) for n in (n_pairs, 5, 4))
    agree("split_product_gradient", *arrays, rows, classes)


@pytest.mark.parametrize("n_pairs", [0, 9])
def test_split_gain_gradient(agree, normal, n_pairs):
    rows, classes = np.divmod(np.random.default_rng(0).permutation(12)[:n_pairs], 3)
    arrays = normal(n_pairs, 37), normal(5, 4, 37), normal(4, 37)
    agree("split_gain_gradient", *arrays, rows, classes)


def test_products_by_class(agree, normal):
    rows, classes = np.array([0, 1, 2, 0, 3]), np.array([0, 0, 0, 2, 2])
    agree("product_by_class", normal(5, 4), normal(4, 4, 6), classes)
    agree("outer_by_class", normal(5, 2), normal(4, 6), rows, classes, 4)


@pytest.mark.parametrize("n_lines", [3, 7])  # By class, and pair by pair.
@pytest.mark.parametrize("n_pairs", [0, 5])
def test_products_of_matrices_by_class(agree, normal, n_pairs, n_lines):
    rows, classes = np.array([[0, 1, 2, 0, 3], [0, 0, 0, 2, 2]])[:, :n_pairs]
    left = normal(n_pairs, n_lines, 8)
    agree("outer_by_class", left, normal(5, n_lines, 6), rows, classes, 4)
    agree("add_products_by_row", left, normal(4, 8, 6), rows, classes, 5)


@pytest.mark.parametrize("n_pairs", [0, 5])
def test_take_pairs(agree, normal, n_pairs):
    rows, classes = np.array([[0, 1, 2, 0, 3], [0, 0, 0, 2, 2]])[:, :n_pairs]
    agree("take_entries", normal(4, 3, 37), rows, classes, normal(n_pairs))


def test_add_columns(agree, normal):
    agree("add_columns", normal(3, 5), np.array([2, 0, 2, 2, 3]), 6)


def test_select_pairs_keeps_what_the_plain_version_keeps_and_matters(normal):
    residual = normal(7, 3)
    every, some = (np.array(b.select_entries(residual, 0.5)) for b in (plain, compiled))
    assert every.shape == (2, 21)
    assert_array_equal(some, every[:, abs(residual[*every]) >= 0.5])


@pytest.mark.parametrize("stored", [bool, np.uint8, np.int16, np.float32, np.float64])
def test_column_sums(agree, stored):
    rng = np.random.default_rng(0)
    x = (rng.integers(3, size=(40, 5)) * np.arange(5)).astype(stored)
    ends = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    agree("column_sums", x, *ends, rng.dirichlet(np.ones(40)))


def test_split_product_gradient_at_extremes(agree, normal, extremes):
    gradient, index = extremes[None], np.array([0])
    left, right = normal(2, *gradient.shape)
    agree("split_product_gradient", gradient, left, right, index, index)


@pytest.mark.parametrize("shape", [(0, 3), (5,), (3, 2, 2001)])
def test_optimiser_steps(agree, normal, shape):
    weight, gradient, mean, root = normal(4, *shape)
    agree("momentum_step", weight, gradient, mean, 0.1, 0.01, 0.9)
    agree("adam_step", weight, gradient, mean, root**2, 0.1, 0.01, 0.9, 0.99, 1e-8)


def test_optimiser_steps_at_extremes(agree, normal, extremes):
    weight, mean, root = normal(3, len(extremes))
    moved, *_ = agree("momentum_step", weight, extremes, mean, 0.1, 0.01, 0.9)
    assert np.isnan(moved[-1])
    settings = 0.1, 0.01, 0.9, 0.99, 1e-8
    moved, *_ = agree("adam_step", weight, extremes, mean, root**2, *settings)
    assert np.isnan(moved[-1])


def test_idle_moments_reach_zero_and_never_turn_denormal(dtype):
    weight, gradient = np.ones(1, dtype), np.zeros(1, dtype)
    mean, square, velocity = moments = np.ones((3, 1), dtype)
    for _ in range(200):
        compiled.adam_step(weight, gradient, mean, square, 0, 0.01, 0.5, 0.5, 1e-8)
        compiled.momentum_step(weight, gradient, velocity, 0, 0.01, 0.5)
        assert np.all((moments == 0) | (moments >= np.finfo(dtype).smallest_normal))
    assert not moments.any()


def test_adam_treats_tiny_weights_and_gradients_as_zero(dtype):
    weight, gradient = np.array([[1e-31, 1e-29], [1e-31, 0]], dtype)
    mean, square = moments = np.zeros((2, 2), dtype)
    compiled.adam_step(weight, gradient, mean, square, 0, 0.01, 0.5, 0.5, 1e-8)
    assert_array_equal(weight, np.array([0, 1e-29], dtype))
    assert not moments.any()


@pytest.mark.parametrize("fill", [0.0, np.nan])
@pytest.mark.parametrize("backend", [compiled, plain])
def test_limit(backend, dtype, fill):
    x = np.array([[-np.inf, -5, 0], [5, 5.5, np.nan], [1, 2, 3]], dtype)
    backend.limit(x, np.tile([[-5.0], [5]], 3), fill)
    assert_array_equal(x, [[-5, -5, 0], [5, 5, fill], [1, 2, 3]])


def test_add_rows(agree, normal):
    agree("add_rows", normal(7, 3), np.array([4, 0, 4, 2, 2, 2, 0]), 6)


@pytest.mark.parametrize("rows", [[], [5, 1, 5], range(8)])
def test_sum_outer_products(agree, normal, rows):
    rows, left = np.array(rows, int), normal(8, 3)
    left[~np.isin(range(8), rows)] = 0
    agree("sum_outer_products", left, normal(8, 4), rows)


def test_lazy_adam_step(agree, normal, dtype):
    arrays = normal(6, 5), np.array([4, 1, 2]), normal(3, 5), normal(6) ** 2
    elapsed = np.array([1, 7, 300], dtype)
    agree("lazy_adam_step", *arrays, elapsed, 0.02, 0.1, 0.875, 1e-8)


@pytest.fixture
def residuals():
    rng, classes = np.random.default_rng(0), np.arange(6)
    return np.eye(20)[classes] - rng.dirichlet(np.full(20, 0.3), 6), classes


def test_thin_residuals(residuals):
    arguments = *residuals, np.random.default_rng(1).random(6), 0.2
    expected = plain.thin_residuals(*arguments)
    assert_allclose(compiled.thin_residuals(*arguments), expected, atol=1e-12)


def test_thinned_residuals_are_few_balanced_unbiased_and_of_bounded_variance(residuals):
    (residual, classes), unit = residuals, 0.2
    draws = (np.arange(2000)[:, None] + np.full(6, 0.5)) / 2000
    thinned = np.array([compiled.thin_residuals(*residuals, u, unit) for u in draws])
    wrong = residual[classes, classes]
    assert np.all(np.count_nonzero(thinned, axis=2) <= wrong / unit + 2)
    assert_allclose(thinned.sum(axis=2), 0, atol=1e-12)
    assert_allclose(thinned.mean(axis=0), residual, atol=1e-3)
    assert np.all(thinned.var(axis=0).sum(axis=1) <= 2 * unit * wrong)


def test_the_float64_exponential_is_exact_but_for_rounding():
    z = np.linspace(-40, 40, 100_001)[None]
    assert_allclose(compiled.sigmoid(z.copy()), 1 / (1 + np.exp(-z)), rtol=2e-14)


def test_bin_positions(agree, extremes):
    edges = np.array([[0.0, 1, 3, -5, -1], [1, 3, 4, -1, 1e-300]])
    values = np.append(extremes, [0.5, 1, 2, 3, 4, -5, -1, -3])
    x = np.column_stack([values, values])
    (positions,) = agree("bin_positions", x, edges, np.array([[0, 3], [3, 5]]))
    assert_allclose(positions[-8:, 0], [0.5, 1, 1.5, 2, 3, 0, 0, 0])
