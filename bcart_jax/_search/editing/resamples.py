"""The stability of one split at a time, quickly enough to give it for every column."""

import math

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import Ensemble
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.positions import is_under
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.search import MOST_LEAVES, add_up
from bcart_jax._summaries.twins import twins_among
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.regions import from_the_left
from bcart_jax._tree.rules import Rule, goes_left

_MOST_CELLS = 1 << 28  # Past that, evenly spaced rows stand for the table.


class Resamples:
    """Each resample's tree, as the leaves that it gives the table's rows."""

    def __init__(self, problem: Problem, ranks: Ranks, trees: Ensemble | None) -> None:
        self._problem, self._ranks, size = problem, ranks, len(trees) if trees else 0
        self._rows = slice(None, None, max(1, -(-size * problem.data.n_rows // _MOST_CELLS)))
        self._weights = problem.statistics[self._rows, 0].astype(np.float64)
        self._columns = np.full((size, MOST_LEAVES), -1)  # [tree, split]
        self._under = np.zeros((size, MOST_LEAVES, 2, MOST_LEAVES))  # [tree, split, side, leaf]
        if trees is None:
            return
        ends = trees.ends_of_codes(problem.data.codes[:, self._rows])
        self._leaves = (ends // 2).astype(np.uint8, copy=False)
        for index in range(size):
            rules = to_splits(trees.tree(index).tree)
            leaves = from_the_left(
                {2 * at + side for at in rules for side in (0, 1)} - rules.keys()
            )
            for slot, (at, rule) in enumerate(rules.items()):
                self._columns[index, slot] = rule.column
                under = [[is_under(leaf, 2 * at + side) for leaf in leaves] for side in (0, 1)]
                self._under[index, slot, :, : len(leaves)] = under

    def stability(self, rule: Rule, codes: NDArray[np.uint16], rows: NDArray[np.intp]) -> float:
        """Of a rule on a node's rows, as `find_support` has it. `codes` are its column's."""
        if not len(self._columns):
            return math.nan
        column, sides = int(rule.column), np.zeros(len(codes), np.int8)
        sides[rows] = 2 * goes_left(rule, codes[rows]) - 1
        used = np.setdiff1d(self._columns, [-1, column])
        alike = [column, *twins_among(self._problem, sides, used, self._ranks.codes)]
        is_alike, groups = np.isin(self._columns, alike), (1 - sides[self._rows]).astype(np.uint8)
        n_found = 0
        for index in np.flatnonzero(is_alike.any(axis=1)):
            shared = add_up(self._weights, None, groups, self._leaves[index])[[0, 2]]
            holds_most = 2 * self._under[index, is_alike[index]] @ shared.T > shared.sum(axis=1)
            n_found += (holds_most & holds_most[:, ::-1, ::-1]).any()
        return float(n_found / len(self._columns))
