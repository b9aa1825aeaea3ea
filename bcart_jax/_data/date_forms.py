"""Dates that are not in ISO 8601: the formats that they could have."""

import datetime as dt
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bcart_jax._data import times

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_DAY = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|\d\d?\.?[-/ ]?{_MONTH},?[-/ ]?(?:\d\d){{1,2}}|{_MONTH}[-/ ]\d\d?,?[-/ ]\d{{4}}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?"
)
DATE_LIKE = re.compile(rf"(?:{_DAY})(?P<clock>[ T,]+\d\d?:\d\d.*)?")
_NAIVE_CLOCK = r"(?:[ T,]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:[ap]m))?)?"
_NTH = r"\d\d?(?:st|nd|rd|th)?"
_WEEKDAY = r"(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
# Dates that explain themselves one by one need not share a format. By pandas' name for its parser:
_SELF_EXPLAINING = {
    "ISO8601": re.compile(rf"\d{{4}}([-/.])\d\d?\1\d\d?{_NAIVE_CLOCK}"),
    "mixed": re.compile(
        rf"{_WEEKDAY}(?:{_NTH}[- ]{_MONTH}|{_MONTH} {_NTH}),?[- ]\d{{4}}{_NAIVE_CLOCK}"
    ),
}


def read_dates(words: Sequence[str], form: str, in_utc: bool = False) -> pd.Series | None:
    """None unless every word has that format."""
    in_utc |= "%z" in form
    dates = pd.to_datetime(words, format=form, errors="coerce", utc=in_utc)
    if not dates.isna().any():
        return pd.Series(dates)
    try:  # Before version 3, pandas reads no year after 2262, such as the 9999 of an open end.
        far = [
            dt.datetime.fromisoformat(word)
            if form == "ISO8601"
            else dt.datetime.strptime(word, form)
            for word in words
        ]
    except ValueError:
        return None
    return times.as_series(far, in_utc)


def with_centuries(dates: pd.Series, middle_year: int | None) -> pd.Series:
    """Dates that were written with years of two digits, within 50 years of the middle one.

    By default the years run on from the widest gap among them, which keeps their order. Their
    middle lies in the last 85 years or the next 15, and if they leave no wide gap they end now.
    """
    years = dates.dt.year.to_numpy()
    if middle_year is None:
        now, seen = dt.date.today().year, np.unique(years % 100)
        gaps = np.diff(seen, append=seen[0] + 100)
        middle = int(seen[gaps.argmax()] + gaps.max() // 2 + 50)
        middle_year = now - 85 + (middle - now + 85) % 100 if gaps.max() > 10 else now - 49
    shifts = (middle_year + 49 - years) // 100 * 100
    moved = [dates[shifts == by] + pd.DateOffset(years=int(by)) for by in np.unique(shifts)]
    return pd.concat(moved).sort_index()


def readings(words: Sequence[str]) -> dict[str, pd.Series]:
    """The dates under each format that suits every word."""
    found = {form: read_dates(words, form) for form in _forms_of(words[0])}
    return {form: dates for form, dates in found.items() if dates is not None}


def unambiguous_dates(words: Sequence[str]) -> pd.Series | None:
    """None unless the words can mean only one thing. A year of two digits has no century."""
    found = readings(words)
    if not found:
        parsers = (
            name for name, kind in _SELF_EXPLAINING.items() if all(map(kind.fullmatch, words))
        )
        return next((read_dates(words, parser) for parser in parsers), None)
    if any("%y" in form for form in found):
        return None
    first, *others = found.values()
    return first if all(map(first.equals, others)) else None


def _forms_of(word: str) -> list[str]:
    if not (match := DATE_LIKE.fullmatch(word)):
        return []
    clock = match["clock"] or ""
    day = word.removesuffix(clock)
    fields = re.findall(r"\d+|[A-Za-z]+", day)
    months = ["%b", "%B"] if re.search(_MONTH, day) else ["%m"]
    if len(fields[0]) == 4 and fields[0].isdigit():
        orders = ["%Y {month} %d"]
    elif len(fields[-1]) == 4:
        orders = ["%d {month} %Y", "{month} %d %Y"]
    else:
        orders = ["%d {month} %y", "{month} %d %y", "%y {month} %d"]
    layout, time = re.sub(r"\d+|[A-Za-z]+", "{}", day), _clock_form(clock)
    if "%" in re.sub("%[HIMSfpz]", "", time):
        return []
    return [
        layout.format(*order.format(month=month).split()) + time
        for order in orders
        for month in months
    ]


def _clock_form(clock: str) -> str:
    hour = "%I" if re.search("(?i)[ap]m", clock) else "%H"
    for pattern, field in (
        (r"(?:Z|[+-]\d\d:?\d\d)$", "%z"),
        (r"\d\d?:\d\d", f"{hour}:%M"),
        (r":\d\d", ":%S"),
        (r"\.\d+", ".%f"),
        ("(?i)[ap]m", "%p"),
    ):
        clock = re.sub(pattern, field, clock, count=1)
    return clock
