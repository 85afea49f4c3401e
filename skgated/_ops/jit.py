"""How kernels are compiled and cached."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from threading import RLock
from typing import Any

import numba
from numba.extending import register_jitable

from .._utils.parallel import run_to_completion

# Reordering sums lets loops vectorise. The flags that assume away NaN and infinity
# stay off, so that divergence shows. Kernels are serial: a second pool of threads
# would fight BLAS's.
OPTIONS: Any = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "nogil": True,
}

_COMPILING = RLock()

inlined: Any = register_jitable(forceinline=True, **OPTIONS)
# A function that only kernels call.
helper: Any = register_jitable(**OPTIONS)


@cache
def _fingerprint() -> int:
    """Return a checksum of all the source that a kernel may be compiled from."""
    paths = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(path.read_bytes() for path in paths))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` on first use, and cache it if any folder can be written.

    A kernel must not return an array. Numba runs Python code to hand one over, and
    turns a Ctrl-C that arrives there into a SystemError.
    """
    # Numba files a kernel by its name, and sees changes to its own module alone.
    function.__qualname__ += f"_{_fingerprint():08x}"
    try:
        dispatcher = numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:
        dispatcher = numba.njit(**OPTIONS)(function)
    load_or_compile = dispatcher.compile

    def compile_checked(signature: tuple[Any, ...]) -> Any:
        # A damaged cache file may raise anything. And two processes that save at once
        # can file a kernel under the wrong types, which Numba would run from then on.
        with _COMPILING:
            with suppress(Exception):  # An error of another kind is raised again below.
                load_or_compile(signature)
            if signature not in dispatcher.signatures:
                dispatcher.recompile()  # This empties the cache.
            return load_or_compile(signature)

    dispatcher.compile = partial(run_to_completion, compile_checked)
    return dispatcher
