"""Cuts a group's ladders into blocks of one size, and joins their outcomes again."""

from typing import NamedTuple

import jax
import numpy as np

from bcart_jax._sampler.groups.records import Ends, Outcome, Records, Trace
from bcart_jax._sampler.kernels.base import Kernel, Ladders
from bcart_jax._tree.arrays import Tree, resize_axis, take, with_padding
from bcart_jax._tree.padding import power_of_two
from bcart_jax._tree.rules import Rule

_FEWEST_READ = 1024
_take = jax.jit(take)


class Job(NamedTuple):
    kernels: tuple[Kernel, ...]
    ladders: Ladders  # [restart, rung] for a group, and [chain] for a block

    def after(self, outcome: Outcome) -> "Job":
        return self._replace(ladders=self.ladders._replace(trees=outcome.ends.trees))


class Done(NamedTuple):
    """One block's chunk."""

    ends: Ends
    records: Records
    traces: Trace  # of its whole batch, `[block, sweep, ladder]`. They may be on a card.
    place: int  # in that batch


def into_blocks(job: Job, size: int, padding: int) -> list[Job]:
    """The last is filled up with copies of the first ladders."""
    ladders, n_chains = job.ladders, job.ladders.betas.size
    if ladders.trees.padding != padding:
        ladders = ladders._replace(trees=with_padding(ladders.trees, padding))
    chains = jax.tree.map(lambda array: array.reshape(n_chains, *array.shape[2:]), ladders)
    if n_chains % size:
        chains = take(chains, np.arange(n_chains + -n_chains % size) % n_chains)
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
        bounds = np.searchsorted(restarts, per_block * np.arange(1, len(blocks)))
        wanted = np.split(np.stack([sweeps, restarts % per_block]), bounds, axis=1)
        found = jax.tree.map(lambda *parts: np.concatenate(parts), *map(_read, blocks, wanted))
        positions, (tests, subsets), n_leaves = found.trees
        subsets = subsets.reshape(*tests.shape, subsets.shape[1] // tests.shape[1])
        return Trace(Tree(positions, Rule(tests, subsets), n_leaves), found.log_weight)

    ends = jax.tree.map(chains, *(block.ends for block in blocks))
    return Outcome(ends, jax.tree.map(ladders, *(block.records for block in blocks)), read)


def _read(block: Done, wanted: np.ndarray) -> Trace:
    if isinstance(block.traces.log_weight, np.ndarray):
        return take(block.traces, (block.place, *wanted))
    # A card compiles for each number of entries, so there are few.
    count = wanted.shape[1]
    padded = resize_axis(wanted, power_of_two(max(count, _FEWEST_READ)))
    with jax.enable_x64():
        return take(jax.device_get(_take(block.traces, (block.place, *padded))), np.s_[:count])
