"""Fitting the user's encoder on patches, and running it in bounded memory."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import clone, config_context

from skgated._estimators.base import BaseGatedEstimator
from skgated._utils.pipelines import pipeline_steps

# A chunk's patches and features take 16 MB in float32. The limit on rows allows for
# encoders whose intermediate arrays are much wider than their input and output.
CHUNK_VALUES = 2**22
CHUNK_ROWS = 2**13

MAX_SEED = np.iinfo(np.int32).max


def fit_on_patches(
    encoder: Any,
    patches: np.ndarray,
    random_state: np.random.RandomState,
    verbose: int = 0,
) -> tuple[Any, int]:
    """Return a clone fitted on `patches`, and its number of output features.

    A `FrozenEstimator` clones to itself, exposes no `random_state` and ignores `fit`.
    Gated models among the clone's steps use `verbose` during this fit only.
    """
    encoder = clone(encoder)
    for name, value in sorted(encoder.get_params().items()):
        if name.rpartition("__")[2] == "random_state" and value is None:
            encoder.set_params(**{name: random_state.randint(MAX_SEED)})
        if name.rpartition("__")[2] == "data_kind" and value == "auto":
            # Whitening removes the correlations by which pixels would be recognised.
            encoder.set_params(**{name: "pixels"})
    first_patch = patches[:1].copy()  # an encoder may overwrite its input

    def set_verbose(positions: list[int], level: int) -> None:
        # Look the steps up each time, since a caching pipeline replaces them in fit.
        steps = pipeline_steps(encoder, unwrap=False)
        for position in positions:
            steps[position].verbose = level

    quiet = [
        position
        for position, step in enumerate(pipeline_steps(encoder, unwrap=False))
        if verbose and isinstance(step, BaseGatedEstimator) and not step.verbose
    ]
    set_verbose(quiet, verbose)
    try:
        with config_context(transform_output="default"):
            encoder.fit(patches, None)
        set_verbose(quiet, 0)
        return encoder, encode(encoder, first_patch).shape[1]
    except ValueError as error:
        error.add_note(
            f"The encoder was given patches as an array of shape {patches.shape}, "
            "which follows from max_patches, patch_size and the data."
        )
        raise


def min_n_outputs(encoder: Any) -> int:
    """Return a lower bound on an encoder's number of outputs, without fitting it."""
    last = [None, *pipeline_steps(encoder)][-1]
    if isinstance(last, BaseGatedEstimator):
        names = ["n_hidden", "n_mean"]
    elif type(last).__module__.startswith("sklearn."):
        names = ["n_components", "n_clusters"]
    else:
        names = []
    sizes = [getattr(last, name, None) for name in names]
    return max(1, sum(int(size) for size in sizes if isinstance(size, Integral)))


def encode(encoder: Any, patches: np.ndarray) -> np.ndarray:
    """Return the encoded `patches` as a dense array of the same dtype."""
    with config_context(transform_output="default"):
        out = encoder.transform(patches)
    features = np.asarray(out.toarray() if issparse(out) else out, patches.dtype)
    if features.ndim != 2 or len(features) != len(patches):
        raise ValueError(
            "The encoder must return one row of features a patch, but for "
            f"{len(patches)} patches it returned an array of shape {features.shape}."
        )
    return features


def chunk_rows(n_inputs: int, n_outputs: int) -> int:
    """Return the number of patches per chunk for an encoder of this size."""
    return max(1, min(CHUNK_ROWS, CHUNK_VALUES // (n_inputs + n_outputs)))
