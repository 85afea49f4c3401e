import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skgated import RelationalAutoencoder
from skgated.datasets import make_shifted_dots
from skgated.preprocessing import ContrastNormalizer, PairTransformer, make_pairs


def dots(n_pairs, seed, **settings):
    settings = {"size": 6, "density": 0.2, "max_shift": 1, **settings}
    pairs, shifts = make_shifted_dots(
        n_pairs, return_transformation=True, random_state=seed, **settings
    )
    return pairs, shifts @ [100, 1]


def readout(model, train, test):
    classifier = LogisticRegression(max_iter=2000)
    has_alpha = "alpha" in classifier.get_params()  # Since scikit-learn 1.10.
    classifier.set_params(**{"alpha": 0.1} if has_alpha else {"C": 10})
    classifier.fit(model.transform(train[0]), train[1])
    return classifier.score(model.transform(test[0]), test[1])


def shifted_noise(n_pairs, seed, width=24):
    rng = np.random.default_rng(seed)
    x, shifts = rng.normal(size=(n_pairs, width)), rng.integers(1, 5, n_pairs)
    return x, np.array([np.roll(*args) for args in zip(x, shifts, strict=True)])


@pytest.fixture(scope="module")
def fitted():
    return RelationalAutoencoder(20, random_state=0).fit(dots(3000, 0)[0])


def test_mapping_units_tell_the_shift_of_new_pairs(fitted):
    train, test = dots(3000, 0), dots(500, 1)
    untrained = clone(fitted).set_params(max_iter=0, pretrain_steps=0).fit(train[0])
    assert readout(fitted, train, test) > 0.95
    assert readout(untrained, train, test) < 0.6


def test_the_plane_search_finds_large_shifts_in_few_pairs():
    train, test = (dots(n, n, size=9, max_shift=3) for n in (2500, 500))
    model = RelationalAutoencoder(25, n_factors=100, random_state=0)
    assert readout(model.fit(train[0]), train, test) > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"n_factors": None},
        {"pretrain_steps": 0},
        {"symmetric": False, "tie_mappings": True},
        {"positive_mappings": True, "topography": "2d"},
        {"loss": "multinomial"},
        {"loss": "squared_error", "normalize_filters": False},
        {"corruption": "flip", "solver": "sgd"},
        {"solver": "lbfgs", "max_iter": 60, "tol": None},
    ],
    ids=str,
)
def test_every_option_learns_shifts(settings):
    train, test = (dots(n, n, size=5, density=0.3) for n in (1500, 300))
    model = RelationalAutoencoder(15, random_state=0, **settings).fit(train[0])
    assert readout(model, train, test) > 0.9


def test_an_analogy_carries_the_shift_to_a_new_image(fitted):
    images = dots(200, 2)[0][:, :36].reshape(-1, 6, 6)
    moved = np.roll(images, 1, axis=1)
    right = make_pairs(images[:100], moved[:100])
    wrong = make_pairs(images[:100], np.roll(images[:100], 1, axis=2))
    errors = [
        np.mean(
            (fitted.analogy(pairs, images[100:]) - moved[100:].reshape(100, 36)) ** 2
        )
        for pairs in (right, wrong)
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_pairs_own_mapping_reconstructs_it(fitted):
    pairs = dots(20, 3)[0]
    h = fitted.transform(pairs)
    y = fitted.apply_mapping(pairs[:, :36], h)
    assert_allclose(y, fitted.reconstruct(pairs)[:, 36:], atol=1e-5)
    assert_allclose(fitted.apply_mapping(pairs[:, :36], h[0])[0], y[0], atol=1e-5)
    with pytest.raises(ValueError, match="x halves alone"):
        fitted.apply_mapping(pairs, h)
    with pytest.raises(ValueError, match="one mapping each, or one for all"):
        fitted.apply_mapping(pairs[:, :36], h[:2])


def test_public_weights_give_the_mapping_units(fitted):
    pairs = dots(20, 3)[0].astype(float)
    x, y = np.hsplit((pairs - fitted.input_offset_) * fitted.input_scale_, 2)
    z = np.einsum("kij,ni,nj->nk", fitted.weight_tensor(), x, y) + fitted.hidden_bias_
    assert_allclose(fitted.transform(pairs), expit(z), atol=1e-5)


def test_decision_function_tells_true_pairs_at_any_contrast():
    model = RelationalAutoencoder(12, random_state=0)
    model.fit(make_pairs(*shifted_noise(2000, 0)))
    x, y = shifted_noise(400, 1)
    y[200:] = np.roll(y[200:], 1, axis=0)
    gains = 10 ** np.random.default_rng(0).uniform(-2, 1, (2, 400, 1))
    scores = model.decision_function(make_pairs(gains[0] * x, gains[1] * y))
    assert roc_auc_score(np.arange(400) < 200, scores) > 0.95


def test_x_and_y_may_differ_in_width_and_units():
    x, y = shifted_noise(2000, 0, width=12)
    pairs = make_pairs(x, 1e4 * y[:, :9] + 1e5)
    model = RelationalAutoencoder(12, n_features_x=12, random_state=0).fit(pairs)
    assert np.mean((model.analogy(pairs, x) - pairs[:, 12:]) ** 2) < 0.5 * 1e8


def test_a_frame_of_new_images_is_matched_by_name():
    x, y = (pd.DataFrame(half).add_prefix("c") for half in shifted_noise(50, 0))
    pairs = make_pairs(x, y)
    model = RelationalAutoencoder(4, max_iter=2, random_state=0).fit(pairs)
    assert_allclose(model.analogy(pairs, x[x.columns[::-1]]), model.analogy(pairs, x))


def test_a_width_that_cannot_be_halved_is_remarked_on():
    X, model = np.eye(7), RelationalAutoencoder(2, max_iter=1, random_state=0)
    with pytest.warns(UserWarning, match="Set n_features_x") as caught:
        assert model.fit(X).n_features_x_ == 3
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="leaves one of them no column"):
        model.set_params(n_features_x=7).fit(X)


@pytest.mark.parametrize("n_pairs", [150, 2000])
def test_unrelated_pairs_draw_a_warning(n_pairs):
    x, y = (dots(n_pairs, seed)[0][:, :36] for seed in (0, 1))
    with pytest.warns(UserWarning, match="hardly better than mismatched.*n_features_x"):
        RelationalAutoencoder(20, random_state=0).fit(make_pairs(x, y))


@pytest.mark.filterwarnings("ignore:RelationalAutoencoder (has|explains)")
def test_score_chooses_as_labels_do():
    pairs, shifts = dots(1500, 0, size=5, density=0.3)
    steps = [
        ("model", RelationalAutoencoder(max_iter=40, random_state=0)),
        ("readout", LogisticRegression(max_iter=1000)),
    ]
    grid = {
        "model__n_hidden": [2, 15],
        "model__n_factors": [4, 50],
        "model__alpha": [1e-4, 1],
    }
    scoring = {"labels": "accuracy", "score": lambda p, X, y: p[0].score(X)}
    split = [(np.arange(1000), np.arange(1000, 1500))]
    search = GridSearchCV(
        Pipeline(steps), grid, scoring=scoring, cv=split, refit="score"
    )
    accuracies = search.fit(pairs, shifts).cv_results_["mean_test_labels"]
    assert accuracies[search.best_index_] > max(0.9, accuracies.max() - 0.02)


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.csr_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_transform"])
def test_pairs_passed_as_x_and_y_are_refused(method, form, table):
    X, y = table
    fit = getattr(RelationalAutoencoder(2, max_iter=1, random_state=0), method)
    for images in X[::-1], X[:, :6], np.tile(X, 2):
        with pytest.raises(ValueError, match="make_pairs"):
            fit(form(X), form(images))
    for targets in y, y[:, None], X[:, :2]:  # What a pipeline passes on is fine.
        fit(X, targets)


def test_two_stacks_of_images_are_refused_with_the_remedy():
    x = np.zeros((10, 4, 4))
    for model in RelationalAutoencoder(), PairTransformer(ContrastNormalizer()):
        with pytest.raises(ValueError, match="make_pairs"):
            model.fit(x, x)


def test_the_weight_tensor_is_a_copy():
    X = np.random.default_rng(0).normal(size=(20, 8))
    model = RelationalAutoencoder(3, n_factors=None, max_iter=1).fit(X)
    assert not np.shares_memory(model.weight_tensor(), model.mappings_)
