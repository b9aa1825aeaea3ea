"""Moves that reorder a split and its parent: swap and rotate."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from bcart_jax._model.rule_prior import RuleSpace, uniform_index
from bcart_jax._sampler.moves.proposal import Proposal, coin, propose
from bcart_jax._tree.arrays import Tree, count, first_leaf, is_under, slot_of, split_position
from bcart_jax._tree.edits import exchange_runs, move_subtrees, select, with_rule
from bcart_jax._tree.rules import rule_at, same_rule
from bcart_jax._tree.streams import Randoms


class _Pair(NamedTuple):
    child: Array
    parent: Array
    child_slot: Array
    parent_slot: Array


def _uniform_child_and_parent(tree: Tree, randoms: Randoms) -> _Pair:
    index = uniform_index(randoms.node, tree.n_leaves - 2)
    slot = index + (index >= slot_of(tree, jnp.uint32(1)))
    child = split_position(tree, slot)
    return _Pair(child, child >> 1, slot, slot_of(tree, child >> 1))


def swap(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
    child, parent, child_slot, parent_slot = _uniform_child_and_parent(tree, randoms)
    sibling_slot = slot_of(tree, child ^ 1)
    lifted, dropped, beside = (
        rule_at(tree.rules, slot) for slot in (child_slot, parent_slot, sibling_slot)
    )
    twins = (sibling_slot >= 0) & same_rule(beside, lifted)
    would_make_twins = (sibling_slot >= 0) & same_rule(beside, dropped)

    # Under twins the two middle subtrees change places, so that every leaf keeps its rows.
    left_slot = jnp.where(twins, jnp.minimum(child_slot, sibling_slot), parent_slot - 1)
    right_slot = jnp.where(twins, jnp.maximum(child_slot, sibling_slot), parent_slot + 1)
    swapped = exchange_runs(tree, (left_slot + 1, parent_slot), (parent_slot + 1, right_slot))
    inner_left, inner_right = 4 * parent + 1, 4 * parent + 2
    crossed = move_subtrees(swapped, (inner_left, inner_right), (inner_right, inner_left))
    receivers = (swapped.positions == child) | (twins & (swapped.positions == child ^ 1))
    swapped = with_rule(with_rule(swapped, receivers, dropped), swapped.positions == parent, lifted)
    swapped = swapped._replace(positions=jnp.where(twins, crossed.positions, swapped.positions))
    return propose((tree.n_leaves > 2) & ~would_make_twins, swapped, parent)


def rotate(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
    child, parent, child_slot, parent_slot = _uniform_child_and_parent(tree, randoms)
    old_side, side = child & 1, coin(randoms.side)

    # A parent that drops to the child's own side passes it, each with its outer subtree.
    start = first_leaf(tree, parent)
    end = start + count(is_under(tree.positions, parent))
    start, middle, end = select(
        old_side == 0, (child_slot, parent_slot, end), (start, parent_slot + 1, child_slot + 1)
    )
    start = jnp.where(side == old_side, start, middle)
    reordered = exchange_runs(tree, (start, middle), (middle, end))

    lowered = 2 * parent + side
    moved = move_subtrees(
        reordered,
        (2 * child + side, 2 * lowered + old_side),
        (2 * child + (side ^ 1), lowered ^ 1),
        (child ^ 1, 2 * lowered + (old_side ^ 1)),
    )
    positions = jnp.where(reordered.positions == child, parent, moved.positions)
    positions = jnp.where(reordered.positions == parent, lowered, positions)
    return propose(tree.n_leaves > 2, moved._replace(positions=positions), parent)
