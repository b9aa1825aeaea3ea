"""A conjugate linear regression in each leaf (Chipman, George and McCulloch 2002)."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._data import Schema, TrainingData
from bcart_jax._model.fixed_point import rounded_for_products
from bcart_jax._model.leaves.columns import Regressors, linear_predictor
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.leaves.normal import ConjugateNormal, conjugate_fields
from bcart_jax._model.logarithm import vector_log
from bcart_jax._model.settings import with_defaults

MAX_REGRESSORS = 30
_DEFAULTS = {
    "columns": None,
    "mean": None,
    "shrinkage": 0.1,
    "shape": 1.5,
    "rate": None,
    "variance": "shared",
}
_RATE_PER_VARIANCE = 0.1
# A ridge per row that lets least squares through a leaf whose regressors are collinear.
_LEAST_RIDGE = 1e-10


class LinearLeaf(ConjugateNormal):
    """The sums are the upper triangle, row by row, of the products of (1, regressors, z)."""

    kind = "linear"

    regressors: Regressors

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The linear leaf")
        regressors = Regressors.choose(settings["columns"], data, MAX_REGRESSORS)
        leaf = cls(**conjugate_fields(settings, data, _RATE_PER_VARIANCE), regressors=regressors)
        squares = data.weights * leaf._variables(data)[-1] ** 2
        return dataclasses.replace(leaf, sum_of_squares=float(np.sort(squares).sum()))

    @property
    def step_cost(self) -> float:
        return 4 + (len(self.regressors) + 2) ** 2 / 4

    def _variables(self, data: TrainingData) -> np.ndarray:
        z = (data.y - self.mean) / self.scale
        values = np.vstack([np.ones_like(z), self.features(data.schema, data.X), z])
        return rounded_for_products(values, data.weights)

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        variables = self._variables(data)
        first, second = np.triu_indices(len(variables))
        return (variables[first[1:]] * variables[second[1:]]).T

    def _eliminate(self, sums: Array, ridge: Any) -> tuple[Array, Array]:
        """log det(I + X'X / ridge), and the sum of squares explained, by an unrolled Cholesky."""
        size, start = len(self.regressors) + 2, 0
        factor: list[Array] = []
        log_determinant = explained = jnp.zeros_like(sums[0])
        for index in range(size - 1):
            row = sums[start : start + size - index]
            start += size - index
            for above in factor:
                row -= above[index - size] * above[index - size :]
            pivot = jnp.maximum(row[0], 0) + ridge
            factor.append(row[1:] / jnp.sqrt(pivot))
            log_determinant += vector_log(pivot / ridge)
            explained += factor[-1][-1] ** 2
        return log_determinant, explained

    def terms(self, sums: Array) -> tuple[Array, ...]:
        log_determinant, explained = self._eliminate(sums, self.shrinkage)
        return self._terms(sums, -log_determinant / 2, explained)

    def loss(self, sums: Array) -> Array:
        return -self._eliminate(sums, _LEAST_RIDGE * sums[0])[1]

    def _posterior(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For the leaves that hold rows: the precision matrix, X'z and the coefficients' mean."""
        size = len(self.regressors) + 2
        place = np.zeros((size, size), int)
        place[np.triu_indices(size)] = np.arange(len(sums))
        products = sums[:, sums[0] > 0].T[:, np.maximum(place, place.T)]
        precision = products[:, :-1, :-1] + self.shrinkage * np.eye(size - 1)
        moments = products[:, :-1, -1:]
        return precision, moments[..., 0], np.linalg.solve(precision, moments)[..., 0]

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        """The intercept and the slopes, of y on the standardised regressors."""
        coefficients = np.zeros((len(self.regressors) + 1, *sums.shape[1:]))
        coefficients[:, sums[0] > 0] = self.scale * self._posterior(sums)[2].T
        coefficients[0] += self.mean
        return coefficients

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The coefficients, then the standard deviation."""
        held = sums[0] > 0
        precision, moments, mean = self._posterior(sums)
        explained = np.zeros(held.shape)
        explained[held] = (moments * mean).sum(axis=-1)
        deviation = self._draw_deviation(sums, explained, rng)
        coefficients = self.parameters(sums)
        coefficients[:, held] += deviation[held] * normal_errors(precision, rng).T
        return np.concatenate([coefficients, deviation[None]])

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        return self.regressors.read(schema, X)

    def predict(self, parameters: np.ndarray, features: Any) -> np.ndarray:
        return linear_predictor(parameters[: len(self.regressors) + 1], features)[None]

    def formula(self, parameters: np.ndarray) -> Formula:
        return self.regressors.formula(parameters)

    def describe(self, parameters: np.ndarray) -> str:
        return str(self.formula(parameters).rounded(self.regressors.scale_by_name))


def normal_errors(precision: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A normal vector of mean 0 for each of a stack of precision matrices."""
    noise = rng.standard_normal((*precision.shape[:-1], 1))
    return np.linalg.solve(np.linalg.cholesky(precision).mT, noise)[..., 0]
