"""The shape, names, rows and columns of any kind of table."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bcart_jax._data.vectors import Vector, narwhals, read_vector, without_views
from bcart_jax._errors import suggest

# In the `attrs` of a frame from a file: a sentence for when a column is lacking, and what to call
# each column.
HOW_READ, COLUMN_LABELS = "how_read", "column_labels"


class Table:
    """A checked view of a user's table. Columns are converted one at a time, on request."""

    absent: tuple[int, ...] = ()  # positions at which to read a column of missing values

    def __init__(self, X: Any) -> None:
        self._data = _two_dimensional(X)
        self.n_rows, self.n_columns = shape = tuple(self._data.shape)
        for count, what in ((self.n_rows, "sample"), (self.n_columns, "feature")):
            if count == 0:
                raise ValueError(
                    f"The table is empty: 0 {what}(s) (shape={shape}) while a minimum of 1 is "
                    "required."
                )
        labels = list(getattr(self._data, "columns", ()))
        # pandas labels the columns of a plain array 0, 1, 2 and so on.
        self.named = list(map(str, labels)) != list(map(str, range(len(labels))))
        self.named |= any(isinstance(label, str) for label in labels)
        self.names = tuple(map(str, labels)) if self.named else ()
        check_distinct_names(self.names)

    @cached_property
    def _series(self) -> list[pd.Series]:
        return [series for _, series in self._data.items()]

    def vector(self, position: int, name: str) -> Vector:
        if position in self.absent:
            return read_vector(name, np.full(self.n_rows, np.nan))
        position -= sum(gap < position for gap in self.absent)
        if isinstance(self._data, pd.DataFrame):
            return read_vector(name, self._series[position])
        return read_vector(name, self._data[:, position])


def check_distinct_names(names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}. Give each its own name.")


def check_paired(X: Any, **others: Any) -> None:
    """Rows are paired by position, which is in doubt if an index has them in another order."""
    for name, other in others.items() if isinstance(X, pd.DataFrame) else ():
        if isinstance(other, pd.Series | pd.DataFrame) and len(other) == len(X):
            own, theirs = X.index, other.index
            if not own.equals(theirs) and own.isin(theirs).all() and theirs.isin(own).all():
                raise ValueError(
                    f"X and {name} have the same index in different orders. To pair their rows by "
                    f"label, pass {name}.loc[X.index], or by position, {name}.to_numpy()."
                )


def table_shape(X: Any) -> tuple[int, int]:
    """Rows and columns, found without copying a list."""
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple | np.ndarray):
        return len(X), len(X[0])
    rows, columns = _two_dimensional(X).shape
    return rows, columns


def n_rows(X: Any) -> int:
    return table_shape(X)[0]


def take_rows(X: Any, rows: slice | np.ndarray) -> Any:
    """Rows by position, as the same kind of table."""
    if not isinstance(rows, slice):
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    if isinstance(X, list | tuple):
        return X[rows] if isinstance(rows, slice) else [X[row] for row in rows]
    data = _two_dimensional(X)
    if isinstance(data, pd.DataFrame):
        return _frame_without_views(data).iloc[rows]
    return data[rows] if isinstance(data, np.ndarray) else data[rows].to_native()


def select_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """The named columns, in the order given. An index with a name counts as one."""
    if levels := [name for name in frame.index.names if name in names and name not in frame]:
        frame = frame.reset_index(levels)
    for name in names:
        if name not in frame.columns:
            others = [column for column in frame.columns if column not in names]
            raise ValueError(
                f"The table has no column {name!r}.{suggest(name, others)}"
                + frame.attrs.get(HOW_READ, "")
            )
    return frame[list(names)]


def _frame_without_views(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for position, dtype in enumerate(frame.dtypes):
        if isinstance(dtype, pd.ArrowDtype):
            column = without_views(frame.iloc[:, position].array.__arrow_array__())
            frame.isetitem(position, pd.arrays.ArrowExtensionArray(column))
    return frame


def _two_dimensional(X: Any) -> Any:
    if isinstance(X, pd.DataFrame):
        return X
    if hasattr(X, "toarray"):
        raise TypeError("A sparse matrix is not supported. Pass dense data: X.toarray().")
    if isinstance(X, pa.Table):
        X = pa.table([without_views(column) for column in X.columns], X.column_names)
    nw = narwhals()
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return frame
    if isinstance(frame, nw.LazyFrame):
        raise ValueError("X is a lazy frame. Collect it first.")
    if isinstance(X, np.ma.MaskedArray):
        array: np.ndarray = X
    else:
        # As objects, a list's numbers are not turned to text by a text column beside them.
        array = np.asarray(X, object if isinstance(X, list | tuple) else None)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise ValueError(
            f"X must be a 2D table with rows of one length, but this {type(X).__name__} has shape "
            f"{array.shape}. Reshape your data: X.reshape(-1, 1) for one column, or "
            "X.reshape(1, -1) for one row."
        )
    return array
