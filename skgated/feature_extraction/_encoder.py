"""Fitting the user's encoder on patches, and running it in bounded memory."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import clone, config_context
from sklearn.utils.parallel import Parallel, delayed

from skgated._sklearn import get_threadpool_controller

# Patches and codes of a chunk take 16 MB in float32. The limit on rows allows for
# encoders that are much wider inside than at either end. Eight threads, each with a
# few temporaries of that size, stay well under 1 GB.
CHUNK_VALUES = 2**22
CHUNK_ROWS = 2**13
MAX_THREADS = 8

MAX_SEED = np.iinfo(np.int32).max

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def fit_encoder(
    encoder: Any, patches: np.ndarray, random_state: np.random.RandomState
) -> tuple[Any, int]:
    """Return a clone fitted on `patches`, and the number of features that it gives.

    A `FrozenEstimator` is its own clone, shows no seed and ignores `fit`.
    """
    encoder = clone(encoder)
    for name, value in sorted(encoder.get_params().items()):
        if name.rpartition("__")[2] == "random_state" and value is None:
            encoder.set_params(**{name: random_state.randint(MAX_SEED)})
    probe = patches[:1].copy()  # an encoder may overwrite its input
    try:
        with config_context(transform_output="default"):
            encoder.fit(patches, None)
        return encoder, encode(encoder, probe).shape[1]
    except ValueError as error:
        error.add_note(
            f"The encoder was given patches as an array of shape {patches.shape}, "
            "which follows from max_patches, patch_size and the data."
        )
        raise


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


def map_in_threads(
    function: Callable[[_Task], _Result], tasks: Sequence[_Task], n_jobs: int | None
) -> list[_Result]:
    """Apply `function` to each task, in threads that take the place of BLAS's own."""
    n_threads = min(effective_n_jobs(n_jobs), len(tasks), MAX_THREADS)
    if n_threads == 1:
        return [function(task) for task in tasks]
    with get_threadpool_controller().limit(limits=1, user_api="blas"):
        parallel = Parallel(n_threads, require="sharedmem")
        return parallel(delayed(function)(task) for task in tasks)
