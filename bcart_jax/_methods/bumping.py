"""Bumping: the best of many bootstrap trees (Tibshirani and Knight, 1999)."""

from bcart_jax._estimators.base import TreeClassifier, TreeRegressor
from bcart_jax._fitted import FittedTree
from bcart_jax._methods.base import MOST_TREES, OneTree, default_criterion, parameters
from bcart_jax._methods.bootstrap import bootstrap_sample
from bcart_jax._methods.pruning_path import PruningPath, best_step, cross_validate
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._search.greedy.cart import fitted_tree
from bcart_jax._search.greedy.grower import grow_one, in_threads, make_grower, whole_sample


@parameters
class _Bumping(OneTree):
    _name = "bumping"

    n_estimators: int = 50
    n_leaves: int | None = None
    criterion: str | None = None
    folds: int = 10

    def _grow(self, problem: Problem, seed: int) -> None:
        n_trees = whole_number(self.n_estimators, "n_estimators", 1, MOST_TREES)
        grower = make_grower(problem, default_criterion(problem, self.criterion))
        original = PruningPath.of(grow_one(grower, whole_sample(problem)))
        if self.n_leaves is None:
            losses, _ = cross_validate(problem, grower, original, self.folds, seed)
            size = original.sizes[best_step(losses)]
        else:
            size = whole_number(self.n_leaves, "n_leaves", 1)

        def candidate(index: int) -> FittedTree:
            path = original
            if index:
                path = PruningPath.of(grow_one(grower, bootstrap_sample(problem, seed, index)))
            tree, _, leaves = path.within(size)
            return fitted_tree(problem, tree, leaves)

        self.tree_ = min(in_threads(candidate, 1 + n_trees), key=lambda tree: tree.loss)


class BumpingRegressor(TreeRegressor, _Bumping):
    """Of CART's tree and `n_estimators` bootstrap trees, the one that best fits the whole table.

    All are pruned to at most `n_leaves`: by default, the size that cross-validation gives CART.
    """


@parameters
class BumpingClassifier(TreeClassifier, _Bumping):
    """As `BumpingRegressor`, for classes. `criterion` is "gini" (the default) or "deviance"."""

    laplace: bool = True
