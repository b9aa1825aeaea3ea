"""A column that says which period each row belongs to."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data.learning import learn_schema
from bcart_jax._data.vectors import read_vector
from bcart_jax._data.weights import which_rows

_MOST_DATES = 60  # More than so many are put into days, weeks, months, quarters or years.
_MOST_PERIODS = 1000


class Periods(NamedTuple):
    names: list[str]  # in order
    of_rows: NDArray[np.intp]


def read_periods(given: Any, kept: NDArray[np.bool_]) -> Periods:
    """Of the rows that were `kept`."""
    if np.shape(given) != kept.shape:
        raise ValueError(
            f"periods has shape {np.shape(given)}, but X has {len(kept):,} rows. Give one label a "
            "row, or the name of a column of X."
        )
    values = pd.Series(given).infer_objects()
    if (missing := values.isna().to_numpy() & kept).any():
        raise ValueError(f"periods is missing {which_rows(missing)}. Fill it, or drop those rows.")
    values = values[kept]
    if (dates := _as_dates(values)) is not None:
        values = _on_the_calendar(dates)
    is_ordered = getattr(values.dtype, "ordered", False)
    is_text = not is_ordered and any(isinstance(each, str) for each in values.unique())
    labels, distinct = pd.factorize(values, sort=not is_text)
    names = [f"{each:.15g}" if isinstance(each, float) else str(each) for each in distinct]
    if len(names) > _MOST_PERIODS:
        raise ValueError(
            f"periods has {len(names):,} distinct values, past the limit of {_MOST_PERIODS:,}. "
            "Round them, such as to months."
        )
    # Words, such as the names of months, stay in the order in which they first come.
    if is_text and all(re.fullmatch(r"\D*\d[\dQHWqhw\W_]*", name) for name in names):
        order = sorted(range(len(names)), key=lambda at: _numbers_in(names[at]))
        return Periods([names[at] for at in order], np.argsort(order)[labels])
    return Periods(names, labels)


def _as_dates(values: pd.Series) -> pd.Series | None:
    if values.dtype.kind == "M":
        return values.dt.tz_localize(None)
    if pd.api.types.infer_dtype(values) not in ("string", "date", "datetime"):
        return None
    with warnings.catch_warnings(action="ignore"):
        (column,) = learn_schema(values.to_frame("periods")).columns
        if column.kind != "datetime":
            return None
        vector = column.conform(read_vector("periods", values))
    return pd.Series(pd.to_datetime(vector.values * vector.tick))


def _on_the_calendar(dates: pd.Series) -> pd.Series:
    """In the finest unit that gives few enough periods, and named by the coarsest that agrees."""
    by_unit = {unit: dates.dt.to_period(unit) for unit in "DWMQY"}
    counts = {unit: found.nunique() for unit, found in by_unit.items()}
    most = next((count for count in counts.values() if count <= _MOST_DATES), counts["Y"])
    unit = [unit for unit, count in counts.items() if count == most][-1 if most > 1 else 0]
    return by_unit[unit].dt.start_time.dt.to_period("D") if unit == "W" else by_unit[unit]


def _numbers_in(name: str) -> list[int]:
    """A year comes first, wherever it stands."""
    return sorted(map(int, re.findall(r"\d+", name)), key=lambda number: number < 1000)
