"""Preparation of pairs and patches for the autoencoders."""

from skgated.preprocessing._contrast import ContrastNormalizer
from skgated.preprocessing._pairs import PairTransformer, make_pairs
from skgated.preprocessing._whitening import Whitener

__all__ = ["ContrastNormalizer", "PairTransformer", "Whitener", "make_pairs"]
