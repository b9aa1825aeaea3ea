"""The columns of a training table, which turn any later table into the same codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from bcart_jax._data.column import Column
from bcart_jax._data.combinations import combine
from bcart_jax._data.tables import Table
from bcart_jax._data.text import NUMBER, all_match, parse_booleans


@dataclass(frozen=True)
class Schema:
    """`named` is False when the table had no names, and the columns are x0, x1, ..."""

    columns: tuple[Column, ...]
    named: bool
    optional: tuple[str, ...] = ()  # columns that a later table may lack: they are then missing

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def own_columns(self) -> tuple[Column, ...]:
        """The table's own. Any combinations of them, for oblique rules, come after."""
        return tuple(column for column in self.columns if not column.terms)

    @property
    def members(self) -> np.ndarray:
        """`bool[column, own column]`: which of the table's own columns each column reads."""
        positions = self._own_positions()
        members = np.eye(len(self.columns), len(positions), dtype=bool)
        for reads, column in zip(members, self.columns, strict=True):
            reads[[positions[name] for name, _ in column.terms]] = True
        return members

    def encode(self, X: Any) -> np.ndarray:
        """Codes as uint16[columns, rows]."""
        table = self._matching(X)
        codes = np.zeros((len(self.columns), table.n_rows), np.uint16)
        combined = {name for column in self.columns for name, _ in column.terms}
        values = {
            name: self._numeric(table, [position])[:, 0]
            for name, position in self._own_positions().items()
            if name in combined
        }
        for position, column in enumerate(self.columns):
            if column.terms:
                codes[position] = column.encode(combine(column.terms, values))
            elif column.kind != "unused":
                codes[position] = column.encode(table.vector(position, column.name))
        return codes

    def numeric(self, X: Any, columns: Sequence[int]) -> np.ndarray:
        """The raw values of number columns as float64[rows, len(columns)], NaN where missing."""
        return self._numeric(self._matching(X), columns)

    def flags(self, X: Any, position: int) -> np.ndarray:
        """A column as 1 where it is 1 or true, 0 where it is 0 or false, and otherwise NaN."""
        vector = self._matching(X).vector(position, self.columns[position].name)
        if vector.missing.all():
            return np.full(len(vector.missing), np.nan)
        vector = parse_booleans(vector.labelled())
        by_label = np.array(
            [label if label in (0, 1) else np.nan for label in vector.labels], float
        )
        return np.where(vector.missing, np.nan, by_label[vector.values])

    def _numeric(self, table: Table, columns: Sequence[int]) -> np.ndarray:
        values = np.full((table.n_rows, len(columns)), np.nan)
        for place, position in enumerate(columns):
            column = self.columns[position]
            if not column.is_numeric:
                raise ValueError(f"Column {column.name!r} does not hold numbers. Choose another.")
            vector = table.vector(int(position), column.name)
            if not vector.missing.all():
                vector = column.conform(vector)
                values[~vector.missing, place] = vector.present()
        return values

    def restored(self, learnt: "Schema") -> "Schema":
        """With the levels that a file withheld, from the columns `learnt` anew from its rows."""
        columns = list(self.columns)
        for position, (own, new) in enumerate(zip(columns, learnt.own_columns, strict=False)):
            if own.is_withheld and len(own.levels) == len(new.levels):
                columns[position] = replace(own, levels=new.levels, is_withheld=False)
        return replace(self, columns=tuple(columns))

    def _own_positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.own_columns)}

    def _matching(self, X: Any) -> Table:
        table = Table(X)
        names = tuple(self._own_positions())
        required = tuple(name for name in names if name not in self.optional)
        if self.named and table.named and set(required) < set(table.names) < set(names):
            required = tuple(name for name in names if name in table.names)
        if table.n_columns == len(required) < len(names):
            if self.named and table.named and table.names != required:
                raise ValueError(_names_differ(required, table.names))
            table.absent = tuple(at for at, name in enumerate(names) if name not in required)
            return table
        if self.named and table.named and table.names != names:
            raise ValueError(_names_differ(names, table.names))
        if table.n_columns != len(names):
            raise ValueError(
                f"X has {table.n_columns} features, but BayesianCART is expecting "
                f"{len(names)} features as input."
            )
        return table


def column_position(key: Any, names: Sequence[str]) -> int | None:
    """The column that a setting means: by position, by its label, or as x0, x1 and so on."""
    if isinstance(key, Integral) and not isinstance(key, bool) and 0 <= int(key) < len(names):
        return int(key)
    if str(key) in names:
        return names.index(str(key))
    if key in (by_place := [f"x{place}" for place in range(len(names))]) and all_match(
        NUMBER, names
    ):
        return by_place.index(key)
    return None


def named_position(key: Any, names: Sequence[str]) -> int | None:
    """For a mapping's key, which is a column's label if it can be, even if it is a number."""
    return column_position(str(key) if str(key) in names else key, names)


def _names_differ(trained: Sequence[str], given: Sequence[str]) -> str:
    """The error that scikit-learn gives, which its checks and its users look for."""
    details = ""
    for heading, names in (
        ("unseen at fit time", set(given) - set(trained)),
        ("seen at fit time, yet now missing", set(trained) - set(given)),
    ):
        if names:
            shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
            details += f"Feature names {heading}:\n" + "".join(f"- {name}\n" for name in shown)
    return "The feature names should match those that were passed during fit.\n" + (
        details or "Feature names must be in the same order as they were in fit.\n"
    )
