"""An adaptive proposal for new rules: a mixture of the prior and the rules of warm-up's trees.

Birth, insert and variable draw from it. Its density takes the prior's place in their Hastings
factors.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float64, Int32, Int64

from bcart_jax._arrays import AnyArray
from bcart_jax._model.rule_prior import (
    RuleSpace,
    draw_column,
    draw_rule,
    log_rule_prior,
    lookup,
    uniform_index,
)
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import Rule, distinct_rules, rule_at, same_rule
from bcart_jax._tree.streams import Randoms

_SLOT_BITS = 12
_SLOTS = 1 << _SLOT_BITS
_QUANTILES = 8192
_LEARNED_SHARE = 0.75
_NO_RULE = 0xFFFF_FFFF


class RuleProposal(NamedTuple):
    rules: Rule  # [slot]: a hash table without collisions
    log_density: Float64[AnyArray, "slot"]  # of the mixture
    quantiles: Int32[AnyArray, "quantile"]  # a uniform one is a slot, or -1 for the prior
    log_prior_share: Float64[AnyArray, ""]


Learned = RuleProposal | None  # None stands for the prior alone.


def count_rules_in(trees: Tree) -> tuple[Rule, Int64[np.ndarray, "rule"]]:
    """The rules of a NumPy batch, and their counts. Of those that share a slot, the commonest."""
    shape = trees.positions.size, trees.rules.subset.shape[-1]
    every = Rule(trees.rules.test.ravel(), trees.rules.subset.reshape(shape))
    in_use = take(every, np.flatnonzero(trees.positions > 0))
    firsts, kinds = distinct_rules(in_use)
    counts = np.bincount(kinds)
    order = np.argsort(-counts, kind="stable")
    distinct = take(in_use, firsts[order])
    return take((distinct, counts[order]), np.unique(_slot_of(distinct), return_index=True)[1])


def rule_proposal(space: RuleSpace, seen: Rule, counts: np.ndarray) -> RuleProposal:
    """From the result of `count_rules_in`."""
    slots = _slot_of(seen)
    rules = Rule(np.full(_SLOTS, _NO_RULE, np.uint32), np.zeros((_SLOTS, space.words), np.uint32))
    rules.test[slots], rules.subset[slots] = seen
    bounds = np.cumsum(counts) / max(counts.sum(), 1) * _LEARNED_SHARE
    points = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    quantiles = np.append(slots, [-1])[np.searchsorted(bounds, points)]
    shares = np.bincount(quantiles + 1, minlength=_SLOTS + 1) / _QUANTILES
    from_prior = np.log(shares[0]) + space.log_prior.take(rules.column, mode="clip")
    with np.errstate(divide="ignore"):
        log_density = np.logaddexp(np.log(shares[1:]), from_prior)
    return RuleProposal(rules, log_density, quantiles.astype(np.int32), np.log(shares[0]))


def _slot_of(rule: Rule) -> Any:
    subset = rule.subset.sum(axis=-1, dtype=np.uint32) * np.uint32(0x85EBCA6B)
    return (((rule.test ^ subset) * np.uint32(0x9E3779B1)) >> (32 - _SLOT_BITS)).astype("int32")


def propose_rule(space: RuleSpace, randoms: Randoms, learned: Learned = None) -> Rule:
    rule = draw_rule(space, draw_column(space, randoms.column), randoms.rule, randoms.coins)
    if learned is None:
        return rule
    slot = lookup(learned.quantiles, uniform_index(randoms.component, _QUANTILES))
    return select(slot >= 0, rule_at(learned.rules, jnp.maximum(slot, 0)), rule)


def log_proposal(space: RuleSpace, rule: Rule, learned: Learned) -> Array:
    """The log of the chance that `propose_rule` gives this rule."""
    if learned is None:
        return log_rule_prior(space, rule)
    slot = _slot_of(rule)
    return jnp.where(
        same_rule(rule_at(learned.rules, slot), rule),
        lookup(learned.log_density, slot),
        learned.log_prior_share + log_rule_prior(space, rule),
    )
