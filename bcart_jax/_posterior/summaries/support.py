"""How often the draws make each split of one tree, and where they cut.

A draw's split matches one of the tree's if it is on the same column, and sends most of the rows of
each of that split's two sides to a side of its own. No draw has two such splits. A match needs
neither the same place in the tree nor the same cuts above it.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._model.problem import Problem

_BLOCK_CELLS = 1 << 22


def split_support(
    problem: Problem, draws: Ensemble, tree: FittedTree, level: float
) -> pd.DataFrame:
    """`draws` are equally weighted."""
    found = zip(*_matches(problem, draws, tree), strict=True)
    cuts, exact = (np.concatenate(part, axis=1) for part in found)
    slots = {position: slot for slot, position in enumerate(tree.tree.positions.tolist())}
    table = {}
    for node in tree.nodes:
        if node.is_leaf:
            continue
        slot = slots[node.position]
        column = problem.data.schema.columns[tree.tree.rules.column[slot]]
        drawn = np.sort(cuts[slot][(cuts[slot] >= 0) & (cuts[slot] < len(column.edges))])
        spread = [None] * 3
        if len(drawn):
            low, high = equal_tails(drawn, level)
            spread = [column.cut_value(cut) for cut in (low, drawn[len(drawn) // 2], high)]
        rule = str(tree.nodes[node.children[0]].condition)
        support = (cuts[slot] >= 0).mean(), exact[slot].mean()
        table[node.id] = node.position, column.name, rule, node.rows, *support, *spread
    names = ["position", "column", "rule", "rows", "support", "exact"]
    names += ["cut_lower", "cut_median", "cut_upper"]
    return pd.DataFrame(list(table.values()), pd.Index(table, name="node"), names)


def _matches(
    problem: Problem, draws: Ensemble, tree: FittedTree
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks `[slot, draw]`: the matching split's cut or -1, and whether its rows are the same."""
    codes, own = problem.data.codes, tree.as_ensemble
    own_leaves = own.leaves_of_codes(codes)[0]
    # Whole numbers, so that equal sets of rows have equal totals.
    weights = problem.statistics[:, 0].astype(np.float64)
    side_leaves = _leaves_on_each_side(own)
    side_totals = (side_leaves @ np.bincount(own_leaves, weights))[..., None]
    own_columns = tree.tree.rules.column[: tree.n_leaves - 1, None]
    size = max(1, _BLOCK_CELLS // max(len(weights), 2 * tree.n_leaves * draws.layout.width))
    for start in range(0, len(draws), size):
        block = draws.take(np.arange(start, min(start + size, len(draws))))
        shared = _shared_weight(block, codes, weights, own_leaves, tree.n_leaves)
        held, totals = side_leaves @ shared, shared.sum(axis=0)  # [side, slot, node] and [node]
        holds_most = 2 * held > side_totals
        is_side = (held == side_totals) & (totals == side_totals)
        rules, (draw, slot) = block.trees.rules, block.layout.splits
        cuts = np.full((len(own_columns), len(block)), -1)
        exact = np.zeros(cuts.shape, bool)
        for splits, _, left, right in block.layout.levels:
            places = draw[splits], slot[splits]
            same_column = rules.column[places] == own_columns
            own_slot, split = np.nonzero(same_column & _either_way(holds_most, left, right))
            cuts[own_slot, draw[splits][split]] = rules.cut[places][split]
            exact[own_slot, draw[splits][split]] = _either_way(is_side, left, right)[
                own_slot, split
            ]
        yield cuts, exact


def _leaves_on_each_side(own: Ensemble) -> np.ndarray:
    """`[side, slot, leaf]`, of one tree: 1 where the leaf is under that side of the split."""
    n_leaves = int(own.trees.n_leaves[0])
    under = own.layout.pooled(np.eye(n_leaves)[:, None]).T
    sides = np.zeros((2, n_leaves - 1, n_leaves))
    for level in own.layout.levels:
        sides[:, level.splits] = under[level.left], under[level.right]
    return sides


def _shared_weight(
    draws: Ensemble, codes: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """`[group, flat index]`: the weight of each group's rows under each node of the draws."""
    most = draws.layout.width // 2
    by_draw = [
        np.bincount(groups * most + leaves, weights, n_groups * most).reshape(n_groups, most)
        for leaves in draws.leaves_of_codes(codes)
    ]
    return draws.layout.pooled(np.stack(by_draw, axis=1))


def _either_way(flags: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    first, second = flags
    return first[:, left] & second[:, right] | first[:, right] & second[:, left]
