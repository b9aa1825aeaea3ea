"""Reads off trees the choice that each node made, and in which contexts."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Int64, UInt32

from bcart_jax._sampler.tree_proposal.row_sample import RowSample, contexts_of, sent_left
from bcart_jax._sampler.tree_proposal.tables import LEAF
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule, distinct_rules

_REACH_BITS = 6


class Choices(NamedTuple):
    """One entry for each node."""

    contexts: UInt32[np.ndarray, "node level"]
    rules: Rule
    reach: Int64[np.ndarray, "node 2"]  # how far down and up a cut can move, and divide alike


def choices_in(sample: RowSample, trees: Tree) -> Choices:
    """Of a NumPy batch with one leading axis, by depth. Nodes alike are worked out once."""
    tree, parts = np.arange(len(trees.n_leaves)), []
    positions, row_sets, which = np.ones_like(tree), sample.everyone[None], np.zeros_like(tree)
    while len(tree):
        is_here = trees.positions[tree] == positions[:, None]
        splits, rules = is_here.any(axis=1), take(trees.rules, (tree, is_here.argmax(axis=1)))
        rules = Rule(np.where(splits, rules.test, LEAF), rules.subset * splits[:, None])
        firsts, kind = distinct_rules(take(rules, splits), which[splits])
        rows, distinct = row_sets[which[splits][firsts]], take(take(rules, splits), firsts)
        reach = np.zeros((len(tree), 2), np.int64)
        reach[splits] = np.column_stack([_reach(sample, rows, distinct, way) for way in (-1, 1)])[
            kind
        ]
        parts.append(Choices(contexts_of(row_sets)[which], rules, reach))

        # A subset reads all of its column's levels, and few rules serve many nodes.
        once, same = distinct_rules(distinct)
        left = rows & sent_left(sample, take(distinct, once))[same]
        row_sets, which = np.concatenate([left, rows ^ left]), np.append(kind, kind + len(rows))
        tree = np.tile(tree[splits], 2)
        positions = np.append(2 * positions[splits], 2 * positions[splits] + 1)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _reach(sample: RowSample, rows: np.ndarray, rules: Rule, direction: int) -> np.ndarray:
    """By bisection. It may run past the column's ends, and means nothing for a subset."""
    rows, by_bin = rows.view(np.uint64), sample.by_bin.view(np.uint64)
    first, missing = sample.first_bins[rules.column], sample.first_bins[rules.column + 1] - 1
    own = np.minimum(first + rules.cut, missing - 1)

    def divides_alike(at: np.ndarray, distance: np.ndarray | int) -> np.ndarray:
        moved = (own[at] + direction * distance).clip(first[at], missing[at] - 1)
        return ~((by_bin[moved] ^ by_bin[own[at]]) & rows[at]).any(axis=1)

    reach = np.zeros(len(rows), np.int64)
    free = np.flatnonzero(divides_alike(np.arange(len(rows)), 1))  # Most cuts cannot move at all.
    for bit in reversed(range(_REACH_BITS)):
        reach[free] += divides_alike(free, reach[free] + (1 << bit)) << bit
    return reach
