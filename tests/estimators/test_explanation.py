"""Contributions, importances and interactions, by the user's own columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
)

BRIEF = {"max_iter": 30, "random_state": 0}
PLAIN = GatedSoftmaxClassifier(8, **BRIEF)
TUNED = GatedSoftmaxClassifierCV(PLAIN, param_grid={"n_bins": [None, 4]}, cv=2)
MODELS = {
    "factored": PLAIN,
    "unfactored": GatedSoftmaxClassifier(4, n_factors=None, **BRIEF),
    "convolutional": ConvolutionalGatedSoftmaxClassifier(4, padding=1, **BRIEF),
}
single_and_tuned = pytest.mark.parametrize("model", [PLAIN, TUNED], ids=["one", "CV"])


def log_odds(model, X, target):
    log_proba = model.predict_log_proba(X)
    others = np.delete(log_proba, target, axis=1)
    return log_proba[:, target] - logsumexp(others, axis=1)


@pytest.fixture
def planted(rng):
    """Three of twelve columns decide: by a product, and by a category."""
    X = pd.DataFrame(rng.normal(size=(1000, 10)) * 10.0 ** np.arange(-4, 6))
    X = X.add_prefix("x").assign(
        town=rng.choice(list("abcd"), 1000), shop=rng.choice(list("uvwxyz"), 1000)
    )
    return X, 2 * (X.x1 / X.x1.std()) * (X.x7 / X.x7.std()) + 2 * (X.town == "b") > 0.5


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_contributions_add_up_to_the_change_in_log_odds(name, n_classes, table):
    X, y = table[0], table[1] % n_classes
    model = clone(MODELS[name]).fit(X, y)
    typical = model.expected_value_
    typical = [-typical, typical] if n_classes == 2 else typical
    X = np.vstack([X, 3 * X[:5]])  # Also very confident rows.
    for target in range(n_classes):
        change = log_odds(model, X, target) - typical[target]
        found = model.feature_contributions(X, target).sum(axis=1)
        assert_allclose(found, change, atol=1e-7)


@single_and_tuned
@pytest.mark.parametrize("n_classes", [2, 3])
def test_they_add_up_with_bins_categories_and_gaps(model, n_classes, people):
    X, y = people[0], (people[1] + 2 * people[0].member) % n_classes
    model = clone(model).set_params(random_state=0).fit(X, y)
    X.loc[:3, ["town", "income"]] = ["new", np.nan]
    contributions = model.feature_contributions(X, 1)
    assert contributions.shape == X.shape
    typical = log_odds(model, X, 1) - contributions.sum(axis=1)
    assert_allclose(
        typical, np.ravel(model.expected_value_)[-2 if n_classes > 2 else 0]
    )
    assert np.ptp(contributions) > 1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_is_the_integral_of_the_exact_gradient(table, n_classes):
    X, y = table[0], table[1] % n_classes
    model = clone(PLAIN).set_params(n_bins=None).fit(X, y)
    for row in X[:4]:
        step = row - model.input_offset_
        path = model.input_offset_ + np.arange(0.5, 2000)[:, None] / 2000 * step
        rest = np.delete(model.predict_proba(path), 1, axis=1).sum(axis=1)
        expected = step * (model.input_gradient(path, 1) / rest[:, None]).mean(axis=0)
        found = model.feature_contributions(row[None], 1)[0]
        assert_allclose(found, expected, atol=0.01 * abs(expected).max())


def test_they_vanish_for_a_column_that_is_ignored(people):
    X, y = people[0].assign(constant=3.0, empty=np.nan), people[1]
    model = clone(PLAIN).fit(X, y)
    model.filters_[:, ["income" in name for name in model.input_names_]] = 0
    ignored = X.columns.isin(["income", "constant", "empty"])
    assert_array_equal(abs(model.feature_contributions(X)).max(axis=0) == 0, ignored)
    assert_array_equal(model.feature_importances_ == 0, ignored)


@single_and_tuned
def test_planted_columns_rank_first_and_are_selected(model, planted):
    X, y = planted
    selector = SelectFromModel(model).fit(X, y)
    assert selector.get_feature_names_out().tolist() == ["x1", "x7", "town"]
    importances = selector.estimator_.feature_importances_
    assert importances.sum() == pytest.approx(1)
    sizes = abs(selector.estimator_.feature_contributions(X)).mean(axis=0)
    chosen = selector.get_support()
    assert sizes[chosen].min() > 3 * sizes[~chosen].max()
    assert_allclose(importances, sizes / sizes.sum(), atol=0.1)


@single_and_tuned
def test_the_target_is_the_predicted_class_unless_given(model, table):
    X, y = table[0], np.array(["a", "b", "c"])[table[1]]
    model = clone(model).fit(X, y)
    found = model.feature_contributions(sparse.csr_array(X))
    assert_allclose(found, model.feature_contributions(X, model.predict(X)))
    with pytest.raises(ValueError, match="not among the model's classes"):
        model.feature_contributions(X, "z")
    with pytest.raises(ValueError, match="one for each"):
        model.feature_contributions(X, y[:5])


@single_and_tuned
def test_an_unfitted_model_has_no_importances(model, table):
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(NotFittedError):
        model.feature_contributions(table[0])


@single_and_tuned
def test_of_two_classes_the_second_is_explained(model, people):
    model = clone(model).fit(*people)
    total = model.expected_value_ + model.feature_contributions(people[0]).sum(axis=1)
    assert_allclose(total, model.decision_function(people[0]), atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [GatedSoftmaxClassifier(), GatedSoftmaxClassifierCV(cv=2)],
    ids=["one", "CV"],
)
def test_planted_pairs_rank_first_and_curves_do_not(model, rng):
    X = pd.DataFrame(rng.normal(size=(2000, 28)) * np.logspace(-3, 3, 28)).add_prefix(
        "x"
    )
    x, (a, b) = (X / X.std()).to_numpy().T, rng.integers(4, size=(2, 2000))
    X = X.assign(town=np.take([*"abcd"], a), shop=np.take([*"uvwx"], b))
    curves = 2 * np.sin(2 * x[0]) + 1.5 * (x[1] ** 2 - 1) + 2 * x[2]
    pairs = x[3] * x[4] + x[5] * np.where(a < 2, 1, -1) + np.where((a + b) % 2, 1, -1)
    y = curves + 2 * pairs + rng.logistic(size=2000) > 0
    found = (
        clone(model).set_params(random_state=0).fit(X, y).feature_interactions(X[:300])
    )
    assert_array_equal(found, found.T)
    planted = np.zeros((30, 30), bool)
    planted[[3, 5, 28], [4, 28, 29]] = True
    assert found[planted].min() > 2.5 * np.triu(found)[~planted].max()


@pytest.mark.parametrize("name", ["factored", "unfactored"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_interactions_are_the_exact_second_derivatives(table, name, n_classes):
    X, y = table[0], table[1] % n_classes
    model = clone(MODELS[name]).set_params(n_bins=None).fit(X, y)
    steps = 1e-3 * (X[0] - model.input_offset_) * np.eye(8)[[1, 2]]
    corners = X[0] + np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]]) @ steps
    second = np.array([1, -1, -1, 1]) @ model.predict_log_proba(corners) / 4e-6
    contrasts = (second - second.mean()) * n_classes / (n_classes - 1)
    found = [model.feature_interactions(X[:1], c)[1, 2] for c in (0, 1, None)]
    assert_allclose(found, [*abs(contrasts[:2]), np.mean(contrasts**2) ** 0.5], 1e-3)


def test_units_that_read_one_column_each_make_no_interaction(people):
    model = clone(MODELS["unfactored"]).fit(*people)
    for k, name in enumerate(["age", "income", "town", "member"]):
        model.tensor_[:, k] *= [name in each for each in model.input_names_]
    assert np.ptp(model.decision_function(people[0])) > 1
    assert not model.feature_interactions(people[0]).any()


def test_a_convolutional_model_has_no_interactions_by_column():
    for model in (
        MODELS["convolutional"],
        GatedSoftmaxClassifierCV(MODELS["convolutional"]),
    ):
        assert not hasattr(model, "feature_interactions")
