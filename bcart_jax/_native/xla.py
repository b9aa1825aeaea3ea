"""The row pass in plain XLA. It runs on any device, and defines the right answer."""

import jax
import jax.numpy as jnp
from jax import Array

from bcart_jax._native.state import PackedRows
from bcart_jax._tree.arrays import Tree, slots
from bcart_jax._tree.route import leaf_of_rows


def sums_by_group(statistics: Array, groups: Array, n_groups: int) -> Array:
    """`[statistic, group]`. Integer sums are exact in any order, so this repeats on a GPU too."""
    return jax.ops.segment_sum(statistics, groups, n_groups).T


def propose(rows: PackedRows, tree: Tree, node: Array) -> Array:
    sums = sums_by_group(rows.statistics, leaf_of_rows(tree, rows.codes), tree.padding)
    allowed = jnp.all((sums[0] >= rows.limits[1]) | (slots(tree) >= tree.n_leaves))
    return jnp.where(allowed & (node > 0), sums, 0)
