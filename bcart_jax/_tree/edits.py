"""Elementwise edits of one padded tree, from which the moves are built.

Shift or exchange slots first, and change positions afterwards. In the other order XLA fuses the
arithmetic into the shifted read, and the loop is no longer vectorised: 30 times slower on a CPU.
"""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from bcart_jax._tree.arrays import Tree, is_under, next_slots, previous_slots, relocated, slots
from bcart_jax._tree.rules import Rule

Pytree = TypeVar("Pytree")


def select(condition: Array, if_true: Pytree, if_false: Pytree) -> Pytree:
    """`where` over pytrees, with the condition on the leading axes."""

    def choose(first: Any, second: Any) -> Array:
        trailing = max(jnp.ndim(first), jnp.ndim(second)) - condition.ndim
        return jnp.where(condition.reshape(condition.shape + (1,) * trailing), first, second)

    return jax.tree.map(choose, if_true, if_false)


def with_rule(tree: Tree, where: Array, rule: Rule) -> Tree:
    """Put one rule into the flagged slots."""
    return tree._replace(rules=select(where, rule, tree.rules))


def with_position(tree: Tree, slot: Array, position: Array) -> Tree:
    return tree._replace(positions=jnp.where(slots(tree) == slot, position, tree.positions))


def move_subtrees(tree: Tree, *moves: tuple[Array, Array]) -> Tree:
    """Give disjoint subtrees new positions, each as (old root, new root). Slots stay put."""
    positions = tree.positions
    for old, new in moves:
        moved = relocated(tree.positions, old, new)
        positions = jnp.where(is_under(tree.positions, old), moved, positions)
    return tree._replace(positions=positions)


def insert_slot(tree: Tree, slot: Array, position: Array, rule: Rule) -> Tree:
    table = tree.positions, tree.rules
    shifted = select(slots(tree) > slot, jax.tree.map(previous_slots, table), table)
    positions, rules = select(slots(tree) == slot, (position, rule), shifted)
    return Tree(positions, rules, tree.n_leaves + 1)


def delete_slot(tree: Tree, slot: Array) -> Tree:
    table = tree.positions, tree.rules
    positions, rules = select(slots(tree) >= slot, jax.tree.map(next_slots, table), table)
    return Tree(positions, rules, tree.n_leaves - 1)


def exchange_runs(tree: Tree, first: tuple[Array, Array], second: tuple[Array, Array]) -> Tree:
    """Exchange two half-open runs of slots, of any lengths, keeping what lies between them."""
    (start, first_end), (second_start, end) = first, second
    slot = slots(tree)
    middle_start = start + end - second_start
    middle_end = middle_start + second_start - first_end
    offset = jnp.where(
        slot < middle_start,
        second_start - start,
        jnp.where(slot < middle_end, first_end - middle_start, start - middle_end),
    )
    source = jnp.where((slot >= start) & (slot < end), slot + offset, slot)
    positions, rules = jax.tree.map(
        lambda table: table.at[source].get(mode="clip", wrap_negative_indices=False),
        (tree.positions, tree.rules),
    )
    return Tree(positions, rules, tree.n_leaves)
