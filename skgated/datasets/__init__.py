"""Generators and loaders of data sets for gated models."""

from skgated.datasets._amat import load_amat
from skgated.datasets._cifar10 import fetch_cifar10
from skgated.datasets._convex import make_convex
from skgated.datasets._dots import make_shifted_dots
from skgated.datasets._larochelle2007 import fetch_larochelle2007
from skgated.datasets._patches import make_transformed_patches
from skgated.datasets._rectangles import make_rectangles, make_rectangles_images
from skgated.datasets._variations import make_digit_variations

__all__ = [
    "fetch_cifar10",
    "fetch_larochelle2007",
    "load_amat",
    "make_convex",
    "make_digit_variations",
    "make_rectangles",
    "make_rectangles_images",
    "make_shifted_dots",
    "make_transformed_patches",
]
