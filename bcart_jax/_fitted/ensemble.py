"""Weighted trees, and their predictions in chunks of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.layout import Layout, layout_of
from bcart_jax._fitted.routing import Router, Surrogates
from bcart_jax._fitted.surrogates import fit_surrogates
from bcart_jax._model.settings import number
from bcart_jax._tree.arrays import Tree, take

if TYPE_CHECKING:
    from bcart_jax._fitted.tree import FittedTree

_CHUNK_ROWS = 4096
_ROW_RUN = 64  # Chunks hold whole runs, which gives every row one order of addition.
_CHUNK_ENDS = 1 << 24
_CHUNK_VALUES = 1 << 17
_LEAST_DRAWS = 2000

# From parameters[parameter, tree, rows] and features[feature, rows] to [output, tree, rows].
Evaluate = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


@dataclass(frozen=True, eq=False)
class Ensemble:
    domain: Domain
    trees: Tree  # [tree]
    sums: np.ndarray  # float64[statistic, tree, leaf], in the leaf model's units
    weights: np.ndarray  # [tree]
    surrogates: Surrogates | None = None  # [tree, slot, rank]

    def __len__(self) -> int:
        return len(self.weights)

    def tree(self, index: int) -> "FittedTree":
        from bcart_jax._fitted.tree import FittedTree  # which predicts as an ensemble of one

        tree, surrogates = take((self.trees, self.surrogates), index)
        return FittedTree(self.domain, tree, self.sums[:, index], surrogates=surrogates)

    def take(self, index: np.ndarray) -> "Ensemble":
        trees, weights, surrogates = take((self.trees, self.weights, self.surrogates), index)
        return Ensemble(self.domain, trees, self.sums[:, index], weights, surrogates)

    def with_surrogates(self, data: TrainingData) -> "Ensemble":
        """The same trees, able to predict with `missing="surrogate"`."""
        if self.surrogates is not None:
            return self
        barred = self.domain.leaf.reserved_columns
        return replace(self, surrogates=fit_surrogates(self.trees, data, barred))

    def average(self, X: Any, missing: str = "learned") -> np.ndarray:
        """`[rows, outputs]`: the weighted sum of the trees' means or class probabilities."""
        return self.average_of_codes(*self.domain.encode(X), missing)

    def average_of_codes(
        self, codes: np.ndarray, features: np.ndarray | None, missing: str = "learned"
    ) -> np.ndarray:
        merged, leaf = self.merged, self.domain.leaf
        parameters = merged.parameters_by_node(missing)

        def weighted(parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
            return leaf.predict(parameters, features) * merged.weights[:, None]

        chunks = merged.evaluate(weighted, parameters, codes, features, missing)
        return np.concatenate([chunk.sum(axis=1).T for chunk in chunks])[: codes.shape[1]]

    def parameters_by_node(self, missing: str = "learned") -> np.ndarray:
        """`[parameter, flat index]`, at every node where a row can end."""
        if missing == "stop":
            return self.domain.leaf.parameters(self.layout.pooled(self.sums))
        return self.layout.at_leaves(self.domain.leaf.parameters(self.sums))

    def each_of_codes(self, codes: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """`[output, tree, rows]`: every tree's own prediction. The caller limits the rows."""
        chunks = self.evaluate(self.domain.leaf.predict, self.parameters_by_node(), codes, features)
        return np.concatenate(list(chunks), axis=-1)[..., : codes.shape[1]]

    def interval(
        self, X: Any, level: float = 0.9, kind: str = "credible", missing: str = "learned"
    ) -> np.ndarray:
        """`[rows, outputs, 2]`: equal-tailed bounds on the mean, or on a new outcome."""
        from bcart_jax._fitted.draws import Draws  # which holds an ensemble

        return Draws.of(self).interval(X, level, kind, missing)

    def leaves_of_codes(self, codes: np.ndarray) -> np.ndarray:
        """`[tree, rows]`: each row's leaf, counted from the left. The caller limits the rows."""
        return np.right_shift(self.ends_of_codes(codes), 1, dtype=np.int32)

    def ends_of_codes(self, codes: np.ndarray, missing: str = "learned") -> np.ndarray:
        """`[tree, rows]`: the node of `layout` at which each row ends."""
        return self._router(missing).ends(codes)

    def evaluate(
        self,
        value: Evaluate,
        parameters: np.ndarray,
        codes: np.ndarray,
        features: np.ndarray | None,
        missing: str = "learned",
    ) -> Iterator[np.ndarray]:
        """Chunks `[output, tree, rows]` of a function of the parameters at each row's end."""
        if features is not None and not self.domain.leaf.is_constant:
            chunks = self.at_rows(parameters, codes, missing)
            return (value(found, features[..., rows]) for rows, found in chunks)
        with np.errstate(all="ignore"):  # No row ends at a node of zeros.
            table = value(parameters.reshape(-1, *self.layout.positions.shape), None)
        return (found for _, found in self.at_rows(table.reshape(len(table), -1), codes, missing))

    def at_rows(
        self, table: np.ndarray, codes: np.ndarray, missing: str = "learned"
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of rows, with `table[value, flat index]` at their ends as `[value, tree, rows]`.

        The last chunk is filled with copies of the last row.
        """
        first_nodes = np.arange(len(self))[:, None] * self.layout.width
        size = _whole_runs(_CHUNK_VALUES // (len(self) * len(table)))
        router, n_rows = self._router(missing), codes.shape[1]
        n_padded = n_rows + -n_rows % _ROW_RUN
        step = min(_CHUNK_ROWS, _whole_runs(_CHUNK_ENDS // len(self)))
        for start in range(0, n_rows, step):
            rows = np.arange(start, min(start + step, n_padded)).clip(max=n_rows - 1)
            chunk = codes[:, start : start + step]
            ends = router.ends(chunk if chunk.shape[1] == len(rows) else codes.take(rows, 1))
            for first in range(0, len(rows), size):
                part = slice(first, first + size)
                yield rows[part], table.take(ends[:, part] + first_nodes, axis=1, mode="clip")

    def _router(self, missing: str) -> Router:
        return Router(self.domain.schema.columns, self.trees, missing, self.surrogates)

    def resampled(self, size: int | None = None) -> "Ensemble":
        """Equally weighted trees, repeated as their weights say: by default, enough for bounds."""
        size = size or max(len(self), _LEAST_DRAWS)
        shares = np.cumsum(self.weights) / self.weights.sum()
        chosen = self.take(np.searchsorted(shares, midpoints(size)))
        return replace(chosen, weights=np.full(size, 1 / size))

    def draw_parameters(self, rng: np.random.Generator) -> np.ndarray:
        """`[parameter, flat index]`."""
        return self.at_every_node(self.domain.leaf.draw_parameters(self.sums, rng), rng)

    def at_every_node(self, by_leaf: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A split takes the parameters of a leaf below it, drawn by its rows."""
        parameters = self.layout.at_leaves(by_leaf)
        rows = self.layout.pooled(self.sums[:1])[0]
        for level in reversed(self.layout.levels):
            to_left = rng.random(len(level.nodes)) * rows[level.nodes] < rows[level.left]
            parameters[:, level.nodes] = parameters[:, np.where(to_left, level.left, level.right)]
        return parameters

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.trees)

    @cached_property
    def merged(self) -> "Ensemble":
        """The same sum, with each repeated tree once."""
        arrays = self.trees.positions, *self.trees.rules, self.sums.swapaxes(0, 1)
        seen: dict[bytes, int] = {}
        first = [
            seen.setdefault(b"".join(array[tree].tobytes() for array in arrays), tree)
            for tree in range(len(self))
        ]
        distinct = np.unique(first)
        return replace(self.take(distinct), weights=np.bincount(first, self.weights)[distinct])


def equal_tails(draws: np.ndarray, level: float) -> np.ndarray:
    """`[..., 2]` from `[..., draw]`. The bounds are draws themselves, so counts stay whole."""
    tail = (1 - number(level, "The interval's level", above=0, below=1)) / 2
    low = int(tail * draws.shape[-1] + 1e-9)
    ordered = draws.copy()
    ordered.sort()
    return ordered[..., [low, ~low]]


def _whole_runs(n_rows: int) -> int:
    return _ROW_RUN * max(1, n_rows // _ROW_RUN)


def midpoints(size: int) -> np.ndarray:
    return (np.arange(size) + 0.5) / size
