"""The compiled loop: one block of ladders, advanced by some steps without leaving the device."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.problem import loss
from bcart_jax._sampler.groups.records import Ends, Records, Trace
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Ladders, Replicas, Target, sweep
from bcart_jax._tree.arrays import take


def run_chunk(
    trace_shape: tuple[int, int],
    target: Target,
    steps: Array,
    kernels: Sequence[Kernel],
    ladders: Ladders,
) -> tuple[Ends, Records, Trace]:
    """Makes the steps from `steps[0]` to before `steps[1]`. The trace is `[sweep, ladder]`, padded.

    Only trees come in and go out, so a chunk can be redone, moved or saved at no cost.
    """
    state, (first_step, last_step) = kernels[0].init(target, ladders), steps
    cold = jnp.minimum(jnp.arange(trace_shape[1]) * state.n_rungs, len(state.slots) - 1)
    first_sweep = first_step // SWEEP
    sizes, columns = jnp.arange(ladders.trees.padding + 1), jnp.arange(len(target.rows.codes))

    def drawn(state: Replicas) -> Trace:
        log_weights = state.chains.log_prior + state.chains.log_likelihood
        trees, log_weights = take((state.chains.tree, log_weights), state.slots[cold])
        # Subsets lose their last axis. If it is empty, XLA spells out braces for every slot.
        rules = trees.rules._replace(subset=lax.collapse(trees.rules.subset, 1))
        return Trace(trees._replace(rules=rules), log_weights)

    def recorded(old: Records, state: Replicas, turn: Array, is_whole: Array) -> Records:
        trees, log_weights = drawn(state)
        sums = state.chains.rows.sums[state.slots[cold]]
        losses = jax.vmap(loss, (None, 0))(target.model, sums)
        # A log frees the fit of the target's units. Rounding keeps a tie with the earlier tree.
        fits = -jnp.log(jnp.maximum(losses, jnp.finfo(float).tiny))
        scores = jnp.stack([log_weights, fits], axis=1).round(7)[..., None]
        is_size = (trees.n_leaves[:, None] == sizes) & is_whole
        root = jnp.where(trees.positions == 1, trees.rules.column + 1, 0).sum(axis=1)
        is_best = is_size[:, None] & (scores > old.best_scores)
        return Records(
            old.leaves + is_size,
            old.roots + ((root[:, None] == columns + 1) & is_whole),
            jnp.where(is_best, scores, old.best_scores),
            jnp.where(is_best, turn.astype(jnp.int32), old.best_sweeps),
        )

    def run_sweep(index: Array, carry: tuple[Replicas, Records, Trace]) -> Any:
        first, end, turn = index * SWEEP, (index + 1) * SWEEP, index - first_sweep
        span = jnp.maximum(first, first_step), jnp.minimum(end, last_step)
        state = sweep(kernels, target, carry[0], *span)
        write = functools.partial(lax.dynamic_update_index_in_dim, index=turn, axis=0)
        trace = jax.tree.map(write, carry[2], drawn(state))
        return state, recorded(carry[1], state, turn, end <= last_step), trace

    trace = jax.tree.map(
        lambda row: jnp.zeros((trace_shape[0], *row.shape), row.dtype), jax.eval_shape(drawn, state)
    )
    best = jnp.full((len(cold), 2, len(sizes)), -jnp.inf, float)
    counts = (jnp.zeros((len(cold), len(values)), jnp.int32) for values in (sizes, columns))
    carry = state, Records._make([*counts, best, jnp.zeros_like(best, jnp.int32)]), trace
    last_sweep = (last_step + SWEEP - 1) // SWEEP
    state, records, trace = lax.fori_loop(first_sweep, last_sweep, run_sweep, carry)
    trees, from_prior = take((state.chains.tree, state.from_prior), state.slots)
    return Ends(trees, from_prior, state.tallies, state.lacked_room), records, trace
