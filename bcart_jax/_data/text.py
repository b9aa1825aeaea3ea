"""Text that stands for numbers or dates: read it when it is plain, and object when it is not."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data.vectors import Vector, read_vector

# These patterns are also run by DuckDB, so they keep to the syntax that both engines share.
INTEGER = r"[+-]?[0-9]+"
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"
ZERO_PADDED = r"0[0-9]+"
_CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_DATETIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[ T]{_CLOCK})?"
_ZONED = rf"{_DATETIME} ?(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)"

_CURRENCY = r"[$\u20ac\u00a3\u00a5\u20b9]"
_DRESSED_NUMBER = re.compile(
    rf"{NUMBER}|['(+\-\u2212\u2013]?{_CURRENCY}?\s?-?(?:\d+(?:[.,'\u2019\s]\d{{2,3}})*)?[.,]?\d+"
    rf"(?:[eE][+-]?\d+)?\s?(?:%|{_CURRENCY})?[)-]?"
)
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DRESSED_DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[ T,]+\d\d?:\d\d.*)?"
)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_STRAY = "Correct it or, if it marks a gap, use --missing WORD (None or NaN in Python)."
AS_LABELS = "If its values are labels, name it with --categorical COLUMN (`categorical` in Python)."


def all_match(pattern: str, words: Sequence[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, words))


def words_of(vector: Vector) -> list[str]:
    return [str(label).strip() for label in vector.labels]


def parse_numbers(vector: Vector) -> Vector | None:
    """A labelled column as numbers, if every label is a plain number or blank."""
    words = words_of(vector)
    if not all_match(f"(?:{NUMBER})?", words):
        return None
    is_integer = re.compile(INTEGER).fullmatch
    numbers = [int(word) if is_integer(word) else float(word or "nan") for word in words]
    return vector.spread(read_vector(vector.name, np.array(numbers, object)))


def parse_times(vector: Vector) -> Vector | None:
    """A labelled column as dates or times of day, if every label is one in ISO 8601."""
    parsed = iso_times(words_of(vector))
    return None if parsed is None else vector.spread(read_vector(vector.name, parsed))


def parse_durations(vector: Vector) -> Vector | None:
    """A labelled column as durations, if every label is one as pandas writes them."""
    words = words_of(vector)
    if not all_match(rf"-?[0-9]+ days(?: \+?{_CLOCK})?", words):
        return None
    return vector.spread(read_vector(vector.name, pd.Series(pd.to_timedelta(words))))


def iso_times(words: Sequence[str]) -> Any:
    """A series of dates or times of day, or None unless every word is a real one in ISO 8601."""
    try:
        if all_match(_CLOCK, words):
            return pd.Series([dt.time.fromisoformat(word) for word in words])
        zoned = all_match(_ZONED, words)
        if zoned or all_match(_DATETIME, words):
            return pd.Series(pd.to_datetime(words, format="ISO8601", utc=zoned))
    except ValueError:
        pass
    return None


def parse_booleans(vector: Vector) -> Vector:
    """Labels such as `TRUE` and `0` as booleans; any others stay."""
    known = {"true": True, "1": True, "false": False, "0": False}
    labels = tuple(known.get(str(label).strip().casefold(), label) for label in vector.labels)
    return replace(vector, labels=labels)


def disguise(vector: Vector) -> str | None:
    """If a text column is mostly numbers or dates, say what keeps it from being read so."""
    words = words_of(vector)[:10_000]
    strays = [word for word in words if not _DRESSED_DATE.fullmatch(word)]
    if 3 * len(strays) <= len(words):
        return f"Column {vector.name!r} looks like dates, but {date_problem(vector)}"
    strays = [word for word in words if not _DRESSED_NUMBER.fullmatch(word)]
    if 3 * len(strays) <= len(words) and not all_match(NUMBER, words_of(vector)):
        return f"Column {vector.name!r} looks like numbers, but {number_problem(vector)}"
    return None


def number_problem(vector: Vector) -> str:
    """The first label that is not a plain number, and the remedy."""
    is_plain = re.compile(f"(?:{NUMBER})?").fullmatch
    word = next(word for word in words_of(vector) if not is_plain(word))
    if _DECIMAL_COMMA.fullmatch(word):
        remedy = "If the comma is a decimal mark, use --decimal-comma; if not, remove it."
    elif _DRESSED_NUMBER.fullmatch(word):
        remedy = "Save plain numbers, with no symbols or thousands separators."
    else:
        remedy = _STRAY
    return f"{_locate(vector, word)} {remedy}"


def date_problem(vector: Vector) -> str:
    """The first label that is not a date, or else not an ISO one, and the remedy."""
    words = words_of(vector)
    for word in words:
        if not _DRESSED_DATE.fullmatch(word):
            return f"{_locate(vector, word)} {_STRAY}"
    word = next((word for word in words[:1000] if iso_times([word]) is None), words[0])
    return (
        f"{_locate(vector, word)} Write every date as 2024-01-31, or give the form, as in "
        "--date-format %d/%m/%Y (pandas.to_datetime in Python)."
    )


def _locate(vector: Vector, word: str) -> str:
    rows = (vector.values == words_of(vector).index(word)) & ~vector.missing
    return f"data row {int(rows.argmax()) + 1} holds {word!r}."
