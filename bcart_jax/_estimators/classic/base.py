"""What the classic methods share: their limits, and being one tree or a weighted sum of trees."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._estimators.base import TellsItself, parameters
from bcart_jax._estimators.contract import check_is_fitted, seed_from
from bcart_jax._estimators.main_tree import WithMainTree
from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._formatting import leaves_in_words, quantity
from bcart_jax._model.problem import Problem, make_problem
from bcart_jax._model.settings import flag
from bcart_jax._search.greedy.rows import in_standard_order
from bcart_jax._summaries.columns import importance
from bcart_jax._tree.arrays import MAX_DEPTH


@parameters
class Method(TellsItself):
    _name: ClassVar[str]

    min_samples_leaf: float = 5
    max_depth: int | None = MAX_DEPTH
    max_leaves: int | None = None
    cuts: Mapping[Any, Sequence[Any]] | None = None
    categorical: Sequence[str | int] | None = None
    random_state: int | np.random.RandomState | None = None

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in deviance or RSS; for AdaBoost, that of the votes."""
        check_is_fitted(self)
        return importance(self._ensemble, level=0.9)["importance"].to_numpy(copy=True)

    def _fit(self, data: TrainingData) -> None:
        problem = make_problem(
            in_standard_order(data),
            leaf={"plug_in": not flag(getattr(self, "laplace", False), "laplace")},
            min_samples_leaf=self.min_samples_leaf,
            max_depth=self.max_depth,
            max_leaves=self.max_leaves,
        )
        self._grow(problem, seed_from(self.random_state))

    def _grow(self, problem: Problem, seed: int) -> None:
        """Set the fitted attributes, from the rows in their standard order."""
        raise NotImplementedError

    @property
    def _ensemble(self) -> Ensemble:
        raise NotImplementedError

    def _outputs(self, X: Any) -> np.ndarray:
        return self._ensemble.average(X)


class OneTree(Method, WithMainTree):
    """A classifier's `laplace` adds one row of each class to a leaf's shares."""

    tree_: FittedTree

    @property
    def _ensemble(self) -> Ensemble:
        return self.tree_.as_ensemble

    def _values(self) -> dict[str, Any]:
        return {"method": self._name, "leaves": self.tree_.n_leaves, "tree": self.tree_.summary()}

    def _parts(self) -> list[Any]:
        tree = self.tree_
        loss = f"{tree.domain.leaf.loss_name} {quantity(tree.loss)}"
        return [f"{self._name}: {leaves_in_words(tree.n_leaves)}, {loss}", tree]


class ManyTrees(Method):
    ensemble_: Ensemble

    @property
    def trees_(self) -> list[FittedTree]:
        """The single trees, which print, plot and export."""
        check_is_fitted(self)
        return [self.ensemble_.tree(index) for index in range(len(self.ensemble_))]

    @property
    def _ensemble(self) -> Ensemble:
        return self.ensemble_

    def _values(self) -> dict[str, Any]:
        leaves = float(self.ensemble_.trees.n_leaves.mean())
        return {"method": self._name, "trees": len(self.ensemble_), "leaves": leaves}

    def _parts(self) -> list[Any]:
        text = "{method}: {trees:,} trees of {leaves:,.1f} leaves on average"
        return [text.format_map(self._values())]
