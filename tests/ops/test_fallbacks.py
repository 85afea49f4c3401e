"""The package in a fresh interpreter, without a kernel cache or Numba, or stopped."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import skgated

FIT_AND_PREDICT = """
import numpy as np
from skgated import GatedSoftmaxClassifier, _ops

y = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 3)) + 6 * y[:, None]
model = GatedSoftmaxClassifier(
    n_hidden=4,
    n_factors=None,
    pretrain_steps=0,
    corruption=None,
    solver="lbfgs",
    random_state=0,
)
assert (model.fit(X, y).predict(X) == y).all()
"""

NOISY_MINIBATCHES_RUN_PLAINLY = """
model.set_params(solver="adam", corruption="gaussian", pretrain_steps=2, max_iter=50)
assert (model.fit(X, y).predict(X) == y).all()
assert _ops._numpy_backend() is _ops.plain
"""

INTERRUPTED = """
import signal, sys, threading
from skgated import GatedSoftmaxClassifier

pending = [signal.SIGINT]
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(event, arguments):
    if pending and {moment}:
        signal.pthread_kill(threading.main_thread().ident, pending.pop())

sys.addaudithook(interrupt)
try:
    GatedSoftmaxClassifier(4, max_iter=10**4).fit([[0.0], [1.0]], [0, 1])
except KeyboardInterrupt:
    pass
else:
    raise AssertionError("The interrupt never came.")
"""

KERNELS_RAN = """
assert _ops._numpy_backend().__name__.endswith("compiled")
"""

KERNELS_RAN_UNCACHED = """
import numba
from skgated._ops import compiled

kernel = compiled._softplus_sum
assert _ops._numpy_backend() is compiled
assert kernel.signatures, "the kernel was never compiled"
assert kernel.stats.cache_path is None, kernel.stats.cache_path
try:
    numba.njit(cache=True)(kernel.py_func)
except RuntimeError as error:
    assert "cannot cache" in str(error), error
else:
    raise AssertionError("Numba found a folder to write to")
"""


def run(code, folder, **variables):
    """Run `code` in `folder`, which comes first on its import path."""
    variables["PYTHONPATH"] = str(Path(skgated.__file__).parents[1])
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=folder,
        env=inherited | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_fits_where_no_cache_can_be_written(tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    package = tmp_path / "skgated"
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(skgated.__file__).parent, package, ignore=caches)
    blocked = package / "_ops" / "__pycache__"
    blocked.touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    run(FIT_AND_PREDICT + KERNELS_RAN_UNCACHED, tmp_path, **folders)


def test_fits_where_numba_cannot_be_imported(tmp_path):
    (tmp_path / "numba.py").write_text(
        "raise ImportError('Numba needs an older NumPy')"
    )
    messages = run(FIT_AND_PREDICT + NOISY_MINIBATCHES_RUN_PLAINLY, tmp_path)
    assert messages.count("slower NumPy code") == 1
    assert "Numba needs an older NumPy" in messages


def test_fits_where_compiling_is_turned_off(tmp_path):
    code = FIT_AND_PREDICT + NOISY_MINIBATCHES_RUN_PLAINLY
    assert "NumPy code" not in run(code, tmp_path, NUMBA_DISABLE_JIT="1")


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize(
    "moment",
    [
        'event == "import" and arguments[0] == "numba.core.registry"',
        'event == "import" and arguments[0] == "numba.np.linalg"',
        'event == "open" and str(arguments[0]).endswith(".nbi")',
        'event == "open" and ".nbc" in str(arguments[0])',
    ],
    ids=["import", "late import", "cache index", "cached kernel"],
)
def test_ctrl_c_while_kernels_load_arrives_and_does_no_harm(moment, tmp_path):
    run(INTERRUPTED.format(moment=moment) + FIT_AND_PREDICT + KERNELS_RAN, tmp_path)
