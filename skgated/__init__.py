"""Gated softmax classifiers and gated autoencoders for scikit-learn."""

from ._estimators.convolutional import ConvolutionalGatedSoftmaxClassifier
from ._estimators.cross_validated import GatedSoftmaxClassifierCV
from ._estimators.gated_softmax import GatedSoftmaxClassifier
from ._estimators.mean_covariance import MeanCovarianceAutoencoder
from ._estimators.outliers import GatedOutlierDetector
from ._estimators.regressor import GatedRegressor
from ._estimators.regressor_cv import GatedRegressorCV
from ._estimators.relational import RelationalAutoencoder

__all__ = [
    "ConvolutionalGatedSoftmaxClassifier",
    "GatedOutlierDetector",
    "GatedRegressor",
    "GatedRegressorCV",
    "GatedSoftmaxClassifier",
    "GatedSoftmaxClassifierCV",
    "MeanCovarianceAutoencoder",
    "RelationalAutoencoder",
]
__version__ = "0.3.0"
