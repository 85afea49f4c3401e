import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skgated import MeanCovarianceAutoencoder


def readout(encoder, X, y, X_test, y_test):
    model = make_pipeline(encoder, StandardScaler(), LogisticRegression(max_iter=2000))
    return model.fit(X, y).score(X_test, y_test)


@pytest.fixture(scope="module")
def fitted(digits):
    return MeanCovarianceAutoencoder(30, n_mean=20, random_state=0).fit(digits[0])


def test_default_features_beat_pixels(digits):
    model = MeanCovarianceAutoencoder(random_state=0)
    assert readout(model, *digits) > readout("passthrough", *digits) + 0.01


def test_few_features_beat_as_many_untrained_ones(digits):
    model = MeanCovarianceAutoencoder(10, n_mean=10, random_state=0)
    untrained = clone(model).set_params(max_iter=0)
    assert readout(model, *digits) > readout(untrained, *digits) + 0.05


def moving_together():
    """Both classes have zero mean, and differ in which columns move together."""
    rng = np.random.default_rng(0)
    y, causes = np.arange(2000) % 2, rng.normal(size=(2000, 6))
    X = np.where(y[:, None], np.tile(causes, 2), np.repeat(causes, 2, axis=1))
    return X[:1500], y[:1500], X[1500:], y[1500:]


@pytest.mark.parametrize("n_factors", ["auto", None])
def test_covariance_units_see_what_mean_units_cannot(n_factors):
    data = moving_together()
    covariance = MeanCovarianceAutoencoder(
        10, n_factors=n_factors, n_mean=0, random_state=0
    )
    means = MeanCovarianceAutoencoder(0, n_mean=10, random_state=0)
    assert readout(covariance, *data) > max(0.95, readout(means, *data))


def test_covariance_units_come_first_and_ignore_the_sign(fitted, digits):
    mean, step = fitted.input_offset_, (digits[2] - fitted.input_offset_) / 2
    step = np.clip(step, -0.5 / fitted.input_scale_, 0.5 / fitted.input_scale_)
    same, mirrored = fitted.transform(mean + step), fitted.transform(mean - step)
    assert_allclose(same[:, :30], mirrored[:, :30], atol=1e-9)
    assert abs(same[:, 30:] - mirrored[:, 30:]).mean() > 0.05


def test_a_table_needs_no_scaler():
    X = load_wine().data * 10.0 ** np.linspace(-4, 4, 13)
    model = MeanCovarianceAutoencoder(10, n_mean=10, random_state=0).fit(X[::2])
    errors = (model.reconstruct(X[1::2]) - X[1::2]) / X.std(axis=0)
    assert np.mean(errors**2, axis=0).max() < 0.7


def test_score_samples_finds_odd_rows(fitted, digits):
    normal = digits[2][:300]
    odd = np.random.default_rng(0).permuted(normal, axis=0)
    scores = fitted.score_samples(np.vstack([normal, odd]))
    assert roc_auc_score(np.arange(600) < 300, scores) > 0.95


def test_score_is_by_row_and_ignores_the_training_corruption(fitted, digits):
    X = digits[2][:50]
    scores = fitted.score_samples(X)
    assert_allclose(fitted.score_samples(X[::-7]), scores[::-7])
    assert fitted.score(X, sample_weight=np.arange(50) == 3) == pytest.approx(scores[3])
    model = MeanCovarianceAutoencoder(4, max_iter=0, random_state=0).fit(X)
    before = model.score_samples(X)
    assert_array_equal(model.set_params(corruption_level=0.9).score_samples(X), before)
    assert abs(model.score(X)) < 0.1 < 0.2 < fitted.score(X)


def test_an_unlabelled_search_prefers_the_model_that_can_learn(digits):
    model = MeanCovarianceAutoencoder(n_mean=0, max_iter=30, random_state=0)
    search = GridSearchCV(model, {"n_hidden": [1, 16]}, cv=2).fit(digits[0])
    assert search.best_params_ == {"n_hidden": 16}


def test_counts_are_modelled_by_one_softmax():
    rng = np.random.default_rng(0)
    topics, y = rng.dirichlet(np.full(30, 0.3), 3), np.arange(900) % 3
    X = rng.multinomial(20, topics[y])
    model = MeanCovarianceAutoencoder(4, n_mean=4, loss="multinomial", random_state=0)
    assert readout(model, X[:600], y[:600], X[600:], y[600:]) > 0.95
    assert_allclose(model.reconstruct(X).sum(axis=1), 20)
    with pytest.raises(ValueError, match=r"Negative values.*multinomial"):
        model.fit(X - 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"alpha": 100}, "nearly constant.*Lower alpha"),
        ({"learning_rate_init": 5.0}, "saturated.*Lower learning_rate_init"),
    ],
)
def test_useless_units_draw_a_warning(digits, settings, message):
    with pytest.warns(UserWarning, match=message) as caught:
        MeanCovarianceAutoencoder(8, n_mean=0, random_state=0, **settings).fit(
            digits[0]
        )
    assert caught[0].filename == __file__


def test_a_model_without_units_is_refused(digits):
    with pytest.raises(ValueError, match="no unit"):
        MeanCovarianceAutoencoder(0, n_mean=0).fit(digits[0])


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_sgd_copes_with_heavy_tails(load):
    model = MeanCovarianceAutoencoder(20, n_mean=10, solver="sgd", random_state=0)
    assert model.fit(load().data).score(load().data) > 0.3


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_positive_mappings_are_stored_so(digits, solver):
    model = MeanCovarianceAutoencoder(
        5, positive_mappings=True, solver=solver, max_iter=5, tol=None, random_state=0
    ).fit(digits[0][:90])
    assert min(model.mappings_.min(), model.decoder_mappings_.min()) >= 0


def test_unit_types_name_the_columns_that_ignore_the_sign(table):
    X = table[0]
    model = MeanCovarianceAutoencoder(
        3, n_mean=2, n_bins=None, max_iter=2, random_state=0
    ).fit(X)
    is_even = np.isclose(model.transform(X), model.transform(2 * X.mean(0) - X)).all(0)
    assert model.unit_types_.tolist() == ["covariance"] * 3 + ["mean"] * 2
    assert_array_equal(is_even, model.unit_types_ == "covariance")


def test_bins_are_on_and_reconstruct_keeps_the_columns():
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=300)
    X = np.c_[kind, 10 * kind + rng.normal(size=300)]
    model = MeanCovarianceAutoencoder(4, n_mean=8, random_state=0)
    assert len(model.fit(X).input_names_) == 2 + 2 + 16
    assert len(model.set_params(n_bins=4).fit(X).input_names_) == 2 + 2 + 4
    model.set_params(n_bins="auto", categorical_features=[0], topography="1d").fit(X)
    assert len(model.input_names_) == 1 + 16 + 3
    filled = model.reconstruct(np.c_[[0, 1, 2], np.full(3, np.nan)])
    assert_allclose(filled, [[0, 0], [1, 10], [2, 20]], atol=2)


def test_flags_and_categories_are_learned_under_squared_error():
    X = np.random.default_rng(0).integers(2, size=(40, 3))
    model = MeanCovarianceAutoencoder(2, max_iter=1, random_state=0)
    assert model.fit(X).loss_ == "squared_error"
    assert model.set_params(data_kind="pixels").fit(X).loss_ == "cross_entropy"
    model.set_params(data_kind="auto", categorical_features=[0])
    assert model.fit(X).loss_ == "squared_error"


def test_a_tables_default_is_small_and_has_225_units():
    X = load_iris().data
    model = MeanCovarianceAutoencoder(random_state=0).fit(X)
    assert model.transform(X).shape == (150, 225)
    assert model.filters_.shape[0] == 64
    assert (model.unit_types_ == "covariance").sum() == 48
    for given, n_units in ({"n_hidden": 9}, 9 + 81), ({"n_mean": 9}, 144 + 9):
        sized = MeanCovarianceAutoencoder(max_iter=0, **given).fit(X)
        assert len(sized.unit_types_) == n_units
    paper = MeanCovarianceAutoencoder(topography="1d", max_iter=0).fit(X)
    assert paper.mappings_.shape == (144, 576)


def test_the_default_for_tables_still_sees_covariance():
    data = moving_together()
    assert readout(MeanCovarianceAutoencoder(random_state=0), *data) > 0.95


def test_counts_take_no_bins():
    with pytest.raises(ValueError, match="Set n_bins=None"):
        MeanCovarianceAutoencoder(loss="multinomial", n_bins=4).fit(np.eye(3))


def test_saturation_on_whole_images_points_to_patches():
    images = np.random.default_rng(0).normal(size=(120, 24, 24)).cumsum(1).cumsum(2)
    model = MeanCovarianceAutoencoder(
        8, learning_rate_init=5.0, max_iter=5, random_state=0
    )
    with pytest.warns(UserWarning, match="saturated.*PatchEncoder"):
        model.fit(images.reshape(120, -1))
