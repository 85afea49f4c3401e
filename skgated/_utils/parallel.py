"""Threads for independent chunks of work, in place of BLAS's own.

BLAS parallelises only its matrix products, and small ones poorly. Giving each thread a
chunk of rows also covers the steps between products, and keeps arrays in its cache.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from threading import Lock, current_thread, main_thread
from typing import Any, TypeVar

from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# More threads mostly wait for the interpreter, and each holds a chunk in memory.
_MAX_THREADS = 16
# Eight jobs, each with a few copies of a chunk of patches, stay under 1 GB.
_MAX_JOBS = 8
# BLAS's limit belongs to the process, so one caller at a time may lower and restore it.
_BLAS_LIMIT_LOCK = Lock()
# The running tasks of `run_to_completion`. A fork waits for them, or the child would
# inherit locks that they hold.
_UNFINISHED: set[Future] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: wait(_UNFINISHED.copy()))


@contextmanager
def in_threads(
    function: Callable[[_Task], _Result],
    tasks: Sequence[_Task],
    *,
    enabled: bool = True,
) -> Iterator[Iterator[_Result]]:
    """Apply `function` to the tasks, on as many threads as BLAS may use.

    The results come in order, so nothing depends on that number. The calling thread
    does the work itself if there is one task, or if another caller has the threads.
    """
    wanted = enabled and len(tasks) > 1
    with single_threaded_blas() if wanted else nullcontext(1) as n_threads:
        if n_threads == 1:
            yield map(function, tasks)
            return
        pool = _pool(min(n_threads, _MAX_THREADS), os.getpid())
        futures: deque[Future[_Result]] = deque()

        def work(task: _Task) -> _Result:
            # Under OpenMP, each thread has a limit of its own.
            _libraries("blas").limit(limits=1)
            return function(task)

        def oldest() -> _Result:
            result = futures[0].result()
            futures.popleft()
            return result

        def results() -> Iterator[_Result]:
            for task in tasks:
                futures.append(_submit(pool, work, task))
                if len(futures) > 2 * _MAX_THREADS:  # Unread results take memory.
                    yield oldest()
            while futures:
                yield oldest()

        try:
            yield results()
        finally:
            wait([future for future in futures if not future.cancel()])


def map_in_threads(
    function: Callable[[_Task], _Result], tasks: Sequence[_Task], n_jobs: int | None
) -> list[_Result]:
    """Apply `function` to the tasks with joblib, for an estimator that has `n_jobs`."""
    n_threads = min(effective_n_jobs(n_jobs), len(tasks), _MAX_JOBS)
    if n_threads == 1:
        return [function(task) for task in tasks]
    with single_threaded_blas():
        parallel = Parallel(n_threads, require="sharedmem")
        return parallel(delayed(function)(task) for task in tasks)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Limit BLAS to one thread. Yield its former limit, or 1 if it is in use."""
    if not _BLAS_LIMIT_LOCK.acquire(blocking=False):
        yield 1
        return
    try:
        allowed = _thread_limit()
        with _libraries("blas").limit(limits=1):
            yield allowed
    finally:
        _BLAS_LIMIT_LOCK.release()


def run_to_completion(function: Callable[..., _Result], *args: Any) -> _Result:
    """Return ``function(*args)``, computed where no signal handler can interrupt it.

    Python runs signal handlers in the main thread alone, so the work goes to another.
    Ctrl-C still reaches the caller at once, while the work finishes in the background.
    """
    if current_thread() is not main_thread():
        return function(*args)
    pool = ThreadPoolExecutor(1, "skgated-setup")
    try:
        future = _submit(pool, function, *args)
        _UNFINISHED.add(future)
        future.add_done_callback(_UNFINISHED.discard)
        return future.result()
    finally:
        pool.shutdown(wait=False)


def _submit(
    pool: ThreadPoolExecutor, function: Callable[..., _Result], *args: Any
) -> Future[_Result]:
    """Run a function in a pool, with the caller's context variables."""
    try:  # NumPy's error settings live in the context, which a thread does not inherit.
        return pool.submit(copy_context().run, function, *args)
    except RuntimeError:  # Pools shut down with the main thread, so run it here.
        done: Future[_Result] = Future()
        done.set_result(function(*args))
        return done


def _thread_limit() -> int:
    """Return how many threads the user allows for numerical work."""
    if limits := [library["num_threads"] for library in _libraries("blas").info()]:
        return min(limits)
    # threadpoolctl cannot see Apple's Accelerate. It does see the OpenMP runtime that
    # scikit-learn ships, which follows threadpool_limits and joblib's limits too.
    limits = [cpu_count(only_physical_cores=True)]
    limits += [library["num_threads"] for library in _libraries("openmp").info()]
    if (requested := os.environ.get("VECLIB_MAXIMUM_THREADS", "")).isdecimal():
        limits.append(int(requested))
    return max(1, min(limits))


@cache
def _libraries(user_api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=user_api)


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool for each process, since a forked child inherits no threads."""
    return ThreadPoolExecutor(n_threads, "skgated")
