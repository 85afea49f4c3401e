"""Features of whole images, signals and videos, from an encoder of small patches."""

from skgated.feature_extraction._bag_of_warps import BagOfWarps
from skgated.feature_extraction._patch_encoder import PatchEncoder

__all__ = ["BagOfWarps", "PatchEncoder"]
