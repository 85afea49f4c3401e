"""The .amat text format: a row an example, with the label last."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from os import PathLike
from typing import IO

import numpy as np

from skgated._utils.sklearn_compat import validate_params
from skgated.datasets._download import show_progress

# Characters parsed at a time, which bounds the temporary memory.
_BLOCK_SIZE = 2**20

# A word that begins with a letter, in quotes or not, and does not stand for a value.
_NAME = re.compile(r"""["']?(?!(nan?|inf|infinity)\b)[^\W\d]""", re.IGNORECASE)

# A spreadsheet's error value is not a comment: its row would vanish unnoticed.
_COMMENT = re.compile(r"#(?!N/A\b|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!).*")

# Features and labels.
Block = tuple[np.ndarray, np.ndarray]


@validate_params(
    {"path": [str, PathLike], "verbose": ["verbose"]},
    prefer_skip_nested_validation=True,
)
def load_amat(
    path: str | PathLike[str], *, verbose: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    r"""Load labelled examples from an ``.amat`` text file.

    Each line holds the features of an example and then its label, separated by spaces
    or tabs. Blank lines are skipped, and so is the rest of a line after ``#``. Lines
    above the first example are skipped if all their words begin with a letter, as the
    names of columns do.

    Parameters
    ----------
    path : str or path-like
        A file in UTF-8, or in UTF-16 with a byte-order mark, with any line endings.

    verbose : bool, default=True
        Show the progress of a slow reading: a bar in a terminal or notebook, else
        occasional lines on standard error.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features), dtype float32
        All columns but the last, as they are stored.

    y : ndarray of shape (n_samples,), dtype int
        The last column.

    Raises
    ------
    ValueError
        Names the first line that has a different length from the first row, a value
        that is not a finite number, or a label that is not a whole number.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from skgated.datasets import load_amat
    >>> with TemporaryDirectory() as folder:
    ...     path = Path(folder, "small.amat")
    ...     _ = path.write_text("#size: 2 3\n0.0 0.5 7.0\n1.0 0.25 3.0\n")
    ...     X, y = load_amat(path)
    >>> X.tolist(), y.tolist()
    ([[0.0, 0.5], [1.0, 0.25]], [7, 3])
    """
    progress = show_progress(f"Reading {os.path.basename(path)}", verbose)
    with open(path, "rb") as file, progress:
        size = os.path.getsize(path) if file.seekable() else 0  # A pipe has no size.

        def blocks() -> Iterator[Block]:
            for block in read_blocks(file, str(path)):
                progress.advance(file.tell() / size if size else 0)
                yield block

        return join_blocks(blocks())


def read_blocks(file: IO[bytes], name: str) -> Iterator[Block]:
    """Parse an open file a few rows at a time. Errors call it `name`."""
    n_lines = n_columns = 0
    with _decode(file, name) as text:
        while lines := text.readlines(_BLOCK_SIZE):
            rows = {
                number: row
                for number, line in enumerate(lines, n_lines + 1)
                if (row := _strip(line))
            }
            n_lines += len(lines)
            if not n_columns:
                rows = dict(dropwhile(lambda item: _is_header(item[1]), rows.items()))
            if rows:
                n_columns = n_columns or len(next(iter(rows.values())).split())
                yield _parse(rows, n_columns, name)
    if not n_columns:
        raise ValueError(f"{name} has no rows of numbers. Check that it is complete.")


def join_blocks(blocks: Iterable[Block]) -> Block:
    """Join one or more blocks, without holding both them and the result."""
    features, labels = bytearray(), []
    for X, y in blocks:
        features += X.tobytes()
        labels.append(y)
    y = np.concatenate(labels)
    return np.frombuffer(features, np.float32).reshape(len(y), -1), y


def _decode(file: IO[bytes], name: str) -> io.TextIOWrapper:
    """Return the text of a file, in the encoding that its first bytes show."""
    buffer = io.BufferedReader(file)  # type: ignore[type-var]
    start = buffer.peek()
    if start.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise ValueError(f"{name} is compressed. Unpack it, and load the text inside.")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Numbers are ASCII, so a comment in some other encoding does no harm.
    return io.TextIOWrapper(buffer, "utf-16" if is_utf16 else "utf-8-sig", "replace")


def _strip(line: str) -> str:
    """Return a line without its comment and outer spaces."""
    return (_COMMENT.sub("", line) if "#" in line else line).strip()


def _is_header(row: str) -> bool:
    """Tell whether a row holds names alone, so that it cannot be a damaged example."""
    return all(map(_NAME.match, row.split()))


def _parse(rows: dict[int, str], n_columns: int, name: str) -> Block:
    """Convert rows, given by line number, or name the first faulty one."""
    values = _to_numbers(rows.values())
    if values is not None and values.shape[1] == n_columns > 1:
        X, y = values[:, :-1], values[:, -1]
        if _are_labels(y):
            return X.astype(np.float32), y.astype(int)
    number, fault = next(
        (number, fault)
        for number, row in rows.items()
        if (fault := _find_fault(row, n_columns))
    )
    raise ValueError(f"Line {number} of {name} {fault}")


def _find_fault(row: str, n_columns: int) -> str | None:
    """Return what is wrong with a row and how to mend it, if anything is."""
    words = row.split()
    values = _to_numbers([row])
    if values is None:
        word = next(word for word in words if _to_numbers([word]) is None)
        return (
            f"has {word[:40]!r}, which is not a finite float32 number. Separate values "
            "by spaces or tabs, write decimals with a point, and start headers with #."
        )
    if len(words) != n_columns:
        return (
            f"has {len(words)} values, but the first row has {n_columns}. Complete or "
            "remove the row, or start the first with # if it is a header."
        )
    if n_columns == 1:
        return "has a single value. Put an example's features and label on one line."
    if not _are_labels(values[:, -1]):
        return f"ends with {words[-1]}. Put a whole number last, as the label."
    return None


def _to_numbers(rows: Iterable[str]) -> np.ndarray | None:
    """Return the rows as a matrix, or None unless it is one that float32 can hold."""
    try:
        values = np.loadtxt(rows, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if np.abs(values).max() <= float(np.finfo(np.float32).max) else None


def _are_labels(values: np.ndarray) -> bool:
    """Tell whether all values are whole, and small enough to have been read exactly."""
    return bool(np.all((values % 1 == 0) & (np.abs(values) < 2**53)))
