"""The row pass in C++: bitsets for small tables, and rows grouped by leaf for large ones."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._native.calls import (
    call_in_place,
    edit_operands,
    for_all_chains,
    form_attributes,
    table_operands,
)
from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.padding import power_of_two

_MOST_BITSET_ROWS = 4096
# A bitset costs the same for every node, so it pays for longer when the nodes are few and large.
_FEW_LEAVES = 16
_MOST_BITSET_BYTES = 64 << 20
_USUAL_BINS = 256


def bitsets_suit(n_rows: int, n_bins: np.ndarray, most_leaves: int) -> bool:
    most_rows = _MOST_BITSET_ROWS * (2 if most_leaves <= _FEW_LEAVES else 1)
    return n_rows <= most_rows and int(n_bins.sum()) * n_rows // 8 <= _MOST_BITSET_BYTES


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


def one_leaf_grouping(rows: PackedRows, padding: int) -> tuple[Array, ...]:
    if rows.form != "grouped":
        return ()
    starts = jnp.zeros(padding + 1, jnp.int32).at[1].set(rows.limits[0].astype(jnp.int32))
    return jnp.arange(rows.codes.shape[1], dtype=jnp.uint32), starts


def propose(rows: PackedRows, state: RowState, tree: Tree, node: Array) -> Array:
    return _sums(rows, [], [*edit_operands(state, tree, node), state.sums, *state.grouping])[0]


def regroup(rows: PackedRows, state: RowState, tree: Tree, node: Array) -> tuple[Array, ...]:
    return tuple(_regroup(rows, [], [*edit_operands(state, tree, node), *state.grouping]))


@for_all_chains
def _sums(rows: PackedRows, _: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
    call = jax.ffi.ffi_call("bcart_sums", [jax.ShapeDtypeStruct(operands[6].shape, jnp.int64)])
    return list(call(*table_operands(rows), *operands, **form_attributes(rows)))


@for_all_chains
def _regroup(rows: PackedRows, _: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
    arrays = [*table_operands(rows), *operands]
    return call_in_place("bcart_regroup", arrays, 2, **form_attributes(rows))
