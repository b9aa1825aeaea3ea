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
    codes = data.codes if ranks is None else ranks
    leaves = own.leaves_of_codes(data.codes)[0]
    usable = np.flatnonzero(problem.model.rules.log_prior[: len(codes)] > -np.inf)
    twins = np.zeros((tree.n_leaves - 1, len(codes)), bool)
    for slot, (on_left, on_right) in enumerate(leaves_on_each_side(tree).swapaxes(0, 1)):
        sides = (on_left - on_right)[leaves]
        rows = np.flatnonzero(sides)
        signed = sides[rows] * data.weights[rows]
        left, right = signed[signed > 0].sum(), -signed[signed < 0].sum()
        for position in usable[usable != tree.tree.rules.column[slot]]:
            column = data.schema.columns[position]
            missing = column.n_bins if ranks is None else ranks[position].max()
            excess = np.bincount(np.minimum(codes[position, rows], missing), signed, missing + 1)
            if column.categorical:
                low, high = excess.clip(max=0).sum(), excess.clip(0).sum()
            else:
                apart = excess[-1] * column.has_missing
                below = np.append(0, np.cumsum(excess[:-1]))
                low, high = below.min() + min(apart, 0), below.max() + max(apart, 0)
            twins[slot, position] = min(left - high, right + low) <= _MISROUTED * min(left, right)
    return twins


def leaves_on_each_side(tree: FittedTree) -> NDArray[np.float64]:
    """`[side, slot, leaf]`: 1 where the leaf is under that side of the split."""
    layout = tree.as_ensemble.layout
    under = layout.pooled(np.eye(tree.n_leaves)[:, None]).T
    sides = np.zeros((2, tree.n_leaves - 1, tree.n_leaves))
    for level in layout.levels:
        sides[:, level.splits] = under[level.left], under[level.right]
    return sides
