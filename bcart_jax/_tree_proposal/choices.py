"""Reads off trees the choice that each node made, and in which contexts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int64, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule
from bcart_jax._tree_proposal.row_sample import (
    Cursor,
    RowSample,
    at_root,
    contexts_of,
    moved_on,
    sent_left,
    split_at,
)
from bcart_jax._tree_proposal.tables import as_choice

_BATCH = 256
_REACH_BITS = 6


class Choices(NamedTuple):
    """One entry for each node."""

    contexts: UInt32[AnyArray, "node level"]
    rules: Rule
    reach: Int64[AnyArray, "node 2"]  # how far down and up a cut can move, and divide alike


def choices_in(sample: RowSample, trees: Tree) -> Choices:
    """Of a NumPy batch with one leading axis."""
    n_trees, parts = len(trees.n_leaves), []
    with jax.enable_x64():
        for first in range(0, n_trees, _BATCH):
            index = np.arange(first, first + _BATCH)
            found, is_node = jax.device_get(_read_all(sample, take(trees, index % n_trees)))
            parts.append(take(found, is_node & (index < n_trees)[:, None]))
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def _read(sample: RowSample, tree: Tree) -> tuple[Choices, Array]:
    def visit(cursor: Cursor, _: None) -> tuple[Cursor, tuple[Choices, Array]]:
        splits, rule = split_at(tree, cursor.node)
        reach = jax.vmap(_reach, (None, None, None, 0))(
            sample, cursor.rows, rule, jnp.array([-1, 1])
        )
        found = Choices(contexts_of(cursor.rows), as_choice(splits, rule), reach)
        return moved_on(sample, cursor, splits, rule), (found, cursor.node > 0)

    return lax.scan(visit, at_root(sample), length=2 * tree.padding - 1)[1]


def _reach(sample: RowSample, rows: Array, rule: Rule, direction: Array) -> Array:
    """By bisection. It may run past the column's ends."""
    left = rows & sent_left(sample, rule)

    def try_further(turn: Array, reach: Array) -> Array:
        further = reach + (1 << (_REACH_BITS - 1 - turn))
        moved = rule._replace(test=(rule.test + direction * further).astype(jnp.uint32))
        alike = jnp.all(rows & sent_left(sample, moved) == left)
        return jnp.where(alike, further, reach)

    return lax.fori_loop(0, _REACH_BITS, try_further, jnp.int64(0))


_read_all = jax.jit(jax.vmap(_read, (None, 0)))
