"""Moves a run forward, one chunk at a time."""

import time
from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._moves.streams import chain_streams
from bcart_jax._sampling.chunk import Block, Course, Outcome, StepFunction, scheduled_step
from bcart_jax._sampling.dms1998 import search_step
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.lessons import starts_to_leap, teach
from bcart_jax._sampling.records import fit_scores, joined, segment_of
from bcart_jax._sampling.run import Run, ends_segment, segment_end
from bcart_jax._sampling.tuning import annealing, tuned

STEP_FUNCTIONS: dict[str, StepFunction] = {
    "tempered": scheduled_step,
    "restarts": scheduled_step,
    "dms1998": search_step,
}


def advance(problem: Problem, engine: Engine, run: Run, most_steps: int) -> Run:
    """The run one chunk later. A chunk ends early at the end of a segment."""
    started, compiled_before = time.perf_counter(), engine.compile_seconds
    run = tuned(problem, run)
    if starts_to_leap(problem, run):
        run = replace(run, leaps=True, tuned_at=run.step)  # Earlier draws are far noisier.
    teach(problem, engine, run)
    annealed_by, annealing_rate = annealing(problem, run)
    last_step = min(run.step + most_steps, segment_end(run.step))
    course = Course(
        run.step,
        last_step,
        run.n_rungs,
        run.schedule,
        run.favourites,
        annealed_by,
        annealing_rate,
        run.leaps,
    )
    streams = chain_streams(run.seed, np.arange(run.restarts), run.n_rungs)
    ladders = Block(run.trees, run.from_prior, np.broadcast_to(run.betas, streams.shape), streams)
    outcome, step = engine.advance(ladders, course)
    run = _with_outcome(problem, run, outcome, step, run.step < annealed_by)
    compiling = engine.compile_seconds - compiled_before
    return replace(
        run,
        compile_seconds=run.compile_seconds + compiling,
        sampling_seconds=run.sampling_seconds + time.perf_counter() - started - compiling,
    )


def _with_outcome(problem: Problem, run: Run, outcome: Outcome, step: int, annealing: bool) -> Run:
    n_columns = len(problem.data.schema.columns)
    latest = segment_of(
        outcome, run.step, step, run.betas, annealing, run.stride(run.step), n_columns
    )
    # No segment that ends in the run's first quarter can be kept.
    earlier = [segment for segment in run.segments if 4 * segment.end > run.step]
    if earlier and not ends_segment(run.step):
        latest = joined(earlier.pop(), latest)
    trace = outcome.trace
    return replace(
        run,
        trees=outcome.trees,
        from_prior=outcome.rungs.from_prior,
        step=step,
        all_steps=run.all_steps + (step - run.step) * run.restarts * run.n_rungs,
        segments=(*earlier, latest),
        heaviest=run.heaviest.challenged(trace.trees, trace.log_weight),
        best_fitting=run.best_fitting.challenged(trace.trees, fit_scores(trace)),
    )
