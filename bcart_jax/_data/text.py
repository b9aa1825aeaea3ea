"""Text that stands for numbers or dates: read it when it is plain, and object when it is not."""

import datetime as dt
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bcart_jax._data.date_forms import DATE_LIKE, read_dates, readings, unambiguous_dates
from bcart_jax._data.vectors import Level, Vector, read_vector

INTEGER = r"[+-]?[0-9]+"
NUMBER = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity|nan))"
ZERO_PADDED = r"0[0-9]+"
_CLOCK = r"[0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?"
_HALF_DAY = r" ?(?i:[ap]m)"
_TIME_OF_DAY = (
    rf"[0-9]{{1,2}}:[0-9]{{2}}(?::[0-9]{{2}}(?:\.[0-9]+)?)?(?:{_HALF_DAY})?"
    rf"|(?:0?[1-9]|1[0-2]){_HALF_DAY}"
)
_DATETIME = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[ T]{_CLOCK})?"
_ZONED = rf"{_DATETIME} ?(?:Z|[+-][0-9]{{2}}(?::?[0-9]{{2}})?)"

CURRENCY = r"[$\u20ac\u00a3\u00a5\u20b9]"
_DRESSED_NUMBER = re.compile(
    rf"{NUMBER}|['(+\-\u2212\u2013]?{CURRENCY}?\s?-?(?:\d+(?:[.,'\u2019\s]\d{{2,3}})*)?[.,]?\d+"
    rf"(?:[eE][+-]?\d+)?\s?(?:%|{CURRENCY})?[)-]?"
)
_VALUE_LIKE = re.compile(rf"\W*(?:\w{{0,2}}{CURRENCY}\W*|[A-Z]{{3}} )?\d|(?i:true|false|inf|nan)")
TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
_STRAY = "Correct it or, if it marks a gap, use --missing WORD (None or NaN in Python)."
_SECOND_HEADER = " If that line holds the names of the columns, --skip N passes over those above."
AS_LABELS = "If its values are labels, name it with --categorical COLUMN (`categorical` in Python)."


def all_match(pattern: str, words: Sequence[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, words))


def may_be_values(words: Sequence[str]) -> bool:
    """False if they can only be labels."""
    likely = [word for word in words if _VALUE_LIKE.match(word) or DATE_LIKE.search(word)]
    return 2 * len(likely) >= len(words)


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
    """A labelled column as dates or times of day, if its labels can mean only those."""
    parsed = plain_times(words_of(vector))
    return None if parsed is None else vector.spread(read_vector(vector.name, parsed))


def parse_durations(vector: Vector) -> Vector | None:
    """A labelled column as durations, if each is written as by pandas or a spreadsheet."""
    words = words_of(vector)
    if not all_match(rf"-?[0-9]+ days(?: \+?{_CLOCK})?|[0-9]+:[0-5][0-9]:[0-5][0-9]", words):
        return None
    return vector.spread(read_vector(vector.name, pd.Series(pd.to_timedelta(words))))


def plain_times(words: Sequence[str]) -> pd.Series | None:
    """Dates or times of day in ISO 8601, or dates in a form that can mean only one thing."""
    parsed = _iso_times(words)
    return unambiguous_dates(words) if parsed is None else parsed


def _iso_times(words: Sequence[str]) -> pd.Series | None:
    """A series of dates or times of day, or None unless every word is a real one in ISO 8601."""
    try:
        if all_match(_TIME_OF_DAY, words):
            return pd.Series([_time_of_day(word) for word in words], dtype=object)
        zoned = all_match(_ZONED, words)
        if zoned or all_match(_DATETIME, words):
            return read_dates(words, "ISO8601", in_utc=zoned)
    except ValueError:
        pass
    return None


def _time_of_day(word: str) -> dt.time:
    if (word := word.lower()) == "24:00":
        return dt.time.max
    hour, colon, rest = word.rstrip(" apm").partition(":")
    hours = int(hour) % 12 + 12 * word.endswith("pm") if word.endswith("m") else int(hour)
    return dt.time.fromisoformat(f"{hours:02}{colon}{rest}")


def parse_booleans(vector: Vector) -> Vector:
    """Labels such as `TRUE` and `0` as booleans; any others stay."""
    return replace(vector, labels=tuple(map(as_boolean, vector.labels)))


def as_boolean(label: Level) -> Level:
    return TRUTHS.get(str(label).strip().casefold(), label)


def as_number(label: Level) -> Level:
    """The number that a label spells, or else the label."""
    if not isinstance(label, str) or not re.fullmatch(NUMBER, word := label.strip()):
        return label
    return int(word) if re.fullmatch(INTEGER, word) else float(word)


def disguise(vector: Vector) -> str | None:
    """If a text column is mostly numbers or dates, say what keeps it from being read so."""
    words = words_of(vector)[:10_000]
    strays = [word for word in words if not DATE_LIKE.fullmatch(word)]
    if 3 * len(strays) <= len(words):
        return f"Column {vector.name!r} looks like dates, but {date_problem(vector)}"
    strays = [word for word in words if not _DRESSED_NUMBER.fullmatch(word)]
    if 3 * len(strays) <= len(words) and not all_match(NUMBER, words_of(vector)):
        return f"Column {vector.name!r} looks like numbers, but {number_problem(vector)}"
    return None


def number_problem(vector: Vector) -> str:
    """The first label that is not a plain number, and the remedy."""
    is_plain = re.compile(f"(?:{NUMBER})?").fullmatch
    odd = [word for word in words_of(vector) if not is_plain(word)]
    word = next((word for word in odd if not _DRESSED_NUMBER.fullmatch(word)), odd[0])
    if _DECIMAL_COMMA.fullmatch(word):
        remedy = (
            "If the comma is a decimal mark, use --decimal-comma, and if it marks thousands, "
            "--decimal-point (in Python, convert the column)."
        )
    elif _DRESSED_NUMBER.fullmatch(word):
        remedy = "Write them all in one way, best with no symbols or thousands separators."
    else:
        is_first = _locate(vector, word).startswith("data row 1 ")
        remedy = _STRAY + _SECOND_HEADER * is_first
    return f"{_locate(vector, word)} {remedy}"


def date_problem(vector: Vector) -> str:
    """What keeps the labels from being read as dates, and the remedy."""
    words = words_of(vector)
    for word in words:
        if not DATE_LIKE.fullmatch(word):
            return f"{_locate(vector, word)} {_STRAY}"
    # "May" suits both the short and the full names of months.
    if forms := list(readings(words)):
        forms = [form for form in forms if form == form.replace("%B", "%b") or len(forms) == 1]
        flags = " or ".join(f'--date-format "{form}"' for form in forms)
        return (
            f"{_locate(vector, words[0])} That can mean more than one day, so give the form: "
            f"{flags} (pandas.to_datetime in Python)."
        )

    def is_unread(count: int) -> bool:
        return _iso_times(words[:count]) is None and not readings(words[:count])

    word = words[min(bisect_left(range(1, len(words) + 1), True, key=is_unread), len(words) - 1)]
    return (
        f"{_locate(vector, word)} Write every date in one form, such as 2024-01-31, or give "
        "theirs with --date-format (pandas.to_datetime in Python)."
    )


def _locate(vector: Vector, word: str) -> str:
    rows = (vector.values == words_of(vector).index(word)) & ~vector.missing
    return f"data row {int(rows.argmax()) + 1} holds {word!r}."
