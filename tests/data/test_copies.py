"""Which equal rows are copies, and that those are never split."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skgated._data.copies import copy_groups, deal
from skgated._data.dataset import Dataset
from skgated._data.frames import read_frame


def groups_of(X, y=None):
    return copy_groups(X, np.arange(X.shape[0]), y)


def with_text(X):
    frame = pd.DataFrame(X).assign(name=np.where(X[:, 0] > 0, "a", "b"))
    return read_frame(frame, np.zeros(frame.shape[1], np.int8))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, with_text])
def test_copies_are_found_in_any_form(rng, form):
    X = rng.normal(size=(100, 12)) * (rng.random((100, 12)) < 0.8)
    X[0, 0] = np.nan
    chosen = np.r_[0:100, 0, 0, 5, 70:100]
    assert_array_equal(groups_of(form(X[chosen]), chosen % 2), chosen)


@pytest.mark.parametrize(
    ("n_flags", "are_copies"), [(6, False), (9, False), (11, True)]
)
def test_equal_rows_of_a_few_flags_arise_by_chance(rng, n_flags, are_copies):
    X = rng.integers(2, size=(500, n_flags)).repeat(2, axis=0)
    assert (groups_of(X) != np.arange(1000)).any() == are_copies


@pytest.mark.parametrize(
    ("n_towns", "noise", "are_copies"),
    [(9, 0, False), (10, 0, True), (50, 0.2, False)],
)
def test_facts_about_a_town_repeat_in_separate_rows(rng, n_towns, noise, are_copies):
    town = np.arange(1000) % n_towns
    X, y = rng.normal(size=(n_towns, 8))[town], town % 2 ^ (rng.random(1000) < noise)
    assert_array_equal(groups_of(X, y), town if are_copies else np.arange(1000))


def test_a_rare_class_is_copies_however_often_it_is_repeated(rng):
    chosen = np.r_[0:200, np.tile(np.arange(200, 204), 50)]
    assert_array_equal(
        groups_of(rng.normal(size=(204, 5))[chosen], chosen >= 200), chosen
    )


@pytest.mark.parametrize(("n_zeros", "are_copies"), [(10, True), (11, False)])
def test_a_common_default_row_is_no_copy(rng, n_zeros, are_copies):
    X = rng.normal(size=(200, 5))
    X[:n_zeros] = 0
    assert (groups_of(X)[1] == 0) == are_copies


def test_folds_are_stratified_and_keep_copies_together():
    groups, y = np.arange(120) % 60, np.arange(120) % 2
    folds = deal(groups, y, 3)
    assert_array_equal(folds[:60], folds[60:])
    assert_array_equal(np.bincount(2 * folds + y), 20)


def test_rows_are_held_out_with_their_copies(rng):
    X, y = rng.normal(size=(50, 4)).repeat(3, axis=0), np.arange(150) // 3 % 2
    training, held_out = Dataset(X, y, np.ones(150), np.arange(150)).split(30, rng)
    assert len(held_out) == 30
    assert not set(training.index // 3) & set(held_out.index // 3)
