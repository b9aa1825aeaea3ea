"""Values that stand for a gap, as -999 does."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import text
from bcart_jax._data.spellings import shortest_decimal
from bcart_jax._data.vectors import as_level


def without_codes(column: pd.Series, codes: Sequence[str]) -> pd.Series:
    """A number or a date matches by its value, however it was written."""
    if not codes:
        return column
    plain = [re.sub(r"(?<=\d),(?=\d+$)", ".", code) for code in codes]
    found: list[Any]
    if column.dtype.kind in "iuf":
        found = [number for number in map(text.as_number, plain) if not isinstance(number, str)]
        if column.dtype == np.float32:
            found = np.array(found, np.float32).tolist()
    elif column.dtype.kind == "M":
        dates = [text.plain_times([code]) for code in codes]
        zone = getattr(column.dtype, "tz", None)
        found = [each[0] for each in dates if each is not None and each.dtype.kind == "M"]
        found = [date.tz_localize(zone) if date.tz is None else date for date in found]
    else:
        forms = {*codes, *map(shortest_decimal, plain)} - {None}
        found = [
            value
            for value in column.dropna().unique()
            if {str(as_level(value)), shortest_decimal(as_level(value))} & forms
        ]
    is_code = column.isin(found)
    if not is_code.any():
        return column
    # Floats would merge large integers.
    return (column.astype("Int64") if column.dtype == np.int64 else column).mask(is_code)
