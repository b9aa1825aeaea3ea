"""Twins: other columns that can divide a split's rows almost as it does."""

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import FittedTree
from bcart_jax._model.problem import Problem

# A twin may send this much to the wrong side, as a share of the split's smaller side.
_MISROUTED = 0.05


def find_twins(
    problem: Problem, tree: FittedTree, ranks: NDArray[np.int32] | None = None
) -> NDArray[np.bool_]:
    """`[slot, column]`. `ranks` are finer codes than the data's, and missing is the highest."""
    data, own = problem.data, tree.as_ensemble
    leaves = own.leaves_of_codes(data.codes)[0]
    twins = np.zeros((tree.n_leaves - 1, len(data.codes)), bool)
    for slot, (on_left, on_right) in enumerate(leaves_on_each_side(tree).swapaxes(0, 1)):
        others = np.delete(np.arange(len(data.codes)), tree.tree.rules.column[slot])
        twins[slot, twins_among(problem, (on_left - on_right)[leaves], others, ranks)] = True
    return twins


def twins_among(
    problem: Problem, sides: np.ndarray, columns: np.ndarray, ranks: np.ndarray | None
) -> list[int]:
    """Of a split with these `sides`, by row: 1 on its left, -1 on its right and otherwise 0."""
    data, rows, found = problem.data, np.flatnonzero(sides), []
    signed = sides[rows] * data.weights[rows]
    left, right = signed[signed > 0].sum(), -signed[signed < 0].sum()
    for position in columns[problem.model.rules.log_prior[columns] > -np.inf].tolist():
        column, codes = data.schema.columns[position], (data.codes if ranks is None else ranks)
        missing = column.n_bins if ranks is None else ranks[position].max()
        excess = np.bincount(np.minimum(codes[position].take(rows), missing), signed, missing + 1)
        if column.categorical:
            low, high = excess.clip(max=0).sum(), excess.clip(0).sum()
        else:
            apart, below = excess[-1] * column.has_missing, np.cumsum(excess[:-1])
            low, high = below.min(initial=0) + min(apart, 0), below.max(initial=0) + max(apart, 0)
        if min(left - high, right + low) <= _MISROUTED * min(left, right):
            found.append(position)
    return found


def leaves_on_each_side(tree: FittedTree) -> NDArray[np.float64]:
    """`[side, slot, leaf]`: 1 where the leaf is under that side of the split."""
    layout = tree.as_ensemble.layout
    under = layout.pooled(np.eye(tree.n_leaves)[:, None]).T
    sides = np.zeros((2, tree.n_leaves - 1, tree.n_leaves))
    for level in layout.levels:
        sides[:, level.splits] = under[level.left], under[level.right]
    return sides
