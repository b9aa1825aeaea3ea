"""Which values of its own column each split of a tree meets, in time that grows with the depth."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Integer, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING
from bcart_jax._model.rule_prior import RuleSpace, lookup
from bcart_jax._tree.arrays import Tree, leaf_positions, slot_of, slots
from bcart_jax._tree.rules import WORD_BITS, pack_levels


class Occupancy(NamedTuple):
    """For each slot."""

    lowest: Integer[AnyArray, "*slots 2"]  # by side: its least code, or MISSING if it has no other
    highest: Integer[AnyArray, "*slots 2"]  # by side: its greatest but for MISSING, or else 0
    meets_missing: Bool[AnyArray, "*slots"]
    levels: UInt32[AnyArray, "*slots words"]  # the subset of the levels that reach it


def occupancy(space: RuleSpace, tree: Tree, codes: Array, leaf: Array) -> Occupancy:
    """All rows climb from their leaves to the root together. A padded row's leaf is `padding`."""
    nowhere, rows = tree.padding, jnp.arange(codes.shape[1], dtype=jnp.int32)
    above = jax.vmap(slot_of, (None, 0))(tree, tree.positions >> 1)
    above = jnp.append(jnp.where(tree.positions > 1, above, nowhere), nowhere)

    def climb(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        slot_by_leaf, least, seen = state
        slot = lookup(slot_by_leaf, leaf)
        column = lookup(lookup(tree.rules.column, slot_by_leaf), leaf)
        code = codes.at[column, rows].get(mode="promise_in_bounds")
        # One minimum finds all three, since adding 1 wraps the code of a missing value round to 0.
        found = jnp.stack([code, ~(code + 1), ~code], axis=1)
        least = least.at[2 * slot + (leaf > slot)].min(found, mode="drop")
        if space.words:
            level = jnp.minimum(code, lookup(space.n_bins, column))
            seen = seen.at[slot, level].set(True, mode="drop")
        return above[slot_by_leaf], least, seen

    leaves = leaf_positions(tree)
    parents = jnp.where(leaves > 1, slots(tree) - (leaves & 1).astype(jnp.int32), nowhere)
    start = (
        jnp.append(parents, nowhere),
        jnp.full((2 * nowhere, 3), MISSING, jnp.uint16),
        jnp.zeros((nowhere, space.words * WORD_BITS), bool),
    )
    _, least, seen = lax.while_loop(lambda state: jnp.any(state[0] < nowhere), climb, start)
    lowest, below_top, unless_missing = least.astype(jnp.int32).reshape(-1, 2, 3).transpose(2, 0, 1)
    highest = jnp.maximum(MISSING - 1 - below_top, 0)
    return Occupancy(
        lowest, highest, (unless_missing == 0).any(axis=1), jax.vmap(pack_levels)(seen)
    )
