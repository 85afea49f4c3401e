import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skgated._data.corruption import Corruption
from skgated._data.inputs import InputStats
from skgated._data.random import RandomStream


@pytest.fixture
def binary(rng, centre):
    return centre(rng.binomial(1, [0.1, 0.5, 0.8], (40_001, 3)).astype(float))


def test_a_key_fixes_the_stream():
    like, noise = np.empty((5, 7)), RandomStream(1, 2)
    first = noise.integers(like)
    assert_array_equal(RandomStream(1, 2).integers(like), first)
    for other in noise, RandomStream(1, 3), RandomStream(2, 1):
        assert (other.integers(like) != first).mean() > 0.9


def test_spawned_streams_differ_and_repeat():
    like, parent = np.empty(100), RandomStream(1)
    draws = [child.integers(like) for _ in range(2) for child in parent.spawn(2)]
    assert len(np.unique(draws, axis=0)) == 4
    assert_array_equal(RandomStream(1).spawn(2)[1].integers(like), draws[1])


def test_draws_are_uniform_and_independent():
    draws = RandomStream(0).integers(np.empty((20_001, 5))) / 2**16
    assert stats.kstest(draws.ravel(), "uniform").pvalue > 0.001
    assert_allclose(np.corrcoef(draws.T), np.eye(5), atol=0.03)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bernoulli_draws_have_their_probabilities(dtype):
    proba = np.array([0, 1, 0.01, 0.5, 0.9], dtype)
    sample = RandomStream(0).bernoulli(np.tile(proba, (200_000, 1)))
    assert sample.dtype == dtype
    assert (sample[:, :2] == [0, 1]).all()
    assert_allclose(sample.mean(axis=0), proba, atol=0.004)


@pytest.mark.parametrize("share", [1e-6, 0.01, 0.3, 0.999])
def test_sixteen_bits_keep_a_probability_to_their_last_place(share, monkeypatch):
    every_draw, ones = np.arange(2**16, dtype=np.uint16), np.ones(2**16)
    monkeypatch.setattr(RandomStream, "integers", lambda self, like: every_draw)
    drawn = RandomStream(0).bernoulli(share * ones)
    blanked = (
        Corruption("mask", share)(
            ones[None], InputStats(ones, ones, ones), RandomStream(0)
        )
        == 0
    )
    assert_allclose([drawn.mean(), blanked.mean()], share, rtol=0, atol=2**-16)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(0, 3), (1,), (3, 5), (2, 3, 4)])
def test_normal_draws_take_the_shape_and_type(shape, dtype):
    sample = RandomStream(0).normal(np.empty(shape, dtype))
    assert (sample.shape, sample.dtype) == (shape, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_draws_are_normal_into_the_tails_and_independent(dtype):
    sample = RandomStream(0).normal(np.empty(1_000_000, dtype))
    assert stats.kstest(sample, "norm").pvalue > 0.001
    n_far = int(np.sum(abs(sample) > 4))
    assert stats.binomtest(n_far, len(sample), 2 * stats.norm.sf(4)).pvalue > 0.001
    # In float32, numbers half a sample apart share a radius.
    first, second = sample[:499_999], sample[500_001:]
    powers = [first, second, first**2, second**2, np.roll(first, 1)]
    assert_allclose(np.corrcoef(powers), np.eye(5), atol=0.01)


def test_mask_blanks_a_share_and_keeps_the_expected_row(binary):
    x, inputs = binary
    noisy = Corruption("mask", 0.3)(x, inputs, RandomStream(0))
    kept = noisy != 0
    assert_allclose(kept.mean(axis=0), 0.7, atol=0.01)
    assert_allclose(noisy[kept], x[kept] / 0.7)


def test_flip_swaps_a_share_of_binary_values(binary):
    x, inputs = binary
    before = x - inputs.low
    after = Corruption("flip", 0.3)(x, inputs, RandomStream(0)) - inputs.low
    flipped = abs(after - before) > 0.5
    assert_allclose(flipped.mean(axis=0), 0.3, atol=0.01)
    assert_allclose(after, np.where(flipped, 1 - before, before), atol=1e-12)


def test_gaussian_level_is_a_standard_deviation(binary):
    x, inputs = binary
    added = Corruption("gaussian", 0.3)(x, inputs, RandomStream(0)) - x
    assert stats.kstest(added.ravel() / 0.3, "norm").pvalue > 0.001


def test_corruption_keeps_the_dtype_and_spares_its_argument(binary, corruption):
    x, inputs = binary[0].astype(np.float32), binary[1]
    assert Corruption(corruption, 0.3)(x, inputs, RandomStream(0)).dtype == np.float32
    assert_array_equal(x, binary[0].astype(np.float32))
    assert Corruption(corruption, 0)(x, inputs, RandomStream(0)) is x


@pytest.mark.parametrize("kind", ["mask", "flip"])
def test_the_inputs_of_one_column_are_corrupted_together(kind):
    inputs = InputStats(-np.ones(5), np.ones(5), np.ones(5), np.array([0, 1, 0, 2, 2]))
    changed = Corruption(kind, 0.4)(np.ones((4000, 5)), inputs, RandomStream(0)) <= 0
    assert_array_equal(changed[:, [0, 3]], changed[:, [2, 4]])
    assert_allclose(np.corrcoef(changed[:, [0, 1, 3]].T), np.eye(3), atol=0.05)
    assert_allclose(changed.mean(axis=0), 0.4, atol=0.03)
