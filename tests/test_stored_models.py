"""Models stored by each released format must open and work in today's code.

Never rewrite these files. When the format changes, run this module to add a folder.
"""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from sklearn import clone, config_context
from sklearn.base import is_regressor
from sklearn.pipeline import make_pipeline

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedOutlierDetector,
    GatedRegressor,
    GatedRegressorCV,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated._utils.persistence import FORMAT_VERSION
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.preprocessing import ContrastNormalizer, PairTransformer, Whitener

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning"
)

STORED = Path(__file__).with_name("stored")
METHODS = (
    "predict_proba decision_function input_gradient transform score_samples "
    "predict_interval"
)
LOADERS = {
    "models.pickle": lambda path: pickle.loads(path.read_bytes()),
    "models.joblib": joblib.load,
    "models.skops": lambda path: skops.io.load(
        path, trusted=skops.io.get_untrusted_types(file=path)
    ),
}


def outputs(models, X):
    for name, model in models.items():
        data = list(X.reshape(-1, 3, 4, 4)) if name == "bag of warps" else X
        for method in METHODS.split():
            if hasattr(model, method):
                yield f"{name}.{method}", getattr(model, method)(data)


@pytest.mark.parametrize("file", LOADERS)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_models_give_their_outputs_and_train_on(version, file):
    folder = STORED / f"format-{version}"
    models = LOADERS[file](folder / file)
    with np.load(folder / "expected.npz") as arrays:
        expected = dict(arrays)
    X, y = expected.pop("X"), expected.pop("y")
    found = dict(outputs(models, X))
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-5, err_msg=name)
    for model in models.values():
        assert model.get_params()
        if hasattr(model, "partial_fit"):
            n_iter = model.n_iter_
            targets = X[:, 1] if is_regressor(model) else y
            assert model.partial_fit(X, targets).n_iter_ == n_iter + 1


def test_metadata_requests_stored_under_scikit_learn_1_9_still_route(table):
    model = pickle.loads((STORED / "format-2" / "requests.pickle").read_bytes())
    (X, y), weight = table, np.arange(90.0)
    expected = clone(model).fit(X, y, weight).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(model).fit(X, y, row_weight=weight)
    assert_allclose(pipeline.predict_proba(X), expected)


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_model_still_reads_every_column_as_an_unclipped_number(version):
    model = joblib.load(STORED / f"format-{version}" / "models.joblib")["factored"]
    assert model.categorical_features is None
    X = pd.DataFrame(np.eye(12, 16) * 500).astype("category")
    x = (X.to_numpy(float) - model.input_offset_) * model.input_scale_
    z = np.einsum("cki,ni->nck", model.weight_tensor(), x) + model.hidden_bias_
    scores = np.logaddexp(0, z).sum(axis=2) + model.class_bias_
    assert_allclose(model.predict_log_proba(X), log_softmax(scores, axis=1), atol=1e-6)
    assert model.fit(X, list("abc") * 4).filters_.shape[1] == 16


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_model_trains_without_bins_sparsity_or_averaging(version):
    model = joblib.load(STORED / f"format-{version}" / "models.joblib")["factored"]
    assert (model.n_bins, model.sparsity, model.average) == (None, 0, False)
    assert model.alpha == 1e-4


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_model_has_no_dilation(version):
    models = joblib.load(STORED / f"format-{version}" / "models.joblib")
    for model in models["convolutional"], models["patches"]:
        assert (model.dilation, model.dilations_) == (1, (1,))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_model_tells_its_settings_and_keeps_its_inputs(version):
    folder = STORED / f"format-{version}"
    model = joblib.load(folder / "models.joblib")["factored"]
    assert model.data_kind == "auto"
    assert model.data_kind_ in ("table", "pixels")
    assert model.resolved_params_["n_factors"] == 3
    with np.load(folder / "expected.npz") as arrays:
        model.set_params(warm_start=True).fit(arrays["X"], arrays["y"])
    assert model.filters_.shape == (3, 16)
    assert "auto" not in model.resolved_params_.values()


def text_table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": rng.choice(["north", "North", "7", "07", None], 200),
            "size": rng.choice(["small", "large", "nan"], 200),
            "code": pd.Categorical(rng.choice([0.1, 2, 3e9], 200)),
            "flag": pd.Categorical(rng.random(200) < 0.5),
            "text": rng.normal(size=200).astype(str),
            "id": [f"row {i}" for i in range(200)],
            "empty": np.nan,
        }
    )
    return X, (X.town == "north") | (X["size"] == "nan")


def test_models_of_text_in_format_3_give_their_outputs_and_train_on():
    X, y = text_table()
    for model, expected in joblib.load(STORED / "format-3" / "text.joblib"):
        method = getattr(model, "predict_proba", None) or model.transform
        assert_allclose(method(X), expected, atol=1e-6)
        model.set_params(learning_rate_init=1e-9).partial_fit(X[:20], y[:20])
        assert abs(method(X) - expected).mean() < 0.02
        assert "town=west" in model.partial_fit(X.assign(town="west"), y).input_names_


def test_a_parameter_that_is_newer_than_the_model_takes_its_default(table):
    model = GatedSoftmaxClassifier(2, max_iter=1, random_state=0).fit(*table)
    del model.generative_weight
    assert pickle.loads(pickle.dumps(model)).generative_weight == 0


def test_a_convolutional_model_of_format_1_keeps_its_hard_regions_and_trains_on():
    old = joblib.load(STORED / "format-1" / "models.joblib")["convolutional"]
    with np.load(STORED / "format-1" / "expected.npz") as arrays:
        X, y = arrays["X"], arrays["y"]
    assert_allclose(old.region_gains_, np.zeros_like(old.region_offsets_), strict=True)
    old = pickle.loads(pickle.dumps(old.partial_fit(X, y)))
    assert old.region_gains_.any()
    assert set(old._fitted_model().model.layer.regions.ravel()) == {0, 1}
    assert old.fit(X, y)._fitted_model().model.layer.regions.max() < 1


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_optimiser_goes_on(version):
    model = joblib.load(STORED / f"format-{version}" / "models.joblib")["factored"]
    before = model._fitted_model().state.training
    assert (
        before.slots["square"]["filters"].min()
        > 0
        > before.slots["mean"]["filters"].min()
    )
    model.partial_fit(np.full((1, 16), 0.5), ["a"])
    assert model._fitted_model().state.training.step == before.step + 1


def store():
    X, y = np.random.default_rng(0).random((12, 16)), np.array(list("abc") * 4)
    brief = {"max_iter": 20, "random_state": 0}
    models = {
        "factored": GatedSoftmaxClassifier(3, **brief),
        "unfactored": GatedSoftmaxClassifier(2, n_factors=None, **brief),
        "convolutional": ConvolutionalGatedSoftmaxClassifier(
            2, image_shape=(4, 4), **brief
        ),
        "padded": ConvolutionalGatedSoftmaxClassifier(
            2, image_shape=(4, 4), padding=1, n_regions=2, **brief
        ),
        "dilated": ConvolutionalGatedSoftmaxClassifier(2, dilation=(1, 2), **brief),
        "signal patches": PatchEncoder(
            Whitener(), patch_size=3, dilation="auto", pooling=2, pooling_stats="max"
        ),
        "relational": RelationalAutoencoder(2, **brief),
        "mean-covariance": MeanCovarianceAutoencoder(2, n_mean=2, **brief),
        "ridge": ConvolutionalGatedSoftmaxClassifier(4, init="ridge", random_state=0),
        "whitener": Whitener(),  # Rows wider than they are many give it a low rank.
        "pairs": PairTransformer(ContrastNormalizer()),
        "patches": PatchEncoder(ContrastNormalizer(), image_shape=(4, 4), patch_size=3),
    }
    for model in models.values():
        model.fit(X, y)
    table = np.where(X > 0.9, np.nan, np.c_[X[:, :1] > 0.5, X[:, 1:]])
    coded = {"categorical_features": [0], **brief}
    models["table"] = GatedSoftmaxClassifier(2, **coded).fit(table, y)
    models["tuned"] = GatedSoftmaxClassifierCV(
        models["table"], param_grid={"n_bins": [None, 3]}, cv=2
    ).fit(table, y)
    labelled = MeanCovarianceAutoencoder(2, n_mean=2, label_weight=1, **coded)
    models["labelled features"] = labelled.fit(table, y)
    amounts = np.maximum(X[:, 1] - 0.4, 0)
    models["regressor"] = GatedRegressor(2, **coded).fit(table, amounts)
    models["tuned regressor"] = GatedRegressorCV(models["regressor"], cv=2).fit(
        table, amounts
    )
    models["regression stream"] = GatedRegressor(2, **coded).partial_fit(table, amounts)
    small = MeanCovarianceAutoencoder(2, n_mean=2, **coded)
    models["detector"] = GatedOutlierDetector(small).fit(table)
    models["young stream"] = MeanCovarianceAutoencoder(2, **coded).partial_fit(table)
    models["factored"].partial_fit(X, y)  # This one holds an optimiser's moments too.
    bag = BagOfWarps(RelationalAutoencoder(2, **brief), patch_size=3, random_state=0)
    models["bag of warps"] = bag.fit(list(X.reshape(-1, 3, 4, 4)))

    folder = STORED / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    (folder / "models.pickle").write_bytes(pickle.dumps(models))
    joblib.dump(models, folder / "models.joblib")
    skops.io.dump(models, folder / "models.skops", compression=8)
    np.savez(folder / "expected.npz", X=X, y=y, **dict(outputs(models, X)))


if __name__ == "__main__":
    store()
