import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.datasets import load_wine, make_classification, make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import GatedSoftmaxClassifier
from skgated._estimators import gated_softmax
from skgated._recipes import table as table_recipe


@pytest.fixture(params=[5, None], ids=["factored", "unfactored"])
def model(request):
    return GatedSoftmaxClassifier(
        8, n_factors=request.param, max_iter=20, pretrain_steps=10, random_state=0
    )


@pytest.mark.filterwarnings("ignore:.*no better than the class shares")  # alpha=1
def test_a_search_on_digits_beats_logistic_regression(digits):
    X, y, X_test, y_test = digits
    pipeline = make_pipeline(GatedSoftmaxClassifier(random_state=0))
    grid = {"n_hidden": [40], "n_factors": [2, 60], "alpha": [1e-4, 1.0]}
    grid = {f"gatedsoftmaxclassifier__{name}": v for name, v in grid.items()}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(X, y)
    assert list(search.best_params_.values()) == [1e-4, 60, 40]
    rival = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert search.score(X_test, y_test) > rival.score(X_test, y_test) + 0.01


@pytest.mark.parametrize("n_factors", ["auto", None])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"solver": "sgd"},
        {"solver": "lbfgs", "max_iter": 40, "tol": None},
        {"solver": "cg", "max_iter": 20, "tol": None},
        {"generative_weight": 0.1, "pretrain_steps": 0},
        {"visible": "bernoulli", "corruption": "flip", "corruption_level": 0.05},
        {"visible": "gaussian", "corruption": "gaussian"},
    ],
    ids=str,
)
def test_every_recipe_learns_digits(digits, n_factors, settings):
    X, y, X_test, y_test = digits
    model = GatedSoftmaxClassifier(30, n_factors=n_factors, random_state=0, **settings)
    assert model.fit(X, y).score(X_test, y_test) > 0.93


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_pretraining_alone_classifies(digits, visible):
    X, y, X_test, y_test = digits
    model = GatedSoftmaxClassifier(
        20, n_factors=None, visible=visible, max_iter=0, random_state=0
    )
    assert model.fit(X, y).score(X_test, y_test) > 0.8
    assert model.set_params(pretrain_steps=0).fit(X, y).score(X_test, y_test) < 0.2


def test_it_bends_where_a_linear_model_cannot():
    X, y = make_moons(1000, noise=0.15, random_state=0)
    model = GatedSoftmaxClassifier(random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.97


def test_units_of_the_columns_do_not_matter():
    X, y = load_wine(return_X_y=True)
    model = GatedSoftmaxClassifier(20, random_state=0)
    wild = (X + 7) * 10.0 ** np.linspace(-6, 6, 13)
    proba = clone(model).fit(wild[::2], y[::2]).predict_proba(wild[1::2])
    assert np.mean(proba.argmax(axis=1) == y[1::2]) > 0.94
    assert_allclose(model.fit(X[::2], y[::2]).predict_proba(X[1::2]), proba, atol=0.01)


def test_a_table_may_mix_one_hot_and_real_columns():
    rng = np.random.default_rng(0)
    kind, income = rng.integers(6, size=3000), rng.normal(5e4, 1e4, 3000)
    rare = rng.random((3000, 10)) < 0.002
    X = np.column_stack([np.eye(6)[kind], rare, income, rng.normal(0, 1e-3, 3000)])
    y = (income > 5e4) ^ (kind < 3)
    model = GatedSoftmaxClassifier(30, random_state=0).fit(X[:1000], y[:1000])
    assert model.visible_ == "gaussian"
    assert model.score(X[1000:], y[1000:]) > 0.95


def test_ink_is_taken_as_bernoulli(model, table):
    X, y = table
    assert model.fit(255 * (X > 2), y).visible_ == "bernoulli"


def test_public_weights_give_the_predictions(model, table):
    X, y = table
    model.set_params(n_bins=None)
    x = (X - model.fit(X, y).input_offset_) * model.input_scale_
    z = np.einsum("cki,ni->nck", model.weight_tensor(), x) + model.hidden_bias_
    scores = np.logaddexp(0, z).sum(axis=2) + model.class_bias_
    assert_allclose(model.predict_proba(X), softmax(scores, axis=1), atol=1e-12)
    assert_allclose(model.hidden_proba(X, y), expit(z[np.arange(90), y]))
    assert_allclose(model.hidden_proba(X, 2), expit(z[:, 2]))
    assert_array_equal(model.hidden_proba(X), model.hidden_proba(X, model.predict(X)))


def test_input_gradient_is_in_the_users_units(model, table):
    X, y = table[0] * 10.0 ** np.arange(8), np.array(["a", "b", "c"])[table[1]]
    model.fit(X, y)
    X = (
        0.987 * X + 0.013 * X.mean(axis=0) + 1e-3 * X.std(axis=0)
    )  # Off the edges of the bins.
    for i, step in enumerate(np.diag(1e-6 * X.std(axis=0))):
        rise = model.predict_log_proba(X + step) - model.predict_log_proba(X - step)
        change = model.input_gradient(X, "b")[:, i] * 2 * step[i]
        assert_allclose(change, rise[:, 1], rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize(
    "labels", [["z", "y", "x"], [True, False, True], [7, -1, 10**12], [2.0, 0.0, 1.0]]
)
@pytest.mark.parametrize("wrap", [list, pd.Series, pd.Categorical])
def test_labels_of_any_type_come_back(model, table, labels, wrap):
    X, y = np.eye(3)[table[1]], wrap([labels[i] for i in table[1]])
    assert model.set_params(max_iter=80).fit(X, y).predict(X).tolist() == list(y)


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        ("012", "1"),
        ("012", 1),
        (["00", "01", "02"], 1.0),
        (["0", "01", "1"], "01"),
        ([0.0, 1.0, 2.0], 1),
    ],
)
def test_class_weights_find_their_labels(model, table, labels, key):
    X, y = table
    expected = clone(model).set_params(class_weight={1: 4}).fit(X, y)
    model.set_params(class_weight={key: 4}).fit(X, np.array([*labels])[y])
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_a_class_weight_for_an_absent_class_is_ignored_with_a_warning(model, table):
    X, y = table
    expected = clone(model).set_params(class_weight={1: 4}).fit(X, y)
    with pytest.warns(UserWarning, match=r"keys \[7\], which are not among"):
        model.set_params(class_weight={1: 4, 7: 5}).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    model.set_params(class_weight={0: 1, 1: 4, 2: 1, 7: 5}).fit(X, y)  # No doubt here.
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_class_weights_equal_sample_weights(model, table):
    X, y = table
    by_class = clone(model).set_params(class_weight={1: 4}).fit(X, y)
    by_row = model.fit(X, y, np.where(y == 1, 4, 1))
    assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), atol=1e-5)


def test_balanced_weights_find_the_rare_class(model):
    y = np.arange(2000) % 20 == 0
    X = np.random.default_rng(0).normal(size=(2000, 2)) + y[:, None]
    plain = recall_score(y, model.fit(X, y).predict(X))
    balanced = recall_score(
        y, model.set_params(class_weight="balanced").fit(X, y).predict(X)
    )
    assert plain < 0.3 < 0.6 < balanced


def test_prediction_memory_does_not_grow_with_the_rows():
    X = np.random.default_rng(0).normal(size=(20_000, 4))
    model = GatedSoftmaxClassifier(300, n_factors=4, max_iter=0, random_state=0)
    model.fit(X[:100], np.arange(100) % 10).predict(X[:5])
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * 20_000 * 10 * 300


REFUSED = {
    "two classes": lambda m, X, y: m.fit(X, 0 * y),
    "continuous": lambda m, X, y: m.fit(X, y + 0.5),
    r"y has the labels \[3\]": lambda m, X, y: m.partial_fit(X, y + 1),
    "y_val has the labels": lambda m, X, y: m.fit(X, y, X_val=X, y_val=y + 1),
    "go together": lambda m, X, y: m.fit(X, y, X_val=X),
    "not the same as on the first": lambda m, X, y: m.partial_fit(X, y, [0, 1]),
    "classes must be passed": lambda m, X, y: clone(m).partial_fit(X, y),
    "target has the labels": lambda m, X, y: m.hidden_proba(X, 9),
    "one for each of the 90 rows": lambda m, X, y: m.input_gradient(X, [0, 1]),
    "Pass a dict": lambda m, X, y: m.set_params(class_weight="balanced").partial_fit(
        X, y
    ),
    "not negative": lambda m, X, y: m.set_params(class_weight={0: -1}).fit(X, y),
    "line search": lambda m, X, y: m.set_params(solver="cg", generative_weight=1).fit(
        X, y
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause_and_keep_the_model(model, table, message):
    X, y = table
    before = model.fit(X, y).predict_proba(X)
    with pytest.raises(ValueError, match=message):
        REFUSED[message](model, X, y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(("n_rows", "fraction"), [(95, 0.1), (200_000, 0.05)])
def test_the_default_validation_split_is_capped(n_rows, fraction):
    X, y = np.arange(n_rows)[:, None], np.arange(n_rows) % 2
    model = GatedSoftmaxClassifier(2, early_stopping=True, max_iter=0).fit(X, y)
    assert model.resolved_params_["validation_fraction"] == fraction


def test_one_wild_row_does_not_ruin_the_units(digits):
    X, y, X_test, y_test = digits
    model = GatedSoftmaxClassifier(30, random_state=0)
    model.fit(np.vstack([X, np.full(64, 9999)]), np.append(y, 0))
    assert model.score(X_test, y_test) > 0.9


@pytest.mark.parametrize("kind", ["table", "pixels"])
def test_sampling_the_wrong_classes_costs_no_accuracy(kind, monkeypatch):
    X, y = make_classification(
        4000, 12, n_informative=10, n_classes=25, class_sep=2, random_state=0
    )
    model = GatedSoftmaxClassifier(24, data_kind=kind, max_iter=30, random_state=0)
    losses = []
    for is_exact in False, True:
        if is_exact:
            monkeypatch.setattr(gated_softmax, "CLASSES_PER_ROW", None)
            monkeypatch.setattr(table_recipe, "_MIN_SAMPLED", 1e9)
        proba = model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])
        losses.append(-np.log(proba[range(2000), y[2000:]]).mean())
    assert losses[0] != losses[1]
    assert losses[0] < 1.03 * losses[1]


@pytest.mark.parametrize(
    ("n_classes", "settings", "expected"),
    [
        (2, {}, (200, 200)),
        (10, {}, (100, 200)),
        (500, {}, (16, 200)),
        (10, {"n_hidden": 30}, (30, 30)),
    ],
)
def test_more_classes_get_fewer_hidden_units(n_classes, settings, expected):
    X, y = np.random.default_rng(0).random((1000, 200)), np.arange(1000) % n_classes
    model = GatedSoftmaxClassifier(data_kind="pixels", max_iter=0, pretrain_steps=0)
    model.set_params(**settings).fit(X, y)
    assert model.hidden_factors_.shape == expected


@pytest.mark.parametrize("unlabeled", [None, "?"])
def test_score_names_a_missing_label(model, table, unlabeled):
    X, y = table[0], np.array(["a", "b", "c"], object)[table[1]]
    model.set_params(unlabeled=unlabeled).fit(X, y)
    y[7] = np.nan
    with pytest.raises(ValueError, match=r"missing label.*row 7"):
        model.score(X, y)
