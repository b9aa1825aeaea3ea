"""When a run starts to leap, and which of its draws the grammar learns from."""

import numpy as np

from bcart_jax._grammar import learn_grammar
from bcart_jax._model.problem import Problem
from bcart_jax._sampling import plan
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.run import Run, round_of, segment_end
from bcart_jax._tree.arrays import concatenate, take

# Easy problems converge before both of these, and leaps would only slow them.
_EARLIEST_STEP = 1 << 15
_SPENT_BUDGET = 1 / 8
_FEWEST_ROUND_TRIPS = 32  # of all ladders in one round: with fewer, the draws teach too little
_MOST_SUBSET_WORDS = 2  # 64 levels. The grammar reads every level at every node.
_MOST_TREES = 1 << 15


def starts_to_leap(problem: Problem, run: Run) -> bool:
    """Leaps start with a round, once the run has proved hard but its ladders do get about."""
    if run.leaps or run.n_rungs == 1 or run.step != round_of(run.step)[0]:
        return False
    if run.step < _EARLIEST_STEP or run.all_steps < _SPENT_BUDGET * plan.default_budget(problem):
        return False
    if problem.model.rules.words > _MOST_SUBSET_WORDS:
        return False
    last_round = [segment for segment in run.segments if 2 * segment.end > run.step]
    return sum(segment.round_trips.sum() for segment in last_round) >= _FEWEST_ROUND_TRIPS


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
    chosen = np.arange(0, draws.n_leaves.size, -(-draws.n_leaves.size // _MOST_TREES))
    trees = take(draws, np.unravel_index(chosen, draws.n_leaves.shape))
    engine.teach(learn_grammar(problem, trees), (run.seed, end))
