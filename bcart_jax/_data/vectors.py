"""One column of any library, as NumPy values that have lost no precision."""

import datetime as dt
import importlib
import math
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bcart_jax._data import times

Level = str | int | float | bool
LABELLED = ("text", "category", "ordinal")


@dataclass(frozen=True)
class Vector:
    """A column's values. Those at missing rows are arbitrary.

    `kind` is number, boolean, datetime, duration or time (`values` counts ticks of `tick`
    nanoseconds), or text, category or ordinal (`values` indexes `labels`).
    """

    name: str
    kind: str
    values: np.ndarray
    missing: np.ndarray
    labels: tuple[Level, ...] = ()
    tick: int = 1
    timezone: str | None = None

    def present(self) -> np.ndarray:
        return self.values[~self.missing] if self.missing.any() else self.values

    def labelled(self) -> "Vector":
        """The same column with each distinct value as a label."""
        if self.kind in LABELLED:
            return self
        index, distinct = pd.factorize(self.present())
        labels: list[Any] = distinct.tolist()
        if self.kind in times.KINDS:
            labels = [times.text(self.kind, v * self.tick, self.timezone) for v in labels]
        elif self.kind == "boolean":
            labels = [bool(value) for value in labels]
        elif distinct.dtype == np.float32:
            labels = [float(str(value)) for value in distinct]
        found = _from_labels(self.name, "category", index, labels)
        return _with_gaps(found, self.missing)

    def spread(self, per_label: "Vector") -> "Vector":
        """Give each row the value that `per_label` holds for its label."""
        missing = self.missing | per_label.missing[self.values]
        return replace(per_label, values=per_label.values[self.values], missing=missing)


def as_level(value: Any) -> Level:
    """A label as a value that JSON holds. 1.0 becomes 1, since a gap turns integers to floats."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, int) else str(value)


def read_vector(name: str, column: Any) -> Vector:
    """Read a 1-D array, or a series of pandas or narwhals."""
    if isinstance(column, pd.Series):
        return _from_pandas(name, column)
    if isinstance(column, np.ma.MaskedArray):
        return _with_gaps(_from_numpy(name, column.compressed()), np.ma.getmaskarray(column))
    return (_from_numpy if isinstance(column, np.ndarray) else _from_narwhals)(name, column)


def narwhals() -> Any:
    """It is slow to load, and the command line's tables do without it."""
    return importlib.import_module("narwhals.stable.v2")


def without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow cannot select rows from its view types."""
    plain = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    kind = column.type
    if pa.types.is_dictionary(kind) and kind.value_type in plain:
        return column.cast(pa.dictionary(kind.index_type, plain[kind.value_type], kind.ordered))
    return next((column.cast(to) for view, to in plain.items() if kind == view), column)


def _with_gaps(present: Vector, gaps: np.ndarray) -> Vector:
    if not gaps.any():
        return present
    values, missing = np.zeros(len(gaps), present.values.dtype), gaps.copy()
    values[~gaps], missing[~gaps] = present.values, present.missing
    return replace(present, values=values, missing=missing)


def _from_labels(name: str, kind: str, index: np.ndarray, labels: Any) -> Vector:
    return Vector(name, kind, np.maximum(index, 0), index < 0, tuple(map(as_level, labels)))


def _from_numpy(name: str, values: np.ndarray) -> Vector:
    kind, size = values.dtype.kind, values.dtype.itemsize
    if kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into real columns.")
    if kind == "f":
        values = np.ascontiguousarray(values, np.float32 if size <= 4 else np.float64)
        return Vector(name, "number", values, np.isnan(values))
    if kind in "biu":
        values = np.ascontiguousarray(values, np.uint64 if (kind, size) == ("u", 8) else np.int64)
        gaps = np.zeros(len(values), bool)
        return Vector(name, "boolean" if kind == "b" else "number", values, gaps)
    if kind in "Mm":
        ticks, tick = times.ticks(values)
        what = "datetime" if kind == "M" else "duration"
        return Vector(name, what, ticks, np.isnat(values), tick=tick)
    values = values.astype(object, copy=False)
    gaps = pd.isna(values)
    return _with_gaps(_from_objects(name, values[~gaps]), gaps)


def _from_objects(name: str, values: np.ndarray) -> Vector:
    types = set(map(type, values))

    def all_are(*allowed: type) -> bool:
        return all(issubclass(found, allowed) for found in types)

    if all_are(float, np.floating):
        return _from_numpy(name, values.astype(np.float32 if types == {np.float32} else float))
    if all_are(str, bytes):
        return _from_labels(name, "text", *pd.factorize(values))
    if all_are(bool, np.bool_):
        return _from_numpy(name, values.astype(bool))
    if all_are(dt.timedelta, np.timedelta64):
        return _from_pandas(name, pd.Series(pd.to_timedelta(values)))
    if all_are(Real, Decimal, np.bool_):
        return Vector(name, "number", _exact_numbers(values), np.zeros(len(values), bool))
    if all_are(dt.date, np.datetime64):
        zones = {getattr(value, "tzinfo", None) for value in values}
        if None in zones and len(zones) > 1:
            raise ValueError(f"Column {name!r} mixes times with and without a zone. Use one form.")
        return _from_pandas(name, times.as_series(values, None not in zones))
    if all_are(dt.time):
        ticks = np.array([times.since_midnight(value) for value in values])
        return Vector(name, "time", ticks, np.zeros(len(values), bool))
    if all_are(complex, np.number, Real):
        return _from_numpy(name, values.astype(complex))
    for value in values:
        if not pd.api.types.is_scalar(value):
            raise TypeError(
                f"Column {name!r} holds a {type(value).__name__}, but each cell of the argument "
                "must be a string, a number, a boolean or a date. Convert the column or drop it."
            )
    return _from_objects(name, np.array([str(as_level(value)) for value in values], object))


def _exact_numbers(values: np.ndarray) -> np.ndarray:
    """Floats where they are exact; else Python's own numbers, which compare exactly."""
    floats = values.astype(np.float64)
    if np.abs(floats).max() < 2**53:
        return floats
    return np.array(
        [
            int(value) if math.isfinite(near) and value == int(value) else near
            for value, near in zip(values, floats.tolist(), strict=True)
        ],
        object,
    )


def _from_pandas(name: str, series: pd.Series) -> Vector:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(name, series.to_numpy())
    if isinstance(dtype, pd.CategoricalDtype):
        kind = "ordinal" if dtype.ordered else "category"
        return _from_labels(name, kind, series.cat.codes.to_numpy(), dtype.categories)
    if isinstance(dtype, pd.StringDtype):
        return _from_labels(name, "text", *series.factorize())
    if isinstance(dtype, pd.DatetimeTZDtype):
        in_utc = _from_pandas(name, series.dt.tz_convert(None))
        return replace(in_utc, timezone=times.zone_name(dtype.tz))
    if isinstance(dtype, pd.PeriodDtype):
        return _from_pandas(name, series.dt.start_time)
    if isinstance(dtype, pd.ArrowDtype):
        arrow = without_views(series.array.__arrow_array__())
        return _from_narwhals(name, narwhals().from_native(arrow, series_only=True))
    gaps = series.isna().to_numpy()
    return _with_gaps(_from_numpy(name, series[~gaps].to_numpy()), gaps)


def _from_narwhals(name: str, series: Any) -> Vector:
    nw = narwhals()
    dtype, gaps = series.dtype, series.is_null().to_numpy()
    present = series.drop_nulls() if gaps.any() else series
    if dtype in (nw.Enum, nw.Categorical):
        index, labels = pd.factorize(np.array(present.to_list(), object))
        vector = _from_labels(name, "category", index, labels)
        # Before version 1.32, polars says that any categorical has the order of its first rows.
        is_polars = series.implementation is nw.Implementation.POLARS
        if dtype == nw.Enum or (not is_polars and nw.is_ordered_categorical(series)):
            declared = pd.Index(series.cat.get_categories().to_list())
            vector = _from_labels(name, "ordinal", declared.get_indexer(labels)[index], declared)
    elif dtype.is_nested() or dtype in (nw.Int128, nw.UInt128, nw.Decimal, nw.Time, nw.Unknown):
        vector = _from_numpy(name, np.fromiter(present.to_list(), object, len(present)))
    else:
        vector = _from_numpy(name, present.to_numpy())
        if zone := getattr(dtype, "time_zone", None):
            vector = replace(vector, timezone=times.zone_name(zone))
    return _with_gaps(vector, gaps)
