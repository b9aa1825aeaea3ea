"""The estimators of the classic methods that give one tree."""

from typing import Any

from bcart_jax._estimators.base import TreeClassifier, TreeRegressor, parameters
from bcart_jax._estimators.classic.base import OneTree
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._fitted import FittedTree
from bcart_jax._methods import cart
from bcart_jax._methods.bumping import bump
from bcart_jax._methods.chaid import grow_chaid
from bcart_jax._methods.search import search
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number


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
        kept = self._split_sizes_ <= whole_number(n_leaves, "n_leaves", 1)
        return cart.pruned(self._full_tree_, kept)

    def _grow(self, problem: Problem, seed: int) -> None:
        settings = self.criterion, self.ccp_alpha, self.folds, self.one_standard_error
        found = cart.grow_cart(problem, seed, *settings)
        self.tree_, self._full_tree_, self._split_sizes_, self.pruning_path_ = found

    def _values(self) -> dict[str, Any]:
        steps = self.pruning_path_.reset_index().to_dict("records")
        return super()._values() | {"pruning_path": steps}


class CARTRegressor(TreeRegressor, _CART):
    """A greedy regression tree, pruned at `ccp_alpha` or else by cross-validation over `folds`.

    `one_standard_error` takes the smallest tree within one standard error of the best. After
    fitting, `tree_` is the tree, and `pruning_path_` lists the sequence with its held-out losses.
    """


@parameters
class CARTClassifier(TreeClassifier, _CART):
    """As `CARTRegressor`, for classes. `criterion` is "gini" (the default) or "deviance"."""

    laplace: bool = False


@parameters
class _CHAID(OneTree):
    _name = "chaid"

    alpha: float = 0.05
    alpha_merge: float = 0.05
    n_intervals: int = 10
    criterion: str = "significance"
    merge_levels: bool = True

    def _grow(self, problem: Problem, seed: int) -> None:
        settings = self.alpha, self.alpha_merge, self.n_intervals, self.criterion, self.merge_levels
        self.tree_, self.tests_ = grow_chaid(problem, *settings)

    def _values(self) -> dict[str, Any]:
        return super()._values() | {"tests": self.tests_.reset_index().to_dict("records")}


class CHAIDRegressor(TreeRegressor, _CHAID):
    """A multiway tree that splits while an F test, adjusted for the merging, passes `alpha`.

    A number is first cut into `n_intervals` in each node. Levels and intervals merge until each
    pair differs at `alpha_merge`; `merge_levels=False` keeps one child for each level instead.
    `criterion="gain_ratio"` chooses among the significant columns as C4.5 does. After fitting,
    `tests_` has the test of each split in `tree_`.
    """


@parameters
class CHAIDClassifier(TreeClassifier, _CHAID):
    """As `CHAIDRegressor`, for classes, with Pearson's chi-square test."""

    laplace: bool = True


@parameters
class _Bumping(OneTree):
    _name = "bumping"

    n_estimators: int = 50
    n_leaves: int | None = None
    criterion: str | None = None
    folds: int = 10

    def _grow(self, problem: Problem, seed: int) -> None:
        settings = self.n_estimators, self.n_leaves, self.criterion, self.folds
        self.tree_ = bump(problem, seed, *settings)


class BumpingRegressor(TreeRegressor, _Bumping):
    """Of CART's tree and `n_estimators` bootstrap trees, the one that best fits the whole table.

    All are pruned to at most `n_leaves`: by default, the size that cross-validation gives CART.
    """


@parameters
class BumpingClassifier(TreeClassifier, _Bumping):
    """As `BumpingRegressor`, for classes. `criterion` is "gini" (the default) or "deviance"."""

    laplace: bool = True


@parameters
class _Search(OneTree):
    _name = "search"

    penalty: float | None = None
    sizes_up_to: int = 8
    restarts: int = 32
    steps: int | None = None
    genetic: bool = False
    folds: int = 10

    def _grow(self, problem: Problem, seed: int) -> None:
        effort = self.sizes_up_to, self.restarts, self.steps, self.genetic
        found = search(problem, seed, self.penalty, self.folds, *effort)
        self.tree_, self.best_fit_by_leaves_, self.penalty_ = found

    def _values(self) -> dict[str, Any]:
        fits = {str(size): tree.loss for size, tree in self.best_fit_by_leaves_.items()}
        return super()._values() | {"penalty": self.penalty_, "best_fit_by_leaves": fits}


class SearchRegressor(TreeRegressor, _Search):
    """The tree of least RSS plus `penalty` a leaf that simulated annealing finds.

    The penalty is by default the one that cross-validation gives CART. There are `restarts` chains
    of `steps` proposals, and with `genetic` they cross subtrees and compete. After fitting,
    `best_fit_by_leaves_` has the best tree found of each size up to `sizes_up_to`, and some larger.
    """


@parameters
class SearchClassifier(TreeClassifier, _Search):
    """As `SearchRegressor`, for classes, with the deviance in place of the RSS."""

    laplace: bool = True
