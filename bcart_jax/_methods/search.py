"""A search for the tree with the least loss plus a penalty for each leaf."""

from dataclasses import replace
from typing import Any

import numpy as np

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._methods.annealing import Fit
from bcart_jax._methods.population import evolve
from bcart_jax._methods.pruning_path import PruningPath, best_step, cross_validate
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import flag, number, whole_number
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._search.greedy.grower import grow_one, make_grower, target_scale, whole_sample
from bcart_jax._search.greedy.starts import split_prices
from bcart_jax._tree.arrays import MAX_LEAVES, concatenate, stack, take
from bcart_jax._tree.padding import row_bucket

_MOST_RESTARTS = 4096
_STEPS_TIMES_ROWS = 1e7
_DEFAULT_STEPS = 1000, 60_000  # the fewest and the most
_LEAST_VARIANCE = 1e-8
_AKAIKE = 2  # the least penalty by default: a thorough search overfits more than a greedy one


def search(
    problem: Problem,
    seed: int,
    penalty: float | None,
    folds: int,
    sizes_up_to: int,
    restarts: int,
    steps: int | None,
    genetic: bool,
) -> tuple[FittedTree, dict[int, FittedTree], float]:
    """The best tree, the best of each size, and the penalty in the units of the loss."""
    restarts = whole_number(restarts, "restarts", 1, _MOST_RESTARTS)
    usual = int(np.clip(_STEPS_TIMES_ROWS / problem.data.n_rows, *_DEFAULT_STEPS))
    steps = usual if steps is None else whole_number(steps, "steps", 1)
    sizes_up_to = whole_number(sizes_up_to, "sizes_up_to", 1, MAX_LEAVES)
    genetic = flag(genetic, "genetic")
    path, fit, penalty = _objective(problem, seed, penalty, folds)

    sizes = _small_sizes(problem, sizes_up_to, restarts)
    most_leaves = np.append(np.full(restarts, problem.most_leaves), sizes)
    penalties = np.append(np.full(restarts, penalty), np.zeros(len(sizes)))
    first_sizes = np.append(np.full(restarts, path.sizes[path.costs <= penalty][-1]), sizes)
    greedy = {size: path.within(size).tree for size in set(first_sizes)}
    trees = stack([greedy[size] for size in first_sizes])
    if problem.most_leaves > 1:
        trees = evolve(problem, fit, trees, penalties, most_leaves, steps, genetic, seed)

    found = identify(problem, concatenate([stack([path.within(1).tree]), trees]))
    sizes, domain = found.shown.n_leaves, Domain.of(problem)
    by_size = np.lexsort((found.loss, sizes))
    best = {
        int(sizes[index]): FittedTree(domain, take(found.shown, index), found.sums[index])
        for index in by_size[np.unique(sizes[by_size], return_index=True)[1]]
    }
    scale = target_scale(problem)
    in_units = penalty * scale * scale
    return min(best.values(), key=lambda tree: tree.loss + in_units * tree.n_leaves), best, in_units


def _objective(
    problem: Problem, seed: int, penalty: float | None, folds: int
) -> tuple[PruningPath, Fit, float]:
    """CART's sequence, the loss and the penalty, all in the units of the grower's gains."""
    leaf: Any = problem.model.leaf
    grower, scale = make_grower(problem), target_scale(problem)
    if penalty is not None and number(penalty, "penalty") < 0:
        raise ValueError(f"penalty must be 0 or more, not {penalty!r}.")
    path = PruningPath.of(grow_one(grower, whole_sample(problem)))
    losses, _ = cross_validate(problem, grower, path, folds, seed)
    step, dispersion = best_step(losses), 1.0
    if problem.data.classes is None:
        leaf = replace(leaf, scale=leaf.scale / scale)
        dispersion = max(losses[step], _LEAST_VARIANCE) * leaf.scale**2
    if penalty is not None:
        return path, Fit(leaf, 2 * dispersion), penalty / scale / scale
    # Where greedy trees find nothing, cross-validation sets no bound on the penalty.
    price = dispersion * split_prices(problem).min() if problem.most_leaves > 1 else 0
    penalty = min(path.typical_costs[step], max(price, path.costs[step]))
    penalty = max(penalty, _AKAIKE * dispersion)
    return path, Fit(leaf, 2 * dispersion), float(penalty)


def _small_sizes(problem: Problem, largest: int, restarts: int) -> np.ndarray:
    """The size limits of the further chains, which have no penalty. Larger sizes are harder."""
    sizes = np.arange(2, min(largest, problem.most_leaves) + 1)
    affordable = row_bucket(1) * sizes**2 // row_bucket(problem.data.n_rows)
    return sizes.repeat(affordable.clip(1, 2 * restarts))
