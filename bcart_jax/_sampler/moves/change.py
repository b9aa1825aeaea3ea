"""Moves that give one split another rule: variable, rule and shift."""

import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.rule_prior import (
    RuleSpace,
    cut_number,
    cut_rule,
    draw_rule,
    lookup,
    subset_rule,
    uniform_index,
)
from bcart_jax._sampler.moves.proposal import Proposal, coin, propose
from bcart_jax._sampler.moves.rule_proposal import Learned, log_proposal, propose_rule
from bcart_jax._tree.arrays import Tree, slots, split_position
from bcart_jax._tree.edits import select, with_rule
from bcart_jax._tree.rules import WORD_BITS, Rule, rule_at, same_rule
from bcart_jax._tree.streams import Randoms


def uniform_split(tree: Tree, randoms: Randoms) -> tuple[Array, Rule]:
    slot = uniform_index(randoms.node, tree.n_leaves - 1)
    return slot, rule_at(tree.rules, slot)


def _change(
    tree: Tree, slot: Array, rule: Rule, possible: Array, log_hastings: Array | float = 0.0
) -> Proposal:
    # On the one-leaf tree the slot is empty, and its position of 0 marks the move impossible.
    changed = with_rule(tree, slots(tree) == slot, rule)
    return propose(possible, changed, split_position(tree, slot), log_hastings)


def variable(space: RuleSpace, tree: Tree, randoms: Randoms, learned: Learned = None) -> Proposal:
    slot, old = uniform_split(tree, randoms)
    new = propose_rule(space, randoms, learned)
    log_hastings = log_proposal(space, old, learned) - log_proposal(space, new, learned)
    return _change(tree, slot, new, ~same_rule(old, new), log_hastings)


def rule(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
    slot, old = uniform_split(tree, randoms)
    new = draw_rule(space, old.column, randoms.rule, randoms.coins)
    return _change(tree, slot, new, ~same_rule(old, new))


def shift(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
    slot, old = uniform_split(tree, randoms)
    shifted = _shift_cut(space, old, randoms)
    if space.words:
        flipped = _flip_level(space, old, randoms)
        shifted = select(lookup(space.categorical, old.column), flipped, shifted)
    return _change(tree, slot, *shifted)


def _shift_cut(space: RuleSpace, old: Rule, randoms: Randoms) -> tuple[Rule, Array]:
    """The step is uniform up to a random power of two, at most half of the column's rules."""
    n_rules = lookup(space.n_numbered, old.column)
    scale = 1 << uniform_index(randoms.column, 31 - lax.clz(n_rules))
    size = 1 + uniform_index(randoms.rule, scale)
    number = cut_number(space, old) + jnp.where(coin(randoms.side) == 1, size, -size)
    return cut_rule(space, old.column, number), (number >= 0) & (number < n_rules)


def _flip_level(space: RuleSpace, old: Rule, randoms: Randoms) -> tuple[Rule, Array]:
    n_levels = lookup(space.n_bins, old.column) + lookup(space.has_missing, old.column)
    level = (1 + uniform_index(randoms.rule, n_levels - 1)).astype(jnp.uint32)
    in_word = jnp.arange(space.words, dtype=jnp.uint32) == level // WORD_BITS
    subset = old.subset ^ (in_word.astype(jnp.uint32) << (level % WORD_BITS))
    is_proper = jnp.any(subset != lookup(space.level_masks, old.column))
    return subset_rule(space, old.column, subset), is_proper
