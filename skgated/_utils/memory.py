"""Refusal of arrays that cannot fit in memory, before any work is done."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """Return the bytes of memory that this process may use, inf if unknown."""
    limits = [float("inf")]
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _cgroup_limit_files():
        with suppress(ValueError, OSError):  # It may be absent, or hold "max".
            limits.append(int(path.read_text()))
    return min(limits)


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield the limit files of this process's cgroup and of its ancestors.

    A container's limit is at the root. Slurm and systemd set theirs further down.
    """
    groups = {"": "/", "memory": "/"}  # By controller; cgroup v2 names none.
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for controller, name in ("", "memory.max"), ("memory", "memory.limit_in_bytes"):
        own = Path(groups[controller].lstrip("/"))
        for folder in own, *own.parents:
            yield _CGROUP_ROOT / controller / folder / name


def bytes_in_memory(array: Any) -> int:
    """Return the size of a dense array, and 0 for a memory map or a sparse matrix."""
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return 0 if isinstance(owner, mmap.mmap) else getattr(array, "nbytes", 0)


def check_memory(n_bytes: float, *, what: str, remedy: str) -> None:
    """Raise a MemoryError if `what`, of `n_bytes`, exceeds the memory limit."""
    if n_bytes > 2**26 and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, but this process may use "
            f"{limit / 1e9:,.1f} GB of memory. {remedy}"
        )
