"""Which estimators skgated converts by itself, and which it refuses."""

from typing import Any, NoReturn

from .._estimators.convolutional import ConvolutionalGatedSoftmaxClassifier
from .._estimators.cross_validated import GatedSoftmaxClassifierCV
from .._estimators.gated_softmax import GatedSoftmaxClassifier
from .._estimators.mean_covariance import MeanCovarianceAutoencoder
from .._estimators.outliers import GatedOutlierDetector
from .._estimators.regressor import GatedRegressor
from .._estimators.regressor_cv import GatedRegressorCV
from .._estimators.relational import RelationalAutoencoder
from ..feature_extraction import BagOfWarps, PatchEncoder
from ..preprocessing import ContrastNormalizer, Whitener
from . import forward

CLASSIFIERS = (
    GatedSoftmaxClassifier,
    ConvolutionalGatedSoftmaxClassifier,
    GatedSoftmaxClassifierCV,
)
REGRESSORS = GatedRegressor, GatedRegressorCV
TRANSFORMERS = {
    GatedSoftmaxClassifier: forward.class_features,
    RelationalAutoencoder: forward.mapping_units,
    MeanCovarianceAutoencoder: forward.mean_covariance_units,
    ContrastNormalizer: forward.normalized_rows,
    Whitener: forward.whitened_rows,
}
REFUSED = PatchEncoder, BagOfWarps, GatedOutlierDetector


def refuse(model: Any) -> NoReturn:
    """Raise the error for an estimator that has no ONNX form."""
    if isinstance(model, GatedOutlierDetector):
        raise NotImplementedError(
            "GatedOutlierDetector cannot be exported to ONNX. Store it with pickle, "
            "joblib or skops."
        )
    raise NotImplementedError(
        f"{type(model).__name__} cannot be exported to ONNX. Export its encoder_ and "
        "the steps after it separately, and cut and pool the patches in the calling "
        "program. Or store the whole pipeline with pickle, joblib or skops."
    )
