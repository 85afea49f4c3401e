import pickle
import threading
import tracemalloc
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.random_projection import GaussianRandomProjection
from sklearn.utils import estimator_checks
from threadpoolctl import ThreadpoolController

from skgated import MeanCovarianceAutoencoder
from skgated._training.monitor import Monitor
from skgated._utils import memory
from skgated.feature_extraction import PatchEncoder, _encoder

IDENTITY = FunctionTransformer()


class Recorder(BaseEstimator):
    def fit(self, X, y=None):
        self.patches_ = X
        return self

    def transform(self, X):
        return X


def random_images(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def naive(images, size, stride, cells=None):
    """Flattened patches of images with their channels last, optionally pooled."""
    axes = zip(images.shape[1:], size, stride, strict=False)
    windows = [[slice(i, i + p) for i in range(0, n - p + 1, s)] for n, p, s in axes]
    groups = [
        np.array_split(np.array(w), len(w) if cells is None else cells[axis])
        for axis, w in enumerate(windows)
    ]
    return [
        np.concatenate(
            [
                np.mean([image[window].ravel() for window in product(*cell)], axis=0)
                for cell in product(*groups)
            ]
        )
        for image in images
    ]


@estimator_checks.parametrize_with_checks(
    [PatchEncoder(PCA(1), patch_size=2), PatchEncoder(PCA(1), patch_size=1, pooling=1)]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learn_checks_of_names_and_frames(check):
    check("PatchEncoder", PatchEncoder(PCA(1), patch_size=2))


@pytest.mark.parametrize("chunk_rows", [1, 17, 100, 10_000])
@pytest.mark.parametrize(
    ("shape", "size", "stride", "cells"),
    [
        ((11, 14), (3, 4), (2, 3), None),
        ((11, 14, 3), (3, 4), (1, 2), (2, 4)),
        ((11, 14, 3), (11, 2), (1, 1), (1, 1)),
        ((40,), (5,), (1,), (7,)),
        ((40, 6), (5,), (3,), None),
        ((6, 7, 5), (2, 3, 2), (1, 1, 2), (2, 3, 1)),
    ],
)
def test_equals_a_naive_loop(shape, size, stride, cells, chunk_rows, monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", chunk_rows)
    images = random_images(5, *shape)
    model = PatchEncoder(IDENTITY, patch_size=size, stride=stride, pooling=cells)
    expected = naive(images, size, stride, cells)
    assert_allclose(model.fit_transform(images), expected, rtol=1e-6)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("shape", [(9, 12, 3), (30, 4)])
def test_layout_does_not_change_the_features(shape, flat):
    last = random_images(6, *shape)
    results = []
    for images, axis in [(last, -1), (np.moveaxis(last, -1, 1), 0)]:
        model = PatchEncoder(PCA(3), channel_axis=axis, patch_size=4, random_state=0)
        if flat:
            model.set_params(image_shape=images.shape[1:])
        model.fit(images.reshape(6, -1) if flat else images)
        results += [model.transform(images), model.transform(images.reshape(6, -1))]
    for result in results:
        assert_array_equal(result, results[0])


@pytest.mark.parametrize(
    ("shape", "params", "channel_axis", "patch_shape", "grid_shape"),
    [
        ((32,), {}, None, (8,), (7,)),
        ((32, 12), {}, None, (8, 8), (7, 2)),
        ((32, 12), {"channel_axis": -1}, -1, (8, 12), (7,)),
        ((32, 12), {"patch_size": (8,)}, -1, (8, 12), (7,)),
        ((32, 12), {"channel_axis": 0}, 0, (8, 32), (2,)),
        ((32, 12), {"image_shape": (32, 12, 1)}, -1, (8, 8, 1), (7, 2)),
        ((32, 32, 3), {}, -1, (8, 8, 3), (7, 7)),
        ((32, 32, 3), {"channel_axis": 2}, -1, (8, 8, 3), (7, 7)),
        ((3, 32, 32), {"channel_axis": 0}, 0, (8, 8, 3), (7, 7)),
        ((8, 12, 16), {"channel_axis": None}, None, (8, 8, 8), (1, 2, 3)),
    ],
)
def test_how_shapes_are_read(shape, params, channel_axis, patch_shape, grid_shape):
    model = PatchEncoder(PCA(2), max_patches=9, **params).fit(random_images(2, *shape))
    assert model.channel_axis_ == channel_axis
    assert model.patch_shape_ == patch_shape
    assert model.grid_shape_ == grid_shape
    assert model.output_shape_ == (*grid_shape, 2)
    assert model.n_features_in_ == np.prod(shape)


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "f8", ">f8"])
def test_works_in_float32_unless_given_float64(dtype):
    images = (random_images(3, 9, 9) % 2).astype(dtype)
    model = PatchEncoder(Recorder(), patch_size=3, pooling=2).fit(images)
    features = model.transform(images)
    expected = np.float64 if "f8" in dtype else np.float32
    assert features.dtype == model.encoder_.patches_.dtype == expected
    assert_allclose(features, naive(images.astype(int), (3, 3), (1, 1), (2, 2)), 1e-6)


@pytest.mark.parametrize(("max_patches", "n"), [(50, 50), (999, 120), (None, 120)])
def test_fits_on_distinct_patches_from_any_position(max_patches, n):
    images = np.arange(4 * 7 * 8).reshape(4, 7, 8)
    model = PatchEncoder(Recorder(), patch_size=3, stride=3, max_patches=max_patches)
    patches = model.set_params(random_state=0).fit(images).encoder_.patches_
    every = np.reshape(naive(images, (3, 3), (1, 1)), (-1, 9))
    assert len(patches) == len(set(map(tuple, patches)) & set(map(tuple, every))) == n
    assert set(patches[:, 0] // 56) == {0, 1, 2, 3}


def test_outer_seed_fills_only_the_seeds_left_open():
    encoder = make_pipeline(GaussianRandomProjection(4), PCA(2, random_state=7))
    images = random_images(5, 12, 12)
    a, b, c = (PatchEncoder(encoder, random_state=s).fit(images) for s in (0, 0, 1))
    assert_array_equal(a.transform(images), b.transform(images))
    assert a.encoder_[0].random_state != c.encoder_[0].random_state
    assert a.encoder_[1].random_state == 7
    assert encoder[0].random_state is None


def test_frozen_encoder_is_used_as_it_is():
    pca = PCA(2).fit(random_images(30, 16))
    images = random_images(3, 4, 4).astype(float)
    expected = pca.transform(images.reshape(3, 16))
    model = PatchEncoder(FrozenEstimator(pca), patch_size=4, random_state=0)
    assert_allclose(model.fit_transform(images), expected)
    assert pca.random_state is None
    with pytest.raises(ValueError, match=r"(?s)expecting 16 features.*patch_size"):
        model.set_params(patch_size=3).fit(images)


@pytest.mark.parametrize("container", ["sparse", "pandas", "polars"])
def test_encoder_may_return_other_containers(container):
    if container == "sparse":
        encoder = FunctionTransformer(csr_array)
    else:
        encoder = StandardScaler(with_mean=False, with_std=False)
        encoder.set_output(transform=container)
    images = random_images(3, 9, 9)
    features = PatchEncoder(encoder, patch_size=3, pooling=2).fit_transform(images)
    assert_allclose(features, naive(images, (3, 3), (1, 1), (2, 2)), rtol=1e-6)


def test_global_output_setting_does_not_reach_the_encoder():
    images = random_images(3, 9, 9)
    with config_context(transform_output="pandas"):
        model = PatchEncoder(make_pipeline(StandardScaler(), PCA(2)))
        frame = model.fit_transform(images)
    assert list(frame.columns) == ["patchencoder0", "patchencoder1"]
    assert_array_equal(model.transform(images), frame)


def test_encoder_that_overwrites_its_input_leaves_the_images_alone():
    images = random_images(3, 8, 8).astype(np.float32)
    PatchEncoder(StandardScaler(copy=False)).fit_transform(images)
    assert_array_equal(images, random_images(3, 8, 8))


def test_threads_give_the_same_result_and_replace_those_of_blas(monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_ROWS", 50)
    blas = ThreadpoolController().select(user_api="blas")
    seen = set()

    def spy(patches):
        if threading.current_thread() is not threading.main_thread():
            seen.update(library["num_threads"] for library in blas.info())
        return np.sqrt(patches)

    images = random_images(20, 10, 10)
    model = PatchEncoder(FunctionTransformer(spy), patch_size=3, pooling=2)
    expected = model.fit_transform(images)
    with blas.limit(limits=2):
        assert_array_equal(model.set_params(n_jobs=3).transform(images), expected)
    assert seen == {1} or not blas.info()


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("shape", [(500, 3, 64, 64), (1, 3, 2000, 1000)])
def test_memory_map_is_never_copied(shape, dtype, tmp_path, monkeypatch):
    monkeypatch.setattr(_encoder, "CHUNK_VALUES", 2**17)
    np.save(tmp_path / "images.npy", np.ones(shape, dtype))
    images = np.load(tmp_path / "images.npy", mmap_mode="r")
    model = PatchEncoder(IDENTITY, channel_axis=0, stride=8, pooling=1, max_patches=99)
    tracemalloc.start()
    features = model.fit_transform(images)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(features, 1, rtol=1e-5)
    assert peak < images.size / 3


def test_chunks_shrink_for_a_wide_encoder():
    sizes = []

    def widen(patches):
        sizes.append(len(patches))
        return np.zeros((len(patches), 5000), np.float32)

    model = PatchEncoder(FunctionTransformer(widen), patch_size=2, pooling=1)
    model.fit_transform(random_images(40, 8, 8))
    assert _encoder.CHUNK_VALUES / 2 < max(sizes) * 5000 < _encoder.CHUNK_VALUES


def test_refuses_what_cannot_fit_in_memory(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e9)
    images = np.broadcast_to(np.uint8(0), (60_000, 32, 32, 3))
    model = PatchEncoder(IDENTITY, stride=1, max_patches=10).fit(images)
    with pytest.raises(MemoryError, match=r"28\.8 GB.*pooling"):
        model.transform(images)
    with pytest.raises(MemoryError, match="max_patches"):
        model.set_params(max_patches=None).fit(images)


@pytest.mark.parametrize(
    ("shape", "params", "message"),
    [
        (
            (100, 3),
            {"channel_axis": None},
            r"\(8, 8\) does not fit .* \(100, 3\).*channel_axis=-1",
        ),
        ((3, 32, 32), {}, "channels first. Set channel_axis=0"),
        ((3, 32, 32), {"channel_axis": 1}, r"first \(0\) or last \(-1\)"),
        ((64,), {"channel_axis": -1}, "Give image_shape"),
        ((99,), {"image_shape": (10, 10)}, r"99 features.*100 .*\(10, 10\)"),
        ((9, 12), {"image_shape": (12, 9)}, r"shape \(12, 9\).*shape \(9, 12\)"),
        ((9, 9), {"image_shape": (9, -1)}, "image_shape must hold positive"),
        ((9, 9), {"image_shape": ()}, "image_shape must hold positive"),
        ((9, 9), {"patch_size": (2, 2.5)}, "patch_size must hold positive"),
        ((9, 9), {"stride": (1, 1, 1)}, "3 sizes, expected 2"),
        ((12, 12), {"pooling": 3}, r"\(3, 3\) cells.*\(2, 2\) positions"),
        ((9, 9), {"encoder": FunctionTransformer(np.ravel)}, "one row of features"),
        ((9, 9), {"encoder": RidgeClassifier()}, "'transform'"),
    ],
)
def test_refused_fit_says_why_and_keeps_the_model(shape, params, message):
    images = random_images(4, 16, 20)
    model = PatchEncoder(PCA(2), pooling=2).fit(images)
    before = model.transform(images)
    with pytest.raises(ValueError, match=message):
        model.set_params(**{"pooling": None, **params}).fit(random_images(2, *shape))
    assert_array_equal(model.transform(images), before)


@pytest.mark.parametrize("method", ["fit", "transform"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_names_the_image_that_is_not_finite(value, method):
    images = np.ones((5, 9, 9))
    model = PatchEncoder(IDENTITY).fit(images)
    images[3, 8, 8] = value
    with pytest.raises(ValueError, match="NaN or infinity, first in image 3"):
        getattr(model, method)(images)


def test_names_the_image_of_another_size():
    with pytest.raises(ValueError, match=r"Image 1 has shape \(9, 8\).*\(9, 9\)"):
        PatchEncoder(IDENTITY).fit([np.ones((9, 9)), np.ones((9, 8))])


def test_search_and_pickle():
    digits = load_digits()
    images, y = digits.images[:300], digits.target[:300]
    model = make_pipeline(
        PatchEncoder(PCA(), patch_size=4, random_state=0), RidgeClassifier()
    )
    grid = {"patchencoder__encoder__n_components": [1, 6]}
    search = GridSearchCV(model, grid, cv=2).fit(images, y)
    assert search.best_estimator_[0].n_encoder_features_ == 6
    assert search.best_score_ > 0.75
    stored = pickle.dumps(search.best_estimator_)
    assert b"_patch_encoder" not in stored
    assert_array_equal(pickle.loads(stored).predict(images), search.predict(images))


@pytest.mark.parametrize(
    ("encoder", "width"),
    [
        (MeanCovarianceAutoencoder(30, n_mean=10), 40),
        (make_pipeline(StandardScaler(), PCA(20), "passthrough"), 20),
        (PCA(0.9), 1),
        (Recorder(), 1),
    ],
)
def test_fit_transform_refuses_before_training(monkeypatch, encoder, width):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e8)
    monkeypatch.setattr(type(encoder), "fit", lambda *args: pytest.fail("trained"))
    images = np.broadcast_to(np.uint8(0), (60_000, 32, 32, 3))
    model = PatchEncoder(encoder, stride=1, max_patches=10)
    with pytest.raises(MemoryError, match=f"{625 * width:,} or more features.*pooling"):
        model.fit_transform(images)
    assert not hasattr(model, "grid_shape_")


def test_interrupted_training_leaves_no_half_fitted_model(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "end_epoch", interrupt)
    model, images = PatchEncoder(MeanCovarianceAutoencoder(2)), random_images(2, 8, 8)
    with pytest.raises(KeyboardInterrupt):
        model.fit(images)
    with pytest.raises(NotFittedError):
        model.transform(images)
