"""What a tree's arrays mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcart_jax._data import Schema, take_rows
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Problem

_BLOCK_ROWS = 1 << 16


@dataclass(frozen=True, eq=False)
class Domain:
    schema: Schema
    leaf: LeafModel
    classes: np.ndarray | None
    target_name: str

    @classmethod
    def of(cls, problem: Problem) -> "Domain":
        data = problem.data
        return cls(data.schema, problem.model.leaf, data.classes, data.target_name)

    @property
    def constant_leaves(self) -> bool:
        """Whether all rows of a leaf get one prediction."""
        return self.leaf.is_constant

    def blocks(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
        """The codes and leaf features of a table, in blocks, since features can be wide."""
        codes = self.schema.encode(X)
        for start in range(0, codes.shape[1], _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            yield codes[:, rows], self.leaf.features(self.schema, take_rows(X, rows))
