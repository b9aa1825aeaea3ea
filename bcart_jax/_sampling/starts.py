"""A run before its first step."""

import numpy as np

from bcart_jax._growing import random_trees
from bcart_jax._model.leaves import CategoricalLeaf, NormalLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._moves.favourites import favourites_of
from bcart_jax._sampling import dms1998, plan
from bcart_jax._sampling.ladder import first_ladder
from bcart_jax._sampling.records import Champions
from bcart_jax._sampling.run import Run
from bcart_jax._sampling.settings import Settings
from bcart_jax._sampling.tuning import MIX, schedule_for
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, stack, take, with_padding
from bcart_jax._tree.padding import power_of_two

_FEWEST_DRAWS_PER_ROUND = 16
_SMALL_TABLE = 1000  # rows


def start_run(problem: Problem, settings: Settings, platform: str) -> Run:
    restarts = int(settings.restarts or plan.default_restarts(problem, platform))
    betas = np.ones(1)
    if settings.sampler == "tempered":
        betas = first_ladder(plan.table_rows(problem), plan.most_rungs(problem))
    trees = _first_trees(problem, settings, restarts, len(betas))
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


def _first_trees(problem: Problem, settings: Settings, restarts: int, n_rungs: int) -> Tree:
    """Large tables start each restart from its own random grown tree, and others from one leaf."""
    padding = plan.first_padding(problem)
    growable = type(problem.model.leaf) in (NormalLeaf, CategoricalLeaf)
    if not growable or settings.sampler == "dms1998" or plan.table_rows(problem) <= _SMALL_TABLE:
        return one_leaf_trees(problem, (restarts, n_rungs), padding)
    grown = random_trees(problem, restarts, settings.seed)
    # Chains seldom end more than a fifth larger than they start.
    padding = max(padding, padding_for(min(problem.most_leaves, 6 * grown.n_leaves.max() // 5)))
    return take(
        with_padding(grown, padding), np.arange(restarts).repeat(n_rungs).reshape(-1, n_rungs)
    )


def one_leaf_trees(problem: Problem, shape: tuple[int, ...], padding: int) -> Tree:
    one_leaf = from_splits({}, padding, problem.model.rules.words)
    return take(stack([one_leaf]), np.zeros(shape, int))
