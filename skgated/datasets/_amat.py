"""The .amat text format: one sample per line, with the label last."""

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
_CHUNK_SIZE = 2**20

# A column name: starts with a letter, may be quoted, and is not NA, NaN or infinity.
_COLUMN_NAME = re.compile(r"""["']?(?!(nan?|inf|infinity)\b)[^\W\d]""", re.IGNORECASE)

# Spreadsheet errors such as #N/A are not comments, or rows would be dropped silently.
_COMMENT = re.compile(r"#(?!N/A\b|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!).*")

Chunk = tuple[np.ndarray, np.ndarray]  # features and labels


@validate_params(
    {"path": [str, PathLike], "verbose": ["verbose"]},
    prefer_skip_nested_validation=True,
)
def load_amat(
    path: str | PathLike[str], *, verbose: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    r"""Load labelled samples from an ``.amat`` text file.

    Each line holds the features of a sample and then its label, separated by spaces
    or tabs. Blank lines are skipped, and so is the rest of a line after ``#``. Lines
    above the first sample are skipped as headers if all their words begin with a
    letter, as column names do. Start a header of numbers with ``#``.

    Parameters
    ----------
    path : str or path-like
        A file in UTF-8, or in UTF-16 with a byte-order mark, with any line endings.

    verbose : bool, default=True
        Whether to show progress if reading is slow: as a bar in a terminal or notebook,
        and otherwise as occasional lines on standard error.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features), dtype float32
        All columns but the last, as they are stored.

    y : ndarray of shape (n_samples,), dtype int
        The last column.

    Raises
    ------
    ValueError
        If a line differs in length from the first row, has a value that is not a finite
        number, or has a non-integer label. The message names the first such line.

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

        def chunks() -> Iterator[Chunk]:
            for chunk in read_chunks(file, str(path)):
                progress.advance(file.tell() / size if size else 0)
                yield chunk

        return concatenate_chunks(chunks())


def read_chunks(file: IO[bytes], name: str) -> Iterator[Chunk]:
    """Parse an open file in chunks of rows. `name` is used in error messages."""
    n_lines = n_columns = 0
    with _open_text(file, name) as text:
        while lines := text.readlines(_CHUNK_SIZE):
            rows = {
                number: row
                for number, line in enumerate(lines, n_lines + 1)
                if (row := _strip_comment(line))
            }
            n_lines += len(lines)
            if not n_columns:
                rows = dict(dropwhile(lambda item: _is_header(item[1]), rows.items()))
            if rows:
                n_columns = n_columns or len(next(iter(rows.values())).split())
                yield _parse(rows, n_columns, name)
    if not n_columns:
        raise ValueError(f"{name} has no rows of numbers. Check that it is complete.")


def concatenate_chunks(chunks: Iterable[Chunk]) -> Chunk:
    """Concatenate one or more chunks without holding the features in memory twice."""
    features, labels = bytearray(), []
    for X, y in chunks:
        features += X.tobytes()
        labels.append(y)
    y = np.concatenate(labels)
    return np.frombuffer(features, np.float32).reshape(len(y), -1), y


def _open_text(file: IO[bytes], name: str) -> io.TextIOWrapper:
    """Open a file as text, detecting the encoding from its first bytes."""
    buffer = io.BufferedReader(file)  # type: ignore[type-var]
    start = buffer.peek()
    if start.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise ValueError(f"{name} is compressed. Unpack it, and load the text inside.")
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Numbers are ASCII, so a comment in some other encoding does no harm.
    return io.TextIOWrapper(buffer, "utf-16" if is_utf16 else "utf-8-sig", "replace")


def _strip_comment(line: str) -> str:
    """Return a line without its comment and outer spaces."""
    return (_COMMENT.sub("", line) if "#" in line else line).strip()


def _is_header(row: str) -> bool:
    """Return whether a row has only column names, which rules out a corrupt sample."""
    return all(map(_COLUMN_NAME.match, row.split()))


def _parse(rows: dict[int, str], n_columns: int, name: str) -> Chunk:
    """Parse rows keyed by line number, or raise for the first invalid one."""
    values = _to_numbers(rows.values())
    if values is not None and values.shape[1] == n_columns > 1:
        X, y = values[:, :-1], values[:, -1]
        if _are_labels(y):
            return X.astype(np.float32), y.astype(int)
    number, problem = next(
        (number, problem)
        for number, row in rows.items()
        if (problem := _describe_error(row, n_columns))
    )
    raise ValueError(f"Line {number} of {name} {problem}")


def _describe_error(row: str, n_columns: int) -> str | None:
    """Return the error message for an invalid row, or None for a valid one."""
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
    """Return the rows as a matrix, or None if malformed or not finite in float32."""
    try:
        values = np.loadtxt(rows, comments=None, ndmin=2)
    except ValueError:
        return None
    return values if np.abs(values).max() <= float(np.finfo(np.float32).max) else None


def _are_labels(values: np.ndarray) -> bool:
    """Return whether all values are integers that float64 represents exactly."""
    return bool(np.all((values % 1 == 0) & (np.abs(values) < 2**53)))
