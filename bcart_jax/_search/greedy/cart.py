"""Greedy trees as fitted ones, and the cost-complexity sequence."""

import numpy as np

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem, in_units
from bcart_jax._search.greedy.grower import grow_one, make_grower, whole_sample
from bcart_jax._search.greedy.pruning import critical_costs, prune, split_strengths
from bcart_jax._tree.arrays import Tree, padding_for, with_padding


def fitted_tree(problem: Problem, tree: Tree, leaves: np.ndarray) -> FittedTree:
    """A tree with the problem's leaf model, given the leaf of each training row."""
    tree = with_padding(tree, padding_for(tree.n_leaves))
    sums = np.zeros((problem.statistics.shape[1], tree.padding), np.int64)
    for total, statistic in zip(sums, problem.statistics.T, strict=True):
        np.add.at(total, leaves, statistic)
    return FittedTree(Domain.of(problem), tree, in_units(problem.model, sums))


def cart_sequence(problem: Problem, criterion: str | None = None) -> list[FittedTree]:
    """CART's nested trees, from one leaf up, grown and pruned on the criterion.

    That is "rss" for numbers, and "deviance" (the default) or "gini" for classes. The trees obey
    the problem's limits and have its leaf model.
    """
    grown = grow_one(make_grower(problem, criterion), whole_sample(problem))
    strengths = split_strengths(grown)
    pruned = (prune(grown, strengths > cost) for cost in critical_costs(strengths)[::-1])
    return [fitted_tree(problem, tree, leaves) for tree, _, leaves in pruned]
