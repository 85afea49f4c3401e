"""A stored model holds no training row, image or patch, and no text of a single row."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone, is_classifier

import skgated
from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedOutlierDetector,
    GatedRegressor,
    GatedRegressorCV,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
    feature_extraction,
    preprocessing,
)
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.preprocessing import ContrastNormalizer, PairTransformer, Whitener

# Three epochs on noise teach nothing, of which the models warn.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BRIEF = {"max_iter": 3, "random_state": 0}
CLASSIFIER = GatedSoftmaxClassifier(4, **BRIEF)
REGRESSOR = GatedRegressor(4, **BRIEF)
AUTOENCODER = MeanCovarianceAutoencoder(4, n_mean=3, **BRIEF)
RELATIONAL = RelationalAutoencoder(4, pretrain_steps=2, **BRIEF)
FOR_TABLES = [
    CLASSIFIER,
    AUTOENCODER,
    GatedSoftmaxClassifierCV(CLASSIFIER, param_grid={"n_hidden": [2]}, cv=2),
    GatedOutlierDetector(AUTOENCODER),
    REGRESSOR,
    GatedRegressorCV(REGRESSOR, param_grid={}, cv=2),
]
FOR_IMAGES = [
    RELATIONAL,
    ConvolutionalGatedSoftmaxClassifier(4, image_shape=(8, 8), patch_size=5, **BRIEF),
    PatchEncoder(AUTOENCODER, image_shape=(8, 8), patch_size=5, random_state=0),
    BagOfWarps(RELATIONAL, patch_size=4, random_state=0),
    Whitener(),
    ContrastNormalizer(),
    PairTransformer(Whitener()),
]


def name_of(model):
    return type(model).__name__


def fits(model, X):
    """Yield the model after `fit`, and after two passes of `partial_fit`."""
    y = np.arange(len(X)) % 2
    yield clone(model).fit(X, y)
    if hasattr(model, "partial_fit"):
        model, extra = clone(model), {"classes": [0, 1]} if is_classifier(model) else {}
        for rows in [slice(10), slice(10, None)] * 2:
            model.partial_fit(X[rows], y[rows], **extra)
        yield model


def arrays_in(model):
    """Return every array that pickle would store."""
    found = []

    class Collector(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray):
                found.append(value)
            return NotImplemented

    Collector(io.BytesIO()).dump(model)
    return found


def test_every_public_estimator_is_searched():
    public = {
        name
        for module in (skgated, preprocessing, feature_extraction)
        for name in module.__all__
        if isinstance(value := getattr(module, name), type)
        and issubclass(value, BaseEstimator)
    }
    assert public == set(map(name_of, FOR_TABLES + FOR_IMAGES))


@pytest.mark.parametrize("n_rows", [20, 200])
@pytest.mark.parametrize("dtype", [str, "category"])
@pytest.mark.parametrize("model", FOR_TABLES, ids=name_of)
def test_only_repeated_text_is_stored(model, dtype, n_rows, rng):
    mail = pd.Series([f"secret{i}@example.org" for i in range(300)], dtype=dtype)
    town = ["Harbourside"] * (n_rows - 5) + [f"secret hamlet {i}" for i in range(5)]
    X = pd.DataFrame({"mail": mail[:n_rows], "town": town, "x": rng.random(n_rows)})
    for fitted in fits(model, X):
        stored = pickle.dumps(fitted)
        assert b"Harbourside" in stored
        assert b"secret" not in stored
        assert "secret".encode("utf-32-le") not in stored


def test_a_weight_does_not_make_a_text_repeated():
    X = pd.DataFrame({"mail": [f"secret{i}" for i in range(30)]})
    model = clone(CLASSIFIER).fit(X, np.arange(30) % 2, np.full(30, 50))
    assert b"secret" not in pickle.dumps(model)


@pytest.mark.parametrize("model", FOR_TABLES + FOR_IMAGES, ids=name_of)
def test_no_row_or_patch_is_stored_in_any_units(model, rng):
    X = rng.normal(size=(24, 64))
    images = X.reshape(-1, 8, 8)
    pieces = [X, X.reshape(-1, 32)] + [
        np.lib.stride_tricks.sliding_window_view(images, (n, n), (1, 2)).reshape(
            -1, n * n
        )
        for n in (4, 5)
    ]
    is_video = isinstance(model, BagOfWarps)
    for fitted in fits(model, list(X.reshape(-1, 3, 8, 8)) if is_video else X):
        stored = pickle.dumps(fitted)
        assert not any(row[:4].tobytes() in stored for row in X)
        for array in arrays_in(fitted):
            for piece in pieces:
                if array.dtype.kind == "f" and array.shape[-1:] == piece.shape[1:]:
                    rows = np.nan_to_num(array.reshape(-1, piece.shape[1]))
                    rows = rows / (np.linalg.norm(rows, axis=1)[:, None] + 1e-30)
                    likeness = rows @ piece.T / np.linalg.norm(piece, axis=1)
                    assert abs(likeness).max(initial=0) < 0.95
