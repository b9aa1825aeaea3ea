"""Cuts a group's ladders into blocks of one size, and joins their outcomes again."""

from typing import NamedTuple

import jax
import numpy as np

from bcart_jax._sampler.groups.records import Outcome
from bcart_jax._sampler.kernels.base import Kernel, Ladders
from bcart_jax._tree.arrays import take, with_padding


class Job(NamedTuple):
    kernels: tuple[Kernel, ...]
    ladders: Ladders  # [restart, rung] for a group, and [chain] for a block


def into_blocks(job: Job, size: int, padding: int) -> list[Job]:
    """The last is filled up with copies of the first ladders."""
    ladders = job.ladders._replace(trees=with_padding(job.ladders.trees, padding))
    places = np.arange(-(-ladders.betas.size // size) * size) % ladders.betas.size
    chains = np.unravel_index(places.reshape(-1, size), ladders.betas.shape)
    return [Job(job.kernels, take(ladders, own)) for own in zip(*chains, strict=True)]


def by_restart(outcomes: list[Outcome], shape: tuple[int, int], n_sweeps: int) -> Outcome:
    """Chains as `[restart, rung]`, and the trace as `[restart, sweep]`."""
    restarts, n_rungs = shape
    per_block = len(outcomes[0].lacked_room) // n_rungs

    def chains(*arrays: np.ndarray) -> np.ndarray:
        return np.concatenate(arrays)[: restarts * n_rungs].reshape(shape + arrays[0].shape[1:])

    def sweeps(*arrays: np.ndarray) -> np.ndarray:
        filled = [array[:n_sweeps, :per_block] for array in arrays]
        return np.concatenate(filled, axis=1)[:, :restarts].swapaxes(0, 1)

    trace = jax.tree.map(sweeps, *(outcome.trace for outcome in outcomes))
    return Outcome._make([*jax.tree.map(chains, *(outcome[:-1] for outcome in outcomes)), trace])
