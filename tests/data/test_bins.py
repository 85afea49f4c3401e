import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from skgated._data.blocks import Bins, Rows
from skgated._data.survey import Survey
from skgated._training.runner import LocalRunner


def edges_of(values, n_bins, weight=None):
    weight = np.ones(len(values)) if weight is None else weight
    rows = np.array(values, float)[:, None]
    rows = np.c_[rows, np.ones(len(rows))]
    survey = Survey.of(LocalRunner(rows, None, 1.0 * weight, np.arange(len(rows))))
    return np.unique([block.edges for block in Bins.fit(survey, n_bins, [])])


def test_bins_hold_equal_numbers_of_the_values_that_are_present():
    assert_array_equal(edges_of([*range(1, 101), np.nan], 4), [1, 25, 50, 75, 100])


def test_a_weight_counts_as_repeated_rows(rng):
    values, counts = rng.normal(size=50), rng.integers(1, 4, 50)
    assert_array_equal(edges_of(values, 6, counts), edges_of(values.repeat(counts), 6))


def test_a_frequent_value_does_not_take_all_bins():
    assert len(edges_of([0] * 900 + list(range(1, 101)), 16)) > 8


def test_few_values_are_all_edges_and_two_need_no_bins():
    assert_array_equal(edges_of([1] * 50 + [2, 9], 4), [1, 2, 9])
    assert len(edges_of([0, 1] * 5, 4)) == len(edges_of([np.nan], 4)) == 0


def test_the_code_rises_through_each_bin_and_never_overflows():
    values = np.array([[-1.7e308], [0.25], [1.5], [1.7e308], [np.nan]])
    expected = [[0, 0], [0.5, 0], [1, 0.5], [1, 1], [np.nan, np.nan]]
    bins = Bins(np.array([0, 0]), np.array([[0, 0.5], [0.5, 2.5]]))
    assert_allclose(bins.expand(Rows(values, {}, {})), expected)
