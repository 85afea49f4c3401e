"""Threads for independent pieces of work, in place of BLAS's own.

BLAS shares out only its products, and small ones poorly. Whole pieces share out the
steps between the products too, and keep their arrays in one core's cache.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from threading import Lock
from typing import Any, TypeVar

from ._sklearn import get_threadpool_controller

_Piece = TypeVar("_Piece")
_Result = TypeVar("_Result")

# More threads mostly wait for the interpreter, and each holds a piece's memory.
_MOST_THREADS = 16
# BLAS's limit belongs to the process, so one caller at a time may lower and restore it.
_IN_USE = Lock()


@contextmanager
def in_threads(
    function: Callable[[_Piece], _Result],
    pieces: Sequence[_Piece],
    *,
    enabled: bool = True,
) -> Iterator[Iterator[_Result]]:
    """Apply `function` to the pieces, on as many threads as BLAS may use.

    The results come in order, so nothing depends on that number. The calling thread
    does the work itself if there is one piece, or if another caller has the threads.
    """
    with _borrowed_from_blas(enabled and len(pieces) > 1) as pool:
        if pool is None:
            yield map(function, pieces)
            return
        futures: deque[Future[_Result]] = deque()

        def results() -> Iterator[_Result]:
            for piece in pieces:
                # NumPy's error settings live in the context, which threads lack.
                futures.append(pool.submit(copy_context().run, function, piece))
                if len(futures) > 2 * _MOST_THREADS:  # Unread results take memory.
                    yield futures.popleft().result()
            while futures:
                yield futures.popleft().result()

        try:
            yield results()
        finally:
            for future in futures:
                future.cancel()


@contextmanager
def _borrowed_from_blas(wanted: bool) -> Iterator[ThreadPoolExecutor | None]:
    if not wanted or not _IN_USE.acquire(blocking=False):
        yield None
        return
    try:
        allowed = min((lib.num_threads for lib in _blas().lib_controllers), default=1)
        if allowed < 2:
            yield None
            return
        with _blas().limit(limits=1):
            yield _pool(min(allowed, _MOST_THREADS), os.getpid())
    finally:
        _IN_USE.release()


@cache
def _blas() -> Any:
    return get_threadpool_controller().select(user_api="blas")


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool for each process, since a forked child inherits no threads."""

    def start() -> None:  # Where BLAS runs on OpenMP, each thread has its own limit.
        _blas().limit(limits=1)

    return ThreadPoolExecutor(n_threads, "skgated", start)
