"""Command lines, timing, and tables that are printed and recorded."""

import argparse
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .records import Record, machine


def make_parser(description: str, parts: Sequence[str]) -> argparse.ArgumentParser:
    """Return a parser for a data folder, and a choice among a benchmark's parts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of benchmarks.get_data")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    return parser


def run_parts(description: str, *parts: Callable[[Path], None]) -> None:
    """Run the parts that the command line names, by default all."""
    by_name = {part.__name__: part for part in parts}
    arguments = make_parser(description, list(by_name)).parse_args()
    for name in arguments.parts:
        by_name[name](arguments.data)


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """Return a call's result, and its seconds."""
    start = time.perf_counter()
    result = function(*args)
    return result, time.perf_counter() - start


def table(name: str, *columns: str, n_keys: int = 1) -> Callable[..., None]:
    """Start a table, and return the function that prints and records a row of it.

    Recorded rows that are not measured again stay, unless the columns have changed.
    """
    print(f"\n{name}, on {machine()}\n")
    print(markdown_row(columns), markdown_row(["---"] * len(columns)), sep="\n")

    def row(*values: object) -> None:
        cells = [*map(str, values), *[""] * (len(columns) - len(values))]
        print(markdown_row(cells), flush=True)
        record = Record(name, list(columns), n_keys)
        with suppress(FileNotFoundError):
            if (stored := Record.load(name)).columns == record.columns:
                record = stored
        record.put(cells, machine())
        record.save()

    return row


def markdown_row(cells: Sequence[str]) -> str:
    """Return a line of a Markdown table."""
    return f"| {' | '.join(cells)} |"
