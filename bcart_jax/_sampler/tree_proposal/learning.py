"""From trees to the proposal's tables, by interpolated Kneser-Ney smoothing.

The finest level counts each choice once less than it was seen, and leaves that share to the
coarser ones. Those count each distinct choice once, since they serve only rows that are new.
Tables have fixed sizes, so that nothing compiles anew. What does not fit is left out, rarest first.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float64, Int, UInt64

from bcart_jax._model.problem import Problem
from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._sampler.tree_proposal.choices import Choices, choices_in
from bcart_jax._sampler.tree_proposal.row_sample import N_LEVELS, sample_rows
from bcart_jax._sampler.tree_proposal.tables import (
    LEAF,
    WEIGHT_UNIT,
    TreeProposal,
    context_keys,
    family_keys,
    slots_of,
)
from bcart_jax._tree.arrays import Tree, resize_axis, take
from bcart_jax._tree.rules import Rule

_CONTEXT_SLOTS = 1 << 17
_FAMILY_SLOTS = 1 << 18
_ENTRY_WORDS = 1 << 21
_CHANCES = 1 << 21
_MOST_FINE_WEIGHT = 0.97
_MOST_COARSE_WEIGHT = 0.8
_COARSE_ESCAPE = 4  # entries
_SIZES_GROWN = 0.995  # A walk takes as long as the largest tree that it may grow.
_BLUR = 4  # cuts on each side, for half of a coarse level's entries


class _Counts(NamedTuple):
    """Runs of cuts, each worth some entries in one context."""

    keys: UInt64[np.ndarray, "run"]
    rules: Rule  # with the lowest cut
    widths: Int[np.ndarray, "run"]
    entries: Int[np.ndarray, "run"]
    weight: Float64[np.ndarray, "run"]  # of the context


def learn_tree_proposal(problem: Problem, trees: Tree, seed: int = 0) -> TreeProposal:
    """From a NumPy batch with one leading axis."""
    space, sample = problem.model.rules, sample_rows(problem.data, seed)
    counts = _counts(space, choices_in(sample, trees))
    room = _ENTRY_WORDS // (2 + space.words)
    counts = take(counts, counts.entries > 0)
    counts = take(counts, _Keyed(counts.keys).win(_CONTEXT_SLOTS, counts.entries))
    families = _Families(counts)
    needs = (families.total(counts.entries), room), (families.n_cuts, _CHANCES)
    counts = take(counts, families.win(_FAMILY_SLOTS, counts.entries, *needs))

    contexts, families = _Keyed(counts.keys), _Families(counts)
    n_entries = contexts.total(counts.entries)
    listed = np.repeat(contexts.order, counts.entries[contexts.order])
    weight = counts.weight[contexts.firsts] / WEIGHT_UNIT
    first_chances = _starts(families.n_cuts)
    places = (first_chances - families.lowest)[families.of] + counts.rules.cut
    each = counts.entries / counts.widths / n_entries[contexts.of]
    cells = np.repeat(places - _starts(counts.widths), counts.widths)
    chances = np.bincount(cells + np.arange(len(cells)), each.repeat(counts.widths), _CHANCES)
    words = np.column_stack([counts.widths.astype(np.uint32), *counts.rules])
    return TreeProposal(
        sample,
        contexts.table(_CONTEXT_SLOTS, _starts(n_entries), n_entries, weight),
        resize_axis(words[listed], room, 0),
        families.table(_FAMILY_SLOTS, first_chances, families.lowest, families.n_cuts),
        chances.astype(np.float32),
        np.quantile(trees.n_leaves, _SIZES_GROWN, method="higher"),
    )


def _counts(space: RuleSpace, choices: Choices) -> _Counts:
    rules, _ = _runs_of_cuts(space, choices, 0)
    finest = context_keys(choices.contexts)[:, 0]
    distinct = _Keyed(family_keys(finest, rules) + rules.cut.astype(np.uint64))
    choices, repeats = take(choices, distinct.firsts), distinct.sizes - 1
    keys, once = context_keys(choices.contexts), np.ones_like(repeats)
    sharp, blurred = (_runs_of_cuts(space, choices, blur) for blur in (0, _BLUR))

    contexts = _Keyed(keys[:, 0])
    weight = _MOST_FINE_WEIGHT * contexts.total(repeats) / contexts.total(distinct.sizes)
    parts = [_Counts(keys[:, 0], *sharp, repeats, weight[contexts.of])]
    for level in range(1, N_LEVELS):
        contexts = _Keyed(keys[:, level])
        weight = _MOST_COARSE_WEIGHT * contexts.sizes / (contexts.sizes + _COARSE_ESCAPE / 2)
        parts += [
            _Counts(keys[:, level], *run, once, weight[contexts.of]) for run in (sharp, blurred)
        ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _runs_of_cuts(space: RuleSpace, choices: Choices, blur: int) -> tuple[Rule, np.ndarray]:
    """Each choice's lowest rule and its count of cuts. Only plain cuts run to their neighbours."""
    rules, (down, up) = choices.rules, choices.reach.T + blur
    last_cut = space.n_bins.take(rules.column, mode="clip") - 2
    is_cut = (rules.test != LEAF) & ~rules.subset.any(axis=-1) & (rules.cut <= last_cut)
    lowest = np.where(is_cut, np.maximum(rules.cut - down, 0), rules.cut)
    highest = np.where(is_cut, np.minimum(rules.cut + up, last_cut), lowest)
    test = (rules.test - rules.cut + lowest).astype(np.uint32)
    return rules._replace(test=test), highest - lowest + 1


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


class _Keyed:
    """Entries grouped by their keys."""

    def __init__(self, keys: np.ndarray) -> None:
        self.order = np.argsort(keys, kind="stable")
        self.keys, self.sizes = np.unique(keys, return_counts=True)
        self.firsts, self.of = self.order[_starts(self.sizes)], np.empty_like(self.order)
        self.of[self.order] = np.repeat(np.arange(len(self.keys)), self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of, values).astype(np.int64)

    def win(self, n_slots: int, entries: np.ndarray, *needs: tuple[np.ndarray, int]) -> np.ndarray:
        """Flags the entries whose groups get a slot, and stay within each (amounts, limit)."""
        ranked = np.argsort(-self.total(entries), kind="stable")
        ranked = ranked[np.sort(np.unique(slots_of(self.keys[ranked], n_slots), True)[1])]
        for amounts, limit in needs:
            ranked = ranked[np.cumsum(amounts[ranked]) <= limit]
        return np.isin(self.of, ranked, kind="table")

    def table(self, n_slots: int, *numbers: np.ndarray) -> np.ndarray:
        table = np.zeros((n_slots, 1 + len(numbers)), np.uint32)
        columns = [column.astype(np.uint32) for column in (self.keys, *numbers)]
        table[slots_of(self.keys, n_slots)] = np.column_stack(columns)
        return table


class _Families(_Keyed):
    def __init__(self, counts: _Counts) -> None:
        super().__init__(family_keys(counts.keys, counts.rules))
        cuts, widths = take((counts.rules.cut, counts.widths), self.order)
        self.lowest = np.minimum.reduceat(cuts, _starts(self.sizes))
        self.n_cuts = np.maximum.reduceat(cuts + widths, _starts(self.sizes)) - self.lowest
