"""The search's passes over the rows in CUDA (`cpp/native/cuda/short_passes.h`)."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._native import cuda
from bcart_jax._native.calls import call_in_place, for_all_chains
from bcart_jax._search.short.arrays import Job, SampledRows
from bcart_jax._search.short.drafts import SUBSET_START
from bcart_jax._search.short.row_passes import Bins, RowPasses, Visits

_LOW, _HIGH, _SEEN = slice(0, 2), slice(2, 4), 4  # among a node's notes, which all start at 0


def _visit(rows: SampledRows, job: Job) -> Visits:
    n_nodes, size = job.rules.shape
    sums = jnp.zeros((n_nodes, rows.statistics.shape[1]), jnp.int64)
    notes = jnp.zeros((n_nodes, _SEEN + max(1, size - SUBSET_START)), jnp.int32)
    sums, notes = _call("bcart_cuda_visit", rows, [job.packed], [sums, notes])
    low = rows.n_codes[job.rules[:, :1]] - notes[:, _LOW]
    n_seen = lax.population_count(notes[:, _SEEN:]).sum(axis=1, dtype=jnp.int32)
    return Visits(sums, low, notes[:, _HIGH] - 1, n_seen)


def _histogram(rows: SampledRows, job: Job, bins: Bins, n_bins: int, n_leaves: int) -> Array:
    shape = n_bins + 1, n_leaves, rows.statistics.shape[1]
    given = jnp.array(bins, jnp.int32)
    zeros = jnp.zeros((shape[0], shape[1] * shape[2]), jnp.int64)
    return _call("bcart_cuda_histogram", rows, [job.packed, given], [zeros])[0].reshape(shape)


CUDA_PASSES = RowPasses("CUDA kernel", _visit, _histogram)


def _call(name: str, rows: SampledRows, given: list[Array], zeros: list[Array]) -> list[Array]:
    """The `zeros`, once the kernel has added the rows to them."""

    @for_all_chains
    def call(rows: SampledRows, _: Sequence[Array], operands: Sequence[Array]) -> list[Array]:
        shape = cuda.launch_shape(rows.codes.shape[1], math.prod(operands[0].shape[:-2]))
        threads, n_parts = map(np.int32, shape)
        # The kernel is told only each array's size and its last axis.
        n_nodes = np.int32(operands[0].shape[-2] - 1)
        arrays = [*rows, *operands]
        return call_in_place(
            name, arrays, len(zeros), threads=threads, n_parts=n_parts, n_nodes=n_nodes
        )

    return call(rows, [], [*given, *zeros])
