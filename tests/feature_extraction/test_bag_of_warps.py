import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection

from skgated.feature_extraction import BagOfWarps, _encoder

IDENTITY = FunctionTransformer()


class Recorder(BaseEstimator):
    def fit(self, X, y=None):
        self.pairs_ = X
        return self

    def transform(self, X):
        return X


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape, dtype=np.uint8)


def drifting(step, seed):
    image = noise(12, 16 + seed, seed=seed)
    return np.stack([np.roll(image, step * t, axis=1) for t in range(3 + seed % 3)])


def products(pairs):
    x, y = np.hsplit(pairs - 127.5, 2)
    return (x[:, :, None] * y[:, None, :]).reshape(len(pairs), -1)


def pairs_of(video, **params):
    model = BagOfWarps(Recorder(), random_state=0, **params)
    return model.fit([video]).encoder_.pairs_


@pytest.mark.parametrize("chunk_rows", [1, 7, 1000])
@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_equals_a_naive_loop(pooling, chunk_rows, monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", chunk_rows)
    videos = [noise(4, 9, 14), noise(2, 4, 6).astype(int), noise(3, 12, 7) / 255]
    expected = [
        getattr(np, pooling)(
            [
                video[t : t + 2, i : i + 4, j : j + 6].ravel().astype(float) ** 2
                for t in range(len(video) - 1)
                for i in range(0, video.shape[1] - 3, 2)
                for j in range(0, video.shape[2] - 5, 3)
            ],
            axis=0,
        )
        for video in videos
    ]
    model = BagOfWarps(FunctionTransformer(np.square), patch_size=(4, 6))
    features = model.set_params(keypoints="dense", pooling=pooling).fit_transform(
        videos
    )
    assert features.dtype == np.float32
    assert_allclose(features, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("point", "corner"), [((5, 7), (3, 5)), ((4.7, 7.2), (3, 5)), ((0, 11), (0, 8))]
)
def test_callable_gives_centres_and_patches_stay_inside(point, corner):
    video = noise(2, 10, 12)

    def keypoints(frame, following):
        assert_array_equal([frame, following], video)
        frame[:] = 0  # must not reach the patches
        return [point]

    i, j = corner
    pairs = pairs_of(video, patch_size=4, keypoints=keypoints)
    assert_array_equal(pairs, [video[:, i : i + 4, j : j + 4].ravel()])


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([1, 2], r"shape \(n_points, 2\)"),
        (None, r"shape \(n_points, 2\)"),
        ([(25, 3)], r"outside .*not \(x, y\)"),
        ([(np.nan, 3)], "outside"),
    ],
)
def test_refuses_bad_keypoints(points, message):
    with pytest.raises(ValueError, match=f"Video 0: .*{message}"):
        pairs_of(noise(2, 20, 30), keypoints=lambda *frames: points)


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_motion_ignores_a_noisy_background(scale):
    video = noise(1, 32, 32) + noise(2, 32, 32, seed=1) / 100
    video[1, 13:15, 13:15] += 200
    pairs = pairs_of(video * scale, patch_size=8)
    assert len(pairs) == 4
    assert (np.abs(pairs[:, :64] - pairs[:, 64:]).max(axis=1) > 190 * scale).all()


@pytest.mark.parametrize("scale", [1, 1e4])
def test_sift_finds_a_blob_once(scale):
    pytest.importorskip("skimage")
    frame = np.zeros((40, 48))
    frame[15, 30] = scale
    frame = gaussian_filter(frame, 2.5)
    pairs = pairs_of(np.stack([frame, frame]), patch_size=9, keypoints="sift")
    around_blob = np.tile(frame[11:20, 26:35].ravel(), 2)
    assert np.isclose(pairs, around_blob).all(axis=1).sum() == 1


@pytest.mark.parametrize(
    "frame", [np.ones((20, 20)), np.indices((20, 20))[0], np.eye(5)]
)
def test_sift_may_find_nothing(frame):
    pytest.importorskip("skimage")
    with pytest.raises(ValueError, match="no keypoints in any"):
        pairs_of(np.stack([frame, frame]), patch_size=4, keypoints="sift")


def test_only_sift_needs_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage.feature", None)
    monkeypatch.setitem(sys.modules, "av", None)
    assert len(pairs_of(noise(2, 16, 16))) == 1
    with pytest.raises(ImportError, match="'sift' extra"):
        pairs_of(noise(2, 16, 16), keypoints="sift")


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_still_video_gets_zeros_and_a_warning(pooling, n_jobs):
    videos = [noise(3, 16, 16), noise(1, 16, 16).repeat(3, axis=0)]
    model = BagOfWarps(IDENTITY, pooling=pooling, n_jobs=n_jobs).fit(videos)
    with pytest.warns(UserWarning, match="Video 1 has no keypoints") as caught:
        features = model.transform(videos)
    assert [warning.filename for warning in caught] == [__file__]
    assert features[0].any()
    assert not features[1].any()


def test_sample_is_even_over_videos_and_time(monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", 100)
    pixels = np.arange(44 * 400).reshape(44, 20, 20)
    model = BagOfWarps(Recorder(), patch_size=1, keypoints="dense", max_patches=2000)
    model.set_params(random_state=0).fit([pixels[:11], pixels[11:42]])
    first = model.encoder_.pairs_[:, 0].astype(int)
    assert len(set(first)) == len(first) == 2000
    counts = np.delete(np.bincount(first // 400), 10)  # frame 10 starts no pair
    assert len(counts) == 40
    assert_allclose(counts, 50, atol=25)
    assert len(pairs_of(pixels, patch_size=1, keypoints="dense", max_patches=None)) == (
        43 * 400
    )


def test_result_depends_on_the_seed_and_not_on_threads(monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", 20)
    videos = [drifting(1, seed) for seed in range(6)]
    encoder = make_pipeline(GaussianRandomProjection(5), PCA(2))
    model = BagOfWarps(encoder, patch_size=4, max_patches=50, random_state=0)
    expected = model.fit_transform(videos)
    assert_array_equal(model.set_params(n_jobs=3).fit_transform(videos), expected)
    assert not np.allclose(
        model.set_params(random_state=1).fit_transform(videos), expected
    )


def test_file_is_streamed(write_video, monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", 64)
    video = np.broadcast_to(np.arange(250, dtype=np.uint8), (96, 96, 250)).T.copy()
    path = write_video("long.avi", video, "rawvideo")
    model = BagOfWarps(IDENTITY, max_patches=50)
    tracemalloc.start()
    features = model.fit_transform([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(features, [np.repeat([124, 125], 256)])
    assert peak < video.nbytes * 0.6


def test_frozen_encoder_is_used_as_it_is():
    pca = PCA(3).fit(noise(20, 32))
    video = noise(2, 4, 4, seed=1)
    expected = pca.transform(video.reshape(1, -1))
    model = BagOfWarps(FrozenEstimator(pca), patch_size=4).fit([video, video[:1]])
    assert_allclose(model.transform([video]), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("videos", "message"),
    [
        ([noise(3, 9, 9), noise(1, 9, 9)], "Video 1 has only one frame"),
        ([noise(3, 9, 9), noise(3, 9, 5)], "Video 1 .* smaller than a patch"),
        ([np.ones((3, 9, 9))], "no keypoints in any"),
    ],
)
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_refused_fit_says_why_and_keeps_the_model(videos, message, n_jobs):
    good = noise(2, 3, 9, 9)
    model = BagOfWarps(PCA(2), patch_size=4, n_jobs=n_jobs).fit(good)
    before = model.transform(good)
    with pytest.raises(ValueError, match=message):
        model.set_params(patch_size=6).fit(videos)
    assert_array_equal(model.transform(good), before)


def test_names_and_frames():
    videos = noise(2, 3, 9, 9)
    model = BagOfWarps(PCA(2), patch_size=4).set_output(transform="pandas")
    with pytest.raises(NotFittedError):
        model.transform(videos)
    assert list(model.fit_transform(videos).columns) == ["bagofwarps0", "bagofwarps1"]


@pytest.mark.parametrize("as_files", [False, True])
def test_cross_validation_and_search(as_files, request):
    y = [-1, 1] * 4
    videos = [drifting(step, seed) for seed, step in enumerate(y)]
    if as_files:
        write = request.getfixturevalue("write_video")
        videos = [write(f"{i}.mkv", video) for i, video in enumerate(videos)]
    bag = BagOfWarps(FunctionTransformer(products), patch_size=2)
    model = make_pipeline(bag, StandardScaler(), RidgeClassifier())
    assert cross_val_score(model, videos, y, cv=2).mean() == 1
    search = GridSearchCV(model, {"bagofwarps__patch_size": [1, 2]}, cv=2).fit(
        videos, y
    )
    assert search.best_estimator_[0].patch_shape_ == (2, 2)


def test_pickles_under_its_public_name():
    videos = noise(2, 3, 9, 9)
    model = BagOfWarps(PCA(2), patch_size=4).fit(videos)
    stored = pickle.dumps(model)
    assert b"_bag_of_warps" not in stored
    assert_array_equal(pickle.loads(stored).transform(videos), model.transform(videos))
