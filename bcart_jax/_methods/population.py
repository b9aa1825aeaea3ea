"""The course of a search: cycles of cooling, and selection among chains with the same goal."""

import itertools

import jax
import numpy as np

from bcart_jax._host import on_host
from bcart_jax._methods.annealing import CROSSOVER, Fit, Found, Population, anneal
from bcart_jax._model.problem import Problem
from bcart_jax._native import load_rows
from bcart_jax._tree.arrays import Tree, concatenate, padding_for, take, with_padding
from bcart_jax._tree.streams import chain_streams

_CYCLES = 5
_STAGES = 8
# At a beta of 1 a chain samples something like the posterior. Each cycle starts at a random one.
_LEAST_BETA = 0.5
_BETA_RANGE = 6.0
_LAST_BETA = 6.0
_SPARE_LEAVES = 4


def evolve(
    problem: Problem,
    fit: Fit,
    trees: Tree,
    penalties: np.ndarray,
    most_leaves: np.ndarray,
    steps: int,
    genetic: bool,
    seed: int,
) -> Tree:
    """The best tree that each chain visits."""
    n_chains, rng = len(penalties), np.random.default_rng(seed)
    streams = chain_streams(seed, np.arange(n_chains), 1)[:, 0]
    goals = np.unique(np.c_[penalties, most_leaves], axis=0, return_inverse=True)[1]
    schedule = np.arange(CROSSOVER + 1, dtype=np.int32) % (CROSSOVER + genetic)
    best = Found(trees, np.full(n_chains, np.inf))
    padding, bounds = 0, np.linspace(0, steps, _CYCLES * _STAGES + 1).astype(np.int64)
    with on_host():
        model = problem.model._replace(leaf=fit)  # type: ignore[arg-type]
        shared = jax.device_put((model, load_rows(problem)))
        for stage, span in enumerate(itertools.pairwise(bounds)):
            if stage % _STAGES == 0:
                first_betas = _LEAST_BETA * _BETA_RANGE ** rng.random(n_chains)
            betas = np.geomspace(first_betas, _LAST_BETA, _STAGES)[stage % _STAGES]
            wanted = min(trees.n_leaves.max() + _SPARE_LEAVES, problem.most_leaves)
            padding = max(padding, padding_for(wanted))
            population = Population(
                with_padding(trees, padding),
                streams,
                penalties / fit.unit,
                most_leaves,
                rng.permutation(n_chains),
                betas,
            )
            last, found = jax.device_get(anneal(*shared, population, schedule, *span))
            best = _better(best, found)
            trees = take(last.trees, _winners(last.costs, goals, rng)) if genetic else last.trees
    return best.trees


def _better(old: Found, new: Found) -> Found:
    chosen = np.arange(len(old.costs)) + len(old.costs) * (new.costs < old.costs)
    trees = concatenate([old.trees, new.trees])
    return Found(take(trees, chosen), np.minimum(old.costs, new.costs))


def _winners(costs: np.ndarray, goals: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each chain meets a random rival with its own goal, and goes on from the better tree."""
    rivals = np.empty_like(goals)
    rivals[np.argsort(goals, kind="stable")] = np.lexsort((rng.random(len(goals)), goals))
    return np.where(costs[rivals] < costs, rivals, np.arange(len(goals)))
