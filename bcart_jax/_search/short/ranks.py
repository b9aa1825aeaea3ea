"""Columns as ranks of their raw values, so that a cut can fall between any two of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import MISSING, Column, Schema, TrainingData
from bcart_jax._data.cuts import Edge, round_edge
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import Vector
from bcart_jax._search.short.workers import on_all_cores

# A longer table has only so many quantiles for ranks, which then take half the memory.
_MOST_ROWS_FOR_EVERY_CUT, _QUANTILES = 4_000_000, 30_000


class Gaps(NamedTuple):
    """By rank: its greatest value and, but for the last rank, the next value."""

    below: Vector
    above: Vector

    def bin_of(self, column: Column, rank: int) -> int:
        return int(column.encode(_holding(self.below, self.below.values[rank : rank + 1]))[0])

    def edge(self, first: int, last: int) -> Edge:
        ends = np.array(
            [self.below.values[first], self.above.values[last]], self.below.values.dtype
        )
        return round_edge(_holding(self.below, ends))


class Span(NamedTuple):
    """The cuts among a column's ranks that all divide a node's rows alike."""

    column: int
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Ranks:
    """A missing value has the code one past its column's last."""

    codes: NDArray[np.unsignedinteger]  # [columns, rows], in 16 bits if those suffice
    n_codes: NDArray[np.int32]
    gaps: Mapping[int, Gaps]  # of each column whose cuts may move
    places: NDArray[np.int32] | None = None  # of the table's rows, if `codes` hold others

    @classmethod
    def of(cls, data: TrainingData, fixed: Collection[int] = ()) -> Self:
        """Columns in `fixed` keep their cuts, as do all if the data lack the user's table."""
        columns, gaps = data.schema.columns, {}
        n_codes = np.array([column.n_bins for column in columns], np.int32)
        may_be_wide = MISSING <= data.n_rows <= _MOST_ROWS_FOR_EVERY_CUT
        codes = np.empty(data.codes.shape, np.uint32 if may_be_wide else np.uint16)
        table = None if data.X is None else Table(data.X)

        def rank(position: int) -> None:
            column = columns[position]
            codes[position] = np.minimum(data.codes[position], column.n_bins)
            is_fixed = position in fixed or column.levels or column.terms or not column.edges
            if table is None or is_fixed:
                return
            vector = column.conform(table.vector(position, column.name))
            if found := _ranked(column, vector):
                gaps[position], ranks = found
                if ranks is not None:
                    n_codes[position] = codes[position] = len(gaps[position].below.values)
                    codes[position, ~vector.missing] = ranks

        on_all_cores(rank, range(len(columns)), data.n_rows)
        is_wide = n_codes.max(initial=0) >= MISSING
        return cls(codes if is_wide else codes.astype(np.uint16, copy=False), n_codes, gaps)

    def of_distinct(self, rows: NDArray[np.intp], places: NDArray[np.int32]) -> Self:
        """With the codes of those rows alone, in their order, so that a long table has one copy."""
        codes = np.empty((len(self.codes), len(rows)), self.codes.dtype)
        on_all_cores(
            lambda at: self.codes[at].take(rows, out=codes[at], mode="clip"),
            range(len(codes)),
            len(rows),
        )
        return replace(self, codes=codes, places=places)

    def of_column(self, position: int) -> NDArray[np.unsignedinteger]:
        """For the table's rows."""
        codes = self.codes[position]
        return codes if self.places is None else codes.take(self.places)

    def rank_of(self, data: TrainingData, column: int, cut: int) -> int:
        """The cut among the ranks that divides the rows as one of the data's does."""
        if column not in self.gaps and data.schema.columns[column].n_bins == self.n_codes[column]:
            return cut
        return int(self.of_column(column).max(initial=0, where=data.codes[column] <= cut))

    def with_cuts(
        self, schema: Schema, spans: Collection[Span], given: Collection[Span] = ()
    ) -> tuple[Schema, dict[Span, int]]:
        """The columns with a round cut in each span, and the index there of each.

        In the spans that the user has `given`, the data's own cut stays.
        """
        columns = list(schema.columns)
        indices = {span: span.first for span in spans}
        for position in self.gaps.keys() & {span.column for span in spans}:
            gaps, own = self.gaps[position], [span for span in spans if span.column == position]
            column, old = columns[position], columns[position].edges
            added = {
                span: old[gaps.bin_of(column, span.first)]
                if span in given
                else gaps.edge(*span[1:])
                for span in own
                if span.last + 1 < len(gaps.below.values)
            }
            edges = tuple(sorted({*old, *added.values()}))
            columns[position] = replace(columns[position], edges=edges)
            places = {edge: index for index, edge in enumerate(edges)}
            for span in own:
                indices[span] = places[added[span]] if span in added else len(edges)
        return replace(schema, columns=tuple(columns)), indices

    def encode(self, position: int, column: Column) -> NDArray[np.uint16]:
        """The table's codes, for a column whose cuts may move and are now those."""
        by_rank = np.append(column.encode(self.gaps[position].below), np.uint16(MISSING))
        return by_rank[self.of_column(position)]


def _ranked(column: Column, vector: Vector) -> tuple[Gaps, NDArray[np.intp] | None] | None:
    """With the ranks of the values that are present, unless the column's bins are those."""
    present = vector.present()
    ordered = np.sort(present)
    is_last = np.append(ordered[1:] != ordered[:-1], True)
    if is_last.sum() <= column.n_bins:
        values = _holding(vector, ordered[is_last])
        if not np.array_equal(column.encode(values), np.arange(column.n_bins)):
            return None
        return Gaps(values, _holding(vector, values.values[1:])), None
    if len(vector.values) <= _MOST_ROWS_FOR_EVERY_CUT:
        values, ranks = ordered[is_last], np.empty(len(present), np.intp)
        ranks[present.argsort()] = is_last.cumsum() - is_last
        return Gaps(_holding(vector, values), _holding(vector, values[1:])), ranks
    bins = column.encode(_holding(vector, ordered))
    quantiles = ordered[:: len(ordered) // _QUANTILES + 1]
    tops = np.unique(np.concatenate([quantiles, ordered[:-1][bins[1:] > bins[:-1]], ordered[-1:]]))
    following = ordered[ordered.searchsorted(tops[:-1], "right")]
    return Gaps(_holding(vector, tops), _holding(vector, following)), tops.searchsorted(present)


def _holding(vector: Vector, values: NDArray[np.generic]) -> Vector:
    return replace(vector, values=values, missing=np.zeros(len(values), bool))
