"""CART: greedy growth, then cost-complexity pruning (Breiman, Friedman, Olshen and Stone, 1984)."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._estimators.base import TreeClassifier, TreeRegressor
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._fitted import FittedTree
from bcart_jax._methods.base import OneTree, default_criterion, parameters
from bcart_jax._methods.pruning_path import PruningPath, best_step, cross_validate
from bcart_jax._model.leaves import NormalLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import flag, number, whole_number
from bcart_jax._search.greedy.cart import fitted_tree
from bcart_jax._search.greedy.grower import grow_one, make_grower, target_scale, whole_sample
from bcart_jax._search.greedy.pruning import prune
from bcart_jax._search.greedy.state import Grown


@parameters
class _CART(OneTree):
    _name = "cart"

    criterion: str | None = None
    ccp_alpha: float | None = None
    folds: int = 10
    one_standard_error: bool = False

    def subtree(self, n_leaves: int) -> FittedTree:
        """The largest tree of the pruning sequence that has at most so many leaves."""
        check_is_fitted(self)
        return self._pruned(self._split_sizes_ <= whole_number(n_leaves, "n_leaves", 1))

    def _grow(self, problem: Problem, seed: int) -> None:
        one_standard_error = flag(self.one_standard_error, "one_standard_error")
        if self.ccp_alpha is not None and number(self.ccp_alpha, "ccp_alpha") < 0:
            raise ValueError(f"ccp_alpha must be 0 or more, not {self.ccp_alpha!r}.")
        grower = make_grower(problem, default_criterion(problem, self.criterion))
        path = PruningPath.of(grow_one(grower, whole_sample(problem)))
        scale, leaf = target_scale(problem), problem.model.leaf
        alphas = path.costs / problem.data.total_weight * scale * scale
        self._full_tree_ = fitted_tree(problem, path.grown.tree, path.grown.leaves)
        # The size of the first tree in the sequence that has each split; none has one of no gain.
        sizes = np.append(np.inf, path.sizes)
        self._split_sizes_ = sizes[np.searchsorted(path.costs, path.strengths)]
        self.pruning_path_ = pd.DataFrame(
            {"ccp_alpha": alphas}, pd.Index(path.sizes, name="leaves")
        )
        if self.ccp_alpha is None:
            losses, errors = cross_validate(problem, grower, path, self.folds, seed)
            step = best_step(losses, errors if one_standard_error else None)
            unit = leaf.scale * leaf.scale if isinstance(leaf, NormalLeaf) else 1
            self.pruning_path_["cv_loss"] = losses * unit
            self.pruning_path_["cv_error"] = errors * unit
        else:
            step = int(np.searchsorted(alphas, self.ccp_alpha, "right")) - 1
        self.tree_ = self._full_tree_
        if self.ccp_alpha != 0:
            self.tree_ = self._pruned(self._split_sizes_ <= path.sizes[step])

    def _pruned(self, kept: np.ndarray) -> FittedTree:
        full = self._full_tree_
        tree, _, leaves = prune(Grown(full.tree, kept, np.arange(full.n_leaves)), kept)
        sums = [np.bincount(leaves, row[: full.n_leaves], tree.padding) for row in full.sums]
        return replace(full, tree=tree, sums=np.array(sums))

    def _summary(self) -> dict[str, Any]:
        steps = self.pruning_path_.reset_index().to_dict("records")
        return super()._summary() | {"pruning_path": steps}


class CARTRegressor(TreeRegressor, _CART):
    """A greedy regression tree, pruned at `ccp_alpha` or else by cross-validation over `folds`.

    `one_standard_error` takes the smallest tree within one standard error of the best. After
    fitting, `tree_` is the tree, and `pruning_path_` lists the sequence with its held-out losses.
    """


@parameters
class CARTClassifier(TreeClassifier, _CART):
    """As `CARTRegressor`, for classes. `criterion` is "gini" (the default) or "deviance"."""

    laplace: bool = False
