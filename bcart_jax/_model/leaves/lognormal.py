"""Normal leaves for the logarithm of the target, which print and predict in its own units."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy.special import ndtri

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves.base import require
from bcart_jax._model.leaves.normal import NormalLeaf, mean_and_spread, normal_log_density


class LogNormalLeaf(NormalLeaf):
    """A leaf's value is its geometric mean. The settings and the loss are of the logarithms."""

    kind = "lognormal"
    note = "The target is on a log scale: a prediction is a geometric mean, and the RSS is of logs."

    mean_log: float  # of the training rows

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        _check_positive(data.y, f"The target {data.target_name!r}")
        logs = dataclasses.replace(data, y=np.log(data.y))
        fields = vars(NormalLeaf.from_data(settings, logs))
        return cls(**fields, mean_log=mean_and_spread(logs.y, logs.weights)[0])

    @property
    def unit(self) -> Any:
        """With the Jacobian, so that the evidence compares with that of the plain scale."""
        return self.scale * jnp.exp(self.mean_log)

    @property
    def value_name(self) -> str:
        return "geometric mean"

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, math.inf

    @property
    def measure_name(self) -> str:
        return "RMSE of logs"

    def check_outcomes(self, y: np.ndarray, name: str) -> None:
        _check_positive(y, name)

    def modelled(self, y: np.ndarray) -> np.ndarray:
        return np.log(y)

    def unmodelled(self, values: np.ndarray) -> np.ndarray:
        return np.exp(values)

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        return sums.__array_namespace__().exp(super().parameters(sums))

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The geometric mean, and the standard deviation of the logarithms."""
        mean, deviation = super().draw_parameters(sums, rng)
        with np.errstate(over="ignore"):  # in the slots that hold no leaf
            return np.stack([np.exp(mean), deviation])

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return parameters[0] * np.exp(parameters[-1] * ndtri(probability))

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        return normal_log_density(np.log(y), np.log(parameters[0]), parameters[-1]) - np.log(y)


def _check_positive(y: np.ndarray, name: str) -> None:
    remedy = "A log scale needs that. Drop such rows, or leave the scale as it is"
    require(y > 0, name, "above 0", remedy)
