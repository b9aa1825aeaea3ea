"""The padded tree, and arithmetic on heap positions.

A tree with k leaves keeps its k - 1 splits in the first slots of a fixed-size table, ordered from
left to right, so that split i stands between leaf i and leaf i + 1. Every subtree is then a run of
slots, the leaves need no table, and a tree has exactly one form. Empty slots hold zeros.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._tree.rules import Rule

MAX_DEPTH = 30
MAX_LEAVES = 1024

Batch = TypeVar("Batch")


class Tree(NamedTuple):
    """One tree, or a batch of them along leading axes, in NumPy or JAX arrays."""

    positions: UInt32[AnyArray, "*batch padding"]  # 1 is the root; i has children 2i and 2i + 1
    rules: Rule  # one for each position
    n_leaves: Int32[AnyArray, "*batch"]

    @property
    def padding(self) -> int:
        """The most leaves that the table has room for."""
        return self.positions.shape[-1]


def padding_for(n_leaves: int) -> int:
    """The smallest of the few table sizes that holds so many leaves."""
    return max(16, 1 << (int(n_leaves) - 1).bit_length())


def from_splits(splits: Mapping[int, Rule], padding: int, words: int) -> Tree:
    """A NumPy tree from its rules by position."""
    tree = Tree(
        np.zeros(padding, np.uint32),
        Rule(np.zeros(padding, np.uint32), np.zeros((padding, words), np.uint32)),
        np.int32(len(splits) + 1),
    )
    in_order = sorted(splits, key=lambda node: (2 * node + 1) << (32 - node.bit_length()))
    for slot, position in enumerate(in_order):
        tree.positions[slot] = position
        tree.rules.test[slot], tree.rules.subset[slot] = splits[position]
    return tree


def to_splits(tree: Tree) -> dict[int, Rule]:
    """One NumPy tree's rules by position, from left to right."""
    return {
        int(tree.positions[slot]): Rule(tree.rules.test[slot], tree.rules.subset[slot])
        for slot in range(int(tree.n_leaves) - 1)
    }


def resize_axis(array: Any, size: int, axis: int = -1) -> np.ndarray:
    """Cut one axis to `size`, or fill it with zeros."""
    array = np.asarray(array)
    shape, kept = list(array.shape), [slice(None)] * array.ndim
    shape[axis], kept[axis] = size, slice(min(size, array.shape[axis]))
    resized = np.zeros(shape, array.dtype)
    resized[tuple(kept)] = array[tuple(kept)]
    return resized


def with_padding(tree: Tree, padding: int) -> Tree:
    """The same trees as NumPy tables of another size."""
    rules = Rule(resize_axis(tree.rules.test, padding), resize_axis(tree.rules.subset, padding, -2))
    return Tree(resize_axis(tree.positions, padding), rules, np.asarray(tree.n_leaves))


def take(batch: Batch, index: Any) -> Batch:
    """Index the leading axes of a batch of trees, or of any other pytree."""
    arrays, structure = jax.tree_util.tree_flatten(batch)
    is_list = type(index) is np.ndarray and index.dtype == np.intp  # NumPy then copies whole rows.
    taken = [a.take(index, 0) if is_list and type(a) is np.ndarray else a[index] for a in arrays]
    return jax.tree_util.tree_unflatten(structure, taken)


def stack(trees: Sequence[Tree], axis: int = 0) -> Tree:
    return _join(np.stack, trees, axis)


def concatenate(batches: Sequence[Tree], axis: int = 0) -> Tree:
    return _join(np.concatenate, batches, axis)


def _join(join: Any, trees: Sequence[Tree], axis: int) -> Tree:
    padding = max(tree.padding for tree in trees)
    alike = [tree if tree.padding == padding else with_padding(tree, padding) for tree in trees]
    return jax.tree.map(lambda *arrays: join(arrays, axis=axis), *alike)


def slots(tree: Tree) -> Array:
    return jnp.arange(tree.padding, dtype=jnp.int32)


def count(flags: Array) -> Array:
    return flags.sum(dtype=jnp.int32)


def depth(position: Array) -> Array:
    """The root has depth 0, and an empty slot -1."""
    return 31 - lax.clz(position).astype(jnp.int32)


def is_under(position: Array, node: Array) -> Array:
    """Whether `position` is `node` or one of its descendants."""
    # For a position above the node the shift wraps past 31, which XLA defines to give 0.
    return position >> (lax.clz(node) - lax.clz(position)) == node


def common_ancestor(one: Array, other: Array) -> Array:
    """The deepest node that both are under."""
    higher, lower = jnp.minimum(one, other), jnp.maximum(one, other)
    return higher >> (32 - lax.clz(higher ^ lower >> (lax.clz(higher) - lax.clz(lower))))


def relocated(position: Array, old: Array, new: Array) -> Array:
    """Where a position under `old` lands when that subtree moves to `new`."""
    return position + ((new - old) << (lax.clz(old) - lax.clz(position)))


def previous_slots(table: Array) -> Array:
    return jnp.concatenate([jnp.zeros_like(table[:1]), table[:-1]])


def next_slots(table: Array) -> Array:
    return jnp.concatenate([table[1:], jnp.zeros_like(table[:1])])


def _leaf_between(split_before: Array, split_after: Array) -> Array:
    # A leaf's parent is the deeper of the two splits beside it.
    return jnp.maximum(2 * split_before + 1, 2 * split_after)


def leaf_positions(tree: Tree) -> Array:
    """Each leaf's position, from left to right; 0 past the last."""
    leaves = _leaf_between(previous_slots(tree.positions), tree.positions)
    return jnp.where(slots(tree) < tree.n_leaves, leaves, 0)


def split_position(tree: Tree, slot: Array) -> Array:
    """The position in one slot; 0 outside the table."""
    inside = (slot >= 0) & (slot < tree.padding)
    return jnp.where(
        inside, tree.positions.at[slot].get(mode="clip", wrap_negative_indices=False), 0
    )


def leaf_position(tree: Tree, leaf: Array) -> Array:
    return _leaf_between(split_position(tree, leaf - 1), split_position(tree, leaf))


def twigs(tree: Tree) -> Array:
    """Flags the splits whose children are both leaves: those deeper than both neighbours."""
    return tree.positions > jnp.maximum(previous_slots(tree.positions), next_slots(tree.positions))


def slot_of(tree: Tree, position: Array) -> Array:
    """The slot of a split; -1 if there is none at that position."""
    return jnp.where(tree.positions == position, slots(tree), -1).max()


def first_leaf(tree: Tree, node: Array) -> Array:
    """The index of the leftmost leaf under a node, which is also the subtree's first slot."""
    boundaries = (2 * tree.positions + 1) << (lax.clz(tree.positions) - 1)
    return count((tree.positions > 0) & (boundaries <= node << lax.clz(node)))


def last_leaf(tree: Tree, node: Array) -> Array:
    return first_leaf(tree, node) + count(is_under(tree.positions, node))
