"""What a leaf model is: a statistic for each row, and functions of its sums over a leaf."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np
from jax import Array

from bcart_jax._data import Schema, TrainingData
from bcart_jax._data.weights import which_rows
from bcart_jax._model.leaves import measures
from bcart_jax._model.leaves.families import SearchForm
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.pytrees import register_with_class, static

# (kind, class) for every leaf model that has been defined.
LEAF_MODELS: dict[str, type["LeafModel"]] = {}
Transform = Callable[[np.ndarray], np.ndarray]
_DRAWS_FOR_A_MEAN = 64
# The compiled likelihoods, as `LeafKind` in cpp/sampler/sweep/likelihood.h.
CLASSES, SHARED_VARIANCE, LEAF_VARIANCE, RATE, POWER, EFFECT, HAZARDS, TIED_HAZARDS = range(8)
Compiled = tuple[int, tuple[Any, ...]]  # one of those, and its constants


def require(holds: np.ndarray, name: str, requirement: str, remedy: str) -> None:
    if not holds.all():
        raise ValueError(f"{name} is not {requirement} {which_rows(~holds)}. {remedy}.")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class LeafModel(ABC):
    """Subclasses are frozen dataclasses, and JAX pytrees, of their hyperparameters.

    In every method `sums[statistic, ...]` holds weighted sums over a leaf's rows: first the row
    count, then the columns of `row_statistics`. The trailing axes run over leaves or trees, and an
    empty leaf (all zeros) may give any value: it is masked out.

    The abstract methods are all that a leaf model must have. The rest follow from them, and a
    model replaces those for which it knows better.
    """

    kind: ClassVar[str]
    tasks: ClassVar[tuple[str, ...]]  # "regression", "classification" or both
    loss_name: ClassVar[str] = "deviance"
    note: ClassVar[str | None] = None  # a caveat that is printed with the results
    traced: ClassVar[bool] = True  # False keeps every field in NumPy, and compiles for each fit
    curve_degree: ClassVar[int] = (
        1  # of the polynomials in which two leaves' regressions may differ
    )
    takes_rows_once: ClassVar[bool] = False  # if its sums cannot say that a row is there twice

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        if cls.traced:
            register_with_class(cls)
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
    def baseline_name(self) -> str | None:
        """The column of another model's predictions, if the leaves correct those."""
        return None

    @property
    def is_portable(self) -> bool:
        """Whether a program compiled for it serves another process."""
        return self.traced and type(self).__module__.startswith("bcart_jax.")

    @property
    def is_constant(self) -> bool:
        """Whether all rows of a leaf get one prediction, so that `predict` needs no features."""
        return type(self).features is LeafModel.features

    @property
    def has_one_value(self) -> bool:
        """Whether `predict` without features gives a leaf's value: a mean, shares or a rate."""
        return self.is_constant

    @property
    def value_name(self) -> str:
        """What that value is, in a regression."""
        return "mean"

    @property
    def value_range(self) -> tuple[float, float]:
        """No bound on the value, and no draw of it, lies outside this."""
        return (0.0 if self.variance_power else -math.inf), math.inf

    @property
    def variance_power(self) -> float | None:
        """The power of the mean with which the noise's variance grows, if that is the model.

        Predictions are then judged by that power's deviance, and otherwise by `log_density`.
        """
        return 0.0 if self.loss_name == "rss" else None

    @property
    def is_censored(self) -> bool:
        """Whether some outcomes are only bounds, so that they leave no residuals."""
        return False

    @property
    def has_quantiles(self) -> bool:
        """Whether it has predictive intervals."""
        return type(self).outcome_quantile is not LeafModel.outcome_quantile

    def modelled(self, y: np.ndarray) -> np.ndarray:
        """The target on the scale on which it is fitted."""
        return y

    def unmodelled(self, values: np.ndarray) -> np.ndarray:
        """Back on the target's own scale."""
        return values

    def steadying(self) -> tuple[Transform, Transform]:
        """To the scale on which the noise has about one size, and back."""
        if not self.variance_power:
            return self.modelled, self.unmodelled
        if self.variance_power == 2:
            return np.log, np.exp
        power = 1 - self.variance_power / 2
        return (lambda y: y**power), (lambda roots: roots.clip(0) ** (1 / power))

    def check_outcomes(self, y: np.ndarray, name: str) -> None:
        """Refuse outcomes that the model holds impossible. `name` starts the message."""
        if self.variance_power:
            require(y >= 0, name, "0 or more", "Correct such rows")

    @abstractmethod
    def row_statistics(self, data: TrainingData) -> np.ndarray:
        """`float64[rows, statistics]`, without the weights and without the count."""

    @abstractmethod
    def terms(self, sums: Array) -> tuple[Array, ...]:
        """In JAX: each leaf's part in the totals that `log_likelihood` needs."""

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        """In JAX: the log likelihood from `terms` added over a tree's leaves."""
        return totals[0]

    @property
    def shared_precision(self) -> tuple[float, float] | None:
        """If all leaves share one: the shape and rate of its posterior, were nothing explained.

        The second of the `terms` is then the sum of squares that a leaf explains.
        """
        return None

    @property
    def compiled_likelihood(self) -> Compiled | None:
        """Its kind and constants in cpp/sampler/sweep/likelihood.h, if it is among those."""
        return None

    @property
    def compiled_value(self) -> tuple[Any, ...]:
        """For a leaf that takes directions: a ratio of its sums that rises with its value.

        The place of the amount and what is added to it, the same for the base, a factor, and the
        floor of a rate or else 0.
        """
        raise NotImplementedError

    @property
    def is_growable(self) -> bool:
        """Whether greedy growth, by squares or by classes, gives trees that suit it."""
        compiled = self.compiled_likelihood
        return compiled is not None and compiled[0] <= LEAF_VARIANCE and self.baseline_name is None

    def search_form(self, rows: np.ndarray) -> SearchForm | None:
        """How the short tree's search scores it in C++, from `[statistic, row]`, the weight first.

        With None, the search calls `terms`.
        """
        return None

    def plugged_in(self) -> Self | None:
        """The same model with each leaf at its best-fitting values, if it has such a form."""
        return None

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

    def complete_parameters(self, sums: np.ndarray) -> np.ndarray:
        """For `row_loss`: `parameters`, then the means of any further ones that a draw has."""
        means = self.parameters(sums)
        if self.variance_power is not None:
            return means
        rng = np.random.default_rng(0)
        if len(self.draw_parameters(sums, rng)) == len(means):
            return means
        total = sum(self.draw_parameters(sums, rng)[len(means) :] for _ in range(_DRAWS_FOR_A_MEAN))
        return np.concatenate([means, np.divide(total, _DRAWS_FOR_A_MEAN)])

    def class_counts(self, sums: Any) -> Any:
        """`[class, ...]`, if the sums hold each class's rows. Otherwise None."""
        return None

    def features(self, schema: Schema, X: Any) -> np.ndarray | None:
        """`[feature, rows]`: whatever a prediction needs of a row, besides its leaf."""
        return None

    def row_exposures(self, features: np.ndarray | None) -> np.ndarray | float:
        """What multiplies each row's prediction."""
        return 1.0

    def baseline_outputs(self, features: Any) -> np.ndarray:
        """`[output, rows]`: what that other model predicts."""
        raise NotImplementedError

    @abstractmethod
    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """`[output, ..., rows]`, the mean or class probabilities, from `[parameter, ..., rows]`."""

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        """`[..., rows]`: a quantile of a new outcome, given drawn parameters."""
        raise ValueError(f"{self.kind} leaves have no predictive interval: ask for a credible one.")

    def draw_outcomes(
        self, parameters: np.ndarray, features: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        """`[..., rows]`: a new outcome, given drawn parameters."""
        return self.outcome_quantile(parameters, features, rng.random(parameters.shape[1:]))

    @abstractmethod
    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        """`[..., rows]`: the log density of each outcome, given drawn parameters."""

    def row_loss(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        """`[..., rows]`: each row's part in the deviance or RSS, under `complete_parameters`."""
        if self.variance_power is None:
            return -2 * self.log_density(parameters, features, y)
        y, mean = self.modelled(y), self.modelled(self.predict(parameters, features)[0])
        return measures.deviance(y, mean, self.variance_power, self.row_exposures(features))

    @property
    def measure_name(self) -> str:
        """By which a regression is judged on new rows."""
        return {None: "log-loss", 0.0: "RMSE"}.get(self.variance_power, "deviance")

    def measure_predictions(
        self, y: np.ndarray, predicted: np.ndarray, features: np.ndarray | None, weights: np.ndarray
    ) -> np.ndarray | None:
        """A term for each row, whose mean is that measure. None if it takes `log_density`."""
        if self.variance_power is None:
            return None
        if not self.variance_power:
            return measures.rmse(self.modelled(predicted) - self.modelled(y), weights)
        predicted = np.where(y > 0, measures.above_zero(predicted, y, weights), predicted)
        return measures.deviance(y, predicted, self.variance_power, self.row_exposures(features))

    def score_predictions(
        self, y: np.ndarray, predicted: np.ndarray, features: np.ndarray | None, weights: np.ndarray
    ) -> float:
        """A regressor's `score`, where higher is better: R², or D² under a variance power."""
        from sklearn.metrics import r2_score  # Slow to import, and rarely needed.

        if not self.variance_power:
            return float(r2_score(y, predicted, sample_weight=weights))
        self.check_outcomes(y, "The target")
        flat = np.full(len(y), np.average(y, weights=weights))
        own, null = (
            weights @ self.measure_predictions(y, each, features, weights)  # type: ignore[operator]
            for each in (predicted, flat)
        )
        return float(1 - own / null) if null else 0.0

    def observed_value(
        self, y: np.ndarray, features: np.ndarray | None, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The value that some rows show by themselves, on the `modelled` scale.

        Then each row's influence: the change in that value for a unit of its weight.
        """
        exposures = self.row_exposures(features) if self.has_one_value else 1.0
        return measures.ratio(self.modelled(y), weights, exposures)

    def row_departures(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """For the rows of one leaf: residuals whose mean is 0 if its `parameters` hold.

        Then their variances, if the model knows those without seeing the outcomes, or else 0.
        """
        predicted = self.predict(parameters[:, None], features)[0]
        return self.modelled(y) - self.modelled(predicted), 0.0

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """By name: what a node shows besides its rows and its value, such as its events."""
        return {}

    def formula(self, parameters: np.ndarray) -> Formula | None:
        """One leaf's prediction, where it has `features` and a formula that can be exported."""
        return None

    def describe(self, parameters: np.ndarray) -> str | None:
        """One leaf in words, for a model whose prediction is not a constant."""
        formula = self.formula(parameters)
        return None if formula is None else str(formula)
