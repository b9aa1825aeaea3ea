"""The row pass in CUDA (`cpp/native/cuda`), which keeps nothing for each chain but its sums."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bcart_jax._native.calls import edit_operands, for_all_chains, table_operands
from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.padding import power_of_two

# As in cpp/native/cuda/operands.h, block_sums.h and sweep.h.
_BANDS = 32
_ROUTE_WORDS = 34
_MOST_THREADS = 256
_PROGRESS_WORDS = 9

_WARP = 32
_ROWS_PER_THREAD = 8  # in a table that is too short to need the largest block
_ROWS_PER_PART = 8192  # at the least
_ENOUGH_BLOCKS = 8192


def with_bands(rows: PackedRows, n_bins: NDArray[np.integer]) -> PackedRows:
    """Adds a few bitsets for each column: the rows below each edge of its bands of bins."""
    widths = np.maximum(1, -(-resize_axis(n_bins, len(rows.codes)) // _BANDS)).astype(np.int32)
    below = np.zeros((len(widths), _BANDS + 1, rows.codes.shape[1] // 8), np.uint8)
    for column, bins in enumerate(n_bins):
        edges = np.minimum(np.arange(_BANDS + 1) * widths[column], bins).astype(np.uint16)
        below[column] = np.packbits(rows.codes[column] < edges[:, None], -1, bitorder="little")
    return replace(rows, form="cuda", bitsets=(widths, below.view(np.uint32)))


def launch_shape(n_rows: int, n_chains: int) -> tuple[int, int]:
    """The threads of a block, and how many blocks share a chain's rows."""
    threads = min(max(power_of_two(n_rows // _ROWS_PER_THREAD), _WARP), _MOST_THREADS)
    return threads, max(1, min(n_rows // _ROWS_PER_PART, _ENOUGH_BLOCKS // max(n_chains, 1)))


def propose(rows: PackedRows, state: RowState, tree: Tree, node: Array) -> Array:
    return _sums(rows, [], [*edit_operands(state, tree, node), state.sums])[0]


@for_all_chains
def _sums(rows: PackedRows, _: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
    results, attributes = _results_and_launch(rows, operands[6])
    call = jax.ffi.ffi_call("bcart_cuda_sums", results)
    return [call(*table_operands(rows), *operands, **attributes)[0]]


def sweep_scratch(rows: PackedRows, *tree_and_sums: Array) -> tuple[list[Any], dict[str, Any]]:
    """The types of the arrays in which a sweep keeps its proposals, and how it is launched."""
    *tree, sums = tree_and_sums
    results, attributes = _results_and_launch(rows, sums)
    nodes = jax.ShapeDtypeStruct(sums.shape[:-2], jnp.uint32)
    progress = jax.ShapeDtypeStruct((*nodes.shape, _PROGRESS_WORDS), jnp.uint64)
    proposed = [jax.ShapeDtypeStruct(part.shape, part.dtype) for part in tree]
    return [*proposed, nodes, *results, progress], attributes


def _results_and_launch(rows: PackedRows, sums: Array) -> tuple[list[Any], dict[str, Any]]:
    chains = sums.shape[:-2]
    routes = jax.ShapeDtypeStruct((*chains, _ROUTE_WORDS + sums.shape[-1]), jnp.uint32)
    threads, n_parts = map(np.int32, launch_shape(rows.codes.shape[1], math.prod(chains)))
    attributes = {"threads": threads, "n_parts": n_parts}
    return [jax.ShapeDtypeStruct(sums.shape, sums.dtype), routes], attributes
