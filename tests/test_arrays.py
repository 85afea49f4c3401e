import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated._arrays import aligned_copy


@pytest.mark.parametrize("shape", [(1,), (3, 5), (2, 1, 33)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_aligned_copy_starts_a_cache_line(shape, dtype):
    original = np.random.default_rng(0).random(shape).T
    copy = aligned_copy(original, dtype)
    assert_array_equal(copy, original.astype(dtype), strict=True)
    assert copy.ctypes.data % 64 == 0
    assert copy.flags.c_contiguous
    assert not np.shares_memory(copy, original)
