"""Reservoir sampling: a uniform sample of rows from streams of unknown length."""

from threading import Lock

import numpy as np

from skgated._utils.memory import check_memory

# Trimming sorts and copies all rows, so wait until there are 1.25 times `size`.
_TRIM_FACTOR = 1.25


class Reservoir:
    """Keep the `size` rows with the smallest keys, or all rows if `size` is None.

    With independent random keys these are a uniform sample. It does not depend on the
    order in which rows arrive, so several threads may add them.
    """

    def __init__(self, size: int | None) -> None:
        self.size = size
        self.n_rows = 0
        self._rows: list[np.ndarray] = []
        self._keys: list[np.ndarray] = []
        self._largest_key = np.inf
        self._lock = Lock()

    def add(self, rows: np.ndarray, keys: np.ndarray) -> None:
        """Add candidate rows, with one key per row."""
        with self._lock:
            wanted = keys < self._largest_key
            self._rows.append(rows[wanted])
            self._keys.append(keys[wanted])
            self.n_rows += int(wanted.sum())
            check_memory(
                2 * self.n_rows * rows[0].nbytes,
                what=f"Sampling {self.n_rows:,} pairs of patches",
                remedy="Lower max_patches.",
            )
            if self.size is not None and self.n_rows > _TRIM_FACTOR * self.size:
                self._trim()
                self._largest_key = self._keys[0][-1]

    def sample(self) -> np.ndarray:
        """Return the rows that are kept, in the order of their keys."""
        self._trim()
        return self._rows[0]

    def _trim(self) -> None:
        keys = np.concatenate(self._keys)
        kept = np.argsort(keys)[: self.size]
        self._rows = [np.concatenate(self._rows)]  # frees the pieces before the copy
        self._rows, self._keys = [self._rows[0][kept]], [keys[kept]]
        self.n_rows = len(kept)
