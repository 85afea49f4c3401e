"""Properties of the recipe of every estimator, on seeded draws of every kind."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skgated import (
    ConvolutionalGatedSoftmaxClassifier,
    GatedOutlierDetector,
    GatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
    MeanCovarianceAutoencoder,
    RelationalAutoencoder,
)
from skgated.feature_extraction import PatchEncoder
from skgated.preprocessing import Whitener

# These fits are on noise, and too short to learn from it.
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(class shares|Autoencoder (has|explains)|ridge start leaves)",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)

BRIEF = {"max_iter": 1, "random_state": 0}
SINGLE = {
    "classifier": GatedSoftmaxClassifier(**BRIEF),
    "convolutional": ConvolutionalGatedSoftmaxClassifier(**BRIEF),
    "mean-covariance": MeanCovarianceAutoencoder(4, n_mean=3, **BRIEF),
    "relational": RelationalAutoencoder(4, pretrain_steps=0, **BRIEF),
}
ALL = SINGLE | {
    "CV": GatedSoftmaxClassifierCV(
        GatedSoftmaxClassifier(4, n_factors=4, pretrain_steps=0, **BRIEF), cv=2
    ),
    "detector": GatedOutlierDetector(SINGLE["mean-covariance"]),
    "patches": PatchEncoder(Whitener(), patch_size=3, dilation="auto", random_state=0),
}
CHANGES = {
    "n_hidden": 7,
    "n_factors": 5,
    "n_mean": 2,
    "alpha": 0.003,
    "sparsity": 0,
    "average": False,
    "n_bins": 3,
    "pretrain_steps": 2,
    "generative_weight": 0.1,
    "visible": "bernoulli",
    "loss": "cross_entropy",
    "corruption": "flip",
    "corruption_level": 0.11,
    "class_weight": "balanced",
    "solver": "sgd",
    "learning_rate_init": 0.001,
    "momentum": 0.5,
    "batch_size": 7,
    "max_iter": 3,
    "max_time": 100,
    "tol": 0.1,
    "early_stopping": True,
    "validation_fraction": 0.2,
    "warm_start": True,
    "init": "random",
    "patch_size": 5,
    "stride": 2,
    "padding": 1,
    "dilation": 2,
    "n_regions": 3,
    "augment_shift": 1,
    "topography": "2d",
    "tie_mappings": True,
    "label_weight": 1.0,
}
PAPER = {  # On a table, the paper's autoencoder has settings of its own.
    "n_factors",
    "n_bins",
    "topography",
    "corruption",
    "corruption_level",
    "learning_rate_init",
    "batch_size",
    "max_iter",
}
# What follows each parameter while it is "auto", as docs/auto.md lists it.
FOLLOWERS = {
    "n_hidden": {"n_factors"},
    "label_weight": {"corruption_level", "batch_size", "max_iter"},
    "topography": PAPER,
    "batch_size": {"max_iter"},
    "n_bins": {"learning_rate_init"},
    "early_stopping": {"tol"},
    "solver": {
        "learning_rate_init",
        "alpha",
        "sparsity",
        "average",
        "corruption_level",
    },
    "loss": {"corruption", "corruption_level"},
    "corruption": {"corruption_level"},
    "init": {"n_hidden", "n_factors", "n_regions", "max_iter"},
    "patch_size": {"stride", "dilation", "n_factors"},
    "padding": {"stride"},
    "dilation": {"n_factors"},
}
WITH_BINS = {"n_bins", *FOLLOWERS["n_bins"]}


@pytest.fixture(params=["numbers", "flags", "images", "counts"])
def data(request, rng, pictures, counts):
    X = {
        "numbers": lambda: rng.lognormal(size=(80, 20)),
        "flags": lambda: rng.random((80, 40)) < 0.3,
        "images": lambda: pictures(8, 8, n=80).reshape(80, -1),
        "counts": lambda: counts(200, 8, n=80),
    }[request.param]()
    return X.astype(float), np.arange(80) % 2


def settings(model):
    """Return `resolved_params_` and the kind, in a form that can be compared."""
    inner = model.resolved_params_.get("estimator")
    params = model.resolved_params_ if inner is None else inner.get_params()
    return params | {"kind": isinstance(model, PatchEncoder) or model.data_kind_}


def output(model, X):
    names = "predict_proba", "transform", "score_samples"
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.mark.parametrize("name", ALL)
def test_units_and_origins_change_no_setting(name, data, in_other_units):
    X, y = data
    expected = settings(clone(ALL[name]).fit(X, y))
    for _ in range(2):
        assert settings(clone(ALL[name]).fit(in_other_units(X), y)) == expected


@pytest.mark.parametrize("name", ALL)
def test_the_resolved_parameters_refit_the_same_model(name, data):
    model = clone(ALL[name]).fit(*data)
    again = clone(model).set_params(**model.resolved_params_).fit(*data)
    assert_array_equal(output(again, data[0]), output(model, data[0]))


@pytest.mark.parametrize("name", SINGLE)
def test_every_auto_is_resolved(name, data):
    model = clone(SINGLE[name]).set_params(max_iter="auto", max_time=0.01).fit(*data)
    assert "auto" not in (model.get_params() | model.resolved_params_).values()


@pytest.mark.parametrize("name", SINGLE)
def test_a_parameter_changes_only_itself_and_its_followers(name, data, monkeypatch):
    monkeypatch.setattr("skgated._estimators.base.train", lambda *arguments: None)
    model = clone(SINGLE[name]).set_params(max_iter="auto")
    usual = clone(model).fit(*data).resolved_params_
    for parameter in CHANGES.keys() & model.get_params().keys():
        changed = clone(model).set_params(**{parameter: CHANGES[parameter]})
        found = changed.fit(*data).resolved_params_
        different = {n for n, value in found.items() if value != usual[n]}
        assert different <= {parameter, *FOLLOWERS.get(parameter, ())}, parameter


@pytest.mark.parametrize(
    ("name", "change", "followers"),
    [
        ("classifier", {"n_factors": None}, set()),
        ("classifier", {"solver": "cg"}, {"max_iter", "tol", *FOLLOWERS["solver"]}),
        ("mean-covariance", {"n_factors": None}, PAPER),
        ("mean-covariance", {"loss": "multinomial"}, WITH_BINS | FOLLOWERS["loss"]),
        ("relational", {"solver": "cg"}, {"max_iter", "tol"}),
        ("CV", {"n_jobs": 1}, set()),
        # The candidates for images include a table's recipe, which the score may pick.
        ("CV", {"scoring": "accuracy"}, {"kind"}),
        ("CV", {"estimator__momentum": 0.5}, set()),
        ("detector", {"contamination": 0.2}, set()),
        ("detector", {"estimator__alpha": 0.01}, {"alpha"}),
        ("patches", {"max_patches": 50, "pooling": 1}, set()),
        ("patches", {"patch_size": 5}, {"stride", "dilation"}),
    ],
)
def test_so_do_other_forms_and_the_wrappers(name, change, followers, data):
    data = abs(data[0]), data[1]  # Counts are not negative.
    usual = settings(clone(ALL[name]).fit(*data))
    found = settings(clone(ALL[name]).set_params(**change).fit(*data))
    assert {n for n in found if found[n] != usual[n]} <= {*change, *followers}


def test_constant_columns_change_no_setting_of_a_table(rng):
    X, y = rng.normal(size=(150, 4)), np.arange(150) % 2
    fits = (
        clone(ALL["classifier"]).fit(Z, y) for Z in (X, np.c_[X, np.ones((150, 5))])
    )
    assert settings(next(fits)) == settings(next(fits))


def test_cv_results_show_values(data):
    results = clone(ALL["CV"]).fit(*data).cv_results_
    assert len(results["params"]) > 2
    for name, values in results.items():
        assert not name.startswith("param_") or "auto" not in values.tolist()
