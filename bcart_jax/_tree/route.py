"""Which leaf each row reaches."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._tree.arrays import Tree, first_leaf, slots
from bcart_jax._tree.rules import Rule, goes_left

_SPLITS_PER_PASS = 8


def leaf_of_rows(tree: Tree, codes: Array) -> Array:
    """The index, from the left, of the leaf for each row of `codes[columns, rows]`.

    The splits are visited from left to right. A row that so far sits in a split's left subtree,
    and fails its rule, moves on to the first leaf of its right subtree. This reads whole columns
    and has no loop that depends on the data, which suits vector units and GPUs alike.
    """
    firsts = jax.vmap(lambda node: first_leaf(tree, node))(tree.positions)
    firsts = jnp.where(tree.positions > 0, firsts, tree.padding).astype(jnp.uint16)

    def visit(leaf: Array, split: tuple[Array, Array, Rule]) -> tuple[Array, None]:
        next_leaf, first, rule = split
        column = lax.dynamic_index_in_dim(codes, rule.column, keepdims=False)
        return jnp.where((leaf >= first) & ~goes_left(rule, column), next_leaf, leaf), None

    splits = (slots(tree) + 1).astype(jnp.uint16), firsts, tree.rules
    start = jnp.zeros(codes.shape[1], jnp.uint16)
    return lax.scan(visit, start, splits, unroll=_SPLITS_PER_PASS)[0].astype(jnp.int32)
