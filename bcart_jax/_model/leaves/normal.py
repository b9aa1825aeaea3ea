"""A normal mean in each leaf, with one variance for the tree or one for each leaf."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import ndtri

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves.base import LEAF_VARIANCE, SHARED_VARIANCE, LeafModel
from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.outliers import warn_of_outliers
from bcart_jax._model.logarithm import vector_log, vector_log_gamma
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import flag, number, one_of, with_defaults

_DEFAULTS = {
    "mean": None,
    "shrinkage": 1 / 3,
    "shape": 1.5,
    "rate": None,
    "variance": "shared",
    "plug_in": False,
}
_RATE_PER_VARIANCE = 0.3


class ConjugateNormal(LeafModel):
    """Normal coefficients and a gamma precision, integrated out.

    Works on z = (y - mean) / scale, so the prior mean is 0 and `rate` is in z's units.
    """

    tasks = ("regression",)
    loss_name = "rss"
    squares_at: ClassVar[int] = -1  # among the sums, if each leaf has its own variance

    mean: float
    scale: float
    shrinkage: float
    shape: float
    rate: float
    n_rows: float
    sum_of_squares: float
    shared_variance: bool = static()

    @property
    def unit(self) -> Any:
        """By which the density of z is divided, to give that of y."""
        return self.scale

    def _terms(self, sums: Array, occam: Array, explained: Array) -> tuple[Array, ...]:
        """From the shrinkage factors and the sum of squares explained."""
        if self.shared_variance:
            return occam, explained
        return (occam + self._integrate_variance(sums[0], sums[self.squares_at] - explained),)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        if not self.shared_variance:
            return totals[0]
        return totals[0] + self._integrate_variance(self.n_rows, self.sum_of_squares - totals[1])

    @property
    def shared_precision(self) -> tuple[float, float] | None:
        if not self.shared_variance:
            return None
        return self.shape + self.n_rows / 2, self.rate + self.sum_of_squares / 2

    def row_squares(self, rows: np.ndarray) -> np.ndarray:
        """Each row's part in `sum_of_squares`, from its sums `[statistic, row]`."""
        return rows[-1]

    def _integrate_variance(self, n_rows: Any, residual: Array) -> Array:
        shape = self.shape + n_rows / 2
        return (
            self.shape * jnp.log(self.rate)
            - n_rows * (math.log(2 * math.pi) / 2 + jnp.log(self.unit))
            + (vector_log_gamma(shape) - vector_log_gamma(self.shape))
            - shape * vector_log(self.rate + jnp.maximum(residual, 0) / 2)
        )

    def total_loss(self, total: Array) -> Array:
        return (self.sum_of_squares + total).clip(0) * self.scale**2

    def _draw_deviation(
        self, sums: np.ndarray, explained: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """`[tree, leaf]`: the errors' standard deviation, in y's units."""
        if self.shared_variance:
            n_rows, residual = self.n_rows, self.sum_of_squares - explained.sum(-1, keepdims=True)
        else:
            n_rows, residual = sums[0], sums[self.squares_at] - explained
        gammas = rng.gamma(self.shape + n_rows / 2, size=residual.shape)
        variance = (self.rate + residual.clip(0) / 2) / np.maximum(gammas, 1e-300)
        return np.broadcast_to(self.scale * np.sqrt(variance), explained.shape)

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return self.predict(parameters, features)[0] + parameters[-1] * ndtri(probability)

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        return normal_log_density(y, self.predict(parameters, features)[0], parameters[-1])


class NormalLeaf(ConjugateNormal):
    kind = "normal"

    plug_in: bool = static()  # and then `shrinkage` is 0

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The normal leaf")
        fields = conjugate_fields(settings, data, _RATE_PER_VARIANCE)
        plug_in = flag(settings["plug_in"], "plug_in")
        if plug_in:
            fields["shrinkage"] = 0.0
        return cls(**fields, plug_in=plug_in)

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        z = (self.modelled(data.y)[:, None] - self.mean) / self.scale
        return z if self.shared_variance else np.hstack([z, z * z])

    def terms(self, sums: Array) -> tuple[Array, ...]:
        precision = sums[0] + self.shrinkage
        occam = (
            jnp.zeros_like(precision)
            if self.plug_in
            else vector_log(self.shrinkage / precision) / 2
        )
        return self._terms(sums, occam, sums[1] ** 2 / precision)

    @property
    def compiled_likelihood(self) -> tuple[int, tuple[Any, ...]] | None:
        prior = self.shrinkage, self.shape, self.rate, self.unit
        kind = SHARED_VARIANCE if self.shared_variance else LEAF_VARIANCE
        return kind, (self.plug_in, *prior, self.n_rows, self.sum_of_squares)

    @property
    def compiled_value(self) -> tuple[Any, ...]:
        return 1, 0, 0, self.shrinkage, 1, 0

    def plugged_in(self) -> Self:
        return dataclasses.replace(self, plug_in=True, shrinkage=0.0)

    def row_squares(self, rows: np.ndarray) -> np.ndarray:
        return rows[1] ** 2 / rows[0]

    def search_form(self, rows: np.ndarray) -> SearchForm:
        value = Ratio(rows[0], [rows[1]], self.shrinkage)
        if self.shared_variance:
            return SearchForm(Score("mean", list(rows[:2]), [self.shrinkage]), value)
        score = Score("mean and spread", list(rows[:3]), [self.shrinkage, self.shape, self.rate])
        return SearchForm(score, value, other_contrasts=[Ratio(rows[0], [rows[2]])])

    def loss(self, sums: Array) -> Array:
        return -(sums[1] ** 2) / sums[0]

    def _precision(self, sums: np.ndarray) -> np.ndarray:
        return (sums[0] + self.shrinkage).clip(np.finfo(float).tiny)

    def _mean(self, sums: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * (sums[1] / self._precision(sums))

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        return self._mean(sums)[None]

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The mean and the standard deviation."""
        precision = self._precision(sums)
        deviation = self._draw_deviation(sums, sums[1] ** 2 / precision, rng)
        mean = self._mean(sums)
        if not self.plug_in:
            mean = mean + deviation / np.sqrt(precision) * rng.standard_normal(precision.shape)
        return np.stack([mean, deviation])

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters[:1]


def variance_prior(
    settings: Mapping[str, Any], data: TrainingData, rate_per_variance: float
) -> dict[str, Any]:
    """`mean` and `scale`, which standardise y, then the precision's `shape` and `rate`."""
    values, weights = _distinct_targets(data)
    mean, scale = mean_and_spread(values, weights)
    if settings["mean"] is not None:
        mean = number(settings["mean"], "The leaf's mean")
    if settings["rate"] is None:
        rate = rate_per_variance if len(values) > 1 else 1e-24
    else:
        rate = number(settings["rate"], "The leaf's rate", above=0) / scale**2
    warn_of_outliers(data.target_name, values, weights, scale, settings["rate"] is None)
    shape = number(settings["shape"], "The leaf's shape", above=0)
    return {"mean": mean, "scale": scale, "shape": shape, "rate": rate}


def conjugate_fields(
    settings: Mapping[str, Any], data: TrainingData, rate_per_variance: float
) -> dict[str, Any]:
    """The fields of `ConjugateNormal`."""
    prior = variance_prior(settings, data, rate_per_variance)
    values, weights = _distinct_targets(data)
    return prior | {
        "shrinkage": number(settings["shrinkage"], "The leaf's shrinkage", above=0),
        "n_rows": float(weights.sum()),
        "sum_of_squares": float(weights @ ((values - prior["mean"]) / prior["scale"]) ** 2),
        "shared_variance": one_of(settings["variance"], ("shared", "leaf"), "variance") == "shared",
    }


def _distinct_targets(data: TrainingData) -> tuple[np.ndarray, np.ndarray]:
    """Sums over these do not depend on the rows' order, or on repeats versus weights."""
    values, inverse = np.unique(data.y, return_inverse=True)
    return values, np.bincount(inverse, data.weights)


def normal_log_density(y: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    return -(((y - mean) / deviation) ** 2 + math.log(2 * math.pi)) / 2 - np.log(deviation)


def mean_and_spread(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and standard deviation, at any magnitude. A constant has its own size."""
    size = float(np.abs(values).max()) or 1.0
    if values.min() == values.max():
        return float(values[0]), size
    mean = np.average(values / size, weights=weights)
    return float(mean * size), size * math.sqrt(
        np.average((values / size - mean) ** 2, weights=weights)
    )
