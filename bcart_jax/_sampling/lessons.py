"""When a run starts to leap, and which of its draws the grammar learns from."""

from dataclasses import replace

import numpy as np

from bcart_jax._grammar import learn_grammar
from bcart_jax._model.problem import Problem
from bcart_jax._sampling import plan
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.run import Run, round_of, segment_end
from bcart_jax._tree.arrays import concatenate, take

_FEWEST_ROUND_TRIPS = 32  # of all ladders in one round: with fewer, the draws teach too little


def with_leaps_if_due(problem: Problem, run: Run) -> Run:
    """Leaps start with a round, once the run has proved hard but its ladders do get about."""
    if (
        run.leaps
        or run.step != round_of(run.step)[0]
        or run.all_steps < plan.steps_before_leaps(problem)
    ):
        return run
    round_trips = sum(part.round_trips.sum() for part in run.segments if 2 * part.end > run.step)
    if run.n_rungs == 1 or round_trips < _FEWEST_ROUND_TRIPS:
        return run
    return replace(run, leaps=True, tuned_at=run.step)


def teach(problem: Problem, engine: Engine, run: Run) -> None:
    """Each segment has a new grammar, so a chain that is stuck among rare trees is soon freed.

    It follows from the run's earlier draws, and is never saved.
    """
    end = segment_end(run.step)
    if not run.leaps or engine.lesson == (run.seed, end):
        return
    # These are finished, and none is forgotten before `end`.
    lessons = [
        part for part in run.segments if end < 4 * part.end and segment_end(part.start) < end
    ]
    draws = concatenate([part.draws for part in lessons], axis=1)
    engine.teach(learn_grammar(problem, take(draws, np.nonzero(draws.n_leaves))), (run.seed, end))
