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
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import flag

_PRIOR_ROWS = 5  # that the spread of the logarithms is worth, in a leaf's own


class LogNormalLeaf(NormalLeaf):
    """A leaf's value is its geometric mean. The settings and the loss are of the logarithms."""

    kind = "lognormal"
    note = "The target is on a log scale: a prediction is a geometric mean, and the RSS is of logs."

    squares_at = 2

    mean_log: float  # of the training rows
    keeps_totals: bool = static()  # whether the last sum is of the target, over exp(`mean_log`)

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        _check_positive(data.y, f"The target {data.target_name!r}")
        logs = dataclasses.replace(data, y=np.log(data.y))
        settings = dict(settings)
        keeps_totals = flag(settings.pop("totals", True), 'The leaf\'s "totals"')
        fields = vars(NormalLeaf.from_data(settings, logs))
        mean_log = mean_and_spread(logs.y, logs.weights)[0]
        return cls(**fields, mean_log=mean_log, keeps_totals=keeps_totals)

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

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        logs = super().row_statistics(data)
        if not self.keeps_totals:
            return logs
        return np.column_stack([logs, np.exp((np.log(data.y) - self.mean_log).clip(max=300))])

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        return sums.__array_namespace__().exp(super().parameters(sums))

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The geometric mean, the spread of a new outcome's logarithm, and the model's own."""
        mean, deviation = super().draw_parameters(sums, rng)
        spread = self._draw_spread(sums, deviation, rng) if self.keeps_totals else deviation
        with np.errstate(over="ignore"):  # in the slots that hold no leaf
            return np.stack([np.exp(mean), spread, deviation])

    def _draw_spread(
        self, sums: np.ndarray, deviation: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """That which gives new outcomes the leaf's arithmetic mean, so that they add up.

        The deviation of the logarithms would do so only if the rows were truly lognormal.
        """
        rows = sums[0].clip(1e-100)
        mean_log = self.mean - self.mean_log + self.scale * sums[1] / rows
        own = 2 * (np.log((sums[-1] / rows).clip(1e-300)) - mean_log).clip(0)
        variance = (rows * own + _PRIOR_ROWS * deviation**2) / (rows + _PRIOR_ROWS)
        # The arithmetic mean is less certain than the geometric one, by about this share.
        doubt = np.log1p(
            (np.expm1(variance.clip(max=50)) - variance).clip(0) / (rows + _PRIOR_ROWS)
        )
        return np.sqrt((variance + 2 * np.sqrt(doubt) * rng.standard_normal(rows.shape)).clip(0))

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return parameters[0] * np.exp(parameters[1] * ndtri(probability))

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        return normal_log_density(np.log(y), np.log(parameters[0]), parameters[-1]) - np.log(y)


def _check_positive(y: np.ndarray, name: str) -> None:
    remedy = "A log scale needs that. Drop such rows, or leave the scale as it is"
    require(y > 0, name, "above 0", remedy)
