"""Fitting the user's encoder on patches, and running it in bounded memory."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import issparse
from sklearn import clone, config_context
from sklearn.pipeline import Pipeline
from sklearn.utils.parallel import Parallel, delayed

from skgated._utils.parallel import borrowed_from_blas
from skgated._utils.persistence import StoredEstimator

# Patches and codes of a chunk take 16 MB in float32. The limit on rows allows for
# encoders that are much wider inside than at either end. Eight threads, each with a
# few temporaries of that size, stay well under 1 GB.
CHUNK_VALUES = 2**22
CHUNK_ROWS = 2**13
MAX_THREADS = 8

MAX_SEED = np.iinfo(np.int32).max

# The parameter that fixes the width of some of scikit-learn's usual encoders.
_WIDTHS = {
    "BernoulliRBM": "n_components",
    "KMeans": "n_clusters",
    "MiniBatchKMeans": "n_clusters",
    "PCA": "n_components",
}

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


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
    quiet = [i for i, s in enumerate(_steps(encoder)) if _is_gated(s) and not s.verbose]
    if verbose:
        for i in quiet:
            _steps(encoder)[i].verbose = verbose
    try:
        with config_context(transform_output="default"):
            encoder.fit(patches, None)
        if verbose:
            for i in quiet:  # A pipeline that caches has replaced its steps.
                _steps(encoder)[i].verbose = 0
        return encoder, encode(encoder, probe).shape[1]
    except ValueError as error:
        error.add_note(
            f"The encoder was given patches as an array of shape {patches.shape}, "
            "which follows from max_patches, patch_size and the data."
        )
        raise


def least_width(encoder: Any) -> int:
    """Return how many features an encoder is sure to give, without fitting it."""
    last = [None, *_steps(encoder)][-1]
    if _is_gated(last):
        names = ["n_hidden", "n_mean"]
    elif type(last).__module__.startswith("sklearn."):
        names = [_WIDTHS.get(type(last).__name__, "")]
    else:
        names = []
    sizes = [getattr(last, name, None) for name in names]
    return max(1, sum(int(size) for size in sizes if isinstance(size, Integral)))


def _steps(encoder: Any) -> list[Any]:
    if isinstance(encoder, Pipeline):
        return [part for _, step in encoder.steps for part in _steps(step)]
    return [] if encoder is None or isinstance(encoder, str) else [encoder]


def _is_gated(step: Any) -> bool:
    return isinstance(step, StoredEstimator) and hasattr(step, "n_hidden")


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
    with borrowed_from_blas():
        parallel = Parallel(n_threads, require="sharedmem")
        return parallel(delayed(function)(task) for task in tasks)
