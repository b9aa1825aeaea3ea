"""The grammar's tables, and the two things done with them: draw a choice, and give its chance.

A choice is a rule, or `LEAF`. Each context that was seen holds tickets, and a ticket is a run of
neighbouring cuts. A node trusts its finest known context with some chance, or else the next, and
at last the prior. Keys are made in NumPy for learning and in JAX for use, by the same functions.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._grammar.landmarks import N_LEVELS, Landmarks
from bcart_jax._model.rule_prior import (
    RuleSpace,
    draw_column,
    draw_rule,
    lookup,
    uniform_index,
)
from bcart_jax._moves.proposal import Randoms, coin, unit_interval
from bcart_jax._moves.streams import fold, mix
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import Rule

LEAF = np.uint32(0xFFFF_0000)  # the test of no rule, with a cut of 0
TRUST_UNIT = 2.0**-16


class Grammar(NamedTuple):
    """A hash table is `uint32[slot, 4]`: the low half of a key, then three numbers."""

    landmarks: Landmarks
    contexts: Any  # hash table: the first ticket, the count of tickets, and the trust
    tickets: Any  # uint32[ticket, ...]: the count of cuts, then the words of the lowest one's rule
    families: Any  # hash table: the first place in `chances`, the lowest cut, the count of cuts
    chances: Any  # float32: of each cut of each family, among its context's tickets
    most_leaves: Any  # It grows no larger tree.


def context_keys(contexts: Any) -> Any:
    """`uint64[..., level]`"""
    return fold(mix(contexts.astype("uint64")), np.arange(N_LEVELS))


def family_keys(keys: Any, choice: Rule) -> Any:
    """A family is the choices in one context that differ only in their cuts."""
    keys = fold(keys, choice.test >> 16)
    for word in range(choice.subset.shape[-1]):
        keys = fold(keys, choice.subset[..., word])
    return keys


def slots_of(keys: Any, n_slots: int) -> Any:
    return ((keys >> np.uint64(32)) & np.uint64(n_slots - 1)).astype("int32")


def _find(table: Array, keys: Array) -> Array:
    """`int32[number, level]`, with zeros for a key that the table lacks."""
    rows = lookup(table, slots_of(keys, len(table)))
    return jnp.where(rows[:, 0] == keys.astype(jnp.uint32), rows[:, 1:].T, 0).astype(jnp.int32)


class Mixture(NamedTuple):
    """What one node chooses from, by level."""

    keys: Array
    first_tickets: Array
    n_tickets: Array
    doubts: Array  # the chance that neither this level nor a finer one is trusted


def mixture_for(grammar: Grammar, contexts: Array) -> Mixture:
    keys = context_keys(contexts)
    first_tickets, n_tickets, trust = _find(grammar.contexts, keys)
    distrust = 1 - trust.astype(jnp.float64) * TRUST_UNIT
    doubts = [distrust[0]]
    for level in range(1, N_LEVELS):
        doubts.append(doubts[-1] * distrust[level])
    return Mixture(keys, first_tickets, n_tickets, jnp.stack(doubts))


def as_choice(splits: Array, rule: Rule) -> Rule:
    return select(splits, rule, Rule(LEAF, jnp.zeros_like(rule.subset)))


def draw_choice(space: RuleSpace, grammar: Grammar, mixture: Mixture, randoms: Randoms) -> Rule:
    level = (unit_interval(randoms.node) < mixture.doubts).sum()
    first, n_tickets = (lookup(each, level) for each in (mixture.first_tickets, mixture.n_tickets))
    ticket = lookup(grammar.tickets, first + uniform_index(randoms.ticket, n_tickets))
    offset = uniform_index(randoms.rule, ticket[0]).astype(jnp.uint32)
    learned = Rule(ticket[1] + offset, ticket[2:])
    blind = draw_rule(space, draw_column(space, randoms.column), randoms.rule, randoms.coins)
    return select(level < N_LEVELS, learned, as_choice(coin(randoms.side) == 1, blind))


def chance_of(space: RuleSpace, grammar: Grammar, mixture: Mixture, choice: Rule) -> Array:
    first, lowest, n_cuts = _find(grammar.families, family_keys(mixture.keys, choice))
    offset = choice.cut - lowest
    learned = jnp.where(
        (offset >= 0) & (offset < n_cuts), lookup(grammar.chances, first + offset), 0
    )
    blind = jnp.where(choice.test == LEAF, 1.0, lookup(jnp.exp(space.log_prior), choice.column)) / 2
    shares = -jnp.diff(mixture.doubts, prepend=1.0)
    return (shares * learned).sum() + mixture.doubts[-1] * blind
