"""Generators and loaders of data sets for gated models."""

from skgated.datasets._cifar10 import fetch_cifar10
from skgated.datasets._dots import make_shifted_dots
from skgated.datasets._patches import make_transformed_patches

__all__ = ["fetch_cifar10", "make_shifted_dots", "make_transformed_patches"]
