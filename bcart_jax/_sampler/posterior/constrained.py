"""What constraints change about the rules that divide a node's rows alike.

A fixed split has one rule. Where the other cuts fall decides which leaves adjoin, so only some of
the ways to write a monotone tree may be monotone.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._data import MISSING
from bcart_jax._model.problem import Model
from bcart_jax._model.rule_prior import RuleSpace, lookup, subset_rule, uniform_index
from bcart_jax._native.monotone import is_monotone
from bcart_jax._sampler.posterior.census import Occupancy
from bcart_jax._tree.arrays import Tree, slots
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import Rule, goes_left, make_rule
from bcart_jax._tree.streams import fold

_TRIED_SLOTS = 4096  # in all the ways that are tried for one tree
_FEWEST_WAYS = 16


def under_constraints(
    model: Model,
    tree: Tree,
    sums: Array,
    met: Occupancy,
    drawn: Rule,
    shown: Rule,
    log_counts: Array,
) -> tuple[Rule, Rule, Array]:
    """The rules as drawn and as shown, and the log of how many allowed trees are the same."""
    assert model.constraints is not None
    _, stand_ins, top = model.constraints
    is_free = (tree.positions > 0) & ~jnp.isin(tree.positions, top.positions)
    shown, log_count = select(is_free, shown, drawn), jnp.where(is_free, log_counts, 0).sum()
    if stand_ins is None:
        return drawn, shown, log_count

    def holds(rules: Rule) -> Array:
        return is_monotone(model, tree._replace(rules=rules), sums, jnp.array(True), True)

    def try_way(way: Array) -> Array:
        keys = fold(fold(jnp.uint64(0), way), slots(tree))
        others = jax.vmap(_equivalent, (None, 0, 0, 0))(model.rules, tree.rules, met, keys)
        return holds(select(is_free, others, tree.rules))

    def with_stand_ins(rules: Rule) -> Rule:
        as_typical = goes_left(rules, lookup(stand_ins, rules.column)[:, None])[:, 0]
        keeps_side = lookup(model.rules.has_missing, rules.column) | (tree.positions == 0)
        side = jnp.where(keeps_side, rules.missing_left, as_typical).astype(jnp.int32)
        return make_rule(rules.column, rules.cut, side, rules.subset)

    allowed = lax.map(try_way, jnp.arange(max(_FEWEST_WAYS, _TRIED_SLOTS // tree.padding)))
    share = (1.0 + allowed.sum()) / (1 + len(allowed))  # The tree itself is one that is allowed.
    shown = select(holds(shown), shown, drawn)
    return with_stand_ins(drawn), with_stand_ins(shown), log_count + jnp.log(share)


def _equivalent(space: RuleSpace, rule: Rule, met: Occupancy, key: Array) -> Rule:
    """A uniform one of the rules that divide the node's rows as this one does."""
    words = (fold(key, jnp.arange(2 + space.words)) >> 32).astype(jnp.uint32)
    lowest, highest = met.highest[0], met.lowest[1] - 1
    cut = lowest + uniform_index(words[0], highest - lowest + 1)
    cut = jnp.where((met.lowest < MISSING).all(), cut, rule.cut)
    is_open = lookup(space.has_missing, rule.column) & ~met.meets_missing
    side = jnp.where(is_open, words[1] & 1 == 1, rule.missing_left).astype(jnp.int32)
    absent = lookup(space.level_masks, rule.column) & ~met.levels
    on_levels = rule.subset ^ (absent & words[2:])
    ordered = make_rule(rule.column, cut, side, rule.subset)
    if not space.words:
        return ordered
    is_categorical = lookup(space.categorical, rule.column)
    return select(is_categorical, subset_rule(space, rule.column, on_levels), ordered)
