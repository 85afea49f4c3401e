"""Training one model on data that stays on the workers of a Dask cluster."""

from typing import Any, TypeVar

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.utils import get_tags

from ._estimators.base import BaseGatedEstimator
from ._utils.optional import import_extra

__all__ = ["fit"]

_Estimator = TypeVar("_Estimator", bound=BaseGatedEstimator)


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any = None,
    client: Any = None,
    *,
    sample_weight: Any = None,
) -> _Estimator:
    """Fit a gated model on a Dask array or data frame.

    The rows are divided evenly among the workers, so their order does not matter.
    Full-batch solvers add up the workers' exact gradients. Under a minibatch solver
    each worker takes up to 64 steps on its own rows, and the weights are averaged.

    Parameters
    ----------
    estimator : skgated classifier, regressor or autoencoder
        The model, with ``device=None``. It is fitted in place.
    X : dask array or data frame of shape (n_samples, n_features)
        The rows, or for the convolutional classifier a stack of images.
    y : dask array, series or array-like of shape (n_samples,), default=None
        A classifier's labels, or a regressor's targets.
    client : distributed.Client, default=None
        The cluster. None is the current client.
    sample_weight : dask array or array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    estimator : object
        An ordinary fitted estimator, which needs neither Dask nor the cluster.

    Notes
    -----
    A full-batch solver gives the result of a local fit, unless there is pre-training,
    corruption or another random draw. A minibatch solver's result depends on the number
    of workers. They share out the updates of an epoch and `pretrain_steps`.

    Beside your chunks, the cluster holds a second copy of the rows for the whole fit,
    and briefly a third. After the rows are divided, only weights, gradients, the
    optimiser's state, counts of categories and small samples are sent. If a worker is
    lost, Dask computes its share again. Workers that join later get no share, so start
    them all first.

    There is no `X_val`: `early_stopping` holds out rows on each worker.

    On Linux, Dask's default allocator setting slows training. Before the workers start,
    set ``MALLOC_TRIM_THRESHOLD_`` and ``MALLOC_MMAP_THRESHOLD_`` to ``2**25`` under
    ``distributed.nanny.pre-spawn-environ`` in Dask's configuration.
    """
    purpose = "skgated.distributed"
    da = import_extra("dask.array", extra="dask", purpose=purpose)
    distributed = import_extra("distributed", extra="dask", purpose=purpose)
    if not isinstance(estimator, BaseGatedEstimator):
        raise TypeError(
            "distributed.fit trains skgated's single models, not a "
            f"{type(estimator).__name__}. Apply any earlier steps to the Dask array."
        )
    if estimator.device is not None:
        raise ValueError("Workers compute with NumPy: set device=None.")
    is_frame = is_dask_dataframe(X)
    if not (is_frame or (isinstance(X, da.Array) and X.ndim >= 2)):
        raise TypeError(
            "X must be a Dask array or data frame with a row for each sample. Convert "
            "it with dask.array.from_array, or call the estimator's own fit."
        )
    needs_y = get_tags(estimator).target_tags.required
    if needs_y and y is None:
        raise ValueError(f"{type(estimator).__name__} needs labels: pass y.")
    try:
        client = client or distributed.default_client()
    except ValueError as error:
        raise ValueError(
            "No Dask client is running. Start a distributed.Client, or pass one."
        ) from error

    with client.as_current():
        if is_frame:
            sizes = tuple(X.map_partitions(len).compute().tolist())
        else:
            X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
            X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
            sizes = X.chunks[0]
        y = _align(sizes, y, "y", da) if needs_y else y
        weight = 1.0 if sample_weight is None else sample_weight
        weight = _align(sizes, weight, "sample_weight", da)
    return estimator._fit(X, y, weight, client=client)


def _align(sizes: tuple[int, ...], column: Any, name: str, da: Any) -> Any:
    """Return a value for each row, in chunks of these sizes."""
    if np.isscalar(column):
        return da.full(sum(sizes), column, chunks=(sizes,))
    if hasattr(column, "to_dask_array"):
        # A nullable or a categorical type would become an array of objects.
        dtype = getattr(column.dtype, "categories", column).dtype
        dtype = getattr(dtype, "numpy_dtype", dtype)
        if dtype.kind in "biuf" and dtype != column.dtype:
            if column.isna().any().compute():
                raise ValueError(f"{name} has a missing value. Drop those rows.")
            column = column.astype(dtype)
        column = column.to_dask_array(lengths=True)
    if not isinstance(column, da.Array):
        column = da.from_array(np.asarray(column), chunks=-1)
    column = column.compute_chunk_sizes() if np.isnan(column.shape).any() else column
    if column.shape != (sum(sizes),):
        raise ValueError(
            f"{name} must have one value for each of the {sum(sizes)} rows of X, but "
            f"its shape is {column.shape}."
        )
    return column.rechunk((sizes,))
