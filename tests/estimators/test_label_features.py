"""Features that are learned from labels, by the classifier and by the autoencoder."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline, make_union

from skgated import GatedSoftmaxClassifier, MeanCovarianceAutoencoder
from skgated._data.optional_targets import are_classes

BRIEF = {"max_iter": 3, "random_state": 0}


def autoencoder(**params):
    settings = {"n_mean": 12, "label_weight": 1, "random_state": 0}
    return MeanCovarianceAutoencoder(4, **settings | params)


@pytest.fixture(params=["classifier", "autoencoder"])
def encoder(request):
    if request.param == "classifier":
        return GatedSoftmaxClassifier(16, random_state=0)
    return autoencoder()


@pytest.fixture
def needle(rng):
    """The target is a bend in one quiet column. Other columns vary together."""
    X = rng.normal(size=(1200, 3)) @ rng.normal(size=(3, 20))
    X += rng.normal(size=X.shape)
    X[:, 0] = rng.normal(size=1200)
    return X, abs(X[:, 0])


def test_labels_give_features_that_default_logistic_regression_can_use(encoder, needle):
    X, y = needle[0], needle[1] > 0.7
    model = make_pipeline(encoder, LogisticRegression()).fit(X[:800], y[:800])
    assert model.score(X[800:], y[800:]) > 0.93
    assert model[-1].n_iter_[0] < 100
    for weak in clone(encoder).set_params(max_iter=0), autoencoder(label_weight=0):
        model = make_pipeline(weak, LogisticRegression()).fit(X[:800], y[:800])
        assert model.score(X[800:], y[800:]) < 0.8


def test_a_numeric_target_teaches_the_units_too(needle):
    X, y = needle
    with_labels, without = (
        make_pipeline(autoencoder(label_weight=weight), Ridge(0.1))
        .fit(X[:800], y[:800])
        .score(X[800:], y[800:])
        for weight in (1, 0)
    )
    assert with_labels > 0.9 > 0.5 > without


@pytest.mark.parametrize("n_classes", [2, 3, 7])
@pytest.mark.parametrize("n_factors", [4, None])
def test_the_classifiers_scores_are_linear_in_its_features(rng, n_classes, n_factors):
    X, y = rng.normal(size=(70, 5)), np.arange(70) % n_classes
    model = GatedSoftmaxClassifier(6, n_factors=n_factors, **BRIEF).fit(X, y)
    features, scores = model.transform(X), model.predict_log_proba(X)
    assert features.shape == (70, 6)
    design, contrasts = np.c_[features, np.ones(70)], scores - scores[:, :1]
    assert_allclose(
        design @ np.linalg.lstsq(design, contrasts)[0], contrasts, atol=1e-8
    )


def test_with_two_classes_features_are_halves_of_the_units_log_odds(table):
    X, y = table[0], table[1] > 0
    model = GatedSoftmaxClassifier(5, **BRIEF).fit(X, y)
    change = model.decision_function(X) - model.expected_value_
    assert_allclose(model.transform(X).sum(axis=1) * 2 * 2**0.5, change, atol=1e-6)


def test_fewer_units_than_classes_still_tell_the_classes_apart(digits):
    model = make_pipeline(
        GatedSoftmaxClassifier(6, random_state=0), LogisticRegression()
    )
    assert model.fit(*digits[:2]).score(*digits[2:]) > 0.85


def test_rows_give_the_same_features_alone_in_a_batch_and_sparse(encoder, people):
    X, y = people
    features = encoder.set_params(**BRIEF).fit(X, y).transform(X)
    assert_allclose(encoder.transform(X[:3]), features[:3], atol=1e-9)
    words = sparse.random_array((60, 2000), density=0.01, format="csr", random_state=0)
    encoder.fit(words, y[:60])
    assert_allclose(
        encoder.transform(words), encoder.transform(words.toarray()), atol=1e-6
    )


def test_a_union_names_its_features(people):
    X, y = people
    union = make_union(
        GatedSoftmaxClassifier(2, **BRIEF), autoencoder(n_mean=1, **BRIEF)
    )
    features = union.set_output(transform="pandas").fit_transform(X[5:], y[5:])
    assert features.columns[[0, -1]].tolist() == [
        "gatedsoftmaxclassifier__gatedsoftmaxclassifier0",
        "meancovarianceautoencoder__meancovarianceautoencoder4",
    ]
    assert_array_equal(features.index, X.index[5:])
    assert_allclose(features, union.transform(X[5:]))


def test_training_rows_do_not_read_their_own_label_in_a_lookup(encoder, rng):
    X = pd.DataFrame({"shop": rng.integers(300, size=900), "x": rng.normal(size=900)})
    X, y = X.astype({"shop": "category"}), rng.integers(2, size=900)
    encoder.set_params(max_iter=0)

    def auc(features):
        readout = Ridge(1e-6).fit(features, y)
        return roc_auc_score(y, readout.predict(features))

    if hasattr(encoder, "n_mean"):
        assert auc(encoder.fit_transform(X, y)) < 0.68 < auc(encoder.transform(X))
    assert not np.allclose(encoder.fit_transform(X, y), encoder.transform(X))


def test_labels_are_ignored_unless_they_are_asked_for(table):
    X, y = table
    model = autoencoder(**BRIEF).fit(X, y).set_params(label_weight=0)
    assert_array_equal(model.fit_transform(X, y), clone(model).fit_transform(X))
    assert not hasattr(model, "classes_")
    assert not hasattr(model, "head_weights_")
    with pytest.raises(ValueError, match="requires y"):
        autoencoder().fit(X)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["a", "b", "c"], True),
        ([True, False, True], True),
        ([3, 17, 500] * 2, True),
        (np.arange(100.0).repeat(3), True),
        ([str(n) for n in range(0, 900, 30)] * 3, True),
        (np.arange(100).repeat(2), False),
        (np.arange(0, 2100, 100).repeat(5), False),
        (np.arange(0, 2000, 100).repeat(5), True),
        ([0.5, 1.5, 2.5] * 9, False),
        (["1.5", "2", "7.25"], False),
    ],
)
def test_classes_are_told_from_numbers(y, expected):
    assert are_classes(*np.unique(y, return_counts=True), False) == expected


def test_a_categorical_target_is_classes_whatever_its_values(table):
    y = pd.Series(table[1] + 0.5, dtype="category")
    assert autoencoder(**BRIEF).fit(table[0], y).classes_.tolist() == [0.5, 1.5, 2.5]


def test_a_target_in_text_is_the_same_as_in_numbers(table):
    X, y = table[0], table[0][:, 0] + np.linspace(0, 1, 90)
    model = autoencoder(**BRIEF)
    assert_allclose(model.fit_transform(X, y.astype(str)), model.fit_transform(X, y))


def test_labels_can_refine_a_model_that_had_none(needle):
    X, y = needle[0], needle[1] > 0.7
    model = autoencoder(label_weight=0, warm_start=True).fit(X[:800])
    model = pickle.loads(pickle.dumps(model)).set_params(label_weight=1)
    pipeline = make_pipeline(model, LogisticRegression()).fit(X[:400], y[:400])
    assert pipeline.score(X[800:], y[800:]) > 0.85
    with pytest.raises(ValueError, match="cannot continue with label_weight=0"):
        model.set_params(label_weight=0).fit(X)


def test_training_on_starts_from_the_same_features(needle):
    X, y = needle[0][:300], needle[1][:300] > 0.7
    model = autoencoder(max_iter=30).fit(X, y)
    before = model.transform(X)
    model.set_params(warm_start=True, learning_rate_init=1e-9, max_iter=1).fit(X, y)
    assert_allclose(model.transform(X), before, atol=1e-3)


def test_a_stream_learns_from_labels_and_keeps_its_features_centred(needle):
    X, y = needle[0], (needle[1] > 0.7).astype(int)
    model = autoencoder(label_weight=0).partial_fit(X[:50]).set_params(label_weight=1)
    with pytest.raises(ValueError, match="may be classes or numbers"):
        model.partial_fit(X[:1], y[:1])
    for rows in np.array_split(np.arange(800), 4) * 25:
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    features = model.transform(X)
    assert abs(features.mean(axis=0)).max() < 0.05
    readout = LogisticRegression().fit(features[:800], y[:800])
    assert readout.score(features[800:], y[800:]) > 0.85
