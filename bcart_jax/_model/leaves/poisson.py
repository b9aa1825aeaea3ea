"""Counts, with a gamma prior on each leaf's rate."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy
from jax import Array
from jax.scipy import special
from scipy.special import exprel, gammaln, xlogy

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves import gamma_law
from bcart_jax._model.leaves.base import RATE, Compiled, require
from bcart_jax._model.leaves.families import Score
from bcart_jax._model.leaves.rates import DEFAULTS, EXPECTED, TOTAL, RateLeaf, integrate_rate
from bcart_jax._model.settings import number, with_defaults

_MOST_COUNTED = 100  # Where a count may pass this, a gamma law gives its quantiles.
_NEAR_ONE = 1 + 1e-6


class PoissonLeaf(RateLeaf):
    """A new count is negative binomial, Poisson or binomial, as its leaf's spread has it."""

    kind = "poisson"
    least_dispersion = 1.0

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, DEFAULTS | {"rate": None}, "The poisson leaf")
        require_counts(data)
        (fields, expected), y = cls.fields_for(settings, data, 1.0), data.y
        dispersion = fields["dispersion"]
        if settings["rate"] is not None:
            fields["rate"] = number(settings["rate"], "The leaf's rate", above=0) * fields["unit"]
        log_constant = float(data.weights @ (xlogy(y, expected) - gammaln(y + 1))) / dispersion
        saturated = float(data.weights @ xlogy(y, y / expected))
        return cls(**fields, log_constant=log_constant, saturated=saturated)

    @property
    def variance_power(self) -> float:
        return 1.0

    @property
    def note(self) -> str | None:  # type: ignore[override]
        return None if self.dispersion == 1 else super().note

    @property
    def value_name(self) -> str:
        return super().value_name if self.is_baseline else "rate"

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (integrate_rate(self.shape, self.rate, sums[TOTAL], sums[EXPECTED]),)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        return totals[0] + self.log_constant

    @property
    def compiled_likelihood(self) -> Compiled:
        return RATE, (self.log_constant, EXPECTED, TOTAL, self.rate, self.shape)

    def _score(self, total: np.ndarray, expected: np.ndarray) -> Score:
        return Score("rate", [expected, total], [self.shape, self.rate])

    def _half_deviance(self, total: Array, expected: Array) -> Array:
        return special.xlogy(total, total / expected)  # The other terms cancel over a tree.

    def _mean_and_spread(self, parameters: np.ndarray, features: Any) -> list[np.ndarray]:
        """The spread is the variance over the mean."""
        mean = self.predict(parameters, features)[0]
        return list(np.broadcast_arrays(mean, parameters[1] * self.dispersion))

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        mean, spread = self._mean_and_spread(parameters, features)
        if self.dispersion == 1 and not self.has_spread:
            return scipy.stats.poisson.ppf(probability, mean)
        mean, spread, probability = np.broadcast_arrays(mean, spread, probability)
        found, large = np.empty(mean.shape), mean + 3 * np.sqrt(mean * spread) > _MOST_COUNTED
        relative = spread[large] / mean[large]
        found[large] = np.rint(gamma_law.quantile(probability[large], mean[large], relative))
        found[~large] = _count_up(mean[~large], spread[~large], probability[~large])
        return found

    def draw_outcomes(
        self, parameters: np.ndarray, features: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        mean, spread = self._mean_and_spread(parameters, features)
        found, wide = np.empty(mean.shape), spread > _NEAR_ONE
        excess = spread[wide] - 1
        found[wide] = rng.poisson(rng.gamma(mean[wide] / excess) * excess)
        trials = np.ceil(mean[~wide] / (1 - spread[~wide]).clip(1e-6)).clip(1, 2**62)
        found[~wide] = rng.binomial(trials.astype(np.int64), (mean[~wide] / trials).clip(max=1))
        return found

    def log_density(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> np.ndarray:
        """A count that varies less than Poisson's may still reach any value."""
        mean, spread = self._mean_and_spread(parameters, features)
        wide = spread.clip(_NEAR_ONE)
        scattered = scipy.stats.nbinom.logpmf(y, (mean / (wide - 1)).clip(1e-300), 1 / wide)
        return np.where(spread > _NEAR_ONE, scattered, scipy.stats.poisson.logpmf(y, mean))


def require_counts(data: TrainingData) -> None:
    remedy = (
        'Give whole counts and, to model rates, name an "exposure" column in the leaf. For '
        "amounts, use gamma or tweedie leaves"
    )
    require(
        (data.y >= 0) & (data.y % 1 == 0), f"The target {data.target_name!r}", "a count", remedy
    )


def _count_up(mean: np.ndarray, spread: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Quantiles by Panjer's recursion, which spans all three laws."""
    counts, active = np.zeros(len(mean)), np.arange(len(mean))
    chance = np.exp(-mean / exprel(np.log(spread)))
    left, growth, start, count = probability - chance, 1 - 1 / spread, mean / spread, 0
    while (goes_on := (left > 0) & (chance > 0)).any():
        active, left, growth, start = (each[goes_on] for each in (active, left, growth, start))
        chance = chance[goes_on] * (start + count * growth) / (count + 1)
        count += 1
        counts[active[chance > 0]] = count
        left = left - chance
    return counts
