"""Generators and loaders of data sets for gated models."""

from skgated.datasets._dots import make_shifted_dots
from skgated.datasets._patches import make_transformed_patches

__all__ = ["make_shifted_dots", "make_transformed_patches"]
