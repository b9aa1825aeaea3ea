"""Numbers and text for people to read, shortened no further than keeps them true."""

import math
import re
import textwrap
from datetime import datetime
from fractions import Fraction
from typing import Any

_CLOSE_TO_CERTAIN = 0.05
_MOST_DIGITS = 17
_WIDTH = 96
_UNITS = (3600, "hours"), (60, "minutes"), (1, "seconds")


def probability(value: float, decimals: int = 2) -> str:
    """So many decimals, and near 0 or 1 as many more as give the rarer outcome two digits."""
    rarer = min(value, 1 - value)
    if not 0 < rarer < _CLOSE_TO_CERTAIN:
        return f"{value:.{decimals}f}"
    return f"{value:.{max(decimals, 1 - math.floor(math.log10(rarer)))}f}"


def rate(share: float) -> str:
    """A percentage with one decimal, or as many as `probability` needs."""
    return f"{share:.{len(probability(round(share, 12), 3)) - len('0.00')}%}"


def percent(share: float) -> str:
    """Never rounded to a certainty that it is not. Only a fixed split has no share."""
    if math.isnan(share):
        return "fixed"
    if 0 < share < 0.0001:
        return "<0.01%"
    if 0.995 <= share < 1 - 1e-9:
        return ">99%"
    return f"{100 * share:.2g}%" if share < 0.095 else f"{share:.0%}"


def quantity(value: float, digits: int = 6) -> str:
    """Of rows, events or money: with separators, and written out unless it is vast or tiny."""
    is_large = 10 ** (digits - 1) <= abs(value) < 1e15
    return f"{value:,.0f}" if is_large else f"{value:z,.{digits}g}"


def to_the_width(value: float, width: float) -> str:
    """With enough digits to show two of the width's."""
    if not (0 < width < math.inf and math.isfinite(value)):
        return quantity(value, 4)
    decimals = 1 - math.floor(math.log10(width))
    if decimals <= 9 and abs(value) < 1e15:
        return f"{value:z,.{max(decimals, 0)}f}"
    return f"{value:z.{min(15, 2 + math.ceil(math.log10(max(abs(value) / width, 1))))}g}"


def leaves_in_words(count: int) -> str:
    return f"{count:,} {'leaf' if count == 1 else 'leaves'}"


def brief(value: Any) -> str:
    """A value without its needless ending."""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")
    return str(value).removesuffix(".0" if isinstance(value, float) else "")


def wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_on_hyphens=False)


def for_json(value: Any) -> Any:
    """Keys become text, and a number that JSON lacks becomes null."""
    if isinstance(value, dict):
        return {str(key): for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def duration(seconds: float) -> str:
    """Rounded up, in the largest unit of which there are two."""
    size, unit = next(pair for pair in _UNITS if seconds >= 2 * pair[0] or pair[0] == 1)
    return f"{max(2, math.ceil(seconds / size))} {unit}"


def rounded_within(value: float, tolerance: float, least_digits: int = 4) -> float:
    """The shortest number that is no further from the value than that."""
    shorter = (float(f"{value:.{digits}g}") for digits in range(least_digits, _MOST_DIGITS))
    return next((short for short in shorter if abs(short - value) <= tolerance), value)


def outwards(lower: float, upper: float) -> tuple[float, float]:
    """A range, widened to show two digits of its width. Halves part whole numbers, and stay."""
    if not 0 < upper - lower < math.inf:
        return lower, upper
    step = Fraction(10) ** (math.floor(math.log10(upper - lower)) - 1)
    low, high = (
        end if 2 * end % 1 == 0 else float(to(Fraction(str(end)) / step) * step)
        for end, to in ((lower, math.floor), (upper, math.ceil))
    )
    return low, high


def in_full(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def as_variable(name: str) -> str:
    """A column's name in a formula: in backticks, if it could be read as arithmetic."""
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name.replace('`', '``')}`"


def abridged(text: str, room: int) -> str:
    """Text less its middle, since names and rules differ at the ends.

    A list loses whole items, and other text whole words, where that leaves something of each end.
    """
    if len(text) <= room:
        return text
    half = max(0, room - 3) // 2
    head, tail = text[: half + 1], text[len(text) - half - 1 :]
    for mark in ", ", " ":
        kept_head, kept_tail = head.rpartition(mark)[0], tail.partition(mark)[2]
        if kept_head and kept_tail:
            return f"{kept_head}{mark}…{mark}{kept_tail}"
    return f"{head}…{tail}"
