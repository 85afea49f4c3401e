import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.plotting import (
    plot_analogies,
    plot_evidence,
    plot_filter_pairs,
    plot_filters,
    plot_search,
    plot_training_curve,
)
from skgated.preprocessing import ContrastNormalizer, PairTransformer, make_pairs

plt = pytest.importorskip("matplotlib.pyplot")

AWKWARD = ["$5 to $10", "$\\frac{$", "_hidden"]


def classifier(**params):
    params = {
        "n_bins": None,
        "max_iter": 1,
        "pretrain_steps": 0,
        "random_state": 0,
        **params,
    }
    return GatedSoftmaxClassifier(4, **params)


def relational(**params):
    return RelationalAutoencoder(2, max_iter=0, random_state=0, **params)


def mean_covariance(n_hidden=2, **params):
    params = {"n_mean": 3, "n_bins": None, "max_iter": 0, "random_state": 0, **params}
    return MeanCovarianceAutoencoder(n_hidden, **params)


def whitening():
    return make_pipeline(ContrastNormalizer(), PCA(0.999, whiten=True))


def noise(*shape):
    """Make correlated values around 100, so that whitening has something to undo."""
    return 100 + np.random.default_rng(0).normal(size=shape).cumsum(axis=-1)


def labels(n_classes=3):
    return np.arange(60) % n_classes


def drawn(ax, shape):
    """Return the images on the axes in reading order, as flat rows."""
    sheet = np.asarray(ax.images[0].get_array())[..., :3]
    inside = ~np.isclose(sheet, (0.72, 0.82, 0.92)).all(axis=2)
    sheet, inside = (a[inside.any(1)][:, inside.any(0)] for a in (sheet, inside))
    height, width = shape[:2]
    tiles = [
        sheet[top : top + height, left : left + width, : 3 if shape[2:] else 1].ravel()
        for top in range(0, sheet.shape[0], height)
        for left in range(0, sheet.shape[1], width)
        if inside[top, left]
    ]
    return np.array(tiles)


def signed(rows):
    return 0.5 + 0.5 * rows / abs(rows).max(axis=1, keepdims=True)


def stretched(rows):
    return (rows - rows.min(axis=1, keepdims=True)) / np.ptp(rows, 1, keepdims=True)


def unwhitened(pca, directions):
    return directions * np.sqrt(pca.explained_variance_) @ pca.components_


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize(
    ("shape", "given"),
    [((4, 4), None), ((2, 2, 3), None), ((2, 5), (2, 5)), ((3, 2, 3), [3, 2, 3])],
)
def test_filters_of_a_classifier(shape, given):
    model = classifier(n_factors=7).fit(noise(60, np.prod(shape)), labels())
    ax = plt.subplots()[1]
    assert plot_filters(model, image_shape=given, max_filters=5, ax=ax) is ax
    assert len(plt.get_fignums()) == 1
    assert_allclose(drawn(ax, shape), signed(model.filters_ / model.input_scale_)[:5])


@pytest.mark.parametrize(("max_filters", "share"), [(100, 4), (7, 2), (2, 1)])
def test_unfactored_classifier_shows_each_class(max_filters, share):
    model = classifier(n_factors=None).fit(noise(60, 9), np.take(AWKWARD, labels()))
    tensor = model.tensor_ / model.input_scale_
    ax = plot_filters(model, max_filters=max_filters)
    assert_allclose(drawn(ax, (3, 3)), signed(np.vstack(tensor[:max_filters, :share])))
    assert texts(ax.get_yticklabels()) == AWKWARD[:max_filters]
    assert_array_equal(ax.get_yticks(), [1, 5, 9][:max_filters])
    assert not any(label.get_parse_math() for label in ax.get_yticklabels())
    one = plot_filters(model, kind="_hidden")
    assert_allclose(drawn(one, (3, 3)), signed(tensor[2]))


@pytest.mark.parametrize("scaler", ["passthrough", StandardScaler()])
def test_a_table_is_drawn_in_standard_units_with_plain_names(scaler):
    X = pd.DataFrame(noise(60, 4) * [1, 1e3, 1e-3, 5], columns=[*AWKWARD, "age"])
    model = make_pipeline(scaler, classifier()).fit(X, labels())
    ax = plot_filters(model)
    assert_allclose(ax.images[0].get_array(), signed(model[-1].filters_), atol=1e-9)
    assert texts(ax.get_xticklabels()) == list(X.columns)
    assert not any(label.get_parse_math() for label in ax.get_xticklabels())


@pytest.mark.parametrize(("step", "given"), [(None, (3, 3)), (PCA(whiten=True), None)])
def test_a_binned_filter_is_drawn_as_an_image_by_its_mean_slopes(step, given):
    X = noise(60, 9)
    binned, plain = (make_pipeline(step, classifier(n_bins=n)) for n in (4, None))
    encoder = binned.fit(X, labels())[-1]._fitted_model().state.encoder
    columns = X if step is None else step.transform(X)
    low, high = columns.min(axis=0), columns.max(axis=0)
    corners = low + np.vstack([np.zeros(9), np.diag(high - low)])
    inputs = encoder.transform(corners, slice(None), float)
    rises = binned[-1].filters_ @ (inputs[1:] - inputs[0]).T
    plain.fit(X, labels())[-1].filters_ = rises / (high - low) / encoder.scale[:9]
    pictures = (plot_filters(model, image_shape=given) for model in (binned, plain))
    assert_allclose(*(drawn(ax, (3, 3)) for ax in pictures), atol=1e-9)


@pytest.mark.parametrize("scaler", [None, StandardScaler()])
def test_a_binned_column_is_shown_at_common_values_in_its_own_units(scaler):
    X = pd.DataFrame({"children": np.repeat([0, 1, 2, 7, 9], [28, 19, 11, 1, 1])})
    model = make_pipeline(scaler, classifier(n_bins=16)).fit(X, labels())
    names = texts(plot_filters(model).get_xticklabels())
    assert [round(float(name.split("=")[1])) for name in names] == [0, 1, 2]


def test_many_named_columns_are_an_image():
    X = pd.DataFrame(noise(60, 64)).add_prefix("pixel")
    assert len(drawn(plot_filters(classifier().fit(X, labels())), (8, 8))) == 4


def test_a_whitened_image_as_a_filter_is_drawn_as_that_image():
    model = make_pipeline(StandardScaler(), PCA(whiten=True), mean_covariance())
    model.fit(noise(60, 9))
    images = np.random.default_rng(1).normal(size=(8, 9))
    white = model[:-1].transform(images) - model[:-1].transform(np.zeros((1, 9)))
    model[-1].filters_ = white * model[-1].input_scale_
    assert_allclose(drawn(plot_filters(model), (3, 3)), signed(images), atol=1e-9)


@pytest.mark.parametrize(
    ("params", "kind", "name"),
    [
        ({}, None, "filters_"),
        ({}, "mean", "mean_filters_"),
        ({"n_hidden": 0}, None, "mean_filters_"),
        ({"n_factors": None}, None, "mean_filters_"),
    ],
)
def test_filters_in_a_patch_encoder(params, kind, name):
    encoder = make_pipeline(whitening(), mean_covariance(**params))
    patches = PatchEncoder(encoder, patch_size=(2, 4), random_state=0)
    patches.fit(noise(5, 8, 8, 3))
    (_, pca), model = patches.encoder_
    expected = unwhitened(pca, getattr(model, name) / model.input_scale_)
    ax = plot_filters(make_pipeline(FrozenEstimator(patches), KMeans()), kind=kind)
    assert_allclose(drawn(ax, (2, 4, 3)), signed(expected), atol=1e-9)


def curves(ax, n_filters):
    """Read back the filters that are drawn as curves, from 0 to 1."""
    y = np.transpose([line.get_ydata() for line in ax.lines])
    y = y[~np.isnan(y[:, 0])].reshape(n_filters, -1)
    return 0.5 + (y.round() - y) / 0.85


def test_filters_of_a_signal_are_lines():
    patches = PatchEncoder(mean_covariance(), patch_size=9, random_state=0)
    ax = plot_filters(patches.fit(noise(5, 40)))
    assert_allclose(curves(ax, 8), signed(patches.encoder_.filters_), atol=1e-9)


def test_filter_pairs_in_a_bag_of_warps():
    encoder = make_pipeline(PairTransformer(whitening()), relational())
    warps = BagOfWarps(encoder, patch_size=(3, 4), random_state=0)
    pair, model = warps.fit(list(noise(2, 4, 12, 12))).encoder_
    both = np.hstack([model.x_filters_, model.y_filters_]) / model.input_scale_
    expected = unwhitened(pair.transformer_[-1], both[[0, 1, 3, 4, 6]].reshape(10, -1))
    ax = plot_filter_pairs(warps, max_filters=5)
    assert_allclose(drawn(ax, (3, 4)), signed(expected), atol=1e-5)


def test_x_and_y_of_different_widths():
    model = relational(n_features_x=9).fit(noise(60, 13))
    x, y = plot_filters(model), plot_filters(model, kind="y")
    assert_allclose(drawn(x, (3, 3)), signed(model.x_filters_ / model.input_scale_[:9]))
    assert_allclose(drawn(y, (2, 2)), signed(model.y_filters_ / model.input_scale_[9:]))
    with pytest.raises(ValueError, match=r"one width.*kind='x' or 'y'"):
        plot_filter_pairs(model)


def test_a_search_is_drawn_by_its_best_model():
    search = GridSearchCV(classifier(), {"n_hidden": [2, 3]}, cv=2)
    best = search.fit(noise(60, 9), labels()).best_estimator_
    assert_array_equal(*(drawn(plot_filters(m), (3, 3)) for m in (search, best)))
    assert texts(plot_search(search).get_xticklabels()) == ["auto"]


@pytest.mark.parametrize("n_factors", ["auto", None])
@pytest.mark.parametrize("n_pairs", [1, 3])
def test_analogies(n_factors, n_pairs):
    X = noise(60, 12)
    model = relational(n_factors=n_factors).fit(X)
    pairs, x = X[:n_pairs], X[3:6, :6]
    ax = plot_analogies(model, sparse.csr_array(pairs), x.reshape(3, 2, 3))
    rows = np.hstack([np.broadcast_to(pairs, (3, 12)), x, model.analogy(pairs, x)])
    assert_allclose(drawn(ax, (2, 3)), stretched(rows.reshape(12, 6)), atol=1e-9)
    assert texts(ax.get_xticklabels()) == ["x", "y", "new x", "new y"]


def test_analogies_after_whitening_of_data_frames():
    x, y = (pd.DataFrame(half).add_prefix("p") for half in noise(2, 60, 9))
    pairs = make_pairs(x, y)
    model = make_pipeline(PairTransformer(whitening()), relational()).fit(pairs)
    whiten = model[0].transformer_
    white = model[1].analogy(
        model[0].transform(pairs[:2]), whiten.transform(x.values[2:4])
    )
    ax = plot_analogies(model, pairs[:2], x[2:4])
    expected = stretched(whiten[-1].inverse_transform(white))
    assert_allclose(drawn(ax, (3, 3))[3::4], expected, atol=1e-9)


def test_colour_analogies_keep_their_colours():
    X = noise(60, 24)
    model = make_pipeline(PairTransformer(whitening()), relational()).fit(X)
    tiles = drawn(plot_analogies(model, X[:1], X[1:2, :12]), (2, 2, 3))
    given = X[:2].reshape(4, 12)[:3]
    assert_allclose(tiles[:3], given / given.max())
    assert tiles[3].mean() == pytest.approx(tiles[2].mean(), abs=0.01)


def test_training_curve_with_validation_that_began_later():
    X, y = noise(60, 9), labels()
    model = classifier(max_iter=2, warm_start=True).fit(X, y)
    model.fit(X, y, X_val=X, y_val=y)
    training, validation = plot_training_curve(model).lines
    assert_array_equal(training.get_data(), [[1, 2, 3, 4], model.loss_curve_])
    losses = [np.nan, np.nan, *np.negative(model.validation_scores_[2:])]
    assert_array_equal(validation.get_data(), [[1, 2, 3, 4], losses])


def test_training_curve_behind_an_encoder_that_is_not_gated():
    patches = PatchEncoder(PCA(2), patch_size=4, random_state=0)
    model = make_pipeline(patches, classifier()).fit(noise(60, 6, 6), labels())
    (line,) = plot_training_curve(model).lines
    assert_array_equal(line.get_ydata(), model[-1].loss_curve_)
    with pytest.raises(ValueError, match="PatchEncoder has no inverse_transform"):
        plot_filters(model)


def test_bad_input():
    X = noise(60, 10)
    model, pairs = classifier().fit(X, labels()), relational().fit(X)
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: plot_filters(classifier())),
        (NotFittedError, "not fitted", lambda: plot_filters(PatchEncoder(model))),
        (ValueError, "no gated model", lambda: plot_training_curve(PCA().fit(X))),
        (ValueError, "no gated model", lambda: plot_filters(model.filters_)),
        (ValueError, "no square image", lambda: plot_filters(pairs)),
        (ValueError, "product 10", lambda: plot_filters(model, image_shape=(3, 3))),
        (ValueError, "product 10", lambda: plot_filters(model, image_shape=(-2, -5))),
        (ValueError, "'image_shape'", lambda: plot_filters(model, image_shape=10)),
        (ValueError, "'max_filters'", lambda: plot_filters(model, max_filters=0)),
        (ValueError, r"\['x', 'y'\], not 'z'", lambda: plot_filters(pairs, kind="z")),
        (TypeError, "Use plot_filters", lambda: plot_filter_pairs(model)),
        (ValueError, "x halves alone", lambda: plot_analogies(pairs, X, X)),
        (ValueError, "one for all", lambda: plot_analogies(pairs, X[:2], X[:, :5])),
    ]:
        with pytest.raises(error, match=message):
            call()
    with pytest.raises(ValueError, match="unfactored autoencoder has no filters"):
        plot_filter_pairs(relational(n_factors=None).fit(X))
    assert not plt.get_fignums()


def test_missing_matplotlib_names_the_extra(monkeypatch):
    model = classifier().fit(noise(60, 9), labels())
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="'plot' extra"):
        plot_filters(model)


def convolutional(**params):
    params = {"patch_size": 3, "max_iter": 1, "random_state": 0, **params}
    return ConvolutionalGatedSoftmaxClassifier(4, **params)


@pytest.mark.parametrize("n_factors", [5, None])
@pytest.mark.parametrize(
    ("shape", "axis"), [((6, 7), None), ((6, 7, 3), -1), ((3, 6, 7), 0)]
)
def test_convolutional_filters_are_patches(n_factors, shape, axis):
    X = noise(60, *shape)
    model = convolutional(patch_size=(2, 4), channel_axis=axis, n_factors=n_factors)
    model.fit(X, labels())
    filters = model.filters_ if n_factors else np.vstack(model.tensor_)
    scale = model.input_scale_.reshape(shape)
    scale = (np.moveaxis(scale, 0, -1) if axis == 0 else scale)[:2, :4].ravel()
    ax = plot_filters(model)
    assert_allclose(drawn(ax, model.patch_shape_), signed(filters / scale))


def test_convolutional_filters_ignore_steps_on_whole_images():
    X = pd.DataFrame(noise(60, 25)).add_prefix("pixel")
    model = make_pipeline(StandardScaler(), convolutional(image_shape=(5, 5)))
    ax = plot_filters(model.fit(X, labels()))
    assert_allclose(drawn(ax, (3, 3)), signed(model[-1].filters_))


@pytest.mark.parametrize(("shape", "axis"), [((12,), None), ((12, 1), -1)])
def test_filters_of_signals_are_lines(shape, axis):
    model = convolutional(channel_axis=axis).fit(noise(60, *shape), labels())
    assert_allclose(curves(plot_filters(model), 4), signed(model.filters_), atol=1e-9)


@pytest.mark.parametrize("dilation", [1, (1, 3)])
def test_each_channel_of_a_signal_is_a_labelled_curve(dilation):
    X = noise(60, 12, 3) * [1, 100, 1e4]
    model = convolutional(channel_axis=-1, dilation=dilation).fit(X, labels())
    ax = plot_filters(model)
    assert_allclose(curves(ax, 4), signed(model.filters_), atol=1e-9)
    assert [t.get_text() for t in ax.get_legend().texts] == [
        f"channel {i}" for i in range(3)
    ]


def test_dilations_of_an_image_stand_side_by_side():
    model = convolutional(patch_size=3, dilation=(1, 2)).fit(noise(60, 6, 6), labels())
    expected = model.filters_.reshape(4, 2, 3, 3).swapaxes(1, 2).reshape(4, -1)
    assert_allclose(drawn(plot_filters(model), (3, 6)), signed(expected))


def test_channels_under_evidence_do_not_overlap():
    X = noise(60, 20, 3)
    ax = plot_evidence(convolutional(channel_axis=-1).fit(X, labels()), X[0])
    heights = [line.get_ydata() for line in ax.lines]
    assert all(a.min() > b.max() for a, b in pairwise(heights))


def test_channels_that_are_not_colours_are_stacked():
    shape = 5, 5, 2
    model = convolutional(channel_axis=-1).fit(noise(60, *shape), labels())
    expected = model.filters_.reshape(4, -1, shape[-1]).mT.reshape(4, -1)
    tile = expected.shape[1] // 3, 3
    assert_allclose(drawn(plot_filters(model), tile), signed(expected))


@pytest.mark.parametrize(
    ("shape", "axis"), [((7, 12), None), ((7, 12, 3), -1), ((3, 7, 12), 0)]
)
def test_evidence_lies_at_the_centres_of_patches(shape, axis):
    X, y = noise(60, *shape), np.take(AWKWARD, labels())
    model = convolutional(patch_size=(3, 4), stride=(2, 3), channel_axis=axis).fit(X, y)
    ax = plt.subplots()[1]
    assert plot_evidence(model, X[0], target=AWKWARD[1], ax=ax) is ax
    picture, layer = ax.images
    assert_allclose(layer.get_array(), model.evidence(X[:1], AWKWARD[1])[0])
    # The centres are rows 1, 3, 5 and columns 1.5, 4.5, 7.5.
    assert_allclose(layer.get_extent(), [0, 9, 6, 0])
    assert (ax.get_xlim(), ax.get_ylim()) == ((-0.5, 11.5), (6.5, -0.5))
    assert layer.norm(0) == 0.5
    assert layer.colorbar.ax.get_ylabel() == f"evidence for {AWKWARD[1]}"
    grey = X[0] if axis is None else X[0].mean(axis)
    assert np.corrcoef(picture.get_array().ravel(), grey.ravel())[0, 1] > 0.9999
    for image in (
        X[0].ravel(),
        X[0].tolist(),
        X[:1],
        sparse.csr_array(X[0].reshape(1, -1)),
    ):
        predicted = plot_evidence(model, image).images[1].get_array()
        assert_allclose(predicted, model.evidence(X[:1])[0])


def test_padding_moves_the_centres_outwards():
    X = noise(60, 7, 12)
    model = convolutional(patch_size=5, stride=1, padding=2).fit(X, labels())
    picture, layer = plot_evidence(model, X[0]).images
    assert_allclose(layer.get_extent(), picture.get_extent())


def test_evidence_of_one_position_on_a_blank_image():
    model = convolutional().fit(noise(60, 3, 3), labels())
    layer = plot_evidence(model, np.zeros((3, 3), bool)).images[1]
    assert_allclose(layer.get_extent(), [-0.5, 2.5, 2.5, -0.5])


@pytest.mark.parametrize(("shape", "axis"), [((11,), None), ((2, 11), 0)])
def test_evidence_of_a_signal_is_a_curve(shape, axis):
    X = noise(60, *shape)
    model = convolutional(patch_size=4, stride=3, channel_axis=axis).fit(X, labels())
    *channels, curve = plot_evidence(model, X[0], target=2).lines
    assert [len(line.get_xdata()) for line in channels] == [11] * len(shape)
    assert_allclose(curve.get_xdata(), [1.5, 4.5, 7.5])
    assert_allclose(curve.get_ydata(), model.evidence(X[:1], 2)[0])


def test_evidence_of_a_searched_pipeline():
    X = pd.DataFrame(noise(60, 20)).add_prefix("pixel")
    pipeline = make_pipeline(StandardScaler(), convolutional(image_shape=(4, 5)))
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, labels())
    scaler, model = search.best_estimator_
    for image in X.iloc[0], X[:1], X.values[0], X.values[0].reshape(4, 5):
        picture, layer = plot_evidence(search, image).images
        assert_allclose(layer.get_array(), model.evidence(scaler.transform(X[:1]))[0])
        assert np.corrcoef(picture.get_array().ravel(), X.values[0])[0, 1] > 0.9999


def test_evidence_lies_on_the_image_that_the_classifier_gets():
    X, crop = noise(60, 8, 8), FunctionTransformer(lambda images: images[:, 2:, :5])
    pipeline = make_pipeline(crop, convolutional()).fit(X, labels())
    assert plot_evidence(pipeline, X[0]).images[0].get_array().shape == (6, 5)


def test_what_evidence_refuses():
    X = noise(60, 4, 5)
    model = convolutional().fit(X, labels())
    with pytest.raises(TypeError, match="not a GatedSoftmaxClassifier"):
        plot_evidence(classifier(), X[0])
    with pytest.raises(NotFittedError):
        plot_evidence(convolutional(), X[0])
    with pytest.raises(ValueError, match=r"one sample of shape \(4, 5\)"):
        plot_evidence(model, X[:2])
    with pytest.raises(ValueError, match=r"shape \(5, 4\)"):
        plot_evidence(model, X[0].T)
    with pytest.raises(ValueError, match="not among"):
        plot_evidence(model, X[0], target=7)
    with pytest.raises(ValueError, match="one label"):
        plot_evidence(model, X[0], target=[0, 1])
    assert not plt.get_fignums()


def test_volumes_are_not_taken_for_colour_images():
    X = noise(60, 4, 4, 4)
    model = convolutional(channel_axis=None).fit(X, labels())
    with pytest.raises(ValueError, match="3 axes"):
        plot_evidence(model, X[0])
    with pytest.raises(ValueError, match=r"image_shape.*\(9, 3\)"):
        plot_filters(model)
    assert len(drawn(plot_filters(model, image_shape=(9, 3)), (9, 3))) == 4


def tick_labels(ax):
    return [text.get_text() for text in ax.get_xticklabels()]


def test_categories_and_flags_are_drawn_by_name_beside_their_column(people):
    model = GatedSoftmaxClassifier(5, n_bins=None, max_iter=10, random_state=0)
    ax = plot_filters(model.fit(*people))
    names = model.input_names_.tolist()
    assert sorted(tick_labels(ax)) == sorted(names)
    assert tick_labels(ax)[:3] == ["age", "age missing", "income"]
    filters = model.filters_[:, [names.index(name) for name in tick_labels(ax)]]
    drawn = ax.images[0].get_array() - 0.5
    np.testing.assert_array_equal(np.sign(drawn), np.sign(filters))
    assert ax.images[0].colorbar is not None


def test_a_binned_column_is_drawn_as_the_response_to_three_values():
    X = pd.DataFrame({"size": np.arange(60.0) % 11})
    model = GatedSoftmaxClassifier(1, n_bins=10, max_iter=0).fit(X, labels())
    model.filters_[:] = 0
    model.filters_[0, [3, 7]] = 1, -1  # A bump, which rises at 2 and falls at 6.
    ax = plot_filters(model)
    assert tick_labels(ax) == ["size=1", "size=4", "size=9"]
    low, middle, high = ax.images[0].get_array()[0]
    assert low == pytest.approx(high)
    assert low < 0.5 < middle


def test_of_a_wide_table_the_strongest_columns_are_drawn():
    X = pd.DataFrame(noise(60, 70)).add_prefix("a very long name for a column, number ")
    model = classifier(max_iter=0).fit(X, labels())
    model.filters_[:, :32] *= 1e-3
    model.filters_[:, 64:] *= 1e-3
    names = tick_labels(plot_filters(model))
    assert [int(name[-2:]) for name in names] == list(range(32, 64))
    assert max(map(len, names)) == 30


def test_a_table_without_names_needs_no_shape():
    ax = plot_filters(classifier().fit(noise(60, 10), labels()))
    assert ax.images[0].get_array().shape == (4, 10)
