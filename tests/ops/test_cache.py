import importlib.util
import sys

import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated._ops import jit

SOURCE = """
from skgated._ops.jit import kernel

@kernel
def double(values):
    for i in range(values.size):
        values[i] *= 2
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that imports a kernel anew, as a later process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    path = tmp_path / "doubling.py"
    path.write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location(path.stem, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, path.stem, module)
        spec.loader.exec_module(module)
        return module.double

    return load


def check(double, dtype):
    values = np.array([1, 3], dtype)
    double(values)
    assert_array_equal(values, [2, 6])


@pytest.mark.parametrize("other", [np.uint8, np.int32])  # Of another size, or the same.
def test_a_kernel_filed_under_other_types_is_replaced(load, tmp_path, other):
    double = load()
    check(double, np.float32)
    check(double, other)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())  # What two processes' race leaves behind.

    check(load(), np.float32)

    mended = load()
    check(mended, np.float32)
    check(mended, other)
    assert mended.stats.cache_hits.total() == 2


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_file_is_replaced(load, tmp_path, pattern, kept):
    check(load(), np.float32)
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])

    check(load(), np.float32)

    mended = load()
    check(mended, np.float32)
    assert mended.stats.cache_hits.total() == 1


def test_a_cache_that_cannot_be_saved_costs_nothing_else(load, monkeypatch):
    def disk_is_full(*paths):
        raise OSError("No space left on device")

    double = load()
    monkeypatch.setattr("os.replace", disk_is_full)
    check(double, np.float32)


def test_an_error_in_a_kernel_still_shows(load):
    with pytest.raises(numba.TypingError):
        load()("text")


def test_a_change_to_any_module_of_kernels_compiles_again(load, monkeypatch):
    check(load(), np.float32)
    monkeypatch.setattr(jit, "_fingerprint", lambda: 0)
    check(double := load(), np.float32)
    assert double.stats.cache_hits.total() == 0
