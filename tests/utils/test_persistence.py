"""Stored models come back as they were, and can be trained further."""

import io
import pickle
import re
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from skgated import MeanCovarianceAutoencoder, RelationalAutoencoder
from skgated._utils import persistence
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.preprocessing import ContrastNormalizer, PairTransformer

PRIVATE_MODULE = re.compile(rb"skgated(?:\.\w+)*\._\w+")
METHODS = "predict_log_proba", "predict", "transform", "reconstruct", "score_samples"
TINY = {"max_iter": 1, "random_state": 0}


def skops():
    return pytest.importorskip("skops.io")


def load_skops(path):
    """Trust skgated's classes alone: a file should need nothing else."""
    types = skops().get_untrusted_types(file=path)
    return skops().load(path, [name for name in types if name.startswith("skgated.")])


FORMATS = {
    "pickle": (
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        lambda path: pickle.loads(path.read_bytes()),
    ),
    "joblib": (joblib.dump, joblib.load),
    "joblib-mmap": (joblib.dump, lambda path: joblib.load(path, mmap_mode="r")),
    "skops": (lambda model, path: skops().dump(model, path), load_skops),
}


class Store:
    def __init__(self, kind: str, path: Path):
        self._dump, self._load = FORMATS[kind]
        self.path = path

    def dump(self, model):
        self._dump(model, self.path)

    def load(self):
        return self._load(self.path)

    def round_trip(self, model):
        self.dump(model)
        return self.load()

    def private_modules(self):
        content = self.path.read_bytes()
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                content = archive.read("schema.json")
        assert b"skgated" in content
        return PRIVATE_MODULE.findall(content)


@pytest.fixture(params=FORMATS)
def store(request, tmp_path):
    return Store(request.param, tmp_path / "model")


@pytest.fixture(params=["pairs", "contrast", "patches", "warps"])
def transformer_and_input(request):
    rng = np.random.default_rng(0)
    rows, images = rng.random((20, 12)), rng.random((5, 6, 6))
    patches = {"patch_size": 4, "max_patches": 40, "random_state": 0}
    whitener = make_pipeline(ContrastNormalizer(), PCA(3, whiten=True))
    return {
        "pairs": (PairTransformer(whitener), rows),
        "contrast": (ContrastNormalizer(), rows),
        "patches": (
            PatchEncoder(MeanCovarianceAutoencoder(2, n_mean=0, **TINY), **patches),
            images,
        ),
        "warps": (
            BagOfWarps(RelationalAutoencoder(2, pretrain_steps=1, **TINY), **patches),
            [rng.random((n_frames, 12, 12)) for n_frames in (3, 4)],
        ),
    }[request.param]


def assert_same(restored, model, X):
    assert type(restored) is type(model)
    assert vars(restored).keys() == vars(model).keys()
    for name in (*METHODS, "decision_function"):
        if hasattr(model, name):
            found, expected = getattr(restored, name)(X), getattr(model, name)(X)
            assert_array_equal(found, expected, strict=True)


def one_pass(model, X, y):
    extra = {"classes": np.unique(y)} if is_classifier(model) else {}
    return model.partial_fit(X, y, **extra)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_estimators_come_back(estimator, table, store, dtype):
    X, y = table[0].astype(dtype), np.array(["1", "2", "3"])[table[1]]
    restored = store.round_trip(estimator.fit(X, y))
    assert_same(restored, estimator, X)
    assert restored.get_params() == estimator.get_params()
    assert restored.loss_curve_ == estimator.loss_curve_
    assert store.private_modules() == []


def test_transformers_come_back(transformer_and_input, store):
    model, X = transformer_and_input
    assert_same(store.round_trip(model.fit(X)), model, X)
    assert store.private_modules() == []


def test_unfitted_estimators_come_back_unfitted(estimator, table, store, output):
    restored = store.round_trip(estimator)
    assert restored.get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        output(restored, table[0])


def test_column_names_come_back(estimator, table, store, output):
    X = pytest.importorskip("pandas").DataFrame(table[0]).add_prefix("c")
    restored = store.round_trip(estimator.fit(X, table[1]))
    assert_same(restored, estimator, X)
    with pytest.raises(ValueError, match="feature names"):
        output(restored, X.iloc[:, ::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_partial_fit_goes_on_as_if_never_stored(estimator, table, store, dtype):
    X, y = table[0].astype(dtype), table[1]
    restored = store.round_trip(one_pass(estimator, X, y))
    stored = store.path.read_bytes()
    assert_same(restored, estimator, X)
    assert_same(one_pass(restored, X, y), one_pass(estimator, X, y), X)
    assert store.path.read_bytes() == stored


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_warm_start_goes_on_as_if_never_stored(estimator, table, store, solver):
    X, y = table[0].astype(np.float32), table[1]
    restored = store.round_trip(estimator.fit(X, y))
    for model in restored, estimator:
        model.set_params(warm_start=True, solver=solver, tol=None).fit(X, y)
    assert restored.n_iter_ > 3
    assert_same(restored, estimator, X)


def test_metadata_requests_come_back(estimator, store):
    with config_context(enable_metadata_routing=True):
        restored = store.round_trip(estimator.set_fit_request(sample_weight="w"))
        assert restored.get_metadata_routing().consumes("fit", ["w"]) == {"w"}


def test_mapped_weights_are_read_only(estimator, table, tmp_path):
    restored = Store("joblib-mmap", tmp_path / "m").round_trip(estimator.fit(*table))
    assert isinstance(restored.hidden_bias_, np.memmap)
    assert not restored.hidden_bias_.flags.writeable


def check_newer_format_is_refused(model, store, monkeypatch):
    newer = persistence.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(persistence, "FORMAT_VERSION", newer)
        assert model.__getstate__()["_format_version"] == newer
        store.dump(model)
    with pytest.raises(ValueError, match=f"stored in format {newer}.*Upgrade skgated"):
        store.load()


def test_a_newer_estimator_is_refused(estimator, table, store, monkeypatch):
    check_newer_format_is_refused(estimator.fit(*table), store, monkeypatch)


def test_a_newer_transformer_is_refused(transformer_and_input, store, monkeypatch):
    model, X = transformer_and_input
    check_newer_format_is_refused(model.fit(X), store, monkeypatch)
