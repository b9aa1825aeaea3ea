"""A Gaussian process in each leaf (after Gramacy and Lee 2008)."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import scipy
from scipy.special import gammaincinv, ndtri, softmax

from bcart_jax._data import Schema, TrainingData
from bcart_jax._formatting import in_full, rounded_within
from bcart_jax._model.leaves.columns import Regressors
from bcart_jax._model.leaves.gp_kernel import (
    LEVEL_VARIANCE,
    NUGGETS,
    at_nuggets,
    fit_lengths,
    kernel,
)
from bcart_jax._model.leaves.linear import MAX_REGRESSORS
from bcart_jax._model.leaves.normal import normal_log_density, variance_prior
from bcart_jax._model.leaves.row_sets import RowSetLeaf
from bcart_jax._model.settings import number, with_defaults

_DEFAULTS = {"columns": None, "length_scales": None, "mean": None, "shape": 1.0, "rate": None}
_RATE_PER_VARIANCE = 0.05
_SHORTER, _LONGER = 0.4, 4.0
_NEGLIGIBLE = 1e-12
_DEVIATES = 3


class _Grid(NamedTuple):
    """One leaf at each `[length scale, nugget]`."""

    log_evidence: np.ndarray
    squares: np.ndarray  # z' (K + nugget)^-1 z
    rss: np.ndarray


class GaussianProcessLeaf(RowSetLeaf):
    """z = (y - mean) / scale has covariance v (K + nugget), with 1/v ~ Gamma(shape, rate).

    Each leaf has its own v, and its own row of `lengths` and nugget, uniform on their grid. All
    are integrated out. A leaf's parameters are three uniform deviates, which pick a draw from its
    posterior or are 0 for its mean, and then its set of rows.
    """

    kind, curve_degree = "gp", 4
    tasks = ("regression",)
    loss_name = "rss"
    max_rows = 1000

    regressors: Regressors
    lengths: np.ndarray  # [length scale, regressor], in standard deviations
    training: np.ndarray  # [rows, regressor]
    z: np.ndarray
    mean: float
    scale: float
    shape: float
    rate: float

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, _DEFAULTS, "The gp leaf")
        cls.check_rows(data, instead="linear")
        regressors = Regressors.choose(settings["columns"], data, MAX_REGRESSORS)
        if not regressors:
            raise ValueError("gp leaves need a column of numbers that varies. Use normal leaves.")
        prior = variance_prior(settings, data, _RATE_PER_VARIANCE)
        x, z = regressors.read(data.schema, data.X).T, (data.y - prior["mean"]) / prior["scale"]
        if settings["length_scales"] is None:
            fitted = fit_lengths(x, z, prior["shape"], prior["rate"])
            # The cap lets a leaf use a column that seems idle in the table as a whole.
            shorter = np.minimum(fitted * _SHORTER, math.sqrt(len(regressors)))
            lengths = np.stack([shorter, fitted, fitted * _LONGER])
        else:
            lengths = _given_lengths(settings["length_scales"], regressors)
        return cls(regressors, lengths, x, z, **prior)

    @property
    def n_rows(self) -> int:
        return len(self.z)

    @property
    def step_cost(self) -> float:
        return len(self.lengths) * (300 + (self.n_rows / 11) ** 2)

    def _grid(self, rows: np.ndarray) -> _Grid:
        x, z = self.training[rows], self.z[rows]
        by_length = [at_nuggets(kernel(x, x, lengths), z) for lengths in self.lengths]
        log_determinant, squares, rss = np.stack(by_length, axis=1)
        shape = self.shape + len(z) / 2
        constant = self.shape * math.log(self.rate) + math.lgamma(shape) - math.lgamma(self.shape)
        constant -= len(z) * (math.log(2 * math.pi) / 2 + math.log(self.scale))
        log_evidence = constant - log_determinant / 2 - shape * np.log(self.rate + squares / 2)
        return _Grid(log_evidence, squares, rss * self.scale**2)

    def score(self, members: np.ndarray) -> np.ndarray:
        """The loss is the RSS at the most probable point of the grid."""
        scores = np.empty((len(members), 2))
        for index, rows in enumerate(members):
            log_evidence, _, rss = (values.ravel() for values in self._grid(rows))
            log_mean = np.logaddexp.reduce(log_evidence) - math.log(len(log_evidence))
            scores[index] = log_mean, rss[log_evidence.argmax()]
        return scores

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        return np.concatenate([np.zeros((_DEVIATES, *sums.shape[1:])), sums[1:]])

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([rng.uniform(1e-15, 1, (_DEVIATES, *sums.shape[1:])), sums[1:]])

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        return self.regressors.read(schema, X)

    def predict(self, parameters: np.ndarray, features: Any) -> np.ndarray:
        if parameters[0].any():
            return self._draw(parameters, features)[:1]
        words = np.moveaxis(parameters[_DEVIATES:], 0, -1)
        weights, index = self.remembered(self._mean_weights, words)
        kernels = np.vstack([kernel(self.training, features.T, each) for each in self.lengths])
        return self.mean + self.scale * (weights @ kernels)[index, np.arange(index.shape[-1])][None]

    def _mean_weights(self, members: np.ndarray) -> np.ndarray:
        """`[set, length scale x rows]`: the posterior mean is these times the kernels."""
        weights = np.zeros((len(members), len(self.lengths), self.n_rows))
        for index, rows in enumerate(members):
            x, shares = self.training[rows], softmax(self._grid(rows).log_evidence)
            for length in np.flatnonzero(shares.sum(axis=1) > _NEGLIGIBLE):
                values, vectors = np.linalg.eigh(kernel(x, x, self.lengths[length]))
                inverses = shares[length] @ (1 / (values + NUGGETS[:, None]))
                weights[index, length, rows] = vectors @ (inverses * (self.z[rows] @ vectors))
        return weights.reshape(len(members), -1)

    def _grids(self, members: np.ndarray) -> np.ndarray:
        return np.array([np.ravel(self._grid(rows)) for rows in members])

    def _draw(self, parameters: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The process and the noise's deviation. Each row's law is exact, but not their joint."""
        words = np.moveaxis(parameters[_DEVIATES:], 0, -1)
        keys, index = self.distinct(words)
        grids = self.remembered(self._grids, words)[0].reshape(len(keys), 3, -1)
        deviates = parameters[:_DEVIATES].reshape(_DEVIATES, -1)
        drawn = np.empty((2, index.size))
        for leaf, cells in _groups(index.ravel()):
            rows, (log_evidence, squares, _) = self.members([keys[leaf]])[0], grids[leaf]
            points = np.searchsorted(softmax(log_evidence).cumsum()[:-1], deviates[0, cells])
            for point, chosen in _groups(points):
                at = cells[chosen]
                new, repeats = np.unique(at % index.shape[-1], return_inverse=True)
                mean, variance = self._krige(rows, point, features.T[new])[:, repeats]
                levels, repeats = np.unique(deviates[1, at], return_inverse=True)
                gammas = gammaincinv(self.shape + rows.sum() / 2, levels)[repeats]
                deviation = np.sqrt((self.rate + squares[point] / 2) / gammas)
                drawn[0, at] = mean + deviation * np.sqrt(variance) * ndtri(deviates[2, at])
                drawn[1, at] = deviation * math.sqrt(NUGGETS[point % len(NUGGETS)])
        return (self.scale * drawn + [[self.mean], [0]]).reshape(2, *index.shape)

    def _krige(self, rows: np.ndarray, point: int, new: np.ndarray) -> np.ndarray:
        """The mean, and the variance over v, at new inputs, for one point of the grid."""
        x, lengths = self.training[rows], self.lengths[point // len(NUGGETS)]
        covariance = kernel(x, x, lengths) + NUGGETS[point % len(NUGGETS)] * np.eye(len(x))
        targets = np.column_stack([self.z[rows], kernel(x, new, lengths)])
        solved = scipy.linalg.solve_triangular(np.linalg.cholesky(covariance), targets, lower=True)
        variance = 1 + LEVEL_VARIANCE - (solved[:, 1:] ** 2).sum(axis=0)
        return np.stack([solved[:, 0] @ solved[:, 1:], variance.clip(0)])

    def outcome_quantile(
        self, parameters: np.ndarray, features: Any, probability: np.ndarray
    ) -> np.ndarray:
        mean, deviation = self._draw(parameters, features)
        return mean + deviation * ndtri(probability)

    def log_density(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        return normal_log_density(y, *self._draw(parameters, features))

    def describe(self, parameters: np.ndarray) -> str:
        rows = self.members(self.distinct(parameters[None, _DEVIATES:])[0])[0]
        grid = self._grid(rows)
        variances = (self.rate + grid.squares / 2) / (self.shape + rows.sum() / 2) * NUGGETS
        noise = self.scale * (softmax(grid.log_evidence) * np.sqrt(variances)).sum()
        level = self.mean + self.scale * self.z[rows].mean()
        shown = in_full(rounded_within(level, noise / 10))
        return f"a Gaussian process about {shown}, noise sd {noise:.3g}"


def _given_lengths(given: Any, regressors: Regressors) -> np.ndarray:
    if not isinstance(given, list | tuple) or not 0 < len(given) <= 8:
        raise ValueError(
            'The leaf\'s "length_scales" must be a list of 1 to 8 choices, each a length for every '
            f"regressor, as in {[dict.fromkeys(regressors.names, 1.0)]}."
        )
    choices = [
        with_defaults(each, dict.fromkeys(regressors.names), "A length scale") for each in given
    ]
    lengths = [[number(v, f"The length of {k!r}", above=0) for k, v in c.items()] for c in choices]
    return np.array(lengths) / regressors.scales


def _groups(labels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each distinct label, with the places that have it."""
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return list(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
