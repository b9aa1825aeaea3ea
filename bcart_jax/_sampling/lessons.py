"""When a run starts to leap, and which of its draws the grammar learns from."""

import numpy as np

from bcart_jax._grammar import learn_grammar
from bcart_jax._model.problem import Problem
from bcart_jax._sampling import plan
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.run import Run, round_of, segment_end
from bcart_jax._tree.arrays import concatenate, take

_FEWEST_ROUND_TRIPS = 32  # of all ladders in one round: with fewer, the draws teach too little


def starts_to_leap(problem: Problem, run: Run) -> bool:
    """Leaps start with a round, once the run has proved hard but its ladders do get about."""
    if run.leaps or run.n_rungs == 1 or run.step != round_of(run.step)[0]:
        return False
    round_trips = sum(part.round_trips.sum() for part in run.segments if 2 * part.end > run.step)
    return run.all_steps >= plan.steps_before_leaps(problem) and round_trips >= _FEWEST_ROUND_TRIPS


def teach(problem: Problem, engine: Engine, run: Run) -> None:
    """Each segment has a new grammar, so a chain that is stuck among rare trees is soon freed.

    It follows from the run's earlier draws, and is never saved.
    """
    end = segment_end(run.step)
    if not run.leaps or engine.lesson == (run.seed, end):
        return
    # These are finished, and none is forgotten before `end`.
    lessons = [old for old in run.segments if segment_end(old.start) < end < 4 * old.end]
    draws = concatenate([part.draws for part in lessons], axis=1)
    engine.teach(learn_grammar(problem, take(draws, np.nonzero(draws.n_leaves))), (run.seed, end))
