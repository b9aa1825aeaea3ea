"""Twins: other columns that can divide a split's rows almost as it does."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import Column
from bcart_jax._fitted import FittedTree
from bcart_jax._model.problem import Problem

# A twin may send this much to the wrong side, as a share of the split's smaller side.
_MISROUTED = 0.05
# Some of a large node's rows are tried first, since most columns misroute too many among those.
_ROWS_TO_SCREEN, _SCREENING_STEP = 2048, 6


class FineCodes(Protocol):
    """Finer codes than the data's, of which the highest is for a missing value."""

    @property
    def codes(self) -> np.ndarray: ...  # [column, place]

    @property
    def places(self) -> np.ndarray | None: ...  # of the rows, unless they are in order


def find_twins(
    problem: Problem,
    tree: FittedTree,
    ranks: FineCodes | None = None,
    among: Collection[int] | None = None,
) -> NDArray[np.bool_]:
    """`[slot, column]`."""
    data, own = problem.data, tree.as_ensemble
    leaves = own.leaves_of_codes(data.codes)[0]
    columns = np.array(range(len(data.codes)) if among is None else sorted(among), np.intp)
    twins = np.zeros((tree.n_leaves - 1, len(data.codes)), bool)
    for slot, (on_left, on_right) in enumerate(leaves_on_each_side(tree).swapaxes(0, 1)):
        others = columns[columns != tree.tree.rules.column[slot]]
        sides = (on_left - on_right).astype(np.int8)[leaves]
        twins[slot, twins_among(problem, sides, others, ranks)] = True
    return twins


def twins_among(
    problem: Problem, sides: np.ndarray, columns: np.ndarray, ranks: FineCodes | None
) -> list[int]:
    """Of a split with these `sides`, by row: 1 on its left, -1 on its right and otherwise 0."""
    data, rows = problem.data, np.flatnonzero(sides)
    signed = data.weights[rows]
    signed *= sides[rows]
    allowed = _MISROUTED * (np.abs(signed).sum() - abs(signed.sum())) / 2
    found = columns[problem.model.rules.log_prior[columns] > -np.inf].tolist()
    for step in [_SCREENING_STEP] * (len(rows) > _ROWS_TO_SCREEN) + [1]:
        if not found:
            break
        some, weights = (np.ascontiguousarray(each[::step]) for each in (rows, signed))
        if ranks and ranks.places is not None:
            some = ranks.places[some]
        left, right = weights.clip(0).sum(), -weights.clip(max=0).sum()
        for at in found.copy():
            column, codes = data.schema.columns[at], (ranks or data).codes[at]
            met = np.minimum(codes.take(some), column.n_bins) if ranks is None else codes.take(some)
            missing = column.n_bins if ranks is None else codes.max() if column.has_missing else 0
            low, high = _reach(column, np.bincount(met, weights, int(missing) + 1))
            if min(left - high, right + low) > allowed:
                found.remove(at)
    return found


def _reach(column: Column, excess: np.ndarray) -> tuple[float, float]:
    """The least and the most that a rule can send left, of an excess for each code."""
    if column.categorical:
        high = np.maximum(excess, 0).sum()
        return excess.sum() - high, high
    apart, below = excess[-1] * column.has_missing, excess[:-1].cumsum()
    return below.min(initial=0) + min(apart, 0), below.max(initial=0) + max(apart, 0)


def leaves_on_each_side(tree: FittedTree) -> NDArray[np.float64]:
    """`[side, slot, leaf]`: 1 where the leaf is under that side of the split."""
    layout = tree.as_ensemble.layout
    under = layout.pooled(np.eye(tree.n_leaves)[:, None]).T
    sides = np.zeros((2, tree.n_leaves - 1, tree.n_leaves))
    for level in layout.levels:
        sides[:, level.splits] = under[level.left], under[level.right]
    return sides
