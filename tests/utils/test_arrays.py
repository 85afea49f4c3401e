import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skgated._utils.arrays import aligned_copy, even_chunks


@pytest.mark.parametrize("shape", [(1,), (3, 5), (2, 1, 33)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_aligned_copy_starts_a_cache_line(shape, dtype):
    original = np.random.default_rng(0).random(shape).T
    copy = aligned_copy(original, dtype)
    assert_array_equal(copy, original.astype(dtype), strict=True)
    assert copy.ctypes.data % 64 == 0
    assert copy.flags.f_contiguous  # As the original is.
    assert aligned_copy(original.T[::2], dtype).flags.c_contiguous
    assert not np.shares_memory(copy, original)


@pytest.mark.parametrize(
    ("n_rows", "room", "n_pieces"),
    [
        (10, 100, 1),
        (11, 100, 2),
        (21, 100, 4),
        (81, 100, 16),
        (321, 100, 48),
        (3, 10, 3),
        (5, 1, 5),
    ],
)
def test_even_pieces_cover_the_rows_and_fit_their_room(n_rows, room, n_pieces):
    pieces = [np.arange(n_rows)[rows] for rows in even_chunks(n_rows, 10, room)]
    assert_array_equal(np.concatenate(pieces), np.arange(n_rows))
    sizes = [len(piece) for piece in pieces]
    assert len(sizes) == n_pieces
    assert max(sizes) <= min(min(sizes) + 1, max(1, room // 10))
