"""The evidence from the ladder: stepping stones, times the prior mass of the allowed trees."""

import math

import numpy as np
from scipy.special import logsumexp

from bcart_jax._model.problem import Problem
from bcart_jax._moves.favourites import favourites_of
from bcart_jax._moves.streams import chain_streams, mix
from bcart_jax._posterior.shares import standard_error
from bcart_jax._sampling import Run
from bcart_jax._sampling.chunk import Block, Course
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._sampling.records import count_by_restart, joined_by_ladder
from bcart_jax._sampling.run import FIRST_ROUND
from bcart_jax._sampling.starts import one_leaf_trees
from bcart_jax._tree.arrays import take

_PRIOR_STEPS = 1 << 19  # of the chains that are counted, at each stage
_KEPT_SHARE = 0.1


def ladder_evidence(problem: Problem, engine: Engine, run: Run) -> tuple[float, float] | None:
    """The log evidence and its error. None unless chains have come all the way from the prior."""
    stones = stepping_stones(run)
    if stones is None:
        return None
    log_mass, mass_error = _log_allowed_mass(problem, engine, run)
    return stones[0] + log_mass, math.hypot(stones[1], mass_error)


def stepping_stones(run: Run) -> tuple[float, float] | None:
    """The log of the evidence over the prior mass of the allowed trees, and its error."""
    if run.kept is None or run.n_rungs == 1 or run.restarts < 2:
        return None
    steady = joined_by_ladder(run.kept_segments)
    if steady.betas[-1] > 0 or steady.round_trips.mean() < 1:
        return None
    by_restart = steady.log_stones[:, 1:] - math.log(steady.n_sweeps)
    stones = logsumexp(by_restart, axis=0) - math.log(run.restarts)
    return float(stones.sum()), float(standard_error(np.exp(by_restart - stones).sum(axis=1)))


def _log_allowed_mass(problem: Problem, engine: Engine, run: Run) -> tuple[float, float]:
    """Lowers a cap on the leaves by stages, down to the one-leaf tree, whose prior is known.

    At each stage, chains on the prior alone measure the share that the next cap keeps.
    """
    shape = problem.model.shape
    log_mass, variance, cap = float(shape.by_leaves[1]), 0.0, problem.most_leaves
    while cap > 1:
        capped = np.where(np.arange(len(shape.by_leaves)) <= cap, shape.by_leaves, -np.inf)
        engine.use(problem.model._replace(shape=shape._replace(by_leaves=capped)))
        counts = _prior_sizes(problem, engine, run, cap).cumsum(axis=1)
        at_most = counts / counts[:, -1:]
        cap = min(cap - 1, int(np.argmax(at_most.mean(axis=0) >= _KEPT_SHARE)))
        share = max(at_most[:, cap].mean(), 1 / counts[:, -1].sum())
        log_mass -= math.log(share)
        variance += float(standard_error(at_most[:, cap]) / share) ** 2
    engine.use(problem.model)
    return log_mass, math.sqrt(variance)


def _prior_sizes(problem: Problem, engine: Engine, run: Run, stage: int) -> np.ndarray:
    """`[restart, leaf count]`, from short ladders in blocks like the run's, so nothing compiles."""
    restarts = np.arange(run.restarts * min(run.n_rungs, USUAL_RUNGS) // FEWEST_RUNGS)
    streams = mix(chain_streams(run.seed, restarts, FEWEST_RUNGS) + np.uint64(stage))
    trees = one_leaf_trees(problem, streams.shape, run.trees.padding)
    ladders = Block(trees, np.zeros(streams.shape, bool), np.zeros(streams.shape), streams)
    n_steps = max(FIRST_ROUND, min(_PRIOR_STEPS // len(restarts), run.step // 2))
    plain = favourites_of(problem.model.rules, take(trees, np.s_[:0]))
    sizes, step = [], 0
    while step < n_steps:
        outcome, step = engine.advance(
            ladders, Course(step, n_steps, FEWEST_RUNGS, run.schedule, plain)
        )
        ladders = ladders._replace(trees=outcome.trees)
        sizes.append(outcome.trace.trees.n_leaves)
    trace = np.concatenate(sizes, axis=1)
    return count_by_restart(trace[:, trace.shape[1] // 4 :], ladders.trees.padding + 1)
