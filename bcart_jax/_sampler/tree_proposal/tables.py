"""The proposal's tables, and the two things done with them: draw a choice, and give its chance.

A choice is a rule, or `LEAF`. Each context that was seen holds entries, and an entry is a run of
neighbouring cuts. A node draws from its finest known context, or escapes to the next, and at last
to the prior. Keys are made in NumPy for learning and in JAX for use, by the same functions.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float32, Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._model.rule_prior import (
    RuleSpace,
    draw_column,
    draw_rule,
    lookup,
    uniform_index,
)
from bcart_jax._sampler.moves.proposal import coin
from bcart_jax._sampler.tree_proposal.row_sample import N_LEVELS, RowSample
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import Rule
from bcart_jax._tree.streams import Randoms, fold, mix, unit_interval

LEAF = np.uint32(0xFFFF_0000)  # the test of no rule, with a cut of 0
WEIGHT_UNIT = 2.0**-16


class TreeProposal(NamedTuple):
    """A row of a hash table holds the low half of a key, then three numbers."""

    sample: RowSample
    contexts: UInt32[AnyArray, "context 4"]  # the first entry, the count of them, and the weight
    entries: UInt32[AnyArray, "entry words"]  # the count of cuts, then the lowest one's rule
    families: UInt32[AnyArray, "family 4"]  # the first place in `chances`, the lowest cut, the cuts
    chances: Float32[AnyArray, "cut"]  # of each cut of each family, among its context's entries
    most_leaves: Int32[AnyArray, ""]  # It grows no larger tree.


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
    first_entries: Array
    n_entries: Array
    escapes: Array  # the chance of escaping this level and all finer ones


def mixture_for(proposal: TreeProposal, contexts: Array) -> Mixture:
    keys = context_keys(contexts)
    first_entries, n_entries, weight = _find(proposal.contexts, keys)
    escape = 1 - weight.astype(jnp.float64) * WEIGHT_UNIT
    escapes = [escape[0]]
    for level in range(1, N_LEVELS):
        escapes.append(escapes[-1] * escape[level])
    return Mixture(keys, first_entries, n_entries, jnp.stack(escapes))


def as_choice(splits: Array, rule: Rule) -> Rule:
    return select(splits, rule, Rule(LEAF, jnp.zeros_like(rule.subset)))


def draw_choice(
    space: RuleSpace, proposal: TreeProposal, mixture: Mixture, randoms: Randoms
) -> Rule:
    level = (unit_interval(randoms.node) < mixture.escapes).sum()
    first, n_entries = (lookup(each, level) for each in (mixture.first_entries, mixture.n_entries))
    entry = lookup(proposal.entries, first + uniform_index(randoms.component, n_entries))
    offset = uniform_index(randoms.rule, entry[0]).astype(jnp.uint32)
    learned = Rule(entry[1] + offset, entry[2:])
    blind = draw_rule(space, draw_column(space, randoms.column), randoms.rule, randoms.coins)
    return select(level < N_LEVELS, learned, as_choice(coin(randoms.side) == 1, blind))


def chance_of(space: RuleSpace, proposal: TreeProposal, mixture: Mixture, choice: Rule) -> Array:
    first, lowest, n_cuts = _find(proposal.families, family_keys(mixture.keys, choice))
    offset = choice.cut - lowest
    learned = jnp.where(
        (offset >= 0) & (offset < n_cuts), lookup(proposal.chances, first + offset), 0
    )
    blind = jnp.where(choice.test == LEAF, 1.0, lookup(jnp.exp(space.log_prior), choice.column)) / 2
    shares = -jnp.diff(mixture.escapes, prepend=1.0)
    return (shares * learned).sum() + mixture.escapes[-1] * blind
