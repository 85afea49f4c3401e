"""Gated softmax classifiers and gated autoencoders for scikit-learn."""

from ._classifier import GatedSoftmaxClassifier

__all__ = ["GatedSoftmaxClassifier"]
__version__ = "0.1.0"
