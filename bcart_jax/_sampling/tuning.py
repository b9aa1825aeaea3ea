"""Warm-up: what changes between one round and the next."""

import functools
import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._moves import INFORMED_MOVES
from bcart_jax._moves.favourites import favourites_of
from bcart_jax._sampling import ladder, plan
from bcart_jax._sampling.records import Segment, joined
from bcart_jax._sampling.run import Run, round_of
from bcart_jax._tree.arrays import take

_SCHEDULE_LENGTH = 64
_SETTLED_ROUND_TRIPS = 4  # for each restart, in one round
_ANNEALED_SHARE = 1 / 8  # of a default run
MIX: dict[str, float] = {
    "birth_death": 2,
    "variable": 1,
    "rule": 1,
    "shift": 1,
    "swap": 1,
    "rotate": 1,
    "insert_remove": 2,
    "kindred": 1,
}


def schedule_for(mix: dict[str, float], moves: Iterable[str] = INFORMED_MOVES) -> np.ndarray:
    """Indices into `moves`, in the given proportions and evenly spread."""
    shares = np.array([mix.get(name, 0.0) for name in moves]) / sum(mix.values())
    owed, schedule = np.zeros(len(shares)), np.zeros(_SCHEDULE_LENGTH, np.int32)
    for step in range(_SCHEDULE_LENGTH):
        owed += shares
        schedule[step] = owed.argmax()
        owed[schedule[step]] -= 1
    return schedule


def annealing(problem: Problem, run: Run) -> tuple[int, float]:
    """Single chains cool over the first half of each warm-up round: its end, and the rate."""
    if run.sampler == "dms1998":
        return run.tuned_at // 2, 1.0  # it reads a beta below 1 as the first half of burn-in
    if run.settled or run.n_rungs > 1:
        return 0, 0.0
    start, end = round_of(run.step)
    return (start + end) // 2, math.log1p(plan.table_rows(problem) / 4) / ((end - start) // 2)


def tuned(problem: Problem, run: Run) -> Run:
    """The run as it should start its next round."""
    if run.settled or run.step == 0 or round_of(run.step)[0] != run.step:
        return run
    # The round's second half is the nearer to equilibrium.
    recent = functools.reduce(joined, run.segments[-2:])
    run = replace(run, favourites=favourites_of(problem.model.rules, recent.draws))
    if run.n_rungs == 1:
        annealed = run.step >= _ANNEALED_SHARE * plan.default_steps_per_restart(problem)
        return replace(run, settled=annealed)
    return _with_new_ladder(problem, run, recent)


def _with_new_ladder(problem: Problem, run: Run, recent: Segment) -> Run:
    betas = ladder.respaced(run.betas, recent.rejection_rates, plan.most_rungs(problem))
    nearest = np.arange(len(betas))
    if len(betas) != run.n_rungs:
        nearest = np.abs(betas[:, None] - run.betas).argmin(axis=1)
    settled = (
        len(betas) == run.n_rungs
        and betas[-1] == run.betas[-1] == 0
        and ladder.is_even(recent.rejection_rates)
        and recent.round_trips.mean() >= _SETTLED_ROUND_TRIPS / 2
    )
    trees, from_prior = take((run.trees, run.from_prior), np.s_[:, nearest])
    return replace(
        run,
        trees=trees,
        from_prior=from_prior,
        betas=betas,
        tuned_at=run.step,
        settled=bool(settled),
    )
