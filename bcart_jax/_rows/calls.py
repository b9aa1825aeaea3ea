"""What the calls to the C++ and CUDA passes share."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bcart_jax._rows.state import Rows, RowState
from bcart_jax._tree.arrays import Tree

Call = Callable[[Rows, Sequence[Array]], list[Array]]


def edit_operands(state: RowState, tree: Tree, node: Array) -> list[Array]:
    return [tree.positions, *tree.rules, tree.n_leaves, node, state.n_leaves]


def table_operands(rows: Rows) -> list[Array]:
    return [rows.codes, rows.statistics, rows.categorical, rows.limits]


def for_all_chains(function: Call) -> Call:
    """Under `vmap`, one call takes every chain's operands and a single copy of the rows."""
    call = jax.custom_batching.custom_vmap(function)

    @call.def_vmap
    def call_for_all(n_chains: int, batched: Any, rows: Rows, operands: Sequence[Array]) -> Any:
        if any(jax.tree.leaves(batched[0])):
            raise ValueError('A compiled kernel cannot be mapped over tables: use back_end="xla".')
        operands = [
            operand if is_batched else jnp.broadcast_to(operand, (n_chains, *operand.shape))
            for operand, is_batched in zip(operands, batched[1], strict=True)
        ]
        results = call(rows, operands)
        return results, [True] * len(results)

    return call
