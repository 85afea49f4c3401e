"""Gated softmax classifiers and gated autoencoders for scikit-learn."""

__version__ = "0.1.0"
