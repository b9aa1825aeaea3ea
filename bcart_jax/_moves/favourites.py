"""Proposals that favour the rules which the data have favoured so far.

Birth, insert and variable draw their new rule from a mixture of the prior and the rules of the
warm-up's trees. The mixture's density takes the prior's place in their Hastings factors.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.rule_prior import (
    RuleSpace,
    draw_column,
    draw_rule,
    log_rule_prior,
    lookup,
    uniform_index,
)
from bcart_jax._moves.proposal import Randoms
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import Rule, rule_at, same_rule

_SLOT_BITS = 12
_SLOTS = 1 << _SLOT_BITS
_TICKETS = 8192
_FAVOURED_SHARE = 0.75
_NO_RULE = 0xFFFF_FFFF


class Favourites(NamedTuple):
    rules: Rule  # [slot]: a hash table without collisions
    log_density: Any  # [slot], of the mixture
    tickets: Any  # a uniform one is a slot, or -1 for a rule from the prior
    log_prior_share: Any


def favourites_of(space: RuleSpace, trees: Tree) -> Favourites:
    """From a NumPy batch. Of the rules that share a slot, the commonest keeps it."""
    in_use = take(trees.rules, trees.positions > 0)
    words, counts = np.unique(np.column_stack(in_use), axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    distinct = Rule(words[order, 0], words[order, 1:])
    slots, first = np.unique(_slot_of(distinct), return_index=True)
    rules = Rule(np.full(_SLOTS, _NO_RULE, np.uint32), np.zeros((_SLOTS, space.words), np.uint32))
    rules.test[slots], rules.subset[slots] = take(distinct, first)

    bounds = np.cumsum(counts[order][first]) / max(counts[order][first].sum(), 1) * _FAVOURED_SHARE
    tickets = np.append(slots, -1)[np.searchsorted(bounds, (np.arange(_TICKETS) + 0.5) / _TICKETS)]
    shares = np.bincount(tickets + 1, minlength=_SLOTS + 1) / _TICKETS
    from_prior = np.log(shares[0]) + space.log_prior.take(rules.column, mode="clip")
    with np.errstate(divide="ignore"):
        log_density = np.logaddexp(np.log(shares[1:]), from_prior)
    return Favourites(rules, log_density, tickets.astype(np.int32), np.log(shares[0]))


def _slot_of(rule: Rule) -> Any:
    subset = rule.subset.sum(axis=-1, dtype=np.uint32) * np.uint32(0x85EBCA6B)
    return (((rule.test ^ subset) * np.uint32(0x9E3779B1)) >> (32 - _SLOT_BITS)).astype("int32")


def propose_rule(space: RuleSpace, randoms: Randoms) -> Rule:
    """From the prior, unless the space has favourites."""
    rule = draw_rule(space, draw_column(space, randoms.column), randoms.rule, randoms.coins)
    if space.favourites is None:
        return rule
    slot = lookup(space.favourites.tickets, uniform_index(randoms.ticket, _TICKETS))
    return select(slot >= 0, rule_at(space.favourites.rules, jnp.maximum(slot, 0)), rule)


def log_proposal(space: RuleSpace, rule: Rule) -> Array:
    """The log of the chance that `propose_rule` gives this rule."""
    favourites = space.favourites
    if favourites is None:
        return log_rule_prior(space, rule)
    slot = _slot_of(rule)
    return jnp.where(
        same_rule(rule_at(favourites.rules, slot), rule),
        lookup(favourites.log_density, slot),
        favourites.log_prior_share + log_rule_prior(space, rule),
    )
