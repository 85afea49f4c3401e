import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from skgated import ConvolutionalGatedSoftmaxClassifier, GatedSoftmaxClassifier


def strokes(n_images, seed, rows=range(8)):
    """Noisy 10 × 12 images with a short stroke, level (0) or upright (1)."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(0, 0.1, (n_images, 10, 12)), np.arange(n_images) % 2
    for image, upright in zip(X, y, strict=True):
        i, j = rng.choice(rows), rng.integers(10)
        image[i : i + 1 + 2 * upright, j : j + 3 - 2 * upright] += 1
    return X, y


@pytest.fixture
def model():
    return ConvolutionalGatedSoftmaxClassifier(4, max_iter=40, random_state=0)


@pytest.mark.parametrize("n_factors", [5, None])
@pytest.mark.parametrize(
    "training",
    [{"generative_weight": 0.1}, {"solver": "lbfgs", "tol": None}],
    ids=["adam", "lbfgs"],
)
def test_a_patch_of_the_whole_image_is_the_plain_classifier(
    digits, n_factors, training
):
    X, y, X_test, _ = digits
    shared = {"n_factors": n_factors, "pretrain_steps": 5, "corruption_level": 0.2}
    shared["corruption"] = "mask"
    shared |= {"batch_size": 50, "max_iter": 3, "random_state": 0, **training}
    plain = GatedSoftmaxClassifier(6, **shared).fit(X, y)
    whole = ConvolutionalGatedSoftmaxClassifier(6, patch_size=8, **shared)
    whole.fit(X.reshape(-1, 8, 8), y)
    for method in "predict_proba", "hidden_proba", "input_gradient":
        expected = getattr(plain, method)(X_test)
        assert_allclose(getattr(whole, method)(X_test), expected, atol=1e-4)


@pytest.mark.parametrize("n_factors", ["auto", None])
def test_it_finds_a_pattern_where_training_never_showed_it(model, n_factors):
    (X, y), (X_test, y_test) = strokes(200, 0, range(1, 4)), strokes(200, 1, [6])
    model.set_params(n_regions=1, n_factors=n_factors).fit(X, y)
    assert model.score(X_test, y_test) > 0.9
    rival = LogisticRegression().fit(X.reshape(200, -1), y)
    assert rival.score(X_test.reshape(200, -1), y_test) < 0.65


def test_regions_let_it_learn_where_a_pattern_is(model):
    X = np.vstack([strokes(100, 0, [2])[0], strokes(100, 1, [5])[0]])
    y = np.repeat([0, 1], 100)
    assert model.fit(X[::3], y[::3]).score(X, y) > 0.9
    assert model.set_params(n_regions=1).fit(X[::3], y[::3]).score(X, y) < 0.8


def test_flat_rows_are_signals(model):
    rng = np.random.default_rng(0)
    X, y = rng.normal(0, 0.2, (400, 60)), np.arange(400) % 2
    for signal, rising in zip(X, y, strict=True):
        start = rng.integers(5, 50)
        signal[start : start + 4] += np.linspace(-1, 1, 4) * (2 * rising - 1)
    model.set_params(init="random")
    assert model.fit(X[:200], y[:200]).score(X[200:], y[200:]) > 0.95
    assert (model.patch_shape_, model.dilations_) == ((3, 9), (1, 2, 4))
    assert model.set_params(dilation=1, max_iter=0).fit(X, y).patch_shape_ == (9,)


def test_layouts_of_colour_images_agree(model):
    X, y = strokes(40, 0)
    X = np.stack([X, 1e3 * X[::-1], X**2], axis=-1)
    model.set_params(max_iter=3, patch_size=(3, 4), stride=(1, 2), augment_shift=1)
    expected = clone(model).fit(X, y).predict_proba(X)
    flat = clone(model).set_params(image_shape=(10, 12, 3)).fit(X.reshape(40, -1), y)
    first = model.set_params(channel_axis=0).fit(np.moveaxis(X, -1, 1), y)
    assert_array_equal(flat.predict_proba(X.tolist()), expected)
    assert_allclose(first.predict_proba(np.moveaxis(X, -1, 1)), expected, atol=1e-4)
    assert (first.patch_shape_, first.grid_shape_) == ((3, 4, 3), (8, 5))
    assert first.weight_tensor().shape == (2, 4, 36)
    assert first.hidden_proba(np.moveaxis(X, -1, 1)).shape == (40, 8 * 5 * 4)


def test_padding_repeats_the_edge(model):
    X, y = strokes(40, 0)
    padded = np.pad(X, [(0, 0), (2, 2), (1, 1)], mode="edge")
    model.set_params(max_iter=2, patch_size=(11, 5), stride=2)
    by_hand = clone(model).fit(padded, y)
    model.set_params(padding=(2, 1)).fit(X, y)
    assert model.grid_shape_ == by_hand.grid_shape_ == (2, 5)
    for name in model._fitted_model().weights():
        setattr(by_hand, f"{name}_", getattr(model, f"{name}_"))
    by_hand.input_offset_[:] = model.input_offset_[0]
    by_hand.input_scale_[:] = model.input_scale_[0]
    assert_allclose(model.evidence(X), by_hand.evidence(padded))


def test_a_few_more_rows_do_not_wreck_a_fitted_model(digits):
    X, y, X_test, y_test = digits
    model = ConvolutionalGatedSoftmaxClassifier(
        8, image_shape=(8, 8), patch_size=5, max_iter=10, random_state=0
    )
    before = model.fit(X, y).score(X_test, y_test)
    for i in range(12):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    assert model.score(X_test, y_test) > before - 0.02


def test_evidence_adds_up_to_the_log_odds(model):
    X, y = strokes(100, 0)
    total = model.fit(X, y).evidence(X, 1).sum(axis=(1, 2)) + np.diff(model.class_bias_)
    assert_allclose(total, model.decision_function(X), atol=1e-8)


def test_flips_teach_what_the_rows_do_not(model):
    X, y = strokes(200, 0)
    X[:, :, 6:] = 0
    seen = X.max(axis=(1, 2)) > 0.6
    X, y = X[seen], y[seen] * 0 + (X[seen, :5].max(axis=(1, 2)) > 0.6)
    model.set_params(n_regions=8, patch_size=1)
    plain = clone(model).fit(X, y).score(X[:, :, ::-1], y)
    flipped = model.set_params(augment_flip="horizontal").fit(X, y)
    assert plain < 0.75 < 0.9 < flipped.score(X[:, :, ::-1], y)


@pytest.mark.filterwarnings("ignore:.*no better than the class shares")
def test_patches_are_never_cut_for_all_images_at_once(model):
    X = np.random.default_rng(0).integers(256, size=(3000, 24, 24), dtype=np.uint8)
    model.set_params(n_hidden=1, patch_size=9, stride=1, max_iter=1).fit(
        X[:4], [0, 1] * 2
    )
    tracemalloc.start()
    with threadpool_limits(2):  # Each thread holds a chunk.
        model.fit(X, np.arange(3000) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * 4 * 3000 * 16**2 * 9**2


@pytest.mark.parametrize(
    ("shape", "axis"), [((30, 6), -1), ((40, 1), -1), ((3, 20), 0)]
)
def test_long_samples_with_a_few_channels_are_signals(shape, axis):
    X, y = np.random.default_rng(0).normal(size=(20, *shape)), np.arange(20) % 2
    model = ConvolutionalGatedSoftmaxClassifier(2, max_iter=0, random_state=0)
    assert model.fit(X, y).channel_axis_ == axis
    assert model.set_params(channel_axis=None).fit(X, y).channel_axis_ is None


REFUSED = {
    r"\(12, 10\).*\(10, 12\)": lambda m, X, y: m.predict(X.mT),
    r"\(120,\).*\(9, 9\)": lambda m, X, y: m.set_params(image_shape=(9, 9)).fit(
        X.reshape(-1, 120), y
    ),
    "channels first": lambda m, X, y: m.fit(X[:, None], y),
    "does not fit": lambda m, X, y: m.set_params(patch_size=11).fit(X, y),
    "outside the image": lambda m, X, y: m.set_params(padding=10**30).fit(X, y),
    "non-negative": lambda m, X, y: m.set_params(padding=(0, -1)).fit(X, y),
    "Resize or crop": lambda m, X, y: m.fit([X[0], X[1, :5]], [0, 1]),
    "need images": lambda m, X, y: m.set_params(augment_rotation=5).fit(X[:, 0], y),
    "cannot continue with padding": lambda m, X, y: m.set_params(padding=1).partial_fit(
        X, y
    ),
    "cannot continue with stride": lambda m, X, y: m.set_params(stride=3).partial_fit(
        X, y
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals_name_the_cause_and_keep_the_model(model, message):
    X, y = strokes(10, 0)
    before = model.set_params(max_iter=1).fit(X, y).predict_proba(X)
    with pytest.raises(ValueError, match=message):
        REFUSED[message](model, X, y)
    assert_array_equal(model.predict_proba(X), before)
