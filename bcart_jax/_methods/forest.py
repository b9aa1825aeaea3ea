"""Bagging (Breiman, 1996) and random forests (Breiman, 2001)."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._methods.base import count_of_trees, default_criterion, ensemble_of, leaf_sums
from bcart_jax._methods.bootstrap import bootstrap_sample
from bcart_jax._methods.variation import COMPARED_ROWS, variation
from bcart_jax._model.leaves.measures import rmse
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._search.greedy.grower import grow_one, in_threads, make_grower
from bcart_jax._search.greedy.state import Grown


def bag(
    problem: Problem, seed: int, n_estimators: int, criterion: str | None, n_columns: int
) -> tuple[Ensemble, float | None, dict[str, Any]]:
    """The trees, their out-of-bag error and their variation. Each split sees `n_columns`."""
    data, leaf = problem.data, problem.model.leaf
    n_trees = count_of_trees(n_estimators)
    criterion = default_criterion(problem, criterion)
    grower = make_grower(problem, criterion, n_columns)
    statistics = leaf.row_statistics(data)

    def member(index: int) -> tuple[Grown, np.ndarray, np.ndarray]:
        sample = bootstrap_sample(problem, seed, index)
        grown = grow_one(grower, sample)
        sums = leaf_sums(grown.leaves, grown.tree.n_leaves, sample.weights, statistics)
        return grown, sums, sample.counts == 0

    members, partitions, totals, votes = [], [], 0.0, np.zeros(data.n_rows)
    for grown, sums, left_out in in_threads(member, n_trees):
        members.append((grown.tree, sums))
        partitions.append(grown.leaves[:COMPARED_ROWS].copy())
        totals += leaf.parameters(sums).take(grown.leaves, axis=1) * left_out
        votes += left_out
    ensemble = ensemble_of(Domain.of(problem), members, np.full(n_trees, 1 / n_trees))
    error = _out_of_bag_error(data, totals / votes.clip(1), votes > 0)
    return ensemble, error, variation(ensemble, partitions)


def columns_per_split(problem: Problem, wanted: Any) -> int:
    n_columns = len(problem.data.codes)
    if wanted is None:
        wanted = 0.5 if problem.data.classes is None else "sqrt"
    if wanted == "sqrt":
        return math.isqrt(n_columns)
    if isinstance(wanted, Integral):
        return min(whole_number(wanted, "max_features", 1), n_columns)
    if isinstance(wanted, Real) and 0 < float(wanted) <= 1:
        return max(1, int(float(wanted) * n_columns))
    raise ValueError(
        f'max_features must be a count, a share of the columns or "sqrt", not {wanted!r}.'
    )


def _out_of_bag_error(data: TrainingData, outputs: np.ndarray, scored: np.ndarray) -> float | None:
    if not scored.any():
        return None
    weights = data.weights * scored / (data.weights @ scored)
    if data.classes is None:
        return float(weights @ rmse((outputs[0] - data.y) * scored, weights))
    return float(weights @ (outputs.argmax(axis=0) != data.y))
