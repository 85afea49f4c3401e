"""Small seeded fits give what they gave when they were recorded.

After a deliberate change to training, run this file as a script to record them again.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifier,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
    distributed,
)

RECORD = Path(__file__).with_name("reference_fits.json")
MODELS = {
    "factored": GatedSoftmaxClassifier(5, n_factors=4, pretrain_steps=0, sparsity=0),
    "unfactored": GatedSoftmaxClassifier(
        3, n_factors=None, pretrain_steps=2, sparsity=0
    ),
    "table": GatedSoftmaxClassifier(5, n_bins=4, pretrain_steps=0),
    "convolutional": ConvolutionalGatedSoftmaxClassifier(
        3, image_shape=(4, 4), padding=1, n_regions=2, augment_shift=1
    ),
    # The plane search starts from eigenvectors, whose signs depend on the processor.
    "relational": RelationalAutoencoder(3, pretrain_steps=0),
    "mean-covariance": MeanCovarianceAutoencoder(3, n_mean=2, topography="1d"),
    "labelled table": MeanCovarianceAutoencoder(3, n_mean=2, label_weight=1),
}


def stream(model, X, y):
    for start in range(3):
        model.partial_fit(X[start::3], y[start::3], classes=[0, 1, 2])


def fit_on_dask(model, X, y):
    da, cluster = pytest.importorskip("dask.array"), pytest.importorskip("distributed")
    with cluster.Client(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        host="tcp://127.0.0.1",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ):
        distributed.fit(model, da.from_array(X, chunks=(40, -1)), y)


WAYS = {
    "adam": lambda model, X, y: model.fit(X, y, np.arange(len(y)) % 5),
    "sgd": lambda model, X, y: model.set_params(solver="sgd").fit(X, y),
    "lbfgs": lambda model, X, y: model.set_params(solver="lbfgs").fit(X, y),
    "cg": lambda model, X, y: model.set_params(solver="cg").fit(X, y),
    "partial_fit": stream,
    "warm_start": lambda m, X, y: m.set_params(warm_start=True).fit(X, y).fit(X, y),
    "early_stopping": lambda m, X, y: m.set_params(early_stopping=True).fit(X, y),
    "dask": fit_on_dask,
}


def results(name, way):
    rng, y = np.random.default_rng(0), np.arange(100) % 3
    X = rng.normal(size=(100, 16)) + rng.normal(size=(3, 16))[y]
    model = clone(MODELS[name]).set_params(max_iter=3, tol=None, random_state=0)
    WAYS[way](model, X, y)
    method = model.predict_proba if is_classifier(model) else model.transform
    return [model.loss_curve_[-1], *method(X[:2])[:, :2].ravel()]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", MODELS)
def test_fit_matches_the_record(name, way):
    expected = json.loads(RECORD.read_text(encoding="utf-8"))[f"{name} {way}"]
    assert_allclose(results(name, way), expected, rtol=1e-3, atol=1e-4)


if __name__ == "__main__":
    lines = [
        f'"{name} {way}": {[round(float(n), 6) for n in results(name, way)]}'
        for name in MODELS
        for way in WAYS
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
