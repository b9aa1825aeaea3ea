"""Moves that add or delete one leaf: birth and death, insert and remove."""

import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.rule_prior import RuleSpace, uniform_index
from bcart_jax._sampler.moves.proposal import Move, Proposal, coin, propose, scramble
from bcart_jax._sampler.moves.rule_proposal import Learned, log_proposal, propose_rule
from bcart_jax._tree.arrays import (
    MAX_LEAVES,
    Tree,
    common_ancestor,
    count,
    first_leaf,
    is_under,
    leaf_position,
    slots,
    split_position,
    twigs,
)
from bcart_jax._tree.edits import delete_slot, insert_slot, move_subtrees, select, with_position
from bcart_jax._tree.rules import rule_at
from bcart_jax._tree.streams import Randoms


def _log(number: Array) -> Array:
    return jnp.log(number.astype(jnp.float64))


def grow_or_shrink(
    grow: Move, shrink: Move, is_full: Array | bool, space: RuleSpace, tree: Tree, randoms: Randoms
) -> Proposal:
    """One of the two, by the chain's own coin. A tree at its cap shrinks before it grows.

    Otherwise, where the data press on the cap, a split could move only through a much worse tree.
    """
    grows, smaller = coin(randoms.direction) == 1, shrink(space, tree, randoms)
    if is_full is False:
        return select(grows, grow(space, tree, randoms), smaller)
    is_full = jnp.asarray(is_full) & (tree.n_leaves > 1)
    word = jnp.where(is_full, randoms.direction << 1, randoms.node)  # The coin left these bits.
    start = lax.optimization_barrier(select(is_full, smaller.tree, tree))
    larger = grow(space, start, randoms._replace(node=word))
    log_hastings = smaller.log_hastings + larger.log_hastings
    moved = Proposal(larger.tree, log_hastings, common_ancestor(smaller.node, larger.node))
    return select(grows, select(is_full, moved, larger), smaller)


def birth(space: RuleSpace, tree: Tree, randoms: Randoms, learned: Learned = None) -> Proposal:
    leaf = uniform_index(randoms.node, tree.n_leaves)
    node = leaf_position(tree, leaf)
    rule = propose_rule(space, randoms, learned)
    neighbour = leaf_position(tree, jnp.where(node & 1 == 1, leaf - 1, leaf + 1))
    twigs_after = count(twigs(tree)) + (neighbour != node ^ 1)
    log_hastings = _log(tree.n_leaves / twigs_after.astype(jnp.float64))
    log_hastings -= log_proposal(space, rule, learned)
    return propose(space.n_shares > 0, insert_slot(tree, leaf, node, rule), node, log_hastings)


def death(space: RuleSpace, tree: Tree, randoms: Randoms, learned: Learned = None) -> Proposal:
    slot = _uniform_flagged_slot(twigs(tree), slots(tree), randoms.node)
    share = count(twigs(tree)).astype(jnp.float64) / (tree.n_leaves - 1)
    log_hastings = _log(share) + log_proposal(space, rule_at(tree.rules, slot), learned)
    node = split_position(tree, slot)
    return propose(tree.n_leaves > 1, delete_slot(tree, slot), node, log_hastings)


def _uniform_flagged_slot(flags: Array, slot: Array, word: Array) -> Array:
    """The flagged slot with the highest random priority: one reduction, where ranks need a scan."""
    slot = slot.astype(jnp.uint32)
    priority = scramble(word + slot * jnp.uint32(0x9E3779B9)) // MAX_LEAVES * MAX_LEAVES + slot
    return (jnp.where(flags, priority, 0).max() % MAX_LEAVES).astype(jnp.int32)


def insert(space: RuleSpace, tree: Tree, randoms: Randoms, learned: Learned = None) -> Proposal:
    n_nodes = 2 * tree.n_leaves - 1
    index = uniform_index(randoms.node, n_nodes)
    at_leaf, at_split = leaf_position(tree, index >> 1), split_position(tree, index >> 1)
    node = jnp.where(index & 1 == 0, at_leaf, at_split)
    old_side = coin(randoms.side)
    n_below = count(is_under(tree.positions, node))
    slot = first_leaf(tree, node) + jnp.where(old_side == 0, n_below, 0)
    rule = propose_rule(space, randoms, learned)
    grown = move_subtrees(insert_slot(tree, slot, node, rule), (node, 2 * node + old_side))
    grown = with_position(grown, slot, node)
    log_hastings = _log(2 * n_nodes.astype(jnp.float64) / (tree.n_leaves + 1))
    log_hastings -= log_proposal(space, rule, learned)
    return propose(space.n_shares > 0, grown, node, log_hastings)


def remove(space: RuleSpace, tree: Tree, randoms: Randoms, learned: Learned = None) -> Proposal:
    leaf = uniform_index(randoms.node, tree.n_leaves)
    position = leaf_position(tree, leaf)
    parent, slot = position >> 1, leaf - (position & 1).astype(jnp.int32)
    shrunk = move_subtrees(delete_slot(tree, slot), (position ^ 1, parent))
    log_hastings = _log(tree.n_leaves.astype(jnp.float64) / (4 * tree.n_leaves - 6))
    log_hastings += log_proposal(space, rule_at(tree.rules, slot), learned)
    return propose(tree.n_leaves > 1, shrunk, parent, log_hastings)
