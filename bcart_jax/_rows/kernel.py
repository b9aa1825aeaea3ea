"""The row pass in C++: bitsets for small tables, and rows grouped by leaf for large ones."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._rows.state import Rows, RowState
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.padding import power_of_two

_MOST_BITSET_ROWS = 4096
_MOST_BITSET_BYTES = 64 << 20
_USUAL_BINS = 256


def bitsets_suit(n_rows: int, n_bins: np.ndarray) -> bool:
    return n_rows <= _MOST_BITSET_ROWS and int(n_bins.sum()) * n_rows // 8 <= _MOST_BITSET_BYTES


def make_bitsets(codes: np.ndarray, statistics: np.ndarray, n_bins: np.ndarray) -> tuple[Any, ...]:
    """From padded codes and statistics."""

    def packed(flags: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.packbits(flags, axis=-1, bitorder="little")).view(np.uint64)

    first_bin = np.concatenate([[0], np.cumsum(n_bins)]).astype(np.int32)
    at_most = np.concatenate(
        [
            packed(column <= np.arange(bins)[:, None])
            for column, bins in zip(codes, n_bins, strict=True)
        ]
    )
    at_most = resize_axis(at_most, max(_USUAL_BINS * len(codes), power_of_two(len(at_most))), 0)
    by_statistic = np.ascontiguousarray(statistics.T)
    is_indicator = np.all((by_statistic == 0) | (by_statistic == 1), axis=1)
    return first_bin, at_most, packed(by_statistic != 0), is_indicator, by_statistic


def one_leaf_grouping(rows: Rows, padding: int) -> tuple[Array, ...]:
    if rows.form != "grouped":
        return ()
    starts = jnp.zeros(padding + 1, jnp.int32).at[1].set(rows.limits[0].astype(jnp.int32))
    return jnp.arange(rows.codes.shape[1], dtype=jnp.uint32), starts


def propose(rows: Rows, state: RowState, tree: Tree, node: Array) -> Array:
    operands = (*_edit(state, tree, node), state.sums, *state.grouping)
    return _call(f"bcart_{rows.form}_sums", rows, operands, results_like=[6], in_place=False)[0]


def regroup(rows: Rows, state: RowState, tree: Tree, node: Array) -> tuple[Array, ...]:
    operands = (*_edit(state, tree, node), *state.grouping)
    return tuple(_call("bcart_grouped_commit", rows, operands, results_like=[6, 7], in_place=True))


def _edit(state: RowState, tree: Tree, node: Array) -> tuple[Array, ...]:
    return tree.positions, *tree.rules, tree.n_leaves, node, state.n_leaves


def _call(
    name: str, rows: Rows, operands: Sequence[Array], results_like: list[int], in_place: bool
) -> Sequence[Array]:
    """Under `vmap`, one call takes every chain's operands and a single copy of the rows."""

    @jax.custom_batching.custom_vmap
    def call(rows: Rows, operands: Sequence[Array]) -> Sequence[Array]:
        shared = rows.codes, rows.statistics, rows.categorical, rows.limits
        types = [jax.ShapeDtypeStruct(operands[i].shape, operands[i].dtype) for i in results_like]
        aliases = {len(shared) + i: result for result, i in enumerate(results_like) if in_place}
        kernel = jax.ffi.ffi_call(name, types, input_output_aliases=aliases)
        return list(
            kernel(
                *shared, *operands, *rows.bitsets, instruction_set=np.int32(rows.instruction_set)
            )
        )

    @call.def_vmap
    def call_for_all(n_chains: int, batched: Any, rows: Rows, operands: Sequence[Array]) -> Any:
        if any(jax.tree.leaves(batched[0])):
            raise ValueError('The C++ kernel cannot be mapped over tables: use back_end="xla".')
        operands = [
            operand if is_batched else jnp.broadcast_to(operand, (n_chains, *operand.shape))
            for operand, is_batched in zip(operands, batched[1], strict=True)
        ]
        return call(rows, operands), [True] * len(results_like)

    return call(rows, list(operands))
