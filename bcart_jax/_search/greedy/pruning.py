"""Cost-complexity pruning of one NumPy tree, by weakest links."""

import numpy as np

from bcart_jax._search.greedy.state import Grown
from bcart_jax._tree.arrays import Tree, resize_axis, take, with_padding

# Links this close in strength are a tie, and are cut together.
_TIE = 1e-9


def spans(tree: Tree) -> tuple[np.ndarray, np.ndarray]:
    """For each split, the first leaf under it and the one past its last."""
    positions = tree.positions[: tree.n_leaves - 1].tolist()
    slots = {position: slot for slot, position in enumerate(positions)}
    first = np.arange(len(positions))
    end = first + 2
    for position in sorted(positions, reverse=True):
        if position > 1:
            bound = end if position % 2 else first
            bound[slots[position // 2]] = bound[slots[position]]
    return first, end


def range_sums(values: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Of `values[first:end]`, for ranges that are not empty."""
    bounds = np.column_stack([first, end]).ravel()
    return np.add.reduceat(np.append(values, [0.0]), bounds)[::2]


def split_strengths(grown: Grown) -> np.ndarray:
    """For each split, the cost of a leaf at which pruning removes it."""
    first, end = spans(grown.tree)
    strengths = np.full(len(first), np.inf)
    # For each standing split: the gain of its whole branch, and the splits in it.
    gains = range_sums(grown.gains, first, end - 1)
    sizes, cost = end - first - 1, 0.0
    while (standing := strengths == np.inf).any():
        links = np.where(standing, gains / np.maximum(sizes, 1), np.inf)
        weakest = links.argmin()
        cost = links[weakest] if links[weakest] > cost * (1 + _TIE) else cost
        branch = slice(first[weakest], end[weakest] - 1)
        strengths[branch] = np.minimum(strengths[branch], cost)
        above = (first <= weakest) & (weakest < end - 1)
        gains[above] -= gains[weakest]
        sizes[above] -= sizes[weakest]
    return strengths


def critical_costs(strengths: np.ndarray) -> np.ndarray:
    """The costs at which the pruned tree changes, from 0 up to the one that leaves one leaf."""
    return np.unique(np.append(strengths, 0.0))


def prune(grown: Grown, kept: np.ndarray) -> Grown:
    """Keep the flagged splits, which must include each one's parent."""
    slots = np.flatnonzero(kept)
    table = Tree(*take((grown.tree.positions, grown.tree.rules), slots), np.int32(len(slots) + 1))
    merged = np.append(0, np.cumsum(kept)).astype(np.uint16)
    padding = grown.tree.padding
    gains = resize_axis(grown.gains[slots], padding)
    return Grown(with_padding(table, padding), gains, merged[grown.leaves])
