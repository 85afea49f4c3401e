"""Refusal of arrays that cannot fit in memory, before any work is done."""

import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def memory_limit() -> float:
    """Return the bytes of memory of the machine or its container, inf if unknown."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_memory(n_bytes: float, *, what: str, remedy: str) -> None:
    """Raise a MemoryError if `what`, of `n_bytes`, exceeds the machine's memory."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, but this machine has "
            f"{limit / 1e9:,.1f} GB of memory. {remedy}"
        )
