"""Deciding whether a value is text, a number or missing, and when two are equal.

A category is identified by its *spelling*, which does not depend on the library or the
type that held it: the number 7, the float 7.0 and the text "7" are all spelled "7".
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any

import numpy as np

NUMBER_TYPES = Real, Decimal, np.bool_
# Text that is plainly a number. "18_25" is a code, and so is "2E400", which overflows.
NUMBER = (
    r"[ \t]*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)"
    r"([eE]([-+]?[0-9]{1,2}|[-+][0-2][0-9]{2}|-3[0-9]{2}))?[ \t]*"
)
# What NaN becomes when a column is turned into text. Blank text is missing too.
MISSING_TEXTS = "nan", "NaN"

_is_number = re.compile(NUMBER).fullmatch
_TRUTH_VALUES = {"false": "0", "true": "1"}


def spell(value: Any) -> str:
    """Return the spelling of a value, which is empty for a missing one."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        text = str.__str__(value)  # A member of a str enum is its value, not its name.
        return "" if text in MISSING_TEXTS or text.isspace() else text
    if isinstance(value, bool | np.bool_) or not isinstance(value, NUMBER_TYPES):
        return str(value)
    if value != value:
        return ""
    number: Any = value
    is_whole = isinstance(number, Integral) or (abs(number) < 1e19 and number % 1 == 0)
    return str(int(number) if is_whole else number)


def to_number(text: str) -> float:
    """Return the number that a spelling plainly is, and otherwise NaN."""
    number = float(text) if _is_number(text) else math.nan
    # A string of digits that overflows a float is a code, not a number.
    return number if math.isfinite(number) else math.nan


def to_value(text: str) -> Any:
    """Convert a spelling back to an integer, a boolean or a float."""
    with suppress(ValueError):
        return int(text)
    return text == "True" if text in ("False", "True") else float(text)


def loosen(text: str) -> str:
    """Return a spelling without case, outer spaces, Unicode form or numeric type."""
    text = unicodedata.normalize("NFKC", text).strip().casefold()
    if not _is_number(text):
        return _TRUTH_VALUES.get(text, text)
    if (number := Decimal(text)) == number.to_integral_value():
        return str(int(number))
    with np.errstate(over="ignore"):
        return str(np.float32(text))


def digests(texts: Iterable[str]) -> np.ndarray:
    """Return a 64-bit hash of each spelling, by which it is found in a sorted array."""
    encoded = (text.encode(errors="surrogatepass") for text in texts)
    hashes = b"".join(blake2b(text, digest_size=8).digest() for text in encoded)
    return np.frombuffer(hashes, "<u8").astype(np.uint64)
