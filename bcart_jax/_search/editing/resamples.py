"""The stability of one split at a time, quickly enough to give it for every column."""

import math

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.search import add_up
from bcart_jax._summaries.support import match_splits
from bcart_jax._summaries.twins import twins_among
from bcart_jax._tree.arrays import from_splits
from bcart_jax._tree.rules import Rule, goes_left

_MOST_CELLS = 1 << 28  # Past that, evenly spaced rows stand for the table.


class Resamples:
    """Each resample's tree, with the leaves that it gives the table's rows."""

    def __init__(self, problem: Problem, ranks: Ranks, trees: Ensemble | None) -> None:
        self._problem, self._ranks, self._trees = problem, ranks, trees
        if trees is not None:
            self._rows = slice(None, None, -(-len(trees) * problem.data.n_rows // _MOST_CELLS))
            self._weights = problem.statistics[self._rows, 0].astype(np.float64)
            ends = trees.ends_of_codes(problem.data.codes[:, self._rows])
            self._leaves = np.ascontiguousarray(ends // 2, np.uint8)

    def stability(self, rule: Rule, codes: NDArray[np.uint16], rows: NDArray[np.intp]) -> float:
        """Of a rule on a node's rows. `codes` are its column's."""
        if (trees := self._trees) is None:
            return math.nan
        sides = np.zeros(len(codes), np.int8)
        sides[rows] = 2 * goes_left(rule, codes[rows]) - 1
        columns = np.where(trees.trees.positions, trees.trees.rules.column, -1)
        others = np.setdiff1d(columns, [-1, rule.column])
        twins = twins_among(self._problem, sides, others, self._ranks)
        is_twin = np.isin(np.arange(len(self._ranks.codes)), twins)
        may_match = np.asarray(np.isin(columns, [rule.column, *twins]).any(axis=1))
        may_match[0] = True  # It gives the sides' totals.
        groups = (1 - sides[self._rows]).astype(np.uint8)
        shared = np.zeros((len(trees), 2, trees.layout.width // 2))
        for at in np.flatnonzero(may_match):
            cells = add_up(self._weights, None, groups, self._leaves[at])
            shared[at] = cells[[0, 2], : shared.shape[-1]]
        stump = from_splits({1: rule}, 2, len(rule.subset))
        own = FittedTree(trees.domain, stump, np.zeros((len(trees.sums), 2)))
        return float(match_splits(trees, shared, own, is_twin[None]).found.mean())
