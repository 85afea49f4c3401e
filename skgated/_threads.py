"""Threads for independent pieces of work, in place of BLAS's own.

BLAS shares out only its products, and small ones poorly. Whole pieces share out the
steps between the products too, and keep their arrays in one core's cache.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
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
    wanted = enabled and len(pieces) > 1
    with borrowed_from_blas() if wanted else nullcontext(1) as n_threads:
        if n_threads == 1:
            yield map(function, pieces)
            return
        pool = _pool(min(n_threads, _MOST_THREADS), os.getpid())
        futures: deque[Future[_Result]] = deque()

        def work(piece: _Piece) -> _Result:
            _blas().limit(limits=1)  # On OpenMP, each thread has a limit of its own.
            return function(piece)

        def oldest() -> _Result:
            result = futures[0].result()
            futures.popleft()
            return result

        def results() -> Iterator[_Result]:
            for piece in pieces:
                futures.append(_submit(pool, work, piece))
                if len(futures) > 2 * _MOST_THREADS:  # Unread results take memory.
                    yield oldest()
            while futures:
                yield oldest()

        try:
            yield results()
        finally:
            wait([future for future in futures if not future.cancel()])


@contextmanager
def borrowed_from_blas() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had; 1 if they are taken."""
    if not _IN_USE.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = min((lib.num_threads for lib in _blas().lib_controllers), default=1)
        with _blas().limit(limits=1):
            yield allowed
    finally:
        _IN_USE.release()


def _submit(
    pool: ThreadPoolExecutor, function: Callable[[_Piece], _Result], piece: _Piece
) -> Future[_Result]:
    try:  # NumPy's error settings live in the context, which a thread does not inherit.
        return pool.submit(copy_context().run, function, piece)
    except RuntimeError:  # Pools close when the main thread ends, though others go on.
        done: Future[_Result] = Future()
        done.set_result(function(piece))
        return done


@cache
def _blas() -> Any:
    return get_threadpool_controller().select(user_api="blas")


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(n_threads, "skgated")
