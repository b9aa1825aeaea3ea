"""Bumping: the best of many bootstrap trees (Tibshirani and Knight, 1999)."""

from bcart_jax._fitted import FittedTree
from bcart_jax._methods.base import count_of_trees, default_criterion
from bcart_jax._methods.bootstrap import bootstrap_sample
from bcart_jax._methods.pruning_path import PruningPath, best_step, cross_validate
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._search.greedy.cart import fitted_tree
from bcart_jax._search.greedy.grower import grow_one, in_threads, make_grower, whole_sample


def bump(
    problem: Problem,
    seed: int,
    n_estimators: int,
    n_leaves: int | None,
    criterion: str | None,
    folds: int,
) -> FittedTree:
    n_trees = count_of_trees(n_estimators)
    grower = make_grower(problem, default_criterion(problem, criterion))
    original = PruningPath.of(grow_one(grower, whole_sample(problem)))
    if n_leaves is None:
        losses, _ = cross_validate(problem, grower, original, folds, seed)
        size = original.sizes[best_step(losses)]
    else:
        size = whole_number(n_leaves, "n_leaves", 1)

    def candidate(index: int) -> FittedTree:
        path = original
        if index:
            path = PruningPath.of(grow_one(grower, bootstrap_sample(problem, seed, index)))
        tree, _, leaves = path.within(size)
        return fitted_tree(problem, tree, leaves)

    return min(in_threads(candidate, 1 + n_trees), key=lambda tree: tree.loss)
