"""The compiled loop: one block of ladders, advanced by some steps without leaving the device."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.problem import loss
from bcart_jax._sampler.groups.records import Ends, Records, Trace
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Ladders, Replicas, Target, sweep
from bcart_jax._tree.arrays import take

MOST_SWEEPS = 256  # in a chunk; a power of two


def run_chunk(
    trace_shape: tuple[int, int],
    target: Target,
    steps: Array,
    kernels: Sequence[Kernel],
    ladders: Ladders,
) -> tuple[Ends, Records, Array]:
    """Makes the steps from `steps[0]` to before `steps[1]`. The trace is `[sweep, ladder, word]`.

    Only trees come in and go out, so a chunk can be redone, moved or saved at no cost.
    """
    state, (first_step, last_step) = kernels[0].init(target, ladders), steps
    cold = jnp.minimum(jnp.arange(trace_shape[1]) * state.n_rungs, len(state.slots) - 1)
    first_sweep = first_step // SWEEP
    sizes, columns = (
        jnp.arange(size, dtype=jnp.int32)
        for size in (ladders.trees.padding + 1, len(target.rows.codes))
    )

    def drawn(state: Replicas) -> Trace:
        log_weights = state.chains.log_prior + state.chains.log_likelihood
        return Trace(*take((state.chains.tree, log_weights), state.slots[cold]))

    def recorded(old: Any, state: Replicas, turn: Array, is_whole: Array) -> Any:
        trees, log_weights = drawn(state)
        sums = state.chains.rows.sums[state.slots[cold]]
        losses = jax.vmap(loss, (None, 0))(target.model, sums)
        # A log frees the fit of the target's units. Rounding keeps a tie with the earlier tree.
        fits = -jnp.log(jnp.maximum(losses, jnp.finfo(float).tiny))
        scores = _ranks(jnp.stack([log_weights, fits], axis=1).round(7), turn)[..., None]
        is_size = (trees.n_leaves[:, None] == sizes) & is_whole
        root = jnp.where(trees.positions == 1, trees.rules.column + 1, 0).sum(axis=1, dtype="i4")
        return (
            old[0] + is_size,
            old[1] + ((root[:, None] == columns + 1) & is_whole),
            jnp.where(is_size[:, None], jnp.maximum(old[2], scores), old[2]),
        )

    def run_sweep(index: Array, carry: tuple[Replicas, Any, Array]) -> Any:
        first, end, turn = index * SWEEP, (index + 1) * SWEEP, index - first_sweep
        span = jnp.maximum(first, first_step), jnp.minimum(end, last_step)
        state = sweep(kernels, target, carry[0], *span)
        trace = _written(carry[2], turn, drawn(state).as_words())
        return state, recorded(carry[1], state, turn, end <= last_step), trace

    row = jax.eval_shape(lambda: jnp.hstack(drawn(state).as_words()))
    trace = jnp.zeros((trace_shape[0], *row.shape), row.dtype)
    best = jnp.full((len(cold), 2, len(sizes)), _ranks(jnp.float64(-jnp.inf), 0))
    counts = (jnp.zeros((len(cold), len(values)), jnp.int32) for values in (sizes, columns))
    carry = state, (*counts, best), trace
    last_sweep = (last_step + SWEEP - 1) // SWEEP
    state, (leaves, roots, best), trace = lax.fori_loop(first_sweep, last_sweep, run_sweep, carry)
    trees, from_prior = take((state.chains.tree, state.from_prior), state.slots)
    scores = (_ordered(best) & -MOST_SWEEPS).view(float)
    records = Records(leaves, roots, scores, (~best % MOST_SWEEPS).astype(jnp.int32))
    return Ends(trees, from_prior, state.tallies, state.lacked_room), records, trace


@jax.custom_batching.custom_vmap
def _written(trace: Array, turn: Array, parts: list[Array]) -> Array:
    start, blocks = 0, (0,) * (trace.ndim - 3)
    for words in parts:
        trace = lax.dynamic_update_slice(trace, words[..., None, :, :], (*blocks, turn, 0, start))
        start += words.shape[-1]
    return trace


@_written.def_vmap
def _written_for_all(size: int, _: Any, trace: Array, turn: Array, parts: list[Array]) -> Any:
    """All blocks are at one turn. JAX's own rule would make a scatter, and check its bounds."""
    return _written(jnp.broadcast_to(trace, (size, *trace.shape[-3:])), turn, parts), True


def _ranks(scores: Array, turn: Any) -> Array:
    """Integers that rise with the scores. Their last bits hold the turn, and favour the earlier."""
    bits = jnp.fmax(scores, -jnp.inf).view(jnp.int64)
    return (_ordered(bits) | MOST_SWEEPS - 1) - turn


def _ordered(bits: Array) -> Array:
    """From a float's bits to an integer in the same order, or back."""
    return bits ^ (bits >> 63 & (1 << 63) - 1)
