"""Least-squares boosting (Friedman, 2001), and AdaBoost as SAMME (Zhu and others, 2009)."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._methods.base import count_of_trees, ensemble_of, leaf_sums
from bcart_jax._model.leaves import NormalLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import number
from bcart_jax._search.greedy.grower import grow_one, make_grower, whole_sample
from bcart_jax._tree.arrays import Tree, from_splits

# A tree with its leaves' sums, and its weight.
Round = tuple[tuple[Tree, np.ndarray], float]

_LEAST_ERROR = 1e-16


def boost(problem: Problem, n_estimators: int, learning_rate: float) -> Ensemble:
    n_trees = count_of_trees(n_estimators)
    rate = number(learning_rate, "learning_rate", above=0, below=2)
    domain = Domain.of(problem)
    leaf: Any = domain.leaf
    if domain.classes is None:
        # The trees hold steps, and a first tree of one leaf holds the mean.
        domain = replace(domain, leaf=replace(leaf, mean=0.0))
        rounds = islice(_least_squares(problem, leaf, rate), 1 + n_trees)
    else:
        rounds = islice(_adaboost(problem, rate), n_trees)
    return ensemble_of(domain, *zip(*rounds, strict=True))


def _least_squares(problem: Problem, leaf: NormalLeaf, rate: float) -> Iterator[Round]:
    grower, sample = make_grower(problem), whole_sample(problem)
    mean = problem.data.total_weight * np.array([[1], [leaf.mean / leaf.scale]])
    yield (from_splits({}, grower.padding, grower.words), mean), 1.0
    residuals = leaf.row_statistics(problem.data)[:, 0]
    while True:
        tree, _, leaves = grow_one(grower, sample._replace(target=residuals))
        sums = leaf_sums(leaves, tree.n_leaves, sample.weights, residuals[:, None])
        residuals = residuals - rate * (sums[1] / sums[0])[leaves]
        yield (tree, sums), rate


def _adaboost(problem: Problem, rate: float) -> Iterator[Round]:
    """Each leaf gives all of its rows to the class that it votes for."""
    grower, sample = make_grower(problem, "gini"), whole_sample(problem)
    y, n_classes = problem.data.y, grower.n_classes
    weights = sample.weights / sample.weights.sum()
    while True:
        tree, _, leaves = grow_one(grower, sample._replace(weights=weights))
        by_class = np.bincount(
            leaves.astype(int) * n_classes + y, weights, tree.n_leaves * n_classes
        )
        votes = by_class.reshape(-1, n_classes).argmax(axis=1)
        wrong = votes[leaves] != y
        error = max(weights @ wrong, _LEAST_ERROR)
        say = rate * math.log((1 - error) / error * max(n_classes - 1, 1))
        flags = np.vstack([np.ones(len(votes)), votes == np.arange(1, n_classes)[:, None]])
        yield (tree, flags * np.bincount(leaves, sample.weights)), max(say, 0.0)
        if say <= 0 or not wrong.any():
            return
        weights = weights * np.exp(say * wrong)
        weights /= weights.sum()
