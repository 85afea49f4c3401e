"""Gated softmax classifiers and gated autoencoders for scikit-learn."""

from ._classifier import GatedSoftmaxClassifier
from ._convolutional import ConvolutionalGatedSoftmaxClassifier
from ._mean_covariance import MeanCovarianceAutoencoder
from ._relational import RelationalAutoencoder

__all__ = [
    "ConvolutionalGatedSoftmaxClassifier",
    "GatedSoftmaxClassifier",
    "MeanCovarianceAutoencoder",
    "RelationalAutoencoder",
]
__version__ = "0.1.0"
