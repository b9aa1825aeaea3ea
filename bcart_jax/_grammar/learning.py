"""From trees to the grammar's tables, by interpolated Kneser-Ney smoothing.

The finest level counts each choice once less than it was seen, and leaves that share to the
coarser ones. Those count each distinct choice once, since they serve only rows that are new.
Tables have fixed sizes, so that nothing compiles anew. What does not fit is left out, rarest first.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from bcart_jax._grammar.choices import Choices, choices_in
from bcart_jax._grammar.landmarks import N_LEVELS, landmarks_of
from bcart_jax._grammar.tables import LEAF, TRUST_UNIT, Grammar, context_keys, family_keys, slots_of
from bcart_jax._model.problem import Problem
from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._tree.arrays import Tree, resize_axis, take
from bcart_jax._tree.rules import Rule

_CONTEXT_SLOTS = 1 << 18
_FAMILY_SLOTS = 1 << 19
_TICKET_WORDS = 1 << 22
_CHANCES = 1 << 22
_MOST_FINE_TRUST = 0.97
_MOST_COARSE_TRUST = 0.8
_COARSE_DOUBT = 4  # tickets
_SIZES_GROWN = 0.995  # A walk takes as long as the largest tree that it may grow.
_BLUR = 4  # cuts on each side, for half of a coarse level's tickets


class _Lessons(NamedTuple):
    """Runs of cuts, each worth some tickets in one context."""

    keys: Any
    rules: Rule  # with the lowest cut
    widths: Any
    tickets: Any
    trust: Any  # of the context


def learn_grammar(problem: Problem, trees: Tree) -> Grammar:
    """From a NumPy batch with one leading axis."""
    space, landmarks = problem.model.rules, landmarks_of(problem.data)
    lessons = _lessons(space, choices_in(landmarks, trees))
    room = _TICKET_WORDS // (2 + space.words)
    lessons = take(lessons, lessons.tickets > 0)
    lessons = take(lessons, _Groups(lessons.keys).win(_CONTEXT_SLOTS, lessons.tickets))
    families = _Families(lessons)
    needs = (families.total(lessons.tickets), room), (families.n_cuts, _CHANCES)
    lessons = take(lessons, families.win(_FAMILY_SLOTS, lessons.tickets, *needs))

    contexts, families = _Groups(lessons.keys), _Families(lessons)
    n_tickets = contexts.total(lessons.tickets)
    drum = np.repeat(contexts.order, lessons.tickets[contexts.order])
    trust = lessons.trust[contexts.firsts] / TRUST_UNIT
    first_chances = _starts(families.n_cuts)
    places = (first_chances - families.lowest)[families.of] + lessons.rules.cut
    each = lessons.tickets / lessons.widths / n_tickets[contexts.of]
    cells = np.repeat(places - _starts(lessons.widths), lessons.widths)
    chances = np.bincount(cells + np.arange(len(cells)), each.repeat(lessons.widths), _CHANCES)
    words = np.column_stack([lessons.widths.astype(np.uint32), *lessons.rules])
    return Grammar(
        landmarks,
        contexts.table(_CONTEXT_SLOTS, _starts(n_tickets), n_tickets, trust),
        resize_axis(words[drum], room, 0),
        families.table(_FAMILY_SLOTS, first_chances, families.lowest, families.n_cuts),
        chances.astype(np.float32),
        np.quantile(trees.n_leaves, _SIZES_GROWN, method="higher"),
    )


def _lessons(space: RuleSpace, choices: Choices) -> _Lessons:
    rules, _ = _runs_of_cuts(space, choices, 0)
    finest = context_keys(choices.contexts)[:, 0]
    distinct = _Groups(family_keys(finest, rules) + rules.cut.astype(np.uint64))
    choices, repeats = take(choices, distinct.firsts), distinct.sizes - 1
    keys, once = context_keys(choices.contexts), np.ones_like(repeats)
    sharp, blurred = (_runs_of_cuts(space, choices, blur) for blur in (0, _BLUR))

    contexts = _Groups(keys[:, 0])
    trust = _MOST_FINE_TRUST * contexts.total(repeats) / contexts.total(distinct.sizes)
    parts = [_Lessons(keys[:, 0], *sharp, repeats, trust[contexts.of])]
    for level in range(1, N_LEVELS):
        contexts = _Groups(keys[:, level])
        trust = _MOST_COARSE_TRUST * contexts.sizes / (contexts.sizes + _COARSE_DOUBT / 2)
        parts += [
            _Lessons(keys[:, level], *run, once, trust[contexts.of]) for run in (sharp, blurred)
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


class _Groups:
    """Entries grouped by their keys."""

    def __init__(self, keys: np.ndarray) -> None:
        self.order = np.argsort(keys, kind="stable")
        self.keys, self.sizes = np.unique(keys, return_counts=True)
        self.firsts, self.of = self.order[_starts(self.sizes)], np.empty_like(self.order)
        self.of[self.order] = np.repeat(np.arange(len(self.keys)), self.sizes)

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of, values).astype(np.int64)

    def win(self, n_slots: int, tickets: np.ndarray, *needs: tuple[np.ndarray, int]) -> np.ndarray:
        """Flags the entries whose groups get a slot, and stay within each (amounts, limit)."""
        ranked = np.argsort(-self.total(tickets), kind="stable")
        ranked = ranked[np.sort(np.unique(slots_of(self.keys[ranked], n_slots), True)[1])]
        for amounts, limit in needs:
            ranked = ranked[np.cumsum(amounts[ranked]) <= limit]
        return np.isin(self.of, ranked, kind="table")

    def table(self, n_slots: int, *numbers: np.ndarray) -> np.ndarray:
        table = np.zeros((n_slots, 1 + len(numbers)), np.uint32)
        columns = [column.astype(np.uint32) for column in (self.keys, *numbers)]
        table[slots_of(self.keys, n_slots)] = np.column_stack(columns)
        return table


class _Families(_Groups):
    def __init__(self, lessons: _Lessons) -> None:
        super().__init__(family_keys(lessons.keys, lessons.rules))
        cuts, widths = take((lessons.rules.cut, lessons.widths), self.order)
        self.lowest = np.minimum.reduceat(cuts, _starts(self.sizes))
        self.n_cuts = np.maximum.reduceat(cuts + widths, _starts(self.sizes)) - self.lowest
