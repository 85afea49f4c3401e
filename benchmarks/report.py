"""Command lines, timing and printed tables."""

import argparse
import platform
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info


def make_parser(description: str, parts: Sequence[str]) -> argparse.ArgumentParser:
    """Return a parser for a data folder, and a choice among a benchmark's parts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of .npz files")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser


def run_parts(description: str, *parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, by default all."""
    by_name = {part.__name__: part for part in parts}
    arguments = make_parser(description, list(by_name)).parse_args()
    print_machine()
    for name in arguments.parts:
        by_name[name](arguments.data)


def print_machine() -> None:
    """Print what the figures depend on."""
    threads = max(
        pool["num_threads"] for pool in threadpool_info() if "blas" in pool["user_api"]
    )
    packages = ", ".join(
        f"{p} {version(p)}" for p in ("numpy", "scikit-learn", "numba")
    )
    print(f"{platform.machine()}, {threads} BLAS thread(s), {packages}", flush=True)


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Return a call's result, and its seconds."""
    start = time.perf_counter()
    result = function(*args)
    return result, time.perf_counter() - start


def header(*cells: str) -> None:
    """Start a Markdown table."""
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells: object) -> None:
    """Print a line of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)
