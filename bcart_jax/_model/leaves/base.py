"""What a leaf model is: a statistic for each row, and functions of its sums over a leaf."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
from jax import Array

from bcart_jax._data import Schema, TrainingData
from bcart_jax._model.leaves.formula import Formula

# (kind, class) for every leaf model that has been defined.
LEAF_MODELS: dict[str, type["LeafModel"]] = {}


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field that decides which code is compiled. Other fields are numbers passed to that code."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class LeafModel(ABC):
    """Subclasses are frozen dataclasses, and JAX pytrees, of their hyperparameters.

    In every method `sums[statistic, ...]` holds weighted sums over a leaf's rows: first the row
    count, then the columns of `row_statistics`. The trailing axes run over leaves or trees, and an
    empty leaf (all zeros) may give any value: it is masked out.
    """

    kind: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]]  # "regression", "classification" or both
    loss_name: ClassVar[str] = "deviance"
    note: ClassVar[str | None] = None  # a caveat that is printed with the results
    traced: ClassVar[bool] = True  # False keeps every field in NumPy, and compiles for each fit

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        if cls.traced:
            jax.tree_util.register_dataclass(cls)
        else:
            jax.tree_util.register_static(cls)
        if "kind" in vars(cls):
            LEAF_MODELS[cls.kind] = cls

    @classmethod
    @abstractmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        """Check the user's settings, and fill in the defaults from the data."""

    @property
    def step_cost(self) -> float:
        """About how many steps with constant leaves one step costs. It divides the budget."""
        return 1.0

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        """The positions of columns that are no predictors, such as an exposure: never split on."""
        return ()

    @property
    def outcome_columns(self) -> tuple[int, ...]:
        """Those of the reserved columns that belong to the outcome, and that new data may lack."""
        return ()

    @property
    def is_portable(self) -> bool:
        """Whether a program compiled for it serves another process."""
        return self.traced and type(self).__module__.startswith("bcart_jax.")

    @property
    def is_constant(self) -> bool:
        """Whether all rows of a leaf get one prediction, so that `predict` needs no features."""
        return type(self).features is LeafModel.features

    def modelled(self, y: np.ndarray) -> np.ndarray:
        """The target on the scale on which it is fitted."""
        return y

    def unmodelled(self, values: np.ndarray) -> np.ndarray:
        """Back on the target's own scale."""
        return values

    @abstractmethod
    def row_statistics(self, data: TrainingData) -> np.ndarray:
        """`float64[rows, statistics]`, without the weights and without the count."""

    @abstractmethod
    def terms(self, sums: Array) -> tuple[Array, ...]:
        """In JAX: each leaf's part in the totals that `log_likelihood` needs."""

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        """In JAX: the log likelihood from `terms` added over a tree's leaves."""
        return totals[0]

    @abstractmethod
    def loss(self, sums: Array) -> Array:
        """In JAX: each leaf's part in the tree's deviance or RSS, at its best-fitting values."""

    def total_loss(self, total: Array) -> Array:
        """The tree's deviance or RSS from `loss` added over its leaves."""
        return total

    @abstractmethod
    def parameters(self, sums: np.ndarray) -> np.ndarray:
        """`[parameter, ...]`: each leaf's posterior mean."""

    @abstractmethod
    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`[parameter, tree, leaf]`: one draw from the posterior, for `sums[:, tree, leaf]`."""

    def features(self, schema: Schema, X: Any) -> np.ndarray | None:
        """`[feature, rows]`: whatever a prediction needs of a row, besides its leaf."""
        return None

    @abstractmethod
    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """`[output, ..., rows]`, the mean or class probabilities, from `[parameter, ..., rows]`."""

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        """`[..., rows]`: a quantile of a new outcome, given drawn parameters."""
        raise ValueError(f"{self.kind} leaves have no predictive interval: ask for a credible one.")

    @abstractmethod
    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        """`[..., rows]`: the log density of each outcome, given drawn parameters."""

    def score_predictions(
        self, y: np.ndarray, predicted: np.ndarray, features: np.ndarray | None, weights: np.ndarray
    ) -> float:
        """A regressor's `score`, where higher is better: by default R²."""
        from sklearn.metrics import r2_score  # Slow to import, and rarely needed.

        return float(r2_score(y, predicted, sample_weight=weights))

    def formula(self, parameters: np.ndarray) -> Formula | None:
        """One leaf's prediction, where it has `features` and a formula that can be exported."""
        return None

    def describe(self, parameters: np.ndarray) -> str | None:
        """One leaf in words, for a model whose prediction is not a constant."""
        formula = self.formula(parameters)
        return None if formula is None else str(formula)
