"""Columns as ranks of their raw values, so that a cut can fall between any two of them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import MISSING, TrainingData
from bcart_jax._data.cuts import Edge, learn_edges
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import Vector


@dataclass(frozen=True, eq=False)
class Ranks:
    """A missing value has the code one past its column's last."""

    codes: NDArray[np.int32]  # [columns, rows]
    n_codes: NDArray[np.int32]
    distinct: Mapping[int, Vector]  # the sorted values of each column that has more than its bins

    @classmethod
    def of(cls, data: TrainingData, fixed: Collection[int] = ()) -> Self:
        """Columns in `fixed` keep their cuts, as do all if the data lack the user's table."""
        columns, distinct = data.schema.columns, {}
        n_codes = np.array([column.n_bins for column in columns], np.int32)
        codes = np.where(data.codes == MISSING, n_codes[:, None], data.codes)
        table = None if data.X is None else Table(data.X)
        for position, column in enumerate(columns):
            if (
                table is None
                or position in fixed
                or column.levels
                or column.terms
                or not column.edges
            ):
                continue
            vector = column.conform(table.vector(position, column.name))
            values, ranks = np.unique(vector.present(), return_inverse=True)
            if len(values) > column.n_bins:
                n_codes[position] = codes[position] = len(values)
                codes[position, ~vector.missing] = ranks
                distinct[position] = _holding(vector, values)
        return cls(codes, n_codes, distinct)

    def with_cuts(
        self, data: TrainingData, cuts: Collection[tuple[int, int]]
    ) -> tuple[TrainingData, dict[tuple[int, int], int]]:
        """The data with these `(column, cut)` among its cuts, and the index there of each."""
        columns, codes = list(data.schema.columns), data.codes.copy()
        indices = {(position, cut): cut for position, cut in cuts}
        for position in self.distinct.keys() & {position for position, _ in cuts}:
            values, own = self.distinct[position], [cut for at, cut in cuts if at == position]
            bins, old = columns[position].encode(values), columns[position].edges
            # A cut that the column has in the same gap may be the user's.
            added = {
                cut: old[bins[cut]] if bins[cut] < bins[cut + 1] else _edge(values, cut)
                for cut in own
                if cut + 1 < len(values.values)
            }
            edges = tuple(sorted({*columns[position].edges, *added.values()}))
            columns[position] = replace(columns[position], edges=edges)
            by_rank = np.append(columns[position].encode(values), MISSING)
            codes[position] = by_rank[self.codes[position]]
            places = {edge: index for index, edge in enumerate(edges)}
            for cut in own:
                indices[position, cut] = places[added[cut]] if cut in added else len(edges)
        schema = replace(data.schema, columns=tuple(columns))
        return replace(data, schema=schema, codes=codes), indices


def _holding(vector: Vector, values: NDArray[np.generic]) -> Vector:
    return replace(vector, values=values, missing=np.zeros(len(values), bool))


def _edge(distinct: Vector, cut: int) -> Edge:
    return learn_edges(_holding(distinct, distinct.values[cut : cut + 2]), None)[0]
