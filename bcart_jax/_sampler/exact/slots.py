"""The unknowns of the recursion, and the terms that each one sums.

A slot stands for all subtrees with a given set of rows, leaf count and depth. A term is one split
of that set with one share of the leaves, and refers to two slots with fewer leaves. Slot 0 stands
for no subtree at all, and slot 1 + s for set s as a leaf.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.exact import limits
from bcart_jax._sampler.exact.graph import Graph, Splits

_TERMS_PER_CHUNK = 1 << 16


class Slots(NamedTuple):
    graph: Graph
    by_split_depth: np.ndarray
    first_split: np.ndarray  # [set + 1]
    most_leaves: np.ndarray  # [set]
    first_size: np.ndarray  # [set]
    number: np.ndarray  # [depth, first_size[set] + leaves - 1]: the slot
    row_set: np.ndarray  # [slot]
    n_leaves: np.ndarray  # [slot]
    depth: np.ndarray  # [slot]; 0 where one slot serves all depths

    @property
    def roots(self) -> np.ndarray:
        """The slots of whole trees with 1, 2, ... leaves."""
        return self.number[0, : self.most_leaves[0]]


class Terms(NamedTuple):
    counts: np.ndarray  # [slot]: the terms of each slot lie together
    split: np.ndarray
    left: np.ndarray
    right: np.ndarray
    log_prior: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts


def lay_out(problem: Problem, graph: Graph) -> Slots:
    n_sets, max_depth = len(graph.keys), problem.max_depth
    reached = _reached(graph.splits, n_sets, min(max_depth, problem.most_leaves - 1))
    most = _most_leaves(graph.splits, n_sets, len(reached) - 1, problem.most_leaves)
    first_size = np.cumsum(most[-1]) - most[-1]
    cause = f"its trees can form {n_sets:,} sets of rows and have up to {most[-1, 0]} leaves"
    limits.check_size(len(reached) * most[-1].sum(), limits.MOST_SLOT_INDEX, cause)

    by_split_depth = problem.model.shape.by_split_depth
    ignores_depth = not by_split_depth[:max_depth].any()
    depths = np.arange(len(reached))[:, None]
    room = np.minimum(most[::-1], most[-1, 0] - depths) * reached
    index = np.zeros((len(reached), most[-1].sum()), np.int32)
    index[:, first_size] = 1 + np.arange(n_sets)
    slots = [np.zeros((3, 1 + n_sets), np.int32)]
    slots[0][0, 1:], slots[0][1, 1:] = np.arange(n_sets), 1
    n_slots = 1 + n_sets
    for size in range(2, most[-1, 0] + 1):
        # Depths share a slot if neither the prior nor `max_depth` can tell them apart.
        is_clear = (len(reached) <= max_depth) | (depths[:, 0] + size - 1 <= max_depth)
        n_shared = max(1, ignores_depth * is_clear.sum())
        needed = room >= size
        needed[0], needed[1:n_shared] = needed[:n_shared].any(axis=0), False
        depth, row_set = np.nonzero(needed)
        index[depth, first_size[row_set] + size - 1] = n_slots + np.arange(len(depth))
        shared = first_size[needed[0]] + size - 1
        index[1:n_shared, shared] = index[0, shared]
        slots.append(np.stack([row_set, np.full_like(depth, size), depth], dtype=np.int32))
        n_slots += len(depth)
        limits.check_size(n_slots, limits.MOST_SLOTS, cause)
    first_split = np.searchsorted(graph.splits.parent, np.arange(n_sets + 1))
    return Slots(graph, by_split_depth, first_split, most[-1], first_size, index, *np.hstack(slots))


def _reached(splits: Splits, n_sets: int, max_depth: int) -> np.ndarray:
    """`bool[depth, set]`, down to the deepest level that any tree has."""
    levels = [np.arange(n_sets) == 0]
    while len(levels) <= max_depth and (taken := levels[-1][splits.parent]).any():
        levels.append(np.zeros(n_sets, bool))
        levels[-1][splits.left[taken]] = levels[-1][splits.right[taken]] = True
    return np.array(levels)


def _most_leaves(splits: Splits, n_sets: int, max_depth: int, limit: int) -> np.ndarray:
    """`[height, set]`: the most leaves in a subtree of at most that height."""
    most = np.ones((max_depth + 1, n_sets), np.int16)
    for below, above in itertools.pairwise(most):
        np.maximum.at(above, splits.parent, below[splits.left] + below[splits.right])
        above.clip(max=limit, out=above)
    return most


def _runs(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges of integers laid end to end: the range that each one is in, and its value."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts + counts - np.cumsum(counts))[owner]


def terms_of(slots: Slots, chosen: np.ndarray) -> Terms:
    """For slots of two leaves or more."""
    row_set, splits = slots.row_set[chosen], slots.graph.splits
    n_splits = slots.first_split[row_set + 1] - slots.first_split[row_set]
    owner, split = _runs(slots.first_split[row_set], n_splits)
    size, depth = slots.n_leaves[chosen][owner], slots.depth[chosen].astype(np.intp)[owner]
    left, right = splits.left[split].astype(np.intp), splits.right[split].astype(np.intp)
    least = np.maximum(1, size - slots.most_leaves[right])
    n_shares = np.maximum(0, np.minimum(size - 1, slots.most_leaves[left]) - least + 1)
    pair, on_left = _runs(least, n_shares)
    below = (depth + 1) * slots.number.shape[1] - 1
    return Terms(
        np.add.reduceat(n_shares, np.cumsum(n_splits) - n_splits),
        split[pair],
        slots.number.take((below + slots.first_size[left])[pair] + on_left),
        slots.number.take((below + slots.first_size[right] + size)[pair] - on_left),
        (splits.log_prior[split] + slots.by_split_depth[depth])[pair],
    )


def in_chunks(slots: Slots, chosen: np.ndarray) -> Iterator[slice]:
    """Runs of the chosen slots whose terms fit the processor's cache."""
    row_set = slots.row_set[chosen]
    n_splits = slots.first_split[row_set + 1] - slots.first_split[row_set]
    at_most = np.cumsum(n_splits * (slots.n_leaves[chosen] - 1))
    starts = np.flatnonzero(np.diff(at_most // _TERMS_PER_CHUNK, prepend=-1))
    return map(slice, starts, [*starts[1:], len(chosen)])


def estimate_terms(slots: Slots) -> float:
    """How many terms one pass has, from an even sample of the slots."""
    branching = np.flatnonzero(slots.n_leaves > 1)
    step = 1 + len(branching) // 1000
    sample = branching[::step]
    return step * sum(len(terms_of(slots, sample[run]).split) for run in in_chunks(slots, sample))
