"""What the classic methods share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._tree.arrays import Tree, padding_for, resize_axis, stack, with_padding

_MOST_TREES = 10_000


def count_of_trees(n_estimators: Any) -> int:
    return whole_number(n_estimators, "n_estimators", 1, _MOST_TREES)


def leaf_sums(
    leaves: np.ndarray, n_leaves: int, weights: np.ndarray, statistics: np.ndarray
) -> np.ndarray:
    """`[1 + statistic, leaf]`: the weight, and the weighted sums of `[rows, statistic]`."""
    return np.array([np.bincount(leaves, weights * row, n_leaves) for row in (1, *statistics.T)])


def ensemble_of(
    domain: Domain, members: Sequence[tuple[Tree, np.ndarray]], weights: Any
) -> Ensemble:
    """From each tree with its leaves' sums."""
    trees = stack([tree for tree, _ in members])
    padding = padding_for(trees.n_leaves.max())
    sums = np.stack([resize_axis(sums, padding) for _, sums in members], axis=1)
    return Ensemble(domain, with_padding(trees, padding), sums, np.asarray(weights, float))


def default_criterion(problem: Problem, criterion: str | None) -> str | None:
    return "gini" if criterion is None and problem.data.classes is not None else criterion


def target_spread(problem: Problem) -> float:
    """By which the leaves' sums divide a numeric target."""
    leaf: Any = problem.model.leaf
    return leaf.scale if problem.data.classes is None else 1.0
