"""Parallel tempering on prior x likelihood^beta: even and odd neighbours swap in turn."""

import jax.numpy as jnp
from jax import Array

from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Replicas, Tallies, Target
from bcart_jax._tree.arrays import take
from bcart_jax._tree.streams import fold, uniform

# Chances of rejection are added up as integers, so that no sum depends on how a run was chunked.
REJECTION_UNIT = 2.0**-20


class ParallelTempering(Kernel):
    period = SWEEP

    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        place, turn = jnp.arange(len(state.slots), dtype=jnp.int32), step // SWEEP
        rung = place & (state.n_rungs - 1)
        by_slot = state.chains.log_likelihood, state.from_prior, state.betas, state.streams
        scores, from_prior, betas, streams = take(by_slot, state.slots)
        log_ratio = (betas - jnp.roll(betas, -1)) * (jnp.roll(scores, -1) - scores)
        chance = jnp.where(rung < state.n_rungs - 1, jnp.exp(jnp.minimum(log_ratio, 0.0)), 0.0)
        warms = ((rung ^ turn) & 1 == 0) & (uniform(fold(~streams, turn)) < chance)
        source = place + warms - jnp.roll(warms, 1)
        slots, from_prior = state.slots[source], from_prior[source] | (betas == 0)
        tallies = Tallies(
            state.tallies.round_trips + (from_prior & (rung == 0)),
            state.tallies.rejections + ((1 - chance) / REJECTION_UNIT).astype(jnp.int64),
            jnp.logaddexp(state.tallies.log_stones, (jnp.roll(betas, 1) - betas) * scores),
        )
        places = jnp.zeros_like(place).at[slots].set(place, unique_indices=True)
        from_prior, betas, streams = take((from_prior & (rung > 0), betas, streams), places)
        return state._replace(
            from_prior=from_prior, betas=betas, streams=streams, slots=slots, tallies=tallies
        )
