"""Whether a tree's predictions keep the directions of its columns, in XLA or in C++."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._model.problem import Model, in_units
from bcart_jax._model.rule_prior import RuleSpace, lookup
from bcart_jax._native.calls import call_in_place, for_all_chains
from bcart_jax._tree.arrays import Tree, from_splits, is_under, leaf_positions


def is_monotone(model: Model, tree: Tree, sums: Array, wanted: Array, on_kernel: bool) -> Array:
    """From the tree's integer sums. It is false unless `wanted`, which spares the kernel's time."""
    if model.constraints is None or model.constraints.directions is None:
        return wanted
    values, space = model.leaf.parameters(in_units(model, sums))[-1], model.rules
    if not on_kernel:
        return wanted & _in_xla(space, model.constraints.directions, tree, values)
    shared = *space, model.constraints.directions
    return _in_kernel(shared, [], jax.tree.leaves((tree, values, wanted)))[0]


@for_all_chains
def _in_kernel(shared: Any, _: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
    return call_in_place("bcart_monotone", [*shared, *operands], 1)


def constraint_operands(model: Model) -> list[Any]:
    """For a compiled sweep: `Constraints` in cpp/sampler/sweep/constraints.h."""
    directions, _, top = model.constraints or (None, None, from_splits({}, 2, 0))
    if directions is None:
        return [np.zeros(0, np.int32), np.zeros(0), *jax.tree.leaves(top)]
    return [directions, jnp.array(model.leaf.compiled_value, jnp.float64), *jax.tree.leaves(top)]


def _in_xla(space: RuleSpace, directions: Any, tree: Tree, values: Array) -> Array:
    """Two leaves must be in order if a change in one column alone can take a row between them."""
    # A branch is one side of a split: first all the left ones, and then the right.
    is_right = jnp.arange(2 * tree.padding) >= tree.padding
    parents, rules = jax.tree.map(lambda part: jnp.concatenate([part, part]), tree[:2])
    branches, column = jnp.where(parents > 0, 2 * parents + is_right, 0), rules.column
    same_column = (column[:, None] == column) & (parents > 0)
    above = same_column & is_under(branches[:, None], branches)

    # The values of a branch's own column that reach its end.
    ordered, last = ~lookup(space.categorical, column), lookup(space.n_bins, column) - 1
    low = jnp.where(above & is_right, rules.cut + 1, 0).max(axis=1)
    high = jnp.where(above & ~is_right, rules.cut, last[:, None]).min(axis=1)
    loses_missing = (above & (rules.missing_left == is_right)).any(axis=1)
    missing = lookup(space.has_missing, column) & ~loses_missing
    meet = (low[:, None] <= high) & (low <= high[:, None]) & _both(low <= high) | _both(missing)
    if space.words:
        lost = jnp.where(is_right[:, None], rules.subset, ~rules.subset)
        lost = lax.reduce_or(jnp.where(above[..., None], lost, 0), (1,))
        levels = lookup(space.level_masks, column) & ~lost
        meet = jnp.where(ordered, meet, (levels[:, None] & levels != 0).any(axis=-1))

    # If the paths to two branches part at a split on their column, that is the one that changes.
    faces = _linked(above, is_under(branches, (branches ^ 1)[:, None]) & (parents > 0)[:, None])
    apart = same_column & ~meet & ~(faces & _both(low <= high))
    under = is_under(leaf_positions(tree)[:, None], branches) & (parents > 0)
    separated = _linked(_linked(under, apart), under.T)
    left, right = jnp.split(under.astype(jnp.float32), 2, axis=1)
    direction = left * lookup(directions, tree.rules.column) @ right.T
    return ~jnp.any((direction * (values - values[:, None]) < 0) & ~separated)


def _both(flags: Array) -> Array:
    return flags[:, None] & flags


def _linked(first: Array, second: Array) -> Array:
    """The product of two matrices of flags."""
    return first.astype(jnp.float32) @ second.astype(jnp.float32) > 0
