"""The compiled loop: one block of ladders, advanced by some steps without leaving the device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._grammar import Grammar
from bcart_jax._model.problem import Model, loss
from bcart_jax._moves import INFORMED_MOVES
from bcart_jax._moves.streams import fold, mix, step_randoms
from bcart_jax._rows import Rows
from bcart_jax._sampling.ladder import Rungs, trade
from bcart_jax._sampling.leap import Ladders, leap_ladders
from bcart_jax._sampling.step import Chain, StepInfo, accept_or_reject, start_chain
from bcart_jax._tree.arrays import Tree, take

SWEEP = 8  # steps between trades, and between records of the cold chain
_STEPS_PER_LEAP = 16 * SWEEP


class Course(NamedTuple):
    """What all blocks of a chunk share."""

    first_step: Any
    last_step: Any  # exclusive
    n_rungs: Any  # a power of two
    schedule: Any  # indices into INFORMED_MOVES, repeated for ever
    favourites: Any
    annealed_by: Any = 0  # until this step, betas are scaled down ...
    annealing_rate: Any = 0.0  # ... by this much in the log for each step that remains
    leaps: Any = False  # needs a grammar


class Block(NamedTuple):
    """Whole ladders side by side, each from cold to hot."""

    trees: Tree
    from_prior: Any
    betas: Any
    streams: Any


class Trace(NamedTuple):
    """Cold chains at the ends of sweeps."""

    trees: Tree
    log_weight: Any
    loss: Any


class Outcome(NamedTuple):
    trees: Tree  # in the order of the rungs
    rungs: Rungs
    trace: Trace  # [sweep, ladder], both padded
    lacked_room: Any


# (model, rows, chain, beta, stream, step, move) for one chain.
StepFunction = Callable[[Model, Rows, Chain, Array, Array, Array, Array], tuple[Chain, StepInfo]]


def scheduled_step(
    model: Model, rows: Rows, chain: Chain, beta: Array, stream: Array, step: Array, move: Array
) -> tuple[Chain, StepInfo]:
    """All chains make the same kind of move, so under `vmap` only that branch runs."""
    randoms = step_randoms(stream, step, model.rules.words)
    proposal = lax.switch(move, list(INFORMED_MOVES.values()), model.rules, chain.tree, randoms)
    return accept_or_reject(model, rows, chain, proposal, beta, randoms.accept)


def run_chunk(
    step_function: StepFunction,
    trace_shape: tuple[int, int],
    model: Model,
    rows: Rows,
    grammar: Grammar | None,
    course: Course,
    block: Block,
) -> Outcome:
    """Only trees come in and go out, so a chunk can be redone, moved or saved at no cost."""
    model = model._replace(rules=model.rules._replace(favourites=course.favourites))
    step_all = jax.vmap(step_function, (None, None, 0, 0, 0, None, None))
    place = jnp.arange(len(block.betas), dtype=jnp.int32)
    n_rungs = course.n_rungs.astype(jnp.int32)
    cold = jnp.minimum(place[: trace_shape[1]] * n_rungs, place[-1])
    first_sweep = course.first_step // SWEEP

    def record(chains: Chain, slot: Array) -> Trace:
        losses = jax.vmap(loss, (None, 0))(model, chains.rows.sums[slot])
        return Trace(
            take(chains.tree, slot), (chains.log_prior + chains.log_likelihood)[slot], losses
        )

    def run_sweep(sweep: Array, state: tuple[Chain, Rungs, Trace, Array]) -> Any:
        chains, rungs, trace, lacked_room = state
        end = (sweep + 1) * SWEEP
        held = jnp.zeros_like(place).at[rungs.slot].set(place, unique_indices=True)
        cooling = jnp.exp(course.annealing_rate * jnp.minimum(end - course.annealed_by, 0))
        betas, streams = block.betas[held] * cooling, block.streams[held]

        def run_step(step: Array, state: tuple[Chain, Array]) -> tuple[Chain, Array]:
            move = course.schedule[step % len(course.schedule)]
            chains, info = step_all(model, rows, state[0], betas, streams, step, move)
            return chains, state[1] | info.lacked_room

        steps = jnp.maximum(end - SWEEP, course.first_step), jnp.minimum(end, course.last_step)
        chains, lacked_room = lax.fori_loop(*steps, run_step, (chains, lacked_room))
        traded = trade(rungs, n_rungs, block.betas, chains.log_likelihood, block.streams, sweep)
        rungs = jax.tree.map(lambda *both: jnp.where(end == steps[1], *both), traded, rungs)
        if grammar is not None:
            is_due = course.leaps & (end == steps[1]) & (end % _STEPS_PER_LEAP == 0)
            ladders = Ladders(n_rungs, rungs.slot, block.betas, fold(mix(block.streams), sweep))
            chains = leap_ladders(model, rows, grammar, chains, ladders, is_due)
        trace = jax.tree.map(
            lambda table, row: lax.dynamic_update_index_in_dim(table, row, sweep - first_sweep, 0),
            trace,
            record(chains, rungs.slot[cold]),
        )
        return chains, rungs, trace, lacked_room

    chains = jax.vmap(start_chain, (None, None, 0))(model, rows, block.trees)
    zeros = jnp.zeros(len(place), jnp.int64)
    rungs = Rungs(place, block.from_prior, zeros, zeros, jnp.full(len(place), -jnp.inf))
    trace = jax.tree.map(
        lambda row: jnp.zeros((trace_shape[0], *row.shape), row.dtype),
        jax.eval_shape(record, chains, cold),
    )
    last_sweep = (course.last_step + SWEEP - 1) // SWEEP
    state = chains, rungs, trace, zeros > 0
    chains, rungs, trace, lacked_room = lax.fori_loop(first_sweep, last_sweep, run_sweep, state)
    return Outcome(take(chains.tree, rungs.slot), rungs, trace, lacked_room)
