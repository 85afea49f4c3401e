"""Both classifiers with rows that have no label."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    distributed,
)
from skgated._training.runner import LocalRunner

BRIEF = {"max_iter": 3, "unlabeled": -1, "random_state": 0}
each_classifier = pytest.mark.parametrize(
    "model",
    [
        GatedSoftmaxClassifier(6, **BRIEF),
        GatedSoftmaxClassifier(4, n_factors=None, pretrain_steps=5, **BRIEF),
        ConvolutionalGatedSoftmaxClassifier(4, generative_weight=0.1, **BRIEF),
    ],
    ids=["factored", "unfactored", "convolutional"],
)


def keep(y, n_each):
    """Hide all labels but the first few of each class."""
    rank = pd.Series(y).groupby(y).cumcount().to_numpy()
    return np.where(rank < n_each, y, -1)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def errors_with_and_without(model, X, y, few):
    known = few != -1
    alone = clone(model).fit(X[known], y[known])
    return [1 - m.score(X[~known], y[~known]) for m in (model.fit(X, few), alone)]


def test_unlabeled_digits_lower_the_error(digits):
    model = GatedSoftmaxClassifier(32, unlabeled=-1, random_state=0)
    both, alone = errors_with_and_without(model, *digits, keep(digits[1], 5))
    assert both < 0.75 * alone


def test_unlabeled_rows_need_not_have_the_labelled_rows_class_shares(digits):
    X, y = digits
    rows = (y % 2 == 0) | (np.arange(len(y)) % 6 == 0)
    model = ConvolutionalGatedSoftmaxClassifier(
        8, image_shape=(8, 8), unlabeled=-1, random_state=0
    )
    both, alone = errors_with_and_without(model, X[rows], y[rows], keep(y[rows], 5))
    assert both < alone / 2


def test_overlapping_and_unequal_classes_take_no_harm(rng):
    y = (rng.random(3000) < 0.2).astype(int)
    X = rng.normal(size=(3000, 4)) + y[:, None] * [1.5, 1, 0, 0]
    model = GatedSoftmaxClassifier(unlabeled=-1, random_state=0)
    both, alone = errors_with_and_without(model, X, y, np.r_[y[:150], [-1] * 2850])
    assert both < alone + 0.01


def test_a_stream_learns_from_batches_with_few_labels_or_none(digits):
    (X, y), few = digits, keep(digits[1], 5)
    model = GatedSoftmaxClassifier(32, unlabeled=-1, random_state=0)
    alone, known = clone(model), few != -1
    for _ in range(25):
        model.partial_fit(X, few, classes=np.unique(few))
    for _ in range(300):
        alone.partial_fit(X[known], y[known], classes=range(10))
    assert_array_equal(model.classes_, range(10))
    before = model.filters_
    assert not np.allclose(model.partial_fit(X[-200:], few[-200:]).filters_, before)
    assert model.score(X, y) > alone.score(X, y)


@each_classifier
def test_the_parameter_changes_nothing_if_every_row_has_a_label(model, table):
    plain = clone(model).set_params(unlabeled=None).fit(*table)
    X = table[0]
    assert_array_equal(
        clone(model).fit(*table).predict_proba(X), plain.predict_proba(X)
    )


@each_classifier
@pytest.mark.parametrize(
    ("mark", "form"),
    [
        (-1, list),
        (-1, lambda labels: np.array(labels, object)),
        ("?", pd.Categorical),
        ("", pd.Series),
    ],
)
def test_text_labels_give_the_result_of_numbers(model, table, mark, form):
    X, few = table[0], keep(table[1], 8)
    text = form([mark if label == -1 else "abc"[label] for label in few])
    numbers, model = clone(model).fit(X, few), clone(model).set_params(unlabeled=mark)
    assert model.fit(X, text).classes_.tolist() == ["a", "b", "c"]
    assert_array_equal(model.predict_proba(X), numbers.predict_proba(X))
    assert model.score(X, text) == numbers.score(X, few)


@each_classifier
def test_score_and_validation_use_the_labelled_rows_alone(model, table):
    (X, y), few, weight = table, keep(table[1], 8), np.arange(90.0)
    model = clone(model).fit(X, few, X_val=X, y_val=few)
    is_right = model.predict(X[:24]) == y[:24]
    assert model.score(X, few, weight) == np.average(is_right, weights=weight[:24])
    log_proba = model.predict_log_proba(X)[np.arange(24), y[:24]]
    assert model.validation_scores_[-1] == pytest.approx(log_proba.mean(), rel=1e-4)
    model.set_params(early_stopping=True, tol=None).fit(X, few)
    assert np.isfinite(model.validation_scores_).all()
    pipeline = make_pipeline(StandardScaler(), model)
    assert np.isfinite(cross_val_score(pipeline, X, few, cv=2)).all()


def test_only_labelled_rows_are_held_out_and_each_kind_weighs_one(table, rng):
    few = keep(table[1], 2)
    data = LocalRunner(table[0], few, np.linspace(1, 2, 90), np.arange(90))
    assert_array_equal(data.split(3, rng)[1].strata, [0, 1, 2] * np.ones(3, int))
    repeated = data.with_labels_repeated()
    weight, is_unlabeled = repeated.weight[repeated.index], repeated.strata == -1
    assert_allclose(np.bincount(is_unlabeled, weight) / len(repeated), [1, 1])
    assert 0.7 < is_unlabeled.mean() < 0.8


@pytest.mark.parametrize("cv", [2, KFold(2, shuffle=True, random_state=0)])
@pytest.mark.parametrize("grid", ["auto", {"n_bins": [None, 4]}])
def test_a_search_validates_on_labelled_rows_and_trains_on_all(table, cv, grid):
    X, few = table[0], keep(table[1], 8)
    text = np.array([-1 if label == -1 else "abc"[label] for label in few], object)
    validated = []

    def scorer(model, X, y):
        validated.extend(y)
        n_rows = 24 if model.unlabeled is None else 90
        assert model._fitted_model().state.training.n_rows == n_rows - len(y)
        return model.score(X, y)

    model = GatedSoftmaxClassifier(6, **BRIEF)
    search = GatedSoftmaxClassifierCV(model, param_grid=grid, cv=cv, scoring=scorer)
    assert search.fit(X, text).classes_.tolist() == ["a", "b", "c"]
    assert set(validated) == {"a", "b", "c"}
    assert ({"unlabeled": None} in search.cv_results_["params"]) == (grid == "auto")
    assert search.score(X, text) == search.score(X[:24], text[:24])


def test_on_dask(digits):
    da, cluster = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    (X, y), few = digits, keep(digits[1], 5)
    model = GatedSoftmaxClassifier(32, unlabeled=-1, random_state=0)
    alone = clone(model).fit(X[few != -1], y[few != -1])
    with cluster.Client(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        host="tcp://127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ):
        distributed.fit(model, da.from_array(X, chunks=(600, -1)), few)
    assert_array_equal(model.classes_, range(10))
    assert model.score(X, y) > alone.score(X, y)


@each_classifier
def test_a_device_equals_the_default_path(model, table):
    pytest.importorskip("torch")
    X, few = table[0], keep(table[1], 8)
    model = clone(model).set_params(
        corruption=None, pretrain_steps=0, generative_weight=0
    )
    expected = clone(model).fit(X, few).predict_proba(X)
    result = model.set_params(device="cpu").fit(X, few).predict_proba(X)
    assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("params", "n_each", "message"),
    [({}, 0, "Label some rows"), ({"solver": "lbfgs"}, 8, "labelled rows alone")],
)
def test_refusals_name_the_remedy_and_keep_the_model(table, params, n_each, message):
    X, y = table
    model = GatedSoftmaxClassifier(4, **BRIEF).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X, keep(y, n_each))
    assert_array_equal(model.predict_proba(X), before)


def test_without_the_parameter_minus_one_is_a_class_that_may_get_a_warning(table):
    (X, y), model = table, GatedSoftmaxClassifier(4, max_iter=1)
    with pytest.warns(UserWarning, match="set unlabeled=-1"):
        model.fit(X, keep(y, 8))
    assert model.classes_.tolist() == [-1, 0, 1, 2]
    for labels in np.where(y == 0, 1, -1), y - 1:  # Any warning would be an error.
        assert model.fit(X, labels).classes_[0] == -1


def test_a_text_mark_among_numbers_works_where_a_subset_lacks_it(table):
    X, few = table[0], keep(table[1], 8)
    y = np.where(few == -1, "?", few.astype(object))
    model = GatedSoftmaxClassifier(4, **BRIEF).set_params(unlabeled="?")
    assert model.fit(X, y).score(X[:24], y[:24]) == model.score(X, y)
    assert clone(model).partial_fit(X[:1], y[:1], classes=[0, 1, 2]).n_iter_ == 1
    search = GatedSoftmaxClassifierCV(model, param_grid={}, cv=2, scoring="accuracy")
    assert search.fit(X, y).classes_.tolist() == [0, 1, 2]


def test_a_mark_that_was_read_as_text_still_marks(table):
    y = pd.Series(keep(table[1], 8)).astype(str)
    model = GatedSoftmaxClassifier(4, **BRIEF).fit(table[0], y)
    assert model.classes_.tolist() == ["0", "1", "2"]


def test_a_light_batch_of_a_stream_stays_light(table):
    data = LocalRunner(table[0], keep(table[1], 2), np.ones(90), np.arange(90))
    encoder = GatedSoftmaxClassifier(max_iter=0).fit(*table)._read_state().encoder
    data = data.with_encoder(encoder, float, None).with_mean_weight(100)
    assert data.with_labels_repeated().as_batch().weight.sum() == pytest.approx(0.02)
