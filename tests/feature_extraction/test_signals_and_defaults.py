"""Dilation, maxima, samples of unequal size, and the default encoders."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skgated.feature_extraction import BagOfWarps, PatchEncoder, _encoder

IDENTITY = FunctionTransformer()


def accuracy(features, X, y):
    H = features.fit_transform(X)
    readout = make_pipeline(StandardScaler(), RidgeClassifier(10))
    return cross_val_score(readout, H, y, cv=3).mean()


def recordings(n=30):
    """Two channels in unlike units. The period of the faint one is the class."""
    rng, y = np.random.default_rng(0), np.arange(n) % 2
    X = []
    for label in y:
        times = np.arange(rng.integers(60, 100)) + rng.integers(100)
        wave = np.sin(times / (3 + 2 * label))
        X.append(np.c_[wave, 0 * wave] + rng.normal(0, [0.3, 1e3], (len(wave), 2)))
    return X, y


@pytest.mark.parametrize("chunk_rows", [2, 1000])
def test_columns_run_over_cells_statistics_and_dilations(chunk_rows, monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", chunk_rows)
    X = -np.random.default_rng(0).random((3, 9))
    settings = {"dilation": (1, 2), "pooling": 2, "pooling_stats": "mean+max"}
    H = PatchEncoder(IDENTITY, patch_size=3, stride=1, **settings).fit_transform(X)
    offsets = [-1, 0, 1, -2, 0, 2]
    patches = X[:, np.clip(np.arange(1, 8)[:, None] + offsets, 0, 8)]
    cells = np.array_split(patches, 2, axis=1)
    assert_allclose(
        H, np.hstack([f(c, axis=1) for c in cells for f in (np.mean, np.max)])
    )


def test_the_encoder_learns_from_every_dilation_and_recording():
    seen = []
    spy = FunctionTransformer(lambda X: seen.append(X) or X, check_inverse=False)
    encoder = make_pipeline(spy, StandardScaler())
    features = PatchEncoder(encoder, patch_size=3, dilation="auto", pooling=1)
    features.fit([np.arange(5), 10 + np.arange(3)])
    assert sorted(seen[0].tolist()) == sorted(
        [[0, 1, 2], [1, 2, 3], [2, 3, 4], [0, 1, 3], [0, 2, 4], [1, 3, 4]]
        + 2 * [[10, 11, 12]]
    )


def test_a_recording_has_the_same_features_in_any_company():
    X, _ = recordings(6)
    features = PatchEncoder(
        PCA(3), channel_axis=-1, dilation="auto", pooling=2, n_jobs=2
    )
    H = features.fit_transform(X)
    assert_array_equal(features.transform(pd.Series(X)), H)
    assert_allclose(features.transform([X[2]]), H[2:3])
    assert_allclose(features.transform(X[3][None]), H[3:4])
    features.fit(np.stack([x[:60] for x in X]))
    assert_allclose(features.transform(X)[1:2], features.transform(X[1:2]))


@pytest.mark.parametrize(
    ("odd_one", "message"),
    [
        (np.zeros((5, 2)), r"Sample 3 has size \(5,\).*at least \(12,\)"),
        (np.zeros((70, 3)), "Sample 3 has shape.*same axes and channels"),
        (np.zeros(70), "Sample 3 has shape"),
        (np.full((70, 2), np.nan), "NaN.*image 3"),
    ],
)
def test_a_bad_recording_is_named_and_the_fit_is_kept(odd_one, message):
    X, _ = recordings(3)
    features = PatchEncoder(PCA(3), channel_axis=-1, pooling=2)
    before = features.fit_transform(X)
    for method in features.fit, features.transform:
        with pytest.raises(ValueError, match=message):
            method([*X, odd_one])
    assert_array_equal(features.transform(X), before)


def test_unequal_lengths_need_pooling():
    with pytest.raises(ValueError, match="PatchEncoder with pooling"):
        PatchEncoder(channel_axis=-1).fit(recordings(3)[0])


def test_the_default_for_signals_finds_a_faint_channel():
    features = PatchEncoder(channel_axis=-1, dilation="auto", pooling=1, random_state=0)
    assert accuracy(features, *recordings()) > 0.9
    assert (features.stride_, features.pooling_stats_) == ((1,), ("mean", "max"))


def test_the_default_for_images_tells_textures_apart():
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    X = [gaussian_filter(rng.normal(size=(12, 12)), (k, 1 - k)) for k in y]
    features = PatchEncoder(patch_size=4, pooling=9, max_patches=1000, random_state=0)
    assert accuracy(features, X, y) > 0.9
    assert features.n_encoder_features_ < 100  # So many cells leave room for few units.


def test_the_default_for_videos_tells_directions_apart():
    rng, y = np.random.default_rng(0), np.arange(12) % 2
    X = [
        np.stack([np.roll(texture, (2 * k - 1) * t, 1) for t in range(3)])
        for texture, k in zip(rng.normal(size=(12, 16, 16)), y, strict=True)
    ]
    bag = BagOfWarps(patch_size=4, random_state=0)
    assert accuracy(bag, X, y) > 0.9
    assert clone(bag).encoder is None
