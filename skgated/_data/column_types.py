"""What a column of text holds: numbers, categories or both, or what must be refused."""

import re
from enum import IntFlag
from typing import Any

import numpy as np


class ColumnType(IntFlag):
    """How a column is read. A column without any flag had no value, and is ignored."""

    NUMBERS = 1
    CATEGORIES = 2
    # With NUMBERS: training also had non-numeric text, whose number is missing.
    WORDS = 4
    # With CATEGORIES: `categorical_features` or the dtype declared it categorical.
    DECLARED = 8
    # Only while reading X: keep the text until the training rows decide the type.
    UNDECIDED = 16
    # With WORDS: some words, such as "12A", look like amounts or dates.
    LOOKALIKES = 32


class ColumnError(TypeError, ValueError):
    """A column holds values that a model cannot use."""


# A column that contains words needs 10 distinct numbers to count as numeric.
_MIN_NUMBERS = 10
# Text like "12 kg" is a set of categories up to 20 distinct values, or up to 8 if most
# occur only once. Beyond that it is a quantity, whose order would be lost.
_MANY_VALUES = 20
_MANY_SINGLE_VALUES = 8
# Amounts have a few units. An identifier like "1234AB" has many endings.
_MAX_UNITS = 5
_MAX_EXAMINED = 200

_CURRENCY = r"[$¢-¥₠-₿]"
_AMOUNT = re.compile(
    rf"[-+−(<>~≤≥]? ?(?:[A-Z]{{0,3}}{_CURRENCY}\s?-?|[A-Z]{{3}} (?=.*[.,]\d))?"
    # Thousands, also in Indian groups of two, and decimals after another mark.
    r"(?:\d{1,3}(?:,\d\d)*(?P<mark>[,.'\u2019\s])\d{3}(?:(?P=mark)\d{3})*|\d+)"
    r"(?:(?!(?P=mark))[.,]\d+)?(?:[eE][-+]\d+)?"
    r"\s?(?P<unit>[^\d\s.,+-][^\d\s]{0,7}[23]?(?: [^\d\s]{1,8}){0,2}|[,.]?-)?"
)
# A decimal fraction is an amount in any wrapping, unless a letter makes it a code.
_WRAPPED = re.compile(r"\D{0,8}(?<![^\W\d])\d[\d,]*[.,]\d+(?P<unit>\D{0,20})")
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"  # Or a month.
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_TIME = r"\d{1,2}:\d\d.{0,20}"
_DATE = re.compile(
    r"(?:[^\W\d]{3,9},? )?"
    rf"(?:[12]\d{{3}}[-/.]{_DAY}(?:[-/.]{_DAY})?|\d\d?[-/.]{_DAY}[-/.]\d\d(?:\d\d)?"
    r"|\d\d?\.?[ -][^\W\d]{3,9}\.?[ -]\d\d(?:\d\d)?|[^\W\d]{3,9}\.? \d\d?,? \d{4}"
    rf"|\d\d?{_MONTH}\d\d(?:\d\d)?|{_MONTH}[ -]+\d\d?(?:\d\d)?"
    rf"|\d{{4}}\D{_DAY}\D{_DAY}[日일])"
    rf"(?:[ T,]+{_TIME})?|{_TIME}|\d+ ?[dhm][a-z]* ?\d+ ?[hms][a-z]*"
)


def decide_type(numbers: np.ndarray, n_rows: np.ndarray, streaming: bool) -> ColumnType:
    """Return a text column's type, from each distinct value's number and row count.

    Numbers that repeat may be codes, such as postcodes, so they are categories too. A
    stream cannot know yet whether they will.
    """
    n_numbers = int(np.sum(~np.isnan(numbers)))
    n_words = len(numbers) - n_numbers
    if len(numbers) == 0:
        return ColumnType(0)
    if n_words and n_numbers < max(_MIN_NUMBERS, n_words):
        return ColumnType.CATEGORIES
    kind = ColumnType.NUMBERS | ColumnType.WORDS if n_words else ColumnType.NUMBERS
    # A single word among numbers, such as "?", only marks the missing ones.
    if streaming or n_words > 1 or not _are_mostly_single(n_rows):
        return kind | ColumnType.CATEGORIES
    return kind


def check_words(name: Any, words: list[str], kind: int, n_rows: np.ndarray) -> None:
    """Refuse words in a numeric column, and amounts or dates that are stored as text.

    `n_rows` counts the rows of each distinct value that the column has had.
    """
    if not words or kind & ColumnType.DECLARED or not kind:
        return
    if kind & ColumnType.NUMBERS and not kind & ColumnType.LOOKALIKES:
        _refuse_quantities(name, words)
    if kind == ColumnType.NUMBERS and words[0].strip().lower() in ("true", "false"):
        raise ColumnError(
            f"Column {name!r} holds the string {words[0]!r}, but the model reads it as "
            "numbers. Convert it to booleans."
        )
    if kind == ColumnType.NUMBERS:
        raise ColumnError(
            f"Column {name!r} holds the string {words[0]!r}, but the model reads it as "
            "numbers. If that marks a missing value, replace it with NaN, as "
            f"read_csv(na_values={words[0]!r}) does. Otherwise convert or drop the "
            "column, or list it in categorical_features and fit again, if the model "
            "has that parameter."
        )
    least = _MANY_SINGLE_VALUES if _are_mostly_single(n_rows) else _MANY_VALUES
    if len(n_rows) > least or not kind & ColumnType.CATEGORIES:
        _refuse_quantities(name, words)


def with_lookalikes(kind: ColumnType, words: list[str]) -> ColumnType:
    """Note in a type whether some of its words look like amounts or dates."""
    stripped = map(str.strip, words if kind & ColumnType.WORDS else ())
    if any(_DATE.fullmatch(word) or _match_amount(word) for word in stripped):
        return kind | ColumnType.LOOKALIKES
    return kind


def _match_amount(word: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(word) or _WRAPPED.fullmatch(word)


def _are_mostly_single(n_rows: np.ndarray) -> bool:
    return bool(2 * np.sum(n_rows == 1) >= n_rows.sum())


def _refuse_quantities(name: Any, words: list[str]) -> None:
    """Raise an error if most of the words look like amounts, or like dates."""
    words = [word.strip() for word in words[:: -(-len(words) // _MAX_EXAMINED)]]
    dates = [word for word in words if _DATE.fullmatch(word)]
    amounts = [match for match in map(_match_amount, words) if match]
    if 2 * len(dates) >= len(words):
        example, what = dates[0], "dates or times"
        remedy = (
            "Parse them, as pandas.to_datetime does, and derive numbers such as the "
            "year and the weekday. skrub's TableVectorizer does both."
        )
    elif 2 * len(amounts) >= len(words) and (
        len({match["unit"] for match in amounts}) <= _MAX_UNITS
    ):
        example, what = amounts[0].string, "amounts"
        remedy = (
            'Convert them to numbers: read the file with decimal="," or thousands=",", '
            "or strip the unit or the currency sign."
        )
    else:
        return
    raise ColumnError(
        f"Column {name!r} holds {what} as text, such as {example!r}. {remedy} If they "
        "are codes, give the column a categorical dtype or list it in "
        "categorical_features."
    )
