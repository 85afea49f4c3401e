"""An encoder of patch pairs that learns nothing: how much each pixel changed."""

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skgated.preprocessing import ContrastNormalizer


def frame_difference() -> Pipeline:
    """Return the signed and the absolute change, after contrast normalisation."""
    return make_pipeline(ContrastNormalizer(), FunctionTransformer(_changes))


def _changes(pairs: np.ndarray) -> np.ndarray:
    before, after = np.hsplit(pairs, 2)
    return np.hstack([after - before, np.abs(after - before)])
