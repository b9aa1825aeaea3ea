"""The estimators of a soft tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import TrainingData
from bcart_jax._estimators.base import TellsItself, TreeClassifier, TreeRegressor, parameters
from bcart_jax._estimators.contract import check_is_fitted, seed_from
from bcart_jax._methods.soft.design import Design
from bcart_jax._methods.soft.fit import fit_soft_tree
from bcart_jax._methods.soft.shape import Gates, full_gates, gates_like
from bcart_jax._model.problem import make_problem
from bcart_jax._model.settings import kind_and_settings, one_of, whole_number
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings

_MOST_LEAVES = 64
_MOST_RESTARTS = 256
_MOST_STEPS = 10**6
_MOST_CLASSES = 32
_FULL_DEPTH = 3
_LEAF_KINDS = {"regression": "linear", "classification": "glm"}
_REFERENCE = """

    Parameters
    ----------
    shape : "modal" or "full"
        The shape of the Bayesian modal tree, or every split down to `max_depth`.
    max_depth : int, optional
        By default 30 for the modal shape and 3 for the full one.
    max_leaves : int
        Of the modal tree; at most 64.
    prior, splits, min_samples_leaf, cuts
        Those of the Bayesian estimators, for the modal tree.
    tree_steps : int
        Each chain's proposals in the search for the modal tree.
    leaf : optional
        Only "linear" for a regression, or "glm" (logistic) for classes.
    categorical : list, optional
        Names or positions of columns that hold labels, though they look like numbers or dates.
    restarts, steps : int
        The fits from different starts, of which the best is kept, and each one's gradient steps.
    device : "cpu" or "gpu", optional
    random_state : int or RandomState, optional

    Attributes
    ----------
    tree_ : prints the gates and leaves in the user's units; has `n_leaves` and `summary()`
    leaves_, splits_ : the same, as tables
    bounds_ : each restart's evidence lower bound, up to a constant
    """


@parameters
class _SoftTree(TellsItself):
    shape: str = "modal"
    max_depth: int | None = None
    max_leaves: int = 16
    prior: str | Mapping[str, Any] = "poisson"
    splits: str = "axis"
    min_samples_leaf: float = 5
    cuts: Mapping[Any, Sequence[Any]] | None = None
    tree_steps: int = 4000
    leaf: str | Mapping[str, Any] | None = None
    categorical: Sequence[str | int] | None = None
    restarts: int = 8
    steps: int = 3000
    device: str | None = None
    random_state: int | np.random.RandomState | None = None

    @property
    def leaves_(self) -> pd.DataFrame:
        """By position: the rows, each counted by the share of it that arrives, and the formula."""
        check_is_fitted(self)
        return self.tree_.table(of_gates=False)

    @property
    def splits_(self) -> pd.DataFrame:
        """By position: the rows, and as the rule the weight with which they go left."""
        check_is_fitted(self)
        return self.tree_.table(of_gates=True)

    def _fit(self, data: TrainingData) -> None:
        self._check_leaves(data)
        restarts = whole_number(self.restarts, "restarts", 1, _MOST_RESTARTS)
        steps = whole_number(self.steps, "steps", 1, _MOST_STEPS)
        seed = seed_from(self.random_state)
        settings = Settings(steps=self.tree_steps, device=self.device, seed=seed)
        design = Design.learn(data)
        features = design.read(data.X, np.float32)
        start = self._starting_gates(data, design, features, settings)

        self.tree_, self.bounds_ = fit_soft_tree(
            data, design, features, start, restarts, steps, seed, self.device
        )

    def _check_leaves(self, data: TrainingData) -> None:
        kind = _LEAF_KINDS[self._task]
        if kind_and_settings(self.leaf, kind, "leaf") != (kind, {}):
            raise ValueError(
                f"For a {self._task}, a soft tree has {kind} leaves with no settings, not "
                f"{self.leaf!r}. Leave `leaf` out, or fit a Bayesian tree (the default method)."
            )
        if data.classes is not None and len(data.classes) > _MOST_CLASSES:
            raise ValueError(
                f"A soft tree takes at most {_MOST_CLASSES} classes, not {len(data.classes):,}. "
                "Merge classes, or fit a Bayesian tree (the default method)."
            )

    def _starting_gates(
        self, data: TrainingData, design: Design, features: np.ndarray, settings: Settings
    ) -> Gates:
        if one_of(self.shape, ("modal", "full"), "shape") == "full":
            depth = _FULL_DEPTH if self.max_depth is None else self.max_depth
            most = _MOST_LEAVES.bit_length() - 1
            return full_gates(
                whole_number(depth, "A full shape's max_depth", 0, most), len(features)
            )
        problem = make_problem(
            data,
            prior=self.prior,
            splits=self.splits,
            min_samples_leaf=self.min_samples_leaf,
            max_depth=self.max_depth,
            max_leaves=whole_number(self.max_leaves, "A soft tree's max_leaves", 1, _MOST_LEAVES),
        )
        modal_tree = fit_posterior(problem, settings).modal_tree
        return gates_like(modal_tree, problem.data, design, features)

    def _outputs(self, X: Any) -> np.ndarray:
        return self.tree_.outputs(X)

    def _values(self) -> dict[str, Any]:
        found = {"method": "soft", "leaves": self.tree_.n_leaves, "bounds": self.bounds_.tolist()}
        return found | self.tree_.summary()

    def _parts(self) -> list[Any]:
        how = "[A condition] counts as 1 or 0; a missing value stands at its training mean."
        return [f"Soft tree, the best of {len(self.bounds_)} restarts.", how, self.tree_]


class SoftTreeRegressor(TreeRegressor, _SoftTree):
    __doc__ = f"A tree of logistic gates over linear regressions.{_REFERENCE}"


class SoftTreeClassifier(TreeClassifier, _SoftTree):
    __doc__ = f"A tree of logistic gates over logistic regressions.{_REFERENCE}"
