"""Fill every slot from the leaves up, and walk back down to read off trees.

Values are logs, `[slot, lane]`. Each lane is a recursion of its own on other leaf scores.
"""

from typing import NamedTuple

import numpy as np

from bcart_jax._sampler.exact.graph import Graph, chunks, equivalent_rules
from bcart_jax._sampler.exact.slots import Slots, Terms, in_chunks, terms_of
from bcart_jax._tree.arrays import Tree, padding_for, take
from bcart_jax._tree.rules import Rule

LANES = 12  # in one pass


class Filled(NamedTuple):
    slots: Slots
    values: np.ndarray
    with_prior: bool

    def of_terms(self, terms: Terms, lane: np.ndarray | None = None) -> np.ndarray:
        """`[term, lane]`, or `[term, 1]` given a lane for each term."""
        if lane is None:
            total = self.values.take(terms.left, axis=0)
            total += self.values.take(terms.right, axis=0)
        else:
            total = (self.values[terms.left, lane] + self.values[terms.right, lane])[:, None]
        if self.with_prior:
            total += terms.log_prior[:, None]
        return total


def fill(slots: Slots, leaf_scores: np.ndarray, add: bool, with_prior: bool = True) -> Filled:
    """Each slot's total weight if `add`, else its best subtree's, from `[set, lane]` scores."""
    values = np.full((len(slots.n_leaves), leaf_scores.shape[1]), -np.inf)
    values[1 : 1 + len(leaf_scores)] = leaf_scores
    filled = Filled(slots, values, with_prior)
    for size in range(2, len(slots.roots) + 1):
        level = np.flatnonzero(slots.n_leaves == size)
        for run in in_chunks(slots, level):
            terms = terms_of(slots, level[run])
            logs, starts = filled.of_terms(terms), terms.starts
            result = np.maximum.reduceat(logs, starts)
            if add:
                # A leaf model may forbid every term of a slot, which then stays at minus infinity.
                logs -= np.repeat(np.nan_to_num(result), terms.counts, axis=0)
                result += np.log(np.add.reduceat(np.exp(logs, out=logs), starts).clip(1))
            values[level[run]] = result
    return filled


def spread_out(items: np.ndarray, count: int) -> np.ndarray:
    """At most so many of the items, evenly spaced from the first to the last."""
    return items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def walk(
    filled: Filled, n_leaves: np.ndarray, lane: np.ndarray, rng: np.random.Generator | None = None
) -> tuple[Tree, np.ndarray]:
    """A tree for each leaf count and lane, and its leaves' sets `[tree, leaf]`, padded with -1.

    With `rng` the trees are drawn by weight. Without, they are the best, with middle rules.
    """
    slots, rules = filled.slots, filled.slots.graph.table.rules
    shape = len(n_leaves), padding_for(n_leaves.max(initial=1))
    empty = Rule(*(np.zeros(shape + field.shape[1:], np.uint32) for field in rules))
    trees = Tree(np.zeros(shape, np.uint32), empty, n_leaves.astype(np.int32))
    leaf_sets = np.full(shape, -1)
    # Each row of `nodes` is one of these for every open node of every tree.
    tree, slot = np.arange(len(n_leaves)), slots.roots[n_leaves - 1]
    nodes = np.stack([tree, slot, np.ones_like(tree), np.zeros_like(tree)])
    while True:
        is_leaf = slots.n_leaves[nodes[1]] == 1
        tree, slot, _, first_leaf = nodes[:, is_leaf]
        leaf_sets[tree, first_leaf] = slots.row_set[slot]
        if is_leaf.all():
            return trees, leaf_sets
        tree, slot, position, first_leaf = nodes[:, ~is_leaf]
        split, left, right = _choose_terms(filled, slot, lane[tree], rng)
        rule, mirrored = _choose_rules(slots.graph, split, rng)
        left, right = np.where(mirrored, [right, left], [left, right])
        middle = first_leaf + slots.n_leaves[left]
        trees.positions[tree, middle - 1] = position
        empty.test[tree, middle - 1], empty.subset[tree, middle - 1] = take(rules, rule)
        nodes = np.hstack(
            [[tree, left, 2 * position, first_leaf], [tree, right, 2 * position + 1, middle]]
        )


def _choose_terms(
    filled: Filled, slot: np.ndarray, lane: np.ndarray, rng: np.random.Generator | None
) -> np.ndarray:
    """`[3, node]`: the split and the two slots below it."""
    chosen = []
    for run in in_chunks(filled.slots, slot):
        terms = terms_of(filled.slots, slot[run])
        logs = filled.of_terms(terms, np.repeat(lane[run], terms.counts))[:, 0]
        if rng is not None:
            logs += rng.gumbel(size=len(logs))
        highest = np.repeat(np.maximum.reduceat(logs, terms.starts), terms.counts)
        winners = np.flatnonzero(logs == highest)
        term = winners[np.searchsorted(winners, terms.starts)]
        chosen.append([terms.split[term], terms.left[term], terms.right[term]])
    return np.hstack(chosen)


def _choose_rules(graph: Graph, splits: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """`[2, split]`: a uniform or the middle one of its rules, and whether that one mirrors it."""
    chosen, columns = np.zeros((2, len(splits)), int), graph.splits.column[splits]
    for column in np.unique(columns):
        rules = np.flatnonzero(graph.table.rules.column == column)
        for some in chunks(graph.table, np.flatnonzero(columns == column)):
            straight, mirrored = equivalent_rules(graph, splits[some], rules)
            so_far = np.cumsum(straight | mirrored, axis=1)
            rank = (so_far[:, -1] - 1) // 2 if rng is None else rng.integers(so_far[:, -1])
            rule = np.argmax(so_far > rank[:, None], axis=1)
            chosen[:, some] = rules[rule], mirrored[np.arange(len(some)), rule]
    return chosen
