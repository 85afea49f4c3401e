"""Training one model on data that stays on the workers of a Dask cluster."""

from copy import copy
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from ._data.dataset import Rows
from ._estimators.base import GatedEstimator
from ._training.dask import Shards, deal, join
from ._utils.optional import import_extra
from ._utils.persistence import fit_method
from ._utils.sklearn_compat import with_callbacks

__all__ = ["fit"]

_Estimator = TypeVar("_Estimator", bound=GatedEstimator)


def fit(
    estimator: _Estimator,
    X: Any,
    y: Any = None,
    client: Any = None,
    *,
    sample_weight: Any = None,
) -> _Estimator:
    """Fit a gated classifier or autoencoder on Dask arrays.

    The rows are dealt out evenly to the workers, so their order does not matter.
    Full-batch solvers add up the workers' exact gradients. Under a minibatch solver
    each worker takes up to 64 steps on its own rows, and the weights are averaged.

    Parameters
    ----------
    estimator : skgated classifier or autoencoder
        The model, with ``device=None``. It is fitted in place.
    X : dask array of shape (n_samples, n_features)
        The rows, or for the convolutional classifier a stack of images.
    y : dask array or array-like of shape (n_samples,), default=None
        A classifier's labels.
    client : distributed.Client, default=None
        The cluster. None is the current client.
    sample_weight : dask array or array-like of shape (n_samples,), default=None
        The rows' weights.

    Returns
    -------
    estimator : object
        An ordinary fitted estimator, which needs neither Dask nor the cluster.
    """
    purpose = "skgated.distributed"
    da = import_extra("dask.array", extra="dask", purpose=purpose)
    distributed = import_extra("distributed", extra="dask", purpose=purpose)
    if not isinstance(estimator, GatedEstimator):
        raise TypeError(
            "distributed.fit trains skgated's classifiers and autoencoders, not a "
            f"{type(estimator).__name__}. Apply any earlier steps to the Dask array."
        )
    if estimator.device is not None:
        raise ValueError("Workers compute with NumPy: set device=None.")
    if not isinstance(X, da.Array) or X.ndim < 2:
        raise TypeError(
            "X must be a Dask array with a row for each sample. Convert it with "
            "dask.array.from_array or to_dask_array, or call the estimator's own fit."
        )
    if is_classifier(estimator) and y is None:
        raise ValueError(f"{type(estimator).__name__} needs labels: pass y.")
    try:
        client = client or distributed.default_client()
    except ValueError as error:
        raise ValueError(
            "No Dask client is running. Start a distributed.Client, or pass one."
        ) from error

    with client.as_current():
        X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        if not is_classifier(estimator):
            estimator._check_ignored_y(X, y)
        y = _beside(X, y if is_classifier(estimator) else 0, "y", da)
        weight = 1.0 if sample_weight is None else sample_weight
        weight = _beside(X, weight, "sample_weight", da)
    _fit(estimator, client, X, y, weight)
    return estimator


def _beside(X: Any, column: Any, name: str, da: Any) -> Any:
    """Return a value for each row, in the chunks of X."""
    if np.isscalar(column):
        return da.full(X.shape[0], column, chunks=X.chunks[:1])
    if not isinstance(column, da.Array):
        column = da.from_array(np.asarray(column), chunks=-1)
    column = column.compute_chunk_sizes() if np.isnan(column.shape).any() else column
    if column.shape != X.shape[:1]:
        raise ValueError(
            f"{name} must have one value for each of the {X.shape[0]} rows of X, but "
            f"its shape is {column.shape}."
        )
    return column.rechunk(X.chunks[:1])


@fit_method
@with_callbacks
def _fit(estimator: Any, client: Any, X: Any, y: Any, weight: Any) -> None:
    parts = [client.compute(list(a.to_delayed().ravel())) for a in (X, y, weight)]
    sizes = X.chunks[0]
    blocks = [
        block for block, n in zip(zip(*parts, strict=True), sizes, strict=True) if n
    ]
    if not blocks:
        raise ValueError("X has no rows.")

    def gather(function: Any) -> list[Any]:
        return client.gather([client.submit(function, *b, pure=False) for b in blocks])

    resume = estimator.warm_start and estimator._is_fitted()
    first_row = client.submit(lambda X: X[:1], blocks[0][0], pure=False).result()
    estimator._validate(first_row, reset=not resume)
    labels, totals = map(np.concatenate, zip(*gather(_tally), strict=True))
    by_class = estimator._prepare_labels(labels, totals, resume=resume)

    reader = copy(estimator).set_callbacks()

    def read(X: Any, y: Any, weight: Any) -> Rows:
        return reader._chunk_rows(X, y, weight, by_class)

    chunks = [client.submit(read, *block, pure=False) for block in blocks]
    estimator._train(Shards.of(client, _deal_out(client, chunks)), resume=resume)


def _tally(X: Any, y: Any, weight: Any) -> tuple[Any, Any]:
    """Return the labels of a chunk, and the total weight of each."""
    labels, inverse = np.unique(y, return_inverse=True)
    return labels, np.bincount(inverse, weight)


def _deal_out(client: Any, chunks: list[Any]) -> list[Any]:
    """Give each worker an even share of every class in every chunk."""
    workers = list(client.nthreads())
    if not workers:
        raise ValueError("The Dask cluster has no workers. Scale it up first.")
    shards = []
    for hand, worker in enumerate(workers):
        cards = [
            client.submit(deal, chunk, hand, len(workers), first, pure=False)
            for first, chunk in enumerate(chunks)
        ]
        placing = {"workers": [worker], "allow_other_workers": True}
        shards.append(client.submit(join, cards, pure=False, **placing))
    return shards
