"""Amounts that are often exactly 0, such as a policy's losses or a customer's spending."""

from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves import gamma_law
from bcart_jax._model.leaves.base import POWER, Compiled, require
from bcart_jax._model.leaves.families import Score
from bcart_jax._model.leaves.measures import deviance
from bcart_jax._model.leaves.rates import DEFAULTS, EXPECTED, ROWS, TOTAL, RateLeaf
from bcart_jax._model.logarithm import vector_log
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import number, with_defaults

_LEAST_RELATIVE = 1e-4  # variance of the amounts that are not 0


class TweedieLeaf(RateLeaf):
    """The prior is conjugate: `shape` more of the outcome, where as much was expected.

    The last sum counts the rows above 0. A new outcome is 0 as often as its leaf's were, and is
    otherwise gamma, with whatever variance is left.
    """

    kind = "tweedie"

    power: float = static()

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, DEFAULTS | {"power": 1.5}, "The tweedie leaf")
        power = number(settings["power"], "The leaf's power", above=1, below=2)
        name = f"The target {data.target_name!r}"
        require(data.y >= 0, name, "0 or more", "Correct such rows, or use normal leaves")
        fields, expected = cls.fields_for(settings, data, power)
        null = float(data.weights @ deviance(data.y, expected, power, expected / fields["unit"]))
        return cls(**fields, log_constant=0.0, saturated=null / 2, power=power)

    @property
    def variance_power(self) -> float:
        return self.power

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        return np.column_stack([super().row_statistics(data), data.y > 0])

    def terms(self, sums: Array) -> tuple[Array, ...]:
        posterior = self._log_integral(self.shape + sums[TOTAL], self.rate + sums[EXPECTED])
        return (posterior - self._log_integral(self.shape, self.rate),)

    def _log_integral(self, total: Any, expected: Any) -> Array:
        """Of the quasi-likelihood over the canonical parameter, by Laplace's method."""
        power, log_ratio = self.power, vector_log(total / expected)
        peak = expected * jnp.exp((2 - power) * log_ratio) / ((1 - power) * (2 - power))
        return peak - (vector_log(expected) + power * log_ratio) / 2

    @property
    def compiled_likelihood(self) -> Compiled:
        return POWER, (0, EXPECTED, TOTAL, self.rate, self.shape, self.power)

    def _score(self, total: np.ndarray, expected: np.ndarray) -> Score:
        return Score("power", [expected, total], [self.rate, self.shape, self.power])

    def _half_deviance(self, total: Array, expected: Array) -> Array:
        power, ratio = self.power, total / expected
        gap = ratio ** (2 - power) - (2 - power) * ratio + 1 - power
        return expected * gap / ((1 - power) * (2 - power))

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The third is how often something happens, for a row whose expected outcome is 1."""
        rows, typical = sums[ROWS].clip(1e-100), sums[EXPECTED].clip(1e-100)
        share = (sums[-1] / rows).clip(0.5 / (rows + 1), 1 - 1e-12)
        frequency = -np.log1p(-share) / (typical / rows) ** (2 - self._exposure_power)
        return np.concatenate([super().draw_parameters(sums, rng), frequency[None]])

    def _mixture(self, parameters: np.ndarray, features: np.ndarray | None) -> list[np.ndarray]:
        """The chance of an amount above 0, and then its moments as `_moments` gives them."""
        mean, relative = self._moments(parameters, features)
        frequency = parameters[2] * self._expected(features) ** (2 - self._exposure_power)
        chance = -np.expm1(-frequency).clip(max=-1e-100)
        return [chance, mean / chance, (chance * (relative + 1) - 1).clip(_LEAST_RELATIVE)]

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        *mixture, above = np.broadcast_arrays(*self._mixture(parameters, features), 1 - probability)
        found, some = np.zeros(above.shape), above < mixture[0]
        chance, mean, relative = (each[some] for each in mixture)
        found[some] = gamma_law.quantile(1 - above[some] / chance, mean, relative)
        return found

    def draw_outcomes(
        self, parameters: np.ndarray, features: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        chance, mean, relative = self._mixture(parameters, features)
        found, some = np.zeros(mean.shape), rng.random(mean.shape) < chance
        found[some] = rng.gamma(1 / relative[some], mean[some] * relative[some])
        return found

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        chance, mean, relative = self._mixture(parameters, features)
        amount = np.log(chance) + gamma_law.log_density(np.where(y > 0, y, mean), mean, relative)
        return np.where(y > 0, amount, np.log1p(-chance.clip(max=1 - 1e-12)))

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        return super().node_facts(sums) | {"nonzero rows": sums[-1]}
