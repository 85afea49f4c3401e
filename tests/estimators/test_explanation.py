"""Contributions and importances, by the user's own columns."""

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
    typical = np.zeros((1, len(model.input_offset_)))  # Every input at its mean.
    fitted = model._fitted_model()
    at_typical = fitted.model.log_proba(fitted.weights(), typical)[0]
    X = np.vstack([X, 3 * X[:5]])  # Also very confident rows.
    for target in range(n_classes):
        change = log_odds(model, X, target) - (
            at_typical[target] - logsumexp(np.delete(at_typical, target))
        )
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
    assert np.ptp(typical) < 1e-7 < 1 < np.ptp(contributions)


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
