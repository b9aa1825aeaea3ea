"""The compiled loop: one block of ladders, advanced by some steps without leaving the device."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.problem import loss
from bcart_jax._sampler.groups.records import Outcome, Trace
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Ladders, Replicas, Target, sweep
from bcart_jax._tree.arrays import take


def run_chunk(
    trace_shape: tuple[int, int],
    target: Target,
    steps: Array,
    kernels: Sequence[Kernel],
    ladders: Ladders,
) -> Outcome:
    """Makes the steps from `steps[0]` to before `steps[1]`. The trace is `[sweep, ladder]`, padded.

    Only trees come in and go out, so a chunk can be redone, moved or saved at no cost.
    """
    state, (first_step, last_step) = kernels[0].init(target, ladders), steps
    cold = jnp.minimum(jnp.arange(trace_shape[1]) * state.n_rungs, len(state.slots) - 1)
    first_sweep = first_step // SWEEP

    def record(state: Replicas) -> Trace:
        chains, slot = state.chains, state.slots[cold]
        losses = jax.vmap(loss, (None, 0))(target.model, chains.rows.sums[slot])
        log_weights = chains.log_prior + chains.log_likelihood
        return Trace(take(chains.tree, slot), log_weights[slot], losses)

    def run_sweep(index: Array, carry: tuple[Replicas, Trace]) -> tuple[Replicas, Trace]:
        first, end = jnp.maximum(index * SWEEP, first_step), (index + 1) * SWEEP
        state = sweep(kernels, target, carry[0], first, jnp.minimum(end, last_step))
        return state, jax.tree.map(
            lambda table, row: lax.dynamic_update_index_in_dim(table, row, index - first_sweep, 0),
            carry[1],
            record(state),
        )

    trace = jax.tree.map(
        lambda row: jnp.zeros((trace_shape[0], *row.shape), row.dtype),
        jax.eval_shape(record, state),
    )
    last_sweep = (last_step + SWEEP - 1) // SWEEP
    state, trace = lax.fori_loop(first_sweep, last_sweep, run_sweep, (state, trace))
    trees, from_prior = take((state.chains.tree, state.from_prior), state.slots)
    return Outcome(trees, from_prior, state.tallies, state.lacked_room, trace)
