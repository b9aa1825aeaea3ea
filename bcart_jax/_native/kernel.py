"""The row pass in C++: on bitsets or, where those would not fit, on rows grouped by leaf."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._native.calls import (
    call_in_place,
    edit_operands,
    for_all_chains,
    form_attributes,
    table_operands,
)
from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.padding import bucket

_MOST_BITSET_BYTES = 1 << 28
_BLOCK_ROWS = 256
_USUAL_BINS = 256
_MOST_LEVELS = 256  # on a long table. A subset reads a bitset for every other level.
SHORT_TABLE = 4096  # rows


def bitsets_suit(statistics: np.ndarray, space: RuleSpace) -> bool:
    n_rows, levels = len(statistics), (space.n_bins * space.categorical).max()
    fits = int(space.n_bins.sum()) * n_rows // 8 + statistics.nbytes <= _MOST_BITSET_BYTES
    return fits and (n_rows <= SHORT_TABLE or levels <= _MOST_LEVELS)


def make_bitsets(codes: np.ndarray, statistics: np.ndarray, n_bins: np.ndarray) -> tuple[Any, ...]:
    """From padded codes and statistics."""
    n_words = -(-codes.shape[1] // _BLOCK_ROWS) * _BLOCK_ROWS // 64
    first_bin = np.concatenate([[0], np.cumsum(n_bins)]).astype(np.int32)
    words, bits = np.divmod(np.arange(codes.shape[1], dtype=np.uint64), 64)
    usual = (
        _USUAL_BINS * len(codes) * (codes.shape[1] <= SHORT_TABLE)
    )  # so that programs are reused
    size = max(usual, bucket(int(first_bin[-1]), _USUAL_BINS))
    at_most = np.zeros((size, n_words), np.uint64)
    for column, own in zip(codes, np.split(at_most, first_bin[1:])[:-1], strict=True):
        present = column < len(own)
        cells = column[present] * np.uint64(n_words) + words[present]
        np.add.at(own.reshape(-1), cells, 1 << bits[present])
        np.bitwise_or.accumulate(own, out=own)
    by_statistic = np.ascontiguousarray(statistics.T)
    is_indicator = np.all((by_statistic == 0) | (by_statistic == 1), axis=1)
    nonzero = np.packbits(resize_axis(by_statistic != 0, 64 * n_words), -1, bitorder="little")
    return first_bin, at_most, nonzero.view(np.uint64), is_indicator, by_statistic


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
