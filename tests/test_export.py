"""Exported models give in onnxruntime what they give in Python."""

import importlib
import os
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multiclass import OneVsOneClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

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
    export,
)
from skgated.export import to_onnx
from skgated.feature_extraction import BagOfWarps, PatchEncoder
from skgated.preprocessing import ContrastNormalizer, PairTransformer, Whitener

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
standalone = importlib.import_module("skgated._onnx.standalone")
try:
    import skl2onnx
except ImportError:  # Version 1.20 does not import beside scikit-learn 1.10.
    skl2onnx = None

needs_skl2onnx = pytest.mark.skipif(skl2onnx is None, reason="needs skl2onnx")

QUICK = {"max_iter": 3, "learning_rate_init": 0.03, "random_state": 0}
each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_form = pytest.mark.parametrize("n_factors", [5, None])


def plain(n_hidden=4, **params):
    return GatedSoftmaxClassifier(n_hidden, pretrain_steps=0, **QUICK | params)


def tuned(**params):
    grid = {"n_bins": [None, 4]}
    return GatedSoftmaxClassifierCV(plain(**params), param_grid=grid, cv=2)


def convolutional(**params):
    return ConvolutionalGatedSoftmaxClassifier(4, **QUICK | params)


def relational(**params):
    return RelationalAutoencoder(4, pretrain_steps=0, **QUICK | params)


def mean_covariance(n_hidden=4, n_mean=3, **params):
    return MeanCovarianceAutoencoder(n_hidden, n_mean=n_mean, **QUICK | params)


def whitener():
    return make_pipeline(ContrastNormalizer(), PCA(4, whiten=True))


each_inner = pytest.mark.parametrize(
    "inner", [ContrastNormalizer, pytest.param(whitener, marks=needs_skl2onnx)]
)


def data(*shape, dtype=np.float32, n_classes=3):
    rng = np.random.default_rng(0)
    y, shape = np.arange(60) % n_classes, shape or (12,)
    X = rng.normal(size=(60, *shape)) + 0.5 * rng.normal(size=(n_classes, *shape))[y]
    return X.astype(dtype), y


def run(exported, X):
    onnx.checker.check_model(exported, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    runtime = onnxruntime.InferenceSession(
        exported.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    if hasattr(X, "columns"):
        return runtime.run(None, {name: X[[name]].to_numpy() for name in X.columns})
    return runtime.run(None, {"X": X})


def test_a_whitener_of_few_wide_rows_stays_small():
    X = data(500, dtype=np.float64)[0]
    model = Whitener().fit(X[:10])
    exported = to_onnx(model, X)
    assert_allclose(run(exported, X)[0], model.transform(X), atol=1e-9)
    assert exported.ByteSize() < 3 * X[:10].nbytes


@pytest.fixture(
    params=["onnx alone", pytest.param("through skl2onnx", marks=needs_skl2onnx)]
)
def exporter(request, monkeypatch):
    """Make `to_onnx` take each of its two ways, for models that allow both."""
    if request.param == "onnx alone":
        monkeypatch.setitem(sys.modules, "skl2onnx", None)
    else:
        monkeypatch.setattr(standalone, "foreign_steps", lambda model, _: [model])


each_exporter = pytest.mark.usefixtures("exporter")


def check(model, X, atol=1e-4, **options):
    """Compare the exported model with the original, and return its last output."""
    *labels, values = run(to_onnx(model, X[:1], **options), X)
    if is_regressor(model):
        values = np.hstack([*labels, values])
        expected = np.transpose(model.predict(X, return_std=True))
    else:
        expected = (model.predict_proba if is_classifier(model) else model.transform)(X)
    assert values.shape == expected.shape
    assert np.ptp(expected, axis=0).max() > 0.01, "Constant outputs would prove little."
    assert_allclose(values, expected, rtol=0, atol=atol, equal_nan=False)
    if is_classifier(model):
        assert_array_equal(labels[0], model.predict(X))
    return values


@each_exporter
@pytest.mark.parametrize("n_classes", [2, 3, 6])
@each_form
def test_a_classifier_before_another_step_gives_its_features(n_classes, n_factors):
    X, y = data(n_classes=n_classes)
    check(make_pipeline(plain(n_factors=n_factors), plain()).fit(X, y), X)


def test_an_idle_last_step_exports_the_features_alone():
    X, y = data()
    check(make_pipeline(plain(), "passthrough").fit(X, y), X)


@needs_skl2onnx
def test_features_from_labels_export_in_a_union_and_beside_idle_steps():
    X, y = data()
    union = make_union(plain(), mean_covariance(label_weight=1))
    check(union.fit(X, y), X)
    steps = StandardScaler(), "passthrough", union, LogisticRegression()
    check(make_pipeline(*steps).fit(X, y), X)
    columns = make_column_transformer((plain(), [0, 1, 2]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression())
    check(CalibratedClassifierCV(model, cv=2).fit(X, y), X)


@each_exporter
def test_units_that_have_learned_from_labels_are_centred():
    X, y = data()
    assert abs(check(mean_covariance(label_weight=1).fit(X, y), X).mean(0)).max() < 1e-3


@each_float
@each_exporter
def test_every_estimator_keeps_its_outputs_and_their_type(estimator, table, dtype):
    X, y = table[0].astype(dtype), table[1]
    atol = 1e-4 if dtype == np.float32 else 1e-10
    assert check(estimator.fit(X, y), X, atol).dtype == dtype


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
@each_exporter
def test_whole_numbers_give_float32(table, dtype):
    X = (table[0] // 2).astype(dtype)
    for model in plain(), PairTransformer(ContrastNormalizer()):
        assert check(model.fit(X, table[1]), X).dtype == np.float32


@each_exporter
def test_batches_of_any_length(estimator, table):
    X, y = table
    exported = to_onnx(estimator.fit(X, y), X)
    whole = run(exported, X)[-1]
    for n_rows in 0, 1:
        assert_allclose(run(exported, X[:n_rows])[-1], whole[:n_rows])


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e5), (np.float64, 1e11)])
def test_columns_far_from_zero(estimator, table, dtype, offset):
    X = (table[0] * np.geomspace(0.1, 100, 8) + offset).astype(dtype)
    check(estimator.fit(X, table[1]), X)


def test_rows_far_outside_the_training_range(estimator, table):
    X, y = table
    check(estimator.fit(X, y), (X - 3) * 1e4)


@each_form
def test_large_and_nearly_equal_class_scores(n_factors):
    X, y = data()
    model = plain(2000, n_factors=n_factors, max_iter=1, learning_rate_init=1e-4)
    model.fit(X, y).hidden_bias_ += 10  # Scores near 20,000, where float32 steps 0.002.
    proba = run(to_onnx(model, X), X)[1]
    assert np.median(proba.max(axis=1)) < 0.99
    assert_allclose(proba, model.predict_proba(X.astype(float)), rtol=0, atol=1e-6)
    assert_allclose(proba, model.predict_proba(X), rtol=0, atol=1e-4)


def test_a_factored_model_stays_factored():
    X, y = data(200)
    exported = to_onnx(plain(100, n_factors=2, n_bins=None).fit(X, y), X)
    assert exported.ByteSize() < 3 * 100 * 200
    graph = onnx.shape_inference.infer_shapes(exported).graph
    for value in graph.value_info:
        sizes = [dim.dim_value or 1 for dim in value.type.tensor_type.shape.dim]
        assert np.prod(sizes) < 100 * 200


@pytest.mark.parametrize(
    "classes",
    [
        np.array(["cat", "Éowyn", "a b"]),
        np.array(["no", "yes"], object),
        np.array([-5, 2**40, 7]),
        np.array([3, 200], np.uint8),
        np.array([False, True]),
        np.array([1.0, 4.0]),
    ],
    ids=lambda classes: classes.dtype.name,
)
@each_float
@each_exporter
def test_labels_with_and_without_zipmap(classes, dtype):
    X, y = data(dtype=dtype, n_classes=len(classes))
    model = plain().fit(X, classes[y])
    proba = check(model, X)
    labels, maps = run(to_onnx(model, X, zipmap=True), X)
    assert_array_equal(labels, model.predict(X))
    by_class = [[row[label] for label in model.classes_.tolist()] for row in maps]
    assert_allclose(by_class, proba, atol=1e-6)


@each_float
@each_exporter
def test_classifier_options_reach_the_last_step(dtype):
    X, y = data(dtype=dtype)
    model = make_pipeline(ContrastNormalizer(), plain()).fit(X, np.array([*"abc"])[y])
    _, *columns = run(to_onnx(model, X, zipmap="columns"), X)
    assert_allclose(np.transpose(columns), model.predict_proba(X), atol=1e-4)
    assert list(run(to_onnx(model, X, zipmap=True), X)[1][0]) == [*"abc"]
    assert list(run(to_onnx(model, X, output_class_labels=True), X)[2]) == [*"abc"]
    positions = run(to_onnx(model, X, nocl=True), X)[0]
    assert_array_equal(model.classes_[positions], model.predict(X))


@needs_skl2onnx
def test_options_in_skl2onnxs_own_forms():
    X, y = data()
    model = make_pipeline(StandardScaler(), plain()).fit(X, np.array([*"abc"])[y])
    zipped, name = {"zipmap": True}, "gatedsoftmaxclassifier"
    by_key = [{key: zipped} for key in (GatedSoftmaxClassifier, id(model), name)]
    for options in zipped, {f"{name}__zipmap": True}, *by_key:
        assert list(run(to_onnx(model, X, options=options), X)[1][0]) == [*"abc"]
    assert list(run(skl2onnx.to_onnx(model, X), X)[1][0]) == [*"abc"]
    exported = to_onnx(model, X, raw_scores=True, options={name: {"nocl": True}})
    positions, scores = run(exported, X)
    assert_array_equal(model.classes_[positions], model.predict(X))
    assert_allclose(scores, model.decision_function(X), atol=1e-4)


@each_exporter
@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "label probabilities"),
        ({"zipmap": True}, "output_label output_probability"),
        ({"zipmap": "columns"}, "output_label i0 i1 i2"),
        ({"output_class_labels": True}, "label probabilities class_labels"),
    ],
)
def test_names_of_inputs_and_outputs(options, names):
    X, y = data(3)
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["a b", "a-b", "1é"])
    graph = to_onnx(plain().fit(frame, y), frame, **options).graph
    assert [value.name for value in graph.input] == ["a_b", "a_b1", "_1é"]
    assert [value.name for value in graph.output] == names.split()


@pytest.mark.parametrize("n_classes", [2, 3])
@each_exporter
def test_raw_scores_are_the_decision_function(n_classes):
    X, y = data(n_classes=n_classes)
    model = plain().fit(X, y)
    expected = model.decision_function(X)
    if n_classes == 2:
        expected = np.column_stack([-expected, expected])
    assert_allclose(run(to_onnx(model, X, raw_scores=True), X)[1], expected, atol=1e-4)


@each_form
@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((7, 6), {"patch_size": (3, 2), "stride": (2, 1)}),
        ((6, 5, 3), {"n_regions": 2}),
        ((3, 6, 5), {"channel_axis": 0}),
        ((14, 2), {"channel_axis": -1, "stride": 2}),
        ((60,), {"image_shape": (2, 6, 5), "channel_axis": 0, "n_regions": 1}),
        ((4, 4), {"patch_size": 4}),
    ],
    ids=["grey", "colour", "channels-first", "signals", "flat", "one-position"],
)
@each_exporter
def test_images_and_signals_as_stacks_and_flat_rows(shape, params, n_factors):
    X, y = data(*shape)
    X *= np.arange(1, shape[-1] + 1)
    model = convolutional(n_factors=n_factors, **params).fit(X, y)
    check(model, X.reshape(-1, *model.image_shape_))
    check(model, X.reshape(len(X), -1))


@each_form
@pytest.mark.parametrize(
    ("make", "params"),
    [
        (relational, {"n_features_x": 5}),
        (relational, {"tie_mappings": True, "symmetric": False}),
        (relational, {"positive_mappings": True}),
        (mean_covariance, {"tie_mappings": True, "positive_mappings": True}),
        (mean_covariance, {"n_mean": 0}),
        (mean_covariance, {"n_hidden": 0}),
    ],
)
def test_forms_of_autoencoder(make, params, n_factors):
    X, _ = data()
    check(make(n_factors=n_factors, **params).fit(X), X)


def test_parameters_set_after_the_fit_change_nothing():
    X, _ = data()
    model = relational().fit(X)
    check(model.set_params(positive_mappings=True, n_factors=None, n_features_x=2), X)


@each_float
@pytest.mark.parametrize("regularization", [0, 0.005])
def test_contrast_of_flat_and_bright_rows(regularization, dtype):
    X, _ = data(dtype=dtype)
    X[0], X[1], X[2] = 0, 0.1, X[2] + 1e5
    assert not check(ContrastNormalizer(regularization).fit(X), X)[:2].any()


PIPELINES = {
    "whitened pairs": lambda: [PairTransformer(whitener()), relational()],
    "pairs to labels": lambda: [PairTransformer(whitener()), relational(), plain()],
    "union in pairs": lambda: [PairTransformer(make_union(PCA(2), whitener()))],
    "clusters in pairs": lambda: [PairTransformer(KMeans(3, random_state=0))],
    "columns in pairs": lambda: [
        PairTransformer(make_column_transformer((StandardScaler(), [1, 4])))
    ],
    "columns after pairs": lambda: [
        PairTransformer(PCA(3)),
        make_column_transformer((StandardScaler(), [1, 4])),
    ],
    "steps around": lambda: [whitener(), mean_covariance(), StandardScaler(), PCA(2)],
    "linear read-out": lambda: [mean_covariance(), LogisticRegression()],
    "scaled signals": lambda: [StandardScaler(), convolutional()],
    "columns after": lambda: [
        mean_covariance(),
        make_column_transformer((StandardScaler(), [1, 5])),
    ],
    "columns before": lambda: [
        make_column_transformer((relational(), slice(0, 8)), remainder="passthrough"),
        plain(),
    ],
}


OWN_PIPELINES = {
    "whitened": lambda: [Whitener(), ContrastNormalizer(with_mean=False), plain()],
    "dilated": lambda: [convolutional(patch_size=3, dilation=(1, 2))],
    "nested pairs": lambda: [PairTransformer(PairTransformer(mean_covariance()))],
    "pairs": lambda: [PairTransformer(ContrastNormalizer()), relational(), plain()],
    "features": lambda: [make_pipeline(ContrastNormalizer(), relational()), plain()],
    "search": lambda: [GridSearchCV(plain(), {"n_hidden": [3]}, cv=2)],
}


@each_exporter
@each_float
@pytest.mark.parametrize("name", OWN_PIPELINES)
def test_pipelines_of_own_steps(name, dtype):
    X, y = data(dtype=dtype)
    check(make_pipeline(*OWN_PIPELINES[name]()).fit(X, y), X)


def test_a_step_that_is_turned_off():
    X, y = data()
    check(make_pipeline("passthrough", plain()).fit(X, y), X)


@each_exporter
def test_the_halves_of_a_pair_share_their_weights():
    X, _ = data(200)
    model = PairTransformer(mean_covariance(n_factors=100)).fit(X)
    assert to_onnx(model, X).ByteSize() < 1.5 * model.transformer_.filters_.nbytes


@needs_skl2onnx
@each_float
@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines(name, dtype):
    X, y = data(dtype=dtype)
    check(make_pipeline(*PIPELINES[name]()).fit(X, y), X)


@needs_skl2onnx
def test_a_read_out_without_probabilities():
    X, y = data()
    model = make_pipeline(mean_covariance(), LinearSVC()).fit(X, y)
    assert_allclose(run(to_onnx(model, X), X)[1], model.decision_function(X), atol=1e-4)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {"n_hidden": [3]}, cv=2),
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: VotingClassifier(
            [("gated", model)], voting="soft", flatten_transform=False
        ),
    ],
    ids=["search", "calibration", "vote"],
)
@needs_skl2onnx
def test_inside_meta_estimators(wrap):
    X, y = data()
    check(wrap(plain()).fit(X, y), X)


@pytest.mark.parametrize("target", [np.negative, np.sign, lambda u: np.exp(3 * u)])
@each_exporter
def test_a_tuned_regressor_gives_its_mean_and_deviation(target):
    X = frame_with_text(2)[0]
    grid = {"n_bins": [None, 4]}
    model = GatedRegressorCV(GatedRegressor(4, **QUICK), param_grid=grid, cv=2)
    check(model.fit(X, target(X.u)), X)
    (mean,) = run(to_onnx(model, X, return_std=False), X)
    assert_allclose(mean[:, 0], model.predict(X), atol=1e-9)


@needs_skl2onnx
def test_regressors_among_other_libraries_steps():
    X = data(dtype=np.float64)[0]
    model = GatedRegressor(4, **QUICK)
    pipeline = make_pipeline(StandardScaler(), model).fit(X, X[:, 0])
    check(pipeline, X)
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, X[:, 0])
    assert_allclose(run(to_onnx(search, X), X)[0][:, 0], search.predict(X), atol=1e-9)
    several = MultiOutputRegressor(model).fit(X, X[:, :2])
    assert_allclose(run(to_onnx(several, X), X)[0], several.predict(X), atol=1e-9)


def f1_of_the_first_class(model):
    scorer = make_scorer(f1_score, pos_label="a")
    return TunedThresholdClassifierCV(model, scoring=scorer, cv=2)


THRESHOLDS = {
    "tuned": f1_of_the_first_class,
    "fixed": partial(FixedThresholdClassifier, threshold=0.7),
    "scores": partial(
        FixedThresholdClassifier,
        threshold=1,
        pos_label="a",
        response_method="decision_function",
    ),
    "calibrated": lambda m: FixedThresholdClassifier(
        CalibratedClassifierCV(m, cv=2), threshold=0.7
    ),
}


def frame_with_text(n_classes):
    X, y = data(3, dtype=np.float64, n_classes=n_classes)
    X = pd.DataFrame(X, columns=[*"uvw"]).assign(
        town=np.take([*"pq"], np.arange(60) // 30)
    )
    return X, np.take([*"abc"], y)


@pytest.mark.parametrize("name", THRESHOLDS)
@each_exporter
def test_a_threshold_is_kept(name):
    X, y = frame_with_text(2)
    model = THRESHOLDS[name](plain(max_iter=10)).fit(X, y)
    check(model, X)
    assert (model.predict(X) != model.estimator_.predict(X)).any()


@each_exporter
def test_a_fixed_threshold_around_a_fitted_model_needs_no_fit():
    X, y = frame_with_text(2)
    check(FixedThresholdClassifier(plain().fit(X, y), threshold=0.6), X)


@needs_skl2onnx
def test_skl2onnxs_form_of_the_options_reaches_a_wrapper():
    X, y = data(n_classes=2)
    model = FixedThresholdClassifier(plain(), threshold=0.6).fit(X, y)
    check(model, X, options={"zipmap": False})
    scores = run(to_onnx(model, X, options={id(model): {"raw_scores": True}}), X)[1]
    assert_allclose(scores[:, 1], model.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize("n_classes", [2, 3])
@each_exporter
def test_calibration_is_kept(method, n_classes):
    X, y = frame_with_text(n_classes)
    check(CalibratedClassifierCV(plain(max_iter=10), method=method, cv=3).fit(X, y), X)


@pytest.mark.parametrize("name", THRESHOLDS)
@needs_skl2onnx
def test_wrappers_around_other_libraries_steps(name):
    X, y = data(dtype=np.float64, n_classes=2)
    inner = make_pipeline(mean_covariance(), StandardScaler(), LogisticRegression())
    model = make_pipeline(StandardScaler(), THRESHOLDS[name](inner))
    check(model.fit(X, np.take([*"ab"], y)), X)


@pytest.mark.parametrize(
    "model",
    [
        VotingClassifier([("a", FixedThresholdClassifier(plain(), threshold=0.2))]),
        VotingClassifier([("a", CalibratedClassifierCV(plain(), cv=2))]),
        OneVsOneClassifier(plain()),
        BaggingClassifier(plain(), 2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_wrapper_that_cannot_be_reproduced_is_refused_by_name(model):
    X, y = frame_with_text(2)
    with pytest.raises(NotImplementedError, match=f"^{type(model).__name__} cannot"):
        to_onnx(model.fit(X[["u", "v"]], y), X[["u", "v"]])


@each_inner
def test_frozen_steps(inner):
    X, y = data()
    pairs = PairTransformer(FrozenEstimator(inner().fit(X[:, :6]))).fit(X)
    classifier = FrozenEstimator(plain().fit(pairs.transform(X), y))
    check(make_pipeline(pairs, classifier), X)


@each_inner
def test_an_odd_column_passes_through_pairs(inner):
    X, _ = data(13)
    with pytest.warns(UserWarning, match="odd number"):
        model = PairTransformer(inner()).fit(X)
    assert_array_equal(check(model, X)[:, -1], X[:, -1])


@pytest.mark.parametrize("values", [np.arange(3), np.array([*"abc"])])
@needs_skl2onnx
def test_pairs_of_categories(values):
    X = np.random.default_rng(0).choice(values, (20, 4))
    check(PairTransformer(OneHotEncoder(sparse_output=False)).fit(X), X)


@pytest.mark.parametrize("make", [plain, lambda: PairTransformer(ContrastNormalizer())])
@each_exporter
def test_a_data_frame_gives_one_input_a_column(make):
    X, y = data(dtype=float)
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("c")
    frame["c0"] = frame["c0"].round().astype(int)
    model = make().fit(frame, y)
    assert check(model, frame).dtype == np.float64
    with pytest.raises(ValueError, match="Put them in that order"):
        to_onnx(model, frame.iloc[:, ::-1])


@pytest.mark.parametrize("form", [np.ndarray.tolist, sparse.coo_array])
def test_other_examples_stand_for_dense_arrays(form):
    X, y = data(dtype=float)
    model = plain().fit(X, y)
    assert_allclose(run(to_onnx(model, form(X)), X)[1], model.predict_proba(X))


@each_exporter
def test_the_oldest_opset(estimator, table):
    X, y = table
    model = make_pipeline(PairTransformer(ContrastNormalizer()), estimator).fit(X, y)
    check(model, X, target_opset=13)
    with pytest.raises(ValueError, match="opset 13 or later"):
        to_onnx(model, X, target_opset=12)


CONVERTERS = [to_onnx, skl2onnx.to_onnx] if skl2onnx else [to_onnx]


@pytest.mark.parametrize("convert", CONVERTERS)
def test_unfitted_models_are_refused(convert):
    for model in plain(), relational(), ContrastNormalizer(), PairTransformer(PCA()):
        with pytest.raises(NotFittedError, match=type(model).__name__):
            convert(model, data()[0])


def test_patch_encoders_are_refused():
    X, y = data(6, 6)
    model = make_pipeline(PatchEncoder(PCA(2), patch_size=4), plain()).fit(X, y)
    for convert in CONVERTERS:
        with pytest.raises(NotImplementedError, match="PatchEncoder cannot be export"):
            convert(model, X)
    videos = [data(12, 12)[0][:n_frames] for n_frames in (3, 4)]
    with pytest.raises(NotImplementedError, match="BagOfWarps cannot be exported"):
        to_onnx(BagOfWarps(PCA(2), patch_size=4).fit(videos), videos)


@each_exporter
def test_unsuitable_input_and_options_are_refused():
    X, y = data()
    model, images = plain().fit(X, y), X.reshape(-1, 3, 4)
    for wrong in X[:, :5], images:
        with pytest.raises(ValueError, match=r"fitted on samples of shape \(12,\)"):
            to_onnx(model, wrong)
    with pytest.raises(ValueError, match=r"fitted on samples of shape \(3, 4\)"):
        to_onnx(convolutional().fit(images, y), images.mT)
    with pytest.raises(ValueError, match="one sample"):
        to_onnx(model, X[0])
    with pytest.raises(TypeError, match="takes numbers"):
        to_onnx(ContrastNormalizer().fit(X), X.astype(str))
    with pytest.raises(TypeError, match="no input of type float16"):
        to_onnx(model, X.astype(np.float16))
    with pytest.raises(ValueError, match="are for classifiers"):
        to_onnx(ContrastNormalizer().fit(X), X, zipmap=False)
    with pytest.raises(ValueError, match="zipmap"):
        to_onnx(model, X, zipmap="rows")
    with pytest.raises(RuntimeError, match="cannot be combined with zipmap"):
        to_onnx(model, X, zipmap=True, output_class_labels=True)
    with pytest.raises(RuntimeError, match="target_opset"):
        to_onnx(model, X, target_opset=999)
    with pytest.raises(ValueError, match="nocl=True"):
        to_onnx(plain().fit(X, y.astype(np.uint64) + 2**63), X)


@needs_skl2onnx
def test_importing_registers_the_converters(monkeypatch):
    registry = skl2onnx._supported_operators.sklearn_operator_name_map
    monkeypatch.delitem(registry, GatedSoftmaxClassifier)
    monkeypatch.delitem(sys.modules, "skgated.export")
    monkeypatch.setattr(skgated, "export", export)  # to be put back afterwards
    importlib.import_module("skgated.export")
    assert skl2onnx.get_model_alias(GatedSoftmaxClassifier)


@pytest.mark.parametrize("package", ["onnx", "skl2onnx"])
def test_without_a_package_the_module_imports_and_names_the_extra(package, monkeypatch):
    model = make_pipeline(PCA(2), plain()).fit(*data())
    for name in {package, "skl2onnx"}:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, "skgated.export")
    monkeypatch.setattr(skgated, "export", export)
    bare = importlib.import_module("skgated.export")
    with pytest.raises(ImportError, match="'onnx' extra"):
        bare.register_converters()
    with pytest.raises(ImportError, match=f"needs {package}, .*'onnx' extra"):
        bare.to_onnx(model, data()[0])


def test_a_broken_skl2onnx_costs_only_other_steps(tmp_path, monkeypatch):
    (tmp_path / "skl2onnx.py").write_text("from sklearn import Vanished")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "skl2onnx", raising=False)
    X, y = data()
    check(plain().fit(X, y), X)
    with pytest.raises(ImportError, match=r"with PCA needs skl2onnx.*name 'Vanished'"):
        to_onnx(make_pipeline(PCA(2), plain()).fit(X, y), X)


@needs_skl2onnx
def test_a_moved_private_function_costs_only_wrapped_steps(monkeypatch):
    X, y = data()
    public = SimpleNamespace(update_registered_parser=skl2onnx.update_registered_parser)
    monkeypatch.setitem(sys.modules, "skl2onnx._parse", public)
    check(make_pipeline(PCA(2), plain()).fit(X, y), X)
    with pytest.raises(ImportError, match="cannot export a PairTransformer"):
        to_onnx(PairTransformer(PCA(2)).fit(X), X)


@each_exporter
@pytest.mark.parametrize("make", [plain, tuned, mean_covariance])
def test_a_table_with_text_gaps_and_wild_values(make, people):
    X, y = people
    X = X.assign(code=np.arange(600) % 3, notes=np.nan).astype({"code": "category"})
    X.loc[0, "town"] = "hamlet"
    model = make().fit(X, y)
    X = X.astype({"size": object})
    X.loc[:5, ["town", "size", "income"]] = ["new", "huge", -1e300]
    X.loc[6:9, ["size", "income"]] = [None, np.nan]
    expected = model.predict_proba(X) if is_classifier(model) else model.transform(X)
    fed = X.fillna({"town": "", "size": ""})
    assert_allclose(run(to_onnx(model, X), fed)[-1], expected, atol=1e-9)

    text = np.array(
        [[str(v) for v in row] for row in fed.astype({"member": int}).values]
    )
    text[text == "nan"] = ""
    for example in text, pytest.importorskip("pyarrow").table(X):
        assert_allclose(run(to_onnx(model, example), text)[-1], expected, atol=1e-9)


def test_a_column_that_may_have_gaps_is_fed_as_floats(people):
    X, y = people[0].astype({"member": "boolean"}), people[1]
    graph = to_onnx(plain().fit(X, y), X[:1]).graph
    assert graph.input[2].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE


def test_an_array_with_categorical_features():
    X, y = data(3)
    X[:, 1], X[::7] = y, np.nan
    check(plain(categorical_features=[1]).fit(X, y), X + np.eye(60, 3, dtype="f"))


@each_float
@each_exporter
def test_bins_and_averages(dtype):
    X, y = data(dtype=dtype)
    images = GatedSoftmaxClassifierCV(convolutional(), param_grid={}, cv=2)
    for model in plain(n_bins=5), tuned(), images:
        check(model.fit(X, y), 1.5 * X)


def test_an_outlier_detector_is_refused_with_the_remedy(table):
    detector = GatedOutlierDetector(MeanCovarianceAutoencoder(2, max_iter=1))
    with pytest.raises(NotImplementedError, match="Store it with pickle"):
        to_onnx(detector.fit(table[0]), table[0])


def test_a_classifier_with_the_ridge_start():
    X, y = data(20, dtype=np.float64)
    model = ConvolutionalGatedSoftmaxClassifier(random_state=0).fit(X, y)
    assert model.hidden_bias_.shape[1] == 1024
    check(model, X)
