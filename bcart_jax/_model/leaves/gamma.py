"""Positive amounts whose noise grows in proportion to their mean, such as the costs of claims."""

from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves import gamma_law
from bcart_jax._model.leaves.base import RATE, Compiled, require
from bcart_jax._model.leaves.families import Score
from bcart_jax._model.leaves.measures import deviance
from bcart_jax._model.leaves.rates import DEFAULTS, EXPECTED, TOTAL, RateLeaf, integrate_rate
from bcart_jax._model.settings import with_defaults


class GammaLeaf(RateLeaf):
    """One over a leaf's rate has a gamma prior, under which the rate's mean is the overall one."""

    kind = "gamma"

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, DEFAULTS, "The gamma leaf")
        _require_positive(data.y, f"The target {data.target_name!r}")
        fields, expected = cls.fields_for(settings, data, 2.0)
        null = float(data.weights @ deviance(data.y, expected, 2.0, expected / fields["unit"]))
        return cls(**fields, log_constant=0.0, saturated=null / 2)

    @property
    def variance_power(self) -> float:
        return 2.0

    def check_outcomes(self, y: np.ndarray, name: str) -> None:
        _require_positive(y, name)

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (integrate_rate(self.shape + 1, self.rate, sums[EXPECTED], sums[TOTAL]),)

    @property
    def compiled_likelihood(self) -> Compiled:
        return RATE, (0, TOTAL, EXPECTED, self.rate, self.shape + 1)

    def _score(self, total: np.ndarray, expected: np.ndarray) -> Score:
        return Score("rate", [total, expected], [self.shape + 1, self.rate])

    def _half_deviance(self, total: Array, expected: Array) -> Array:
        return total - expected - expected * jnp.log(jnp.maximum(total / expected, 1e-300))

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return gamma_law.quantile(probability, *self._moments(parameters, features))

    def draw_outcomes(
        self, parameters: np.ndarray, features: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        mean, relative = self._moments(parameters, features)
        return rng.gamma(1 / relative, mean * relative)

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        return gamma_law.log_density(y, *self._moments(parameters, features))


def _require_positive(y: np.ndarray, name: str) -> None:
    require(y > 0, name, "above 0", "Drop such rows or, if they are 0, use tweedie leaves")
