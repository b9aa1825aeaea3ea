"""A logistic or Poisson regression in each leaf (Chipman, George and McCulloch 2003)."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from scipy.special import expit, gammaln, log_expit, logit, xlogy

from bcart_jax._data import Schema, TrainingData
from bcart_jax._model.leaves.columns import Exposure, Regressors, linear_predictor
from bcart_jax._model.leaves.formula import LARGEST_LINK, Formula
from bcart_jax._model.leaves.linear import MAX_REGRESSORS, normal_errors
from bcart_jax._model.leaves.poisson import require_counts
from bcart_jax._model.leaves.row_sets import RowSetLeaf
from bcart_jax._model.settings import number, one_of, with_defaults

_DEFAULTS = {"columns": None, "family": None, "exposure": None, "scale": None}
_SCALES = {"logistic": 2.0, "poisson": 1.0}
_MOST_ITERATIONS = 200
_TOLERANCE = 1e-10  # on twice the gain in log posterior that one more Newton step promises


class GLMLeaf(RowSetLeaf):
    """The coefficients are independent N(0, scale^2), once `intercept` is added to the first."""

    kind = "glm"
    tasks = ("regression", "classification")
    note = "The evidence of each glm leaf is a Laplace approximation."
    max_rows = 5000

    logistic: bool
    regressors: Regressors
    exposure: Exposure
    intercept: float
    scale: float
    training: np.ndarray  # the features of the training rows
    y: np.ndarray

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The glm leaf")
        family = _family(settings, data)
        logistic = family == "logistic"
        cls.check_rows(data, instead="categorical" if logistic else "poisson")
        exposure = Exposure.choose(settings["exposure"], data.schema)
        if not logistic:
            require_counts(data)
        intercept = logit(data.y.mean()) if logistic else math.log(exposure.with_rate(data)[1])
        regressors = Regressors.choose(
            settings["columns"], data, MAX_REGRESSORS, exposure.positions
        )
        scale = _SCALES[family] if settings["scale"] is None else settings["scale"]
        scale = number(scale, "The leaf's scale", above=0)
        training = _features(regressors, exposure, data.schema, data.X)
        return cls(logistic, regressors, exposure, float(intercept), scale, training, data.y * 1.0)

    @property
    def n_rows(self) -> int:
        return len(self.y)

    @property
    def step_cost(self) -> float:
        return 200 + min(self.n_rows, 2000) * (0.45 + len(self.training) ** 2 / 250)

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return self.exposure.positions

    @property
    def variance_power(self) -> float | None:
        return None if self.logistic else 1.0

    @cached_property
    def _design(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`[coefficient, rows]`; its products `[rows, coefficient^2]`; the prior mean link."""
        design = np.vstack([np.ones(self.n_rows), self.training[:-1]])
        products = (design[:, None] * design).reshape(-1, self.n_rows).T
        return design, products, self.intercept + np.log(self.training[-1])

    def _expand(self, members: np.ndarray, coefficients: np.ndarray) -> list[np.ndarray]:
        """The log posterior, less its constant, with its gradient and its negative Hessian."""
        design, products, offset = self._design
        link = np.minimum(coefficients @ design + offset, LARGEST_LINK)
        mean = cumulant = variance = np.exp(link) * members
        if self.logistic:
            odds = 1 + mean
            mean, cumulant = mean / odds, np.log(odds)
            variance = mean / odds
        y, pull, size = members * self.y, coefficients / self.scale**2, len(design)
        value = np.vecdot(y, link) - cumulant.sum(axis=1) - np.vecdot(pull, coefficients) / 2
        curvature = (variance @ products).reshape(-1, size, size) + np.eye(size) / self.scale**2
        return [value, (y - mean) @ design.T - pull, curvature]

    def _find_modes(self, members: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each set's mode, and the log posterior and curvature there, by damped Newton steps."""
        size = len(self.training)
        modes, steps = np.zeros((2, len(members), size))
        values, curvatures = np.full(len(members), -np.inf), np.empty((len(members), size, size))
        active = np.arange(len(members))
        for _ in range(_MOST_ITERATIONS):
            value, gradient, curvature = self._expand(
                members[active], modes[active] + steps[active]
            )
            gains = value >= values[active] - 1e-12 * np.abs(values[active])
            moved, overshot, gradient = active[gains], active[~gains], gradient[gains]
            modes[moved] += steps[moved]
            values[moved], curvatures[moved] = value[gains], curvature[gains]
            steps[moved] = np.linalg.solve(curvatures[moved], gradient[..., None])[..., 0]
            steps[overshot] /= 4
            active = np.append(moved[np.vecdot(gradient, steps[moved]) > _TOLERANCE], overshot)
            if not len(active):
                break
        return modes, values, curvatures

    def score(self, members: np.ndarray) -> np.ndarray:
        """The loss is the deviance at the posterior mode."""
        modes, values, curvatures = self._find_modes(members)
        log_evidence = values - np.linalg.slogdet(curvatures * self.scale**2)[1] / 2
        deviance = -2 * values - np.vecdot(modes, modes) / self.scale**2
        if not self.logistic:
            log_evidence -= members @ gammaln(self.y + 1)
            deviance += 2 * members @ (xlogy(self.y, self.y) - self.y)
        return np.column_stack([log_evidence, deviance])

    def _normal_fit(self, members: np.ndarray) -> np.ndarray:
        modes, _, curvatures = self._find_modes(members)
        modes[:, 0] += self.intercept
        return np.hstack([modes, curvatures.reshape(len(members), -1)])

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        """The intercept, and the slopes on the standardised regressors."""
        fits, index = self.remembered(self._normal_fit, np.moveaxis(sums[1:], 0, -1))
        return fits.T[: len(self.training), index]

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        fits, index = self.remembered(self._normal_fit, np.moveaxis(sums[1:], 0, -1))
        size, held = len(self.training), index >= 0
        coefficients = fits.T[:size, index]
        curvatures = fits[index[held], size:].reshape(-1, size, size)
        coefficients[:, held] += normal_errors(curvatures, rng).T
        return coefficients

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        return _features(self.regressors, self.exposure, schema, X)

    def row_exposures(self, features: Any) -> np.ndarray:
        return features[-1]

    def predict(self, parameters: np.ndarray, features: Any) -> np.ndarray:
        link = linear_predictor(parameters, features[:-1])
        if self.logistic:
            return expit(np.stack([-link, link]))
        return features[-1] * np.exp(np.minimum(link, LARGEST_LINK))[None]

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        if self.logistic:
            raise ValueError("A class has no predictive interval: ask for a credible one.")
        return scipy.stats.poisson.ppf(probability, self.predict(parameters, features)[0])

    def log_density(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        if self.logistic:
            return log_expit((2.0 * y - 1) * linear_predictor(parameters, features[:-1]))
        return scipy.stats.poisson.logpmf(y, self.predict(parameters, features)[0])

    def formula(self, parameters: np.ndarray) -> Formula:
        link = "logit" if self.logistic else "log"
        return self.regressors.formula(parameters, link, self.exposure.name)  # type: ignore[arg-type]

    def describe(self, parameters: np.ndarray) -> str:
        return str(self.formula(parameters).rounded(self.regressors.scale_by_name))


def _features(regressors: Regressors, exposure: Exposure, schema: Schema, X: Any) -> np.ndarray:
    return np.vstack([regressors.read(schema, X), exposure.read(schema, X)])


def _family(settings: Mapping[str, Any], data: TrainingData) -> str:
    """It follows from the task. One that is given must agree."""
    family = "poisson" if data.classes is None else "logistic"
    if one_of(settings["family"] or family, _SCALES, "family") != family:
        task = "classification" if data.classes is None else "regression"
        raise ValueError(f"A {settings['family']} glm leaf needs a {task}. Change the task.")
    if data.classes is not None and len(data.classes) != 2:
        raise ValueError(
            f"Logistic glm leaves need two classes, not {len(data.classes):,}. Use categorical "
            "leaves or, if the target is a count, fit a regression."
        )
    if data.classes is not None and settings["exposure"] is not None:
        raise ValueError("An exposure is for counts. Leave it out, or fit a regression.")
    return family
