"""Dates, times and durations as exact counts of nanoseconds, and back."""

import datetime as dt
from typing import Any

import numpy as np
import pandas as pd

KINDS = ("datetime", "duration", "time")
NANOSECONDS = {
    "D": 86_400 * 10**9,
    "h": 3_600 * 10**9,
    "m": 60 * 10**9,
    "s": 10**9,
    "ms": 10**6,
    "us": 10**3,
    "ns": 1,
}


def ticks(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Counts of the array's own unit, and its nanoseconds: int64 nanoseconds end in 2262."""
    unit = np.datetime_data(values.dtype)[0]
    if unit not in NANOSECONDS:
        unit = "D" if unit in ("Y", "M", "W") else "ns"
    return values.astype(f"{values.dtype.kind}8[{unit}]").view(np.int64), NANOSECONDS[unit]


def as_series(moments: Any, in_utc: bool) -> pd.Series:
    """Python's dates, in microseconds where nanoseconds cannot hold them."""
    try:
        return pd.Series(pd.to_datetime(moments, utc=in_utc))
    except pd.errors.OutOfBoundsDatetime:
        found = pd.Series(np.array([pd.Timestamp(each).asm8 for each in moments], "M8[us]"))
        return found.dt.tz_localize("UTC") if in_utc else found


def since_midnight(time: dt.time) -> int:
    seconds = (time.hour * 60 + time.minute) * 60 + time.second
    return seconds * 10**9 + time.microsecond * 10**3


def zone_name(zone: object) -> str:
    """A name that restores the zone. It only affects printing, so UTC stands in for others."""
    try:
        pd.Timestamp(0, tz=str(zone))
    except (KeyError, ValueError):
        return "UTC"
    return str(zone)


def value(kind: str, nanoseconds: int, timezone: str | None = None) -> Any:
    """A `pandas.Timestamp`, `pandas.Timedelta` or `datetime.time`."""
    unit: Any = next(unit for unit in ("s", "us", "ns") if nanoseconds % NANOSECONDS[unit] == 0)
    count = nanoseconds // NANOSECONDS[unit]
    if kind == "duration":
        return pd.Timedelta(np.timedelta64(count, unit))
    stamp = pd.Timestamp(np.datetime64(count, unit))
    if kind == "time":
        return stamp.time()
    return stamp.tz_localize("UTC").tz_convert(timezone) if timezone else stamp


def text(kind: str, nanoseconds: int, timezone: str | None = None) -> str:
    """ISO 8601 with a space, less a time of midnight; a duration as `1 days 02:00:00`."""
    return str(value(kind, nanoseconds, timezone)).removesuffix(" 00:00:00")


def between(lower: int, upper: int) -> int:
    """A round time in [lower, upper), near the middle."""
    middle = (lower + upper) // 2
    for unit in NANOSECONDS.values():
        cut = middle - middle % unit
        if lower % unit == upper % unit == 0 or 4 * (middle - cut) < upper - lower:
            break
    return cut
