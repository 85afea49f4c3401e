"""Past memory, and past one process. The timings need a quiet machine."""

import pickle
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from skgated import GatedSoftmaxClassifier, distributed
from skgated._recipes.classifier import auto_updates
from skgated._training.dask import LOCAL_STEPS

from . import problems
from .report import run_parts, table, timed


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
    row = table(
        "memory-map",
        "rows",
        "file MB",
        "fit s",
        "fit MB",
        "predict s",
        "predict MB",
        "error %",
    )
    with tempfile.TemporaryDirectory() as place:
        for n_rows in 100_000, 1_000_000:
            index, path = np.arange(n_rows) % len(X), Path(place, f"{n_rows}.npy")
            np.save(path, X[index])
            rows = np.load(path, mmap_mode="r")
            figures = *_traced(model.fit, rows, y[index]), *_traced(model.predict, rows)
            error = 100 * (1 - model.score(X_test, y_test))
            row(f"{n_rows:,}", rows.nbytes // 10**6, *figures, f"{error:.1f}")


def classes(folder: Path) -> None:
    """Measure the memory of a step by the classes, and a default fit of 100."""
    rng = np.random.default_rng(0)
    X, row = rng.normal(size=(128, 32)), table("classes-memory", "classes", "MB a step")
    GatedSoftmaxClassifier(32).partial_fit(X, np.arange(128) % 50, np.arange(50))
    for n in 100, 1000, 10_000:
        step = GatedSoftmaxClassifier(32, batch_size=128).partial_fit
        row(f"{n:,}", _traced(step, X, rng.integers(n, size=128), np.arange(n))[1])
    X, y = make_classification(
        25_000, 40, n_informative=20, n_classes=100, class_sep=1.5, random_state=0
    )
    row = table("classes-fit", "100 classes", "seconds", "test error %")
    for model in GatedSoftmaxClassifier(random_state=0), MLPClassifier(random_state=0):
        seconds = timed(model.fit, X[:20_000], y[:20_000])[1]
        error = 100 * (1 - model.score(X[20_000:], y[20_000:]))
        row(type(model).__name__, f"{seconds:.0f}", f"{error:.1f}")


def text(folder: Path) -> None:
    """Fit the same generated documents, hashed to more and more columns."""
    rng = np.random.default_rng(0)
    topics = rng.lognormal(0, 0.7, (10, 50_000)) / np.arange(10, 50_010)
    y, words = np.arange(25_000) % 10, np.empty((25_000, 40), int)
    for c, topic in enumerate(topics):
        words[y == c] = rng.choice(50_000, (2500, 40), p=topic / topic.sum())
    documents = [" ".join(f"w{word}" for word in line) for line in words]
    columns = "seconds", "peak MB", "weights MB", "error %"
    rivals = "LogisticRegression's seconds", "its error %"
    row, model = table("text", "columns", *columns, *rivals), GatedSoftmaxClassifier()
    for n_columns in 10_000, 100_000, 2**20:
        X = HashingVectorizer(n_features=n_columns).transform(documents)
        training, test = (X[:20_000], y[:20_000]), (X[20_000:], y[20_000:])
        peak = _traced(model.set_params(random_state=0).fit, *training)[1]
        (seconds, error), rival = (
            (f"{timed(m.fit, *training)[1]:.1f}", f"{100 - 100 * m.score(*test):.1f}")
            for m in (model, LogisticRegression())
        )
        weights = model.filters_.nbytes // 10**6
        row(f"{n_columns:,}", seconds, peak, weights, error, *rival)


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

    row = table("dask", "fit", "seconds", "speed-up", "test error %")
    for name, (fitted, seconds) in fits.items():
        error = 100 * (1 - fitted.score(X_test, y_test))
        row(name, f"{seconds:.1f}", f"{fits['local'][1] / seconds:.2f}", f"{error:.2f}")
    n_updates = model.n_iter_ * len(X) / 128 + auto_updates(len(X)) // 4
    work = LOCAL_STEPS * fits["local"][1] / n_updates
    row = table(
        "dask-traffic",
        "MB a worker and round",
        "transfer seconds",
        "a round's work, s",
        "break-even workers",
        n_keys=0,
    )
    megabytes = 2 * len(pickle.dumps(state)) / 1e6
    row(f"{megabytes:.1f}", f"{traffic:.3f}", f"{work:.2f}", round(work / traffic))


if __name__ == "__main__":
    run_parts(__doc__, memmap, classes, text, cluster)
