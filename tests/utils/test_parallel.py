import multiprocessing
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from skgated import GatedSoftmaxClassifier
from skgated._estimators import prediction
from skgated._utils import arrays, parallel
from skgated._utils.parallel import in_threads, map_in_threads


def blas_threads(_=None):
    return {i["num_threads"] for i in threadpool_info() if i["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def two_threads():
    with threadpool_limits(2):
        if blas_threads() != {2}:
            pytest.skip("This BLAS has no thread limit to read.")
        yield
        assert blas_threads() == {2}


def run(function, n_pieces, **options):
    with in_threads(function, range(n_pieces), **options) as results:
        return list(results)


def test_results_come_in_order():
    assert run(lambda i: i * i, 100) == [i * i for i in range(100)]


@pytest.mark.parametrize("limit", [2, 3])
def test_it_uses_as_many_threads_as_blas_may_and_no_more(limit):
    together = threading.Barrier(limit, timeout=60)

    def meet(_):
        together.wait()
        return threading.get_ident(), *blas_threads()

    with threadpool_limits(limit):
        threads, limits = zip(*run(meet, 4 * limit), strict=True)
    assert (len(set(threads)), set(limits)) == (limit, {1})


@pytest.mark.parametrize(
    ("limit", "n_pieces", "enabled"), [(1, 5, True), (2, 1, True), (2, 5, False)]
)
def test_otherwise_the_caller_works_and_blas_is_left_alone(limit, n_pieces, enabled):
    with threadpool_limits(limit):
        seen = run(
            lambda _: (threading.get_ident(), *blas_threads()),
            n_pieces,
            enabled=enabled,
        )
    assert set(seen) == {(threading.get_ident(), limit)}


def test_an_error_arrives_and_stops_the_work():
    begun = []
    with pytest.raises(ZeroDivisionError):
        run(lambda i: (begun.append(i), 1 / i), 1000)
    assert len(begun) < 100


def test_numpys_error_settings_reach_the_threads():
    with np.errstate(over="ignore"):
        assert run(lambda _: np.exp(np.float32(1000)), 2) == [np.inf] * 2


def test_nested_and_simultaneous_callers_finish():
    def nested(_):
        return run(lambda i: sum(run(int, i)), 4)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(nested, range(40))) == [[0, 0, 1, 3]] * 40


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="needs fork"
)
def test_a_forked_child_gets_threads_of_its_own():
    run(int, 8)
    context = multiprocessing.get_context("fork")
    child = context.Process(target=run, args=(int, 8), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_work_goes_on_when_python_has_closed_the_pools(monkeypatch):
    with ThreadPoolExecutor() as closed:
        monkeypatch.setattr(parallel, "_pool", lambda *_: closed)
    assert run(int, 3) == [0, 1, 2]


def test_an_overlapping_patch_encoder_does_not_keep_the_lowered_limit():
    begun, may_end = threading.Event(), threading.Event()

    def encode(_):
        begun.set()
        may_end.wait(60)

    other = threading.Thread(target=map_in_threads, args=(encode, [0, 1], 2))
    with in_threads(int, range(2)):
        other.start()
        begun.wait(60)
    may_end.set()
    other.join()
    assert blas_threads() == {2}


def test_a_larger_model_predicts_larger_pieces_up_to_a_limit(table, monkeypatch):
    model = GatedSoftmaxClassifier(6, max_iter=1, pretrain_steps=0, random_state=0)
    fitted, X = model.fit(*table)._prepare(table[0])

    def most_rows():
        return fitted.map_rows(lambda weights, x: np.full(len(x), len(x)), X).max()

    monkeypatch.setattr(arrays, "CHUNK_SIZE", 1)
    assert most_rows() > 3
    monkeypatch.setattr(prediction, "_MAX_THREAD_BUDGET", 3 * fitted.model.row_size)
    assert most_rows() == 3


def test_threads_change_neither_model_nor_output(estimator, table, output, monkeypatch):
    monkeypatch.setattr(arrays, "CHUNK_SIZE", 100)
    monkeypatch.setattr(arrays, "_BUDGET_PER_WEIGHT", 0)
    estimator.set_params(corruption="mask")
    with threadpool_limits(1):
        expected = output(clone(estimator).fit(*table), table[0])
    assert_array_equal(output(estimator.fit(*table), table[0]), expected)


@pytest.mark.parametrize(
    ("limit", "variable", "expected"), [(8, "", 4), (3, "", 3), (8, "1", 1)]
)
def test_a_blas_that_cannot_be_seen_still_leaves_threads(
    limit, variable, expected, monkeypatch
):
    libraries = ThreadpoolController()
    if not libraries.select(user_api="openmp").info():
        pytest.skip("This scikit-learn was built without OpenMP.")
    visible = libraries.select(user_api="openmp")
    monkeypatch.setattr(
        parallel, "_libraries", lambda api: visible.select(user_api=api)
    )
    monkeypatch.setattr(parallel, "cpu_count", lambda only_physical_cores: 4)
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", variable)
    with threadpool_limits(limit), parallel.single_threaded_blas() as n_threads:
        assert n_threads == expected


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_interrupted_work_finishes_before_a_fork(monkeypatch):
    def interrupt(future):
        raise KeyboardInterrupt

    finished = []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Future, "result", interrupt)
        parallel.run_to_completion(lambda: finished.append(time.sleep(0.2)))
    child = multiprocessing.get_context("fork").Process(target=finished.pop)
    child.start()
    child.join(60)
    assert child.exitcode == 0
