"""Bagging (Breiman, 1996) and random forests (Breiman, 2001)."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._estimators.base import TreeClassifier, TreeRegressor
from bcart_jax._fitted import Domain
from bcart_jax._methods.base import (
    MOST_TREES,
    ManyTrees,
    default_criterion,
    ensemble_of,
    leaf_sums,
    parameters,
)
from bcart_jax._methods.bootstrap import bootstrap_sample
from bcart_jax._methods.variation import COMPARED_ROWS, describe_variation, variation
from bcart_jax._model.leaves.measures import rmse
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._search.greedy.grower import grow_one, in_threads, make_grower
from bcart_jax._search.greedy.state import Grown


@parameters
class _Bagging(ManyTrees):
    _name = "bagging"

    min_samples_leaf: float = 1
    n_estimators: int = 200
    criterion: str | None = None

    def _columns_per_split(self, n_columns: int) -> int:
        return n_columns

    def _grow(self, problem: Problem, seed: int) -> None:
        data, leaf = problem.data, problem.model.leaf
        n_trees = whole_number(self.n_estimators, "n_estimators", 1, MOST_TREES)
        criterion = default_criterion(problem, self.criterion)
        grower = make_grower(problem, criterion, self._columns_per_split(len(data.codes)))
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
        self.ensemble_ = ensemble_of(Domain.of(problem), members, np.full(n_trees, 1 / n_trees))
        self.oob_error_ = _out_of_bag_error(data, totals / votes.clip(1), votes > 0)
        self.variation_ = variation(self.ensemble_, partitions)

    def _summary(self) -> dict[str, Any]:
        return super()._summary() | {"oob_error": self.oob_error_, "variation": self.variation_}

    def _describe(self) -> str:
        name = "RMSE" if self._task == "regression" else "share misclassified"
        error = "no row was left out" if self.oob_error_ is None else f"{self.oob_error_:.4g}"
        lines = super()._describe(), f"Out-of-bag {name}: {error}"
        return "\n".join([*lines, "", describe_variation(self.variation_)])


@parameters
class _Forest(_Bagging):
    _name = "forest"

    max_features: int | float | str | None = None

    def _columns_per_split(self, n_columns: int) -> int:
        wanted = self.max_features
        if wanted is None:
            wanted = 0.5 if self._task == "regression" else "sqrt"
        if wanted == "sqrt":
            return math.isqrt(n_columns)
        if isinstance(wanted, Integral):
            return min(whole_number(wanted, "max_features", 1), n_columns)
        if isinstance(wanted, Real) and 0 < wanted <= 1:
            return max(1, int(wanted * n_columns))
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


class BaggingRegressor(TreeRegressor, _Bagging):
    """The average of `n_estimators` unpruned trees, each grown on a bootstrap sample.

    After fitting, `oob_error_` is the out-of-bag RMSE, and `variation_` says how much the
    structure of `trees_` varies.
    """


class BaggingClassifier(TreeClassifier, _Bagging):
    """As `BaggingRegressor`, for classes. `oob_error_` is the share misclassified."""


class ForestRegressor(TreeRegressor, _Forest):
    """Bagging in which each split sees `max_features` random columns: by default, half."""


class ForestClassifier(TreeClassifier, _Forest):
    """Bagging in which each split sees `max_features` random columns: by default, "sqrt"."""
