"""scikit-learn's own checks, with those that parametrize_with_checks leaves out."""

import pytest
from sklearn.utils import estimator_checks as checks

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

# The checks feed noise, of any width, which the estimators rightly remark on.
pytestmark = pytest.mark.filterwarnings(
    "ignore:GatedSoftmaxClassifier predicts its own training rows no better",
    "ignore:X has an odd number of columns",
    "ignore:RelationalAutoencoder explains true pairs hardly better",
)

EXACT = {"solver": "lbfgs", "max_iter": 5, "tol": None, "corruption": None}
STOCHASTIC = [
    GatedSoftmaxClassifier(8, max_iter=30),
    GatedSoftmaxClassifier(8, n_factors=None, max_iter=30, pretrain_steps=5),
    ConvolutionalGatedSoftmaxClassifier(8, init="random", max_iter=30),
    GatedSoftmaxClassifierCV(
        GatedSoftmaxClassifier(8, max_iter=15), param_grid={"n_bins": [None, 4]}, cv=2
    ),
    GatedRegressor(8, max_iter=30),
    GatedRegressorCV(
        GatedRegressor(8, max_iter=20), param_grid={"n_bins": [None, 4]}, cv=2
    ),
    RelationalAutoencoder(4, max_iter=5),
    RelationalAutoencoder(4, n_factors=None, max_iter=5),
    MeanCovarianceAutoencoder(4, n_mean=3, max_iter=5),
    MeanCovarianceAutoencoder(4, n_mean=3, label_weight=1, max_iter=5),
    GatedOutlierDetector(MeanCovarianceAutoencoder(4, n_mean=3, max_iter=5)),
]
DETERMINISTIC = [
    GatedSoftmaxClassifier(8, pretrain_steps=0, **EXACT),
    GatedSoftmaxClassifier(8, n_factors=None, pretrain_steps=0, **EXACT),
    GatedSoftmaxClassifier(8, n_bins=4, pretrain_steps=0, **EXACT),
    ConvolutionalGatedSoftmaxClassifier(8, init="random", **EXACT),
    ConvolutionalGatedSoftmaxClassifier(8, max_iter=30),  # Long rows get the ridge.
    RelationalAutoencoder(4, pretrain_steps=0, **EXACT),
    MeanCovarianceAutoencoder(4, n_mean=3, **EXACT),
]


def expected_failures(estimator):
    params = estimator.get_params()
    if params.get("solver") == "lbfgs" or params.get("init") == "auto":
        return {}
    reason = "a repeated row changes the minibatches, and a weighted one does not"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason
        for kind in ("dense", "sparse")
    }


@checks.parametrize_with_checks(
    STOCHASTIC + DETERMINISTIC, expected_failed_checks=expected_failures
)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", STOCHASTIC, ids=repr)
@pytest.mark.parametrize(
    "check",
    [checks.check_dataframe_column_names_consistency, checks.check_param_validation],
)
def test_further_checks(model, check):
    check(type(model).__name__, model)


@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize(
    "model", [m for m in STOCHASTIC if hasattr(m, "transform")], ids=repr
)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
)
def test_feature_name_checks(model, check):
    check(type(model).__name__, model)
