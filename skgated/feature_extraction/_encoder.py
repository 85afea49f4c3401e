"""Fitting the user's encoder on patches, and running it in bounded memory."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import clone, config_context

from skgated._estimators.base import BaseGatedEstimator
from skgated._utils.pipelines import flatten

# Patches and codes of a chunk take 16 MB in float32. The limit on rows allows for
# encoders that are much wider inside than at either end.
CHUNK_VALUES = 2**22
CHUNK_ROWS = 2**13

MAX_SEED = np.iinfo(np.int32).max


def fit_encoder(
    encoder: Any,
    patches: np.ndarray,
    random_state: np.random.RandomState,
    verbose: int = 0,
) -> tuple[Any, int]:
    """Return a clone fitted on `patches`, and the number of features that it gives.

    A `FrozenEstimator` is its own clone, shows no seed and ignores `fit`. The gated
    models among the clone's steps are `verbose` while they train.
    """
    encoder = clone(encoder)
    for name, value in sorted(encoder.get_params().items()):
        if name.rpartition("__")[2] == "random_state" and value is None:
            encoder.set_params(**{name: random_state.randint(MAX_SEED)})
    probe = patches[:1].copy()  # an encoder may overwrite its input

    def set_verbose(positions: list[int], level: int) -> None:
        steps = flatten(encoder, unwrap=False)  # A caching pipeline replaces its steps.
        for position in positions:
            steps[position].verbose = level

    quiet = [
        position
        for position, step in enumerate(flatten(encoder, unwrap=False))
        if verbose and isinstance(step, BaseGatedEstimator) and not step.verbose
    ]
    set_verbose(quiet, verbose)
    try:
        with config_context(transform_output="default"):
            encoder.fit(patches, None)
        set_verbose(quiet, 0)
        return encoder, encode(encoder, probe).shape[1]
    except ValueError as error:
        error.add_note(
            f"The encoder was given patches as an array of shape {patches.shape}, "
            "which follows from max_patches, patch_size and the data."
        )
        raise


def least_width(encoder: Any) -> int:
    """Return how many features an encoder is sure to give, without fitting it."""
    last = [None, *flatten(encoder)][-1]
    if isinstance(last, BaseGatedEstimator):
        names = ["n_hidden", "n_mean"]
    elif type(last).__module__.startswith("sklearn."):
        names = ["n_components", "n_clusters"]
    else:
        names = []
    sizes = [getattr(last, name, None) for name in names]
    return max(1, sum(int(size) for size in sizes if isinstance(size, Integral)))


def encode(encoder: Any, patches: np.ndarray) -> np.ndarray:
    """Return the codes of `patches` as a dense array of the same type."""
    with config_context(transform_output="default"):
        codes = encoder.transform(patches)
    codes = np.asarray(codes.toarray() if issparse(codes) else codes, patches.dtype)
    if codes.ndim != 2 or len(codes) != len(patches):
        raise ValueError(
            "The encoder must return one row of features a patch, but for "
            f"{len(patches)} patches it returned an array of shape {codes.shape}."
        )
    return codes


def chunk_rows(n_inputs: int, n_outputs: int) -> int:
    """Return how many patches to hand at once to an encoder of these widths."""
    return max(1, min(CHUNK_ROWS, CHUNK_VALUES // (n_inputs + n_outputs)))
