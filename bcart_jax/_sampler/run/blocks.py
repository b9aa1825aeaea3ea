"""Cuts a group's ladders into blocks of one size, and joins their outcomes again."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._sampler.groups.records import Ends, Outcome, Records, Trace
from bcart_jax._sampler.kernels.base import Kernel, Ladders
from bcart_jax._tree.arrays import resize_axis, take, with_padding
from bcart_jax._tree.padding import power_of_two

_FEWEST_READ = 1024


class Job(NamedTuple):
    kernels: tuple[Kernel, ...]
    ladders: Ladders  # [restart, rung] for a group, and [chain] for a block

    def after(self, outcome: Outcome) -> "Job":
        return self._replace(ladders=self.ladders._replace(trees=outcome.ends.trees))


class Done(NamedTuple):
    """One block's chunk."""

    ends: Ends
    records: Records
    traces: UInt32[AnyArray, "block sweep ladder word"]  # of its batch. They may be on a card.
    place: int  # in that batch


def into_blocks(job: Job, size: int, padding: int) -> list[Job]:
    """The last is filled up with copies of the first ladders, which are not quite cold.

    A cold chain may take far more steps than the others.
    """
    ladders, n_chains = job.ladders, job.ladders.betas.size
    if ladders.trees.padding != padding:
        ladders = ladders._replace(trees=with_padding(ladders.trees, padding))
    chains = jax.tree.map(lambda array: array.reshape(n_chains, *array.shape[2:]), ladders)
    if n_chains % size:
        chains = take(chains, np.arange(n_chains + -n_chains % size) % n_chains)
        chains.betas[n_chains:] *= 0.999
    starts = range(0, n_chains, size)
    return [Job(job.kernels, take(chains, np.s_[start : start + size])) for start in starts]


def by_restart(blocks: list[Done], shape: tuple[int, int]) -> Outcome:
    n_restarts, n_rungs = shape
    per_block = len(blocks[0].ends.lacked_room) // n_rungs

    def chains(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays)[: n_restarts * n_rungs].reshape(shape + arrays[0].shape[1:])

    def ladders(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate([array[:per_block] for array in arrays])[:n_restarts]

    def read(restarts: np.ndarray, sweeps: np.ndarray) -> Trace:
        bounds = restarts.ravel().searchsorted(per_block * np.arange(len(blocks) + 1))
        cells = sweeps * blocks[0].traces.shape[2] + restarts % per_block
        rows = [_read(own, cells[bounds[i] : bounds[i + 1]]) for i, own in enumerate(blocks)]
        return Trace.from_words(np.concatenate(rows), ends.trees.padding)

    ends = jax.tree.map(chains, *(block.ends for block in blocks))
    return Outcome(ends, jax.tree.map(ladders, *(block.records for block in blocks)), read)


def _read(block: Done, cells: np.ndarray) -> np.ndarray:
    if isinstance(block.traces, np.ndarray):
        return _take(block.traces, block.place, cells)
    # A card compiles for each number of entries, so there are few.
    padded = resize_axis(cells.ravel(), power_of_two(max(cells.size, _FEWEST_READ)))
    rows = np.asarray(_take_on_card(block.traces, block.place, padded.astype(np.int32)))
    return rows[: cells.size].reshape(*cells.shape, rows.shape[1])


def _take(traces: AnyArray, place: AnyArray, cells: AnyArray) -> AnyArray:
    first = place * traces.shape[1] * traces.shape[2]
    return traces.reshape(-1, traces.shape[3]).take(first + cells, 0)


_take_on_card = jax.jit(_take)
