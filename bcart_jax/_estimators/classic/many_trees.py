"""The estimators of the classic methods that add up many trees."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from bcart_jax._estimators.base import TreeClassifier, TreeRegressor, parameters
from bcart_jax._estimators.classic.base import ManyTrees
from bcart_jax._fitted.conditions import plain
from bcart_jax._formatting import percent
from bcart_jax._methods.boosting import boost
from bcart_jax._methods.forest import bag, columns_per_split
from bcart_jax._model.problem import Problem

_SHOWN_ROOTS = 5


@parameters
class _Bagging(ManyTrees):
    _name = "bagging"

    min_samples_leaf: float = 1
    n_estimators: int = 200
    criterion: str | None = None

    def _columns_per_split(self, problem: Problem) -> int:
        return len(problem.data.codes)

    def _grow(self, problem: Problem, seed: int) -> None:
        settings = self.n_estimators, self.criterion, self._columns_per_split(problem)
        self.ensemble_, self.oob_error_, self.variation_ = bag(problem, seed, *settings)

    def _values(self) -> dict[str, Any]:
        return super()._values() | {"oob_error": self.oob_error_, "variation": self.variation_}

    def _parts(self) -> list[Any]:
        name = "RMSE" if self._task == "regression" else "share misclassified"
        error = "no row was left out" if self.oob_error_ is None else f"{self.oob_error_:.4g}"
        return [*super()._parts(), f"Out-of-bag {name}: {error}", *_in_words(self.variation_)]


@parameters
class _Forest(_Bagging):
    _name = "forest"

    max_features: int | float | str | None = None

    def _columns_per_split(self, problem: Problem) -> int:
        return columns_per_split(problem, self.max_features)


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


@parameters
class _Boosting(ManyTrees):
    _name = "boosting"

    min_samples_leaf: float = 1
    max_depth: int | None = 3
    n_estimators: int = 100
    learning_rate: float = 0.1

    def _grow(self, problem: Problem, seed: int) -> None:
        self.ensemble_ = boost(problem, self.n_estimators, self.learning_rate)


class BoostingRegressor(TreeRegressor, _Boosting):
    """The mean plus `n_estimators` small trees, each fitted to the residuals of those before."""


class BoostingClassifier(TreeClassifier, _Boosting):
    """AdaBoost. Probabilities are in proportion to the exponential of each class's vote."""

    def _outputs(self, X: Any) -> np.ndarray:
        return softmax(self.ensemble_.average(X), axis=1)


def _in_words(found: Mapping[str, Any]) -> list[str]:
    roots = sorted(found["root"].items(), key=lambda item: -item[1])[:_SHOWN_ROOTS]
    lines = [
        f"The trees have {found['fewest_leaves']:,} to {found['most_leaves']:,} leaves.",
        "First split: "
        + ", ".join(f"{plain(name)} {percent(share)}" for name, share in roots if share),
    ]
    if found["same_leaf"] is not None:
        lines.append(
            f"Of the pairs of rows that share a leaf in one tree, {percent(found['same_leaf'])} "
            "also do in another."
        )
    return lines
