"""Past memory, and past one process. The timings need a quiet machine."""

import pickle
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from skgated import GatedSoftmaxClassifier, distributed
from skgated._estimators.base_classifier import auto_updates
from skgated._training.dask import LOCAL_STEPS

from . import problems
from .report import header, row, run_parts, timed


def _mnist(folder: Path) -> tuple[np.ndarray, ...]:
    data = problems.load(folder, "mnist")
    X, X_test = (data[name].reshape(-1, 784) for name in ("X_train", "X_test"))
    return X, data["y_train"], X_test, data["y_test"]


def _traced(function: object, *args: object) -> tuple[str, int]:
    """Return the seconds of a call, and the most megabytes that it held at once."""
    tracemalloc.start()
    seconds = timed(function, *args)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.1f}", peak // 10**6


def memmap(folder: Path) -> None:
    """Make one epoch over a read-only file of bytes: MNIST, repeated."""
    X, y, X_test, y_test = _mnist(folder)
    model = GatedSoftmaxClassifier(50, pretrain_steps=0, max_iter=1, random_state=0)
    model.fit(X[:200], y[:200]).predict(X[:200])
    header("rows", "file MB", "fit s", "fit MB", "predict s", "predict MB", "error %")
    with tempfile.TemporaryDirectory() as place:
        for n_rows in 100_000, 1_000_000:
            index, path = np.arange(n_rows) % len(X), Path(place, f"{n_rows}.npy")
            np.save(path, X[index])
            rows = np.load(path, mmap_mode="r")
            figures = *_traced(model.fit, rows, y[index]), *_traced(model.predict, rows)
            error = 100 * (1 - model.score(X_test, y_test))
            row(f"{n_rows:,}", rows.nbytes // 10**6, *figures, f"{error:.1f}")


def classes(folder: Path) -> None:
    """Tell 1,000 Gaussian clusters apart."""
    rng = np.random.default_rng(0)
    y, centres = np.arange(25_000) % 1000, rng.normal(size=(1000, 50))
    X = (centres[y] + rng.normal(size=(25_000, 50))).astype(np.float32)
    model = GatedSoftmaxClassifier(16, n_factors=50, max_iter=4, random_state=0)
    header("classes", "fit s", "fit MB", "error %")
    figures = _traced(model.fit, X[:20_000], y[:20_000])
    row(1000, *figures, f"{100 * (1 - model.score(X[20_000:], y[20_000:])):.1f}")


def cluster(folder: Path) -> None:
    """Fit all of MNIST, sorted by class, here and on two workers: one thread each."""
    import dask
    import dask.array as da
    from distributed import Client

    X, y, X_test, y_test = _mnist(folder)
    X, y = X[np.argsort(y)], np.sort(y)
    model = GatedSoftmaxClassifier(random_state=0)
    settings = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    # Dask has glibc hand freed memory back at once, which slows every training step.
    malloc = dict.fromkeys(["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"], 2**25)
    for name, size in malloc.items():
        dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": size})
    with threadpool_limits(1), Client(n_workers=2, **settings) as client:
        chunks = client.persist(da.from_array(X, (7500, -1)).map_blocks(np.copy))
        short = clone(model).set_params(max_iter=1, pretrain_steps=1)
        distributed.fit(short, chunks[::100], y[::100], client)
        short.fit(X[::100], y[::100])
        fits = {
            "local": timed(clone(model).fit, X, y),
            "two workers": timed(distributed.fit, model, chunks, y, client),
        }
        # One round sends the weights and Adam's two moments out, and brings them back.
        state = [model._fitted_model().weights(np.float32) for _ in range(3)]
        start = time.perf_counter()
        for _ in range(20):
            trips = [
                client.submit(list, state, workers=w, pure=False)
                for w in client.nthreads()
            ]
            client.gather(trips)
        traffic = (time.perf_counter() - start) / 20 / 2

    header("fit", "seconds", "speed-up", "test error %")
    for name, (fitted, seconds) in fits.items():
        error = 100 * (1 - fitted.score(X_test, y_test))
        row(name, f"{seconds:.1f}", f"{fits['local'][1] / seconds:.2f}", f"{error:.2f}")
    n_updates = model.n_iter_ * len(X) / 128 + auto_updates(len(X)) // 4
    work = LOCAL_STEPS * fits["local"][1] / n_updates
    header(
        "MB a worker and round", "its seconds", "a round's work, s", "workers at par"
    )
    megabytes = 2 * len(pickle.dumps(state)) / 1e6
    row(f"{megabytes:.1f}", f"{traffic:.3f}", f"{work:.2f}", round(work / traffic))


if __name__ == "__main__":
    run_parts(__doc__, memmap, classes, cluster)
