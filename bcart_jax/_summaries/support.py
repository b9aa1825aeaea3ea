"""How often the draws make each split of one tree, and where they cut.

A draw's split matches one of the tree's if it is on the same column or a twin, and sends most of
the rows of each of that split's two sides to a side of its own. No draw has two such splits. A
match needs neither the same place in the tree nor the same cuts above it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._fitted.routing import overlap
from bcart_jax._model.problem import Problem
from bcart_jax._summaries.twins import find_twins, leaves_on_each_side

_BLOCK_CELLS, _BLOCK_ROWS = 1 << 22, 1 << 15


class Matches(NamedTuple):
    """`[slot, draw]`."""

    found: NDArray[np.bool_]
    exact: NDArray[np.bool_]  # whether the matching split has the very same rows on its sides
    cuts: NDArray[np.int_]  # its cut, or -1 if there is none on the split's own column


class Support(NamedTuple):
    """Of each split of one tree, by slot."""

    shares: NDArray[np.float64]
    exact: NDArray[np.float64]
    cuts: NDArray[np.int64]  # [slot, 3]: the lower, median and upper cut's index, or -1
    twins: NDArray[np.bool_]  # [slot, column]

    def table(self, tree: FittedTree) -> pd.DataFrame:
        slots = {position: slot for slot, position in enumerate(tree.tree.positions.tolist())}
        table = {}
        for node in tree.nodes:
            if node.is_leaf:
                continue
            slot, condition = slots[node.position], tree.nodes[node.children[0]].condition
            assert condition is not None
            column, has_cut = condition.column, not condition.only_missingness
            table[node.id] = (
                *(node.position, column.name, str(condition), node.rows),
                *(self.shares[slot], self.exact[slot]),
                *(
                    column.cut_value(cut) if has_cut and cut >= 0 else None
                    for cut in self.cuts[slot]
                ),
                tuple(tree.domain.schema.names[twin] for twin in np.flatnonzero(self.twins[slot])),
            )
        names = ["position", "column", "rule", "rows", "support", "exact"]
        names += ["cut_lower", "cut_median", "cut_upper", "twins"]
        return pd.DataFrame(list(table.values()), pd.Index(table, name="node"), names)


def support_table(
    problem: Problem, draws: Ensemble, tree: FittedTree, level: float
) -> pd.DataFrame:
    found = find_support(problem, draws, tree, level, find_twins(problem, tree))
    return found.table(tree)


def find_support(
    problem: Problem, draws: Ensemble, tree: FittedTree, level: float, twins: NDArray[np.bool_]
) -> Support:
    """`draws` are equally weighted."""
    blocks = (match_splits(*each, tree, twins) for each in _overlaps(problem, draws, tree))
    found, exact, cuts = (np.concatenate(part, axis=1) for part in zip(*blocks, strict=True))
    spread = np.full((len(cuts), 3), -1)
    rules = tree.tree.rules
    for theirs, column, cut, bounds in zip(cuts, rules.column, rules.cut, spread, strict=False):
        n_cuts = len(problem.data.schema.columns[column].edges)
        drawn = np.sort(theirs[(theirs >= 0) & (theirs < n_cuts)])
        if len(drawn):
            bounds[::2], bounds[1] = equal_tails(drawn, level), drawn[len(drawn) // 2]
            if cut < n_cuts:  # Under other splits, another cut may divide the same rows.
                bounds[::2] = min(bounds[0], cut), max(bounds[2], cut)
    return Support(found.mean(axis=1), exact.mean(axis=1), spread, twins)


def match_splits(
    draws: Ensemble, shared: NDArray[np.float64], tree: FittedTree, twins: NDArray[np.bool_]
) -> Matches:
    """`shared[draw, leaf, draw's leaf]` is the weight of the rows that are in both."""
    side_leaves, rules, (draw, slot) = (
        leaves_on_each_side(tree),
        draws.trees.rules,
        draws.layout.splits,
    )
    side_totals = (side_leaves @ shared[0].sum(axis=1))[..., None]
    own_columns = tree.tree.rules.column[: tree.n_leaves - 1, None]
    by_node = draws.layout.pooled(shared.swapaxes(0, 1))
    held, totals = side_leaves @ by_node, by_node.sum(axis=0)  # [side, slot, node] and [node]
    holds_most = 2 * held > side_totals
    is_side = (held == side_totals) & (totals == side_totals)
    cuts = np.full((len(own_columns), len(draws)), -1)
    found, exact = np.zeros((2, *cuts.shape), bool)
    for splits, _, left, right in draws.layout.levels:
        places = draw[splits], slot[splits]
        same_column = rules.column[places] == own_columns
        alike = same_column | twins[:, rules.column[places]]
        own_slot, split = np.nonzero(alike & _either_way(holds_most, left, right))
        at = own_slot, draw[splits][split]
        found[at], exact[at] = True, _either_way(is_side, left, right)[own_slot, split]
        cuts[at] = np.where(same_column, rules.cut[places], -1)[own_slot, split]
    return Matches(found, exact, cuts)


def _overlaps(
    problem: Problem, draws: Ensemble, tree: FittedTree
) -> Iterator[tuple[Ensemble, NDArray[np.float64]]]:
    """Blocks of the draws, each with what their leaves share with the tree's."""
    codes, width = problem.data.codes, draws.layout.width
    own = tree.as_ensemble.leaves_of_codes(codes)[0]
    # Whole numbers, so that equal sets of rows have equal totals.
    weights = problem.statistics[:, 0].astype(np.float64)
    size = max(1, _BLOCK_CELLS // max(min(len(own), _BLOCK_ROWS), 2 * tree.n_leaves * width))
    for start in range(0, len(draws), size):
        block = draws.take(np.arange(start, min(start + size, len(draws))))
        shared = np.zeros((len(block), tree.n_leaves, width // 2))
        for first in range(0, len(own), _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            part = overlap(own[rows], block.leaves_of_codes(codes[:, rows]), weights[rows])
            shared[:, : part.shape[1], : part.shape[2]] += part
        yield block, shared


def _either_way(flags: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    first, second = flags
    return first[:, left] & second[:, right] | first[:, right] & second[:, left]
