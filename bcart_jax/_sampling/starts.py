"""A run before its first step."""

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._moves.favourites import favourites_of
from bcart_jax._sampling import dms1998, plan
from bcart_jax._sampling.ladder import first_ladder
from bcart_jax._sampling.records import Champions
from bcart_jax._sampling.run import Run
from bcart_jax._sampling.settings import Settings
from bcart_jax._sampling.tuning import MIX, schedule_for
from bcart_jax._tree.arrays import Tree, from_splits, stack, take
from bcart_jax._tree.padding import power_of_two

_FEWEST_DRAWS_PER_ROUND = 16


def start_run(problem: Problem, settings: Settings, platform: str) -> Run:
    restarts = int(settings.restarts or plan.default_restarts(problem, platform))
    betas = np.ones(1)
    if settings.sampler == "tempered":
        betas = first_ladder(plan.table_rows(problem), plan.most_rungs(problem))
    trees = one_leaf_trees(problem, (restarts, len(betas)), plan.first_padding(problem))
    draws = power_of_two(max(_FEWEST_DRAWS_PER_ROUND, plan.affordable_trees(problem) // restarts))
    return Run(
        sampler=settings.sampler,
        seed=int(settings.seed),
        trees=trees,
        from_prior=np.zeros((restarts, len(betas)), bool),
        betas=betas,
        schedule=schedule_for(MIX),
        favourites=favourites_of(problem.model.rules, take(trees, np.s_[:0])),
        draws_per_round=draws,
        heaviest=Champions.none(trees),
        best_fitting=Champions.none(trees),
        tuned_at=dms1998.burn_in(settings.steps) if settings.sampler == "dms1998" else 0,
        settled=settings.sampler == "dms1998",
    )


def one_leaf_trees(problem: Problem, shape: tuple[int, ...], padding: int) -> Tree:
    one_leaf = from_splits({}, padding, problem.model.rules.words)
    return take(stack([one_leaf]), np.zeros(shape, int))
