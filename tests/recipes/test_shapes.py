"""Telling images from signals, in both estimators that read patches."""

import numpy as np
import pytest
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import FunctionTransformer

from skgated import ConvolutionalGatedSoftmaxClassifier
from skgated.feature_extraction import PatchEncoder


@pytest.fixture(params=["classifier", "encoder"])
def read(request):
    """Return the shape of a sample and its channel axis, as a fit reads them."""

    def fit(X, **params):
        if request.param == "encoder":
            model = PatchEncoder(FunctionTransformer(), patch_size=3, max_patches=9)
        else:
            model = ConvolutionalGatedSoftmaxClassifier(2, init="random", max_iter=0)
        model.set_params(**params).fit(X, np.arange(len(X)) % 2)
        return model.image_shape_, model.channel_axis_

    return fit


def waves(rng, length, n_channels, period=30):
    phase = np.arange(length)[:, None] / period + rng.random((60, 1, n_channels))
    return np.sin(2 * np.pi * phase) + rng.normal(0, 0.3, phase.shape)


@pytest.mark.parametrize(
    ("shape", "axis"), [((12, 12), None), ((12, 12, 3), -1), ((3, 12, 12), 0)]
)
def test_flat_square_images_are_images(read, pictures, in_other_units, shape, axis):
    X = pictures(*shape).reshape(200, -1)
    assert read(X) == read(in_other_units(X)) == (shape, axis)


def test_flat_images_of_another_shape_are_refused_until_it_is_given(read, pictures):
    X = pictures(10, 24).reshape(200, -1)
    with pytest.raises(ValueError, match=r"image_shape=\(10, 24\)"):
        read(X)
    assert read(X, image_shape=(10, 24)) == ((10, 24), None)
    assert read(X, image_shape=(240,)) == ((240,), None)


def test_flat_images_are_images_whatever_else_is_declared(read, pictures):
    X = pictures(12, 12).reshape(200, -1)
    assert read(X, channel_axis=None) == read(X, patch_size=(3, 3)) == ((12, 12), None)
    assert read(X, patch_size=(3,)) == ((144,), None)
    with pytest.raises(ValueError, match="an index or the label"):
        read(np.c_[np.arange(200), X])


@pytest.mark.parametrize("size", [8, 16])
def test_flat_crops_of_a_photograph_are_images(read, size):
    photo = load_sample_images().images[0].mean(axis=2)
    crops = extract_patches_2d(photo, (size, size), max_patches=300, random_state=0)
    assert read(crops.reshape(300, -1)) == ((size, size), None)


@pytest.mark.parametrize("period", [12, 30])
def test_a_periodic_signal_of_square_length_is_no_image(read, rng, period):
    assert read(waves(rng, 144, 1, period)[..., 0]) == ((144,), None)


@pytest.mark.parametrize("n_channels", [1, 7, 8, 40])
def test_signals_with_channels_are_signals(read, rng, n_channels):
    X = waves(rng, 100, n_channels) * 10 ** rng.uniform(-2, 2, n_channels)
    assert read(X) == ((100, n_channels), -1)
    assert read(X.mT) == ((n_channels, 100), 0)


@pytest.mark.parametrize("shape", [(20, 20), (12, 40), (4, 16)])
def test_grey_images_are_images(read, pictures, shape):
    assert read(pictures(*shape)) == (shape, None)


def test_long_samples_with_similar_channels_are_refused_until_told(read, pictures):
    X = pictures(40, 10)
    with pytest.raises(ValueError, match=r"channel_axis=None.*channel_axis=-1"):
        read(X)
    for axis in None, -1:
        assert read(X, channel_axis=axis) == ((40, 10), axis)


def test_channels_first_are_refused_until_told(read, pictures):
    with pytest.raises(ValueError, match="channel_axis=0"):
        read(pictures(4, 9, 9))
    assert read(pictures(4, 9, 9), channel_axis=0) == ((4, 9, 9), 0)
    assert read(pictures(5, 9, 9)) == ((5, 9, 9), -1)
