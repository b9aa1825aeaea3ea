"""What the calls to the C++ and CUDA kernels share."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree

# It takes what all chains share, the tables that each block of chains may have, and their operands.
Call = Callable[[Any, Sequence[Array], Sequence[Array]], list[Array]]


def edit_operands(state: RowState, tree: Tree, node: Array) -> list[Array]:
    return [tree.positions, *tree.rules, tree.n_leaves, node, state.n_leaves]


def table_operands(rows: PackedRows) -> list[Array]:
    return [rows.codes, rows.statistics, rows.categorical, rows.limits, *rows.bitsets]


def form_attributes(rows: PackedRows) -> dict[str, Any]:
    """For the C++ kernel."""
    return {"is_grouped": rows.form == "grouped", "instruction_set": np.int32(rows.instruction_set)}


def call_in_place(
    name: str,
    operands: Sequence[Array],
    n_changed: int,
    scratch: Sequence[Any] = (),
    **attributes: Any,
) -> list[Array]:
    """The last operands, as a kernel has changed them. `scratch` types its other results."""
    first = len(operands) - n_changed
    types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in operands[first:]]
    aliases = {first + index: index for index in range(n_changed)}
    call = jax.ffi.ffi_call(name, [*types, *scratch], input_output_aliases=aliases)
    return list(call(*operands, **attributes))[:n_changed]


def for_all_chains(function: Call) -> Call:
    """Under `vmap`, one call takes every chain's operands and a single copy of what they share.

    The last of the tables, if there are any, is a scalar. Its axes then tell the blocks apart.
    """
    call = jax.custom_batching.custom_vmap(function)

    @call.def_vmap
    def call_for_all(size: int, batched: Any, shared: Any, tables: Any, operands: Any) -> Any:
        def each_own(arrays: Sequence[Array], flags: Sequence[bool]) -> list[Array]:
            pairs = zip(arrays, flags, strict=True)
            return [
                a if has_axis else jnp.broadcast_to(a, (size, *np.shape(a)))
                for a, has_axis in pairs
            ]

        if any(jax.tree.leaves(batched[0])):
            raise ValueError('A compiled kernel cannot be mapped over tables: use back_end="xla".')
        if tables and (any(batched[1]) or tables[-1].ndim):
            tables = each_own(tables, batched[1])
        results = call(shared, tables, each_own(operands, batched[2]))
        return results, [True] * len(results)

    return call
