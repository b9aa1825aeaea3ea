"""Counts with a gamma prior on each leaf's rate, and an optional exposure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import jax
import numpy as np
import scipy
from jax import Array, lax
from jax.scipy import special
from scipy.special import gammaln, xlogy

from bcart_jax._data import Schema, TrainingData, n_rows
from bcart_jax._model.leaves.base import LeafModel, require, static
from bcart_jax._model.leaves.columns import find_column
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.settings import number, with_defaults

_DEFAULTS = {"exposure": None, "shape": None, "rate": None}
_DEFAULT_SHAPES = 1.0, 10.0  # the least and the most


@jax.tree_util.register_static
@dataclass(frozen=True)
class Exposure:
    """The column that multiplies a rate into a mean count. With none, every row has 1."""

    positions: tuple[int, ...]
    name: str | None

    @classmethod
    def choose(cls, key: Any, schema: Schema) -> Self:
        if key is None:
            return cls((), None)
        position = find_column(schema, key, '"exposure"')
        return cls((position,), schema.names[position])

    def read(self, schema: Schema, X: Any) -> np.ndarray:
        if self.name is None:
            return np.ones(n_rows(X))
        values = schema.numeric(X, self.positions)[:, 0]
        usable = np.isfinite(values) & (values >= 0)
        require(usable, f"The exposure {self.name!r}", "a number of 0 or more", "Fill it in")
        return values

    def of_counts(self, data: TrainingData) -> tuple[np.ndarray, float]:
        """Check the training rows. Returns their exposures, and the overall rate."""
        is_count = (data.y >= 0) & (data.y % 1 == 0)
        remedy = 'Give whole counts and, to model rates, name an "exposure" column in the leaf'
        require(is_count, f"The target {data.target_name!r}", "a count", remedy)
        values = self.read(data.schema, data.X)
        require(values > 0, f"The exposure {self.name!r}", "positive", "Drop such rows")
        # With no count at all, half of one keeps the prior proper.
        return values, float((data.weights @ data.y or 0.5) / (data.weights @ values))


class PoissonLeaf(LeafModel):
    """Exposures are multiplied by `unit`, the overall rate, and `rate` is in those units."""

    kind = "poisson"
    tasks = ("regression",)

    shape: float
    rate: float
    unit: float
    log_constant: float  # the part of the log likelihood that is the same for every tree
    saturated: float  # the sum of y log(y / exposure)
    exposure: Exposure = static()

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The poisson leaf")
        exposure = Exposure.choose(settings["exposure"], data.schema)
        values, unit = exposure.of_counts(data)
        y, expected = data.y, values * unit
        given = settings["shape"]
        shape = _default_shape(y, expected, data.weights) if given is None else given
        rate = shape = number(shape, "The leaf's shape", above=0)
        if settings["rate"] is not None:
            rate = number(settings["rate"], "The leaf's rate", above=0) * unit
        log_constant = float(data.weights @ (xlogy(y, expected) - gammaln(y + 1)))
        saturated = float(data.weights @ xlogy(y, y / expected))
        return cls(shape, rate, unit, log_constant, saturated, exposure)

    @property
    def step_cost(self) -> float:
        return 2.0

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return self.exposure.positions

    @property
    def is_constant(self) -> bool:
        return self.exposure.name is None

    @property
    def has_one_value(self) -> bool:
        return True

    @property
    def value_name(self) -> str:
        return "rate"

    @property
    def variance_power(self) -> float:
        return 1.0

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        return np.column_stack([data.y, self.exposure.read(data.schema, data.X) * self.unit])

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (integrate_rate(self.shape, self.rate, sums[1], sums[2]),)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        return totals[0] + self.log_constant

    def loss(self, sums: Array) -> Array:
        return -2 * special.xlogy(sums[1], sums[1] / sums[2])

    def total_loss(self, total: Array) -> Array:
        return (total + 2 * self.saturated).clip(0)

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        """The rate for an exposure of 1."""
        return self.unit * (self.shape + sums[1:2]) / (self.rate + sums[2:])

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.unit * rng.gamma(self.shape + sums[1:2]) / (self.rate + sums[2:])

    def features(self, schema: Schema, X: Any) -> np.ndarray | None:
        return None if self.is_constant else self.exposure.read(schema, X)[None]

    def row_exposures(self, features: np.ndarray | None) -> np.ndarray | float:
        return 1.0 if features is None else features[0]

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters * self.row_exposures(features)

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return scipy.stats.poisson.ppf(probability, self.predict(parameters, features)[0])

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        return scipy.stats.poisson.logpmf(y, self.predict(parameters, features)[0])

    def formula(self, parameters: np.ndarray) -> Formula | None:
        if self.is_constant:
            return None
        return Formula("identity", float(parameters[0]), {}, {}, self.exposure.name)

    def describe(self, parameters: np.ndarray) -> str | None:
        formula = self.formula(parameters)
        return formula and str(formula.rounded({}))

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        exposure = {} if self.is_constant else {"exposure": sums[2] / self.unit}
        return exposure | {"total": sums[1]}


def _default_shape(y: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> float:
    """A prior with twice the variance that the rates have, by a high estimate from the rows."""
    excess = weights @ (((y - expected) ** 2 - y) / expected)
    variance = (max(excess, 0) + 2 * np.sqrt(2 * weights.sum())) / (weights @ expected)
    return round(float(np.clip(1 / (2 * variance), *_DEFAULT_SHAPES)), 1)


def integrate_rate(shape: Any, rate: Any, count: Any, exposure: Any) -> Any:
    """In NumPy or JAX: log E[r^count exp(-r exposure)], for r ~ Gamma(shape, rate)."""
    log, log_gamma = (lax.log, lax.lgamma) if isinstance(count, Array) else (np.log, gammaln)
    prior = shape * log(rate) - log_gamma(shape)
    return prior + log_gamma(shape + count) - (shape + count) * log(rate + exposure)
