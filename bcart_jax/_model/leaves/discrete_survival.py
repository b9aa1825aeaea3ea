"""Survival times with ties, such as whole months: events come only at the ends of periods."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy import special
from numpy.typing import NDArray
from scipy.special import exprel, gammaln

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves.base import TIED_HAZARDS, Compiled
from bcart_jax._model.leaves.families import Score, SearchForm
from bcart_jax._model.leaves.survival import (
    SurvivalLeaf,
    events_in,
    seen_events,
    time_in,
    time_to_reach,
)

Floats = NDArray[np.float64]

_MOST_PERIODS = 128  # Past so many, the light ones are merged.
_MOST_SET_APART = 8
_NEWTON_STEPS = 4


class _Gamma(NamedTuple):
    """The posterior of a factor, and the log of its normalising integral."""

    shape: Any
    rate: Any
    log_evidence: Any


class DiscreteSurvivalLeaf(SurvivalLeaf):
    """A row at risk outlives a period with probability exp(-factor x the period's `hazards`).

    With factors of 1 that is the Kaplan-Meier curve of all rows. `baseline` is the least of those
    hazards in each interval. The sums are each interval's events, then the hazards outlived in it.
    The parameters are the mean time up to `horizon`, then the factors.
    """

    periods: np.ndarray  # the time at which each ends
    hazards: np.ndarray

    note = "With tied times, the evidence of each survival leaf is a Laplace approximation."

    @classmethod
    def from_times(
        cls, data: TrainingData, seen: Floats, breaks: Floats, may_add_breaks: bool, **fields: Any
    ) -> Self:
        periods = _periods(data.y, data.weights * seen)
        passed = _periods_outlived(periods, data.y, seen)
        events = np.bincount(passed, data.weights * seen, len(periods) + 1)[:-1]
        survivors = np.bincount(passed, data.weights, len(periods) + 1)[:0:-1].cumsum()[::-1]
        # Where no row is left, half of one keeps the hazard finite.
        hazards = np.log1p(events / np.where(survivors > 0, survivors, 0.5))
        firsts = np.union1d(0, np.searchsorted(periods, breaks, side="right"))
        firsts = firsts[firsts < len(periods)]
        if may_add_breaks:
            firsts = _with_unlike_periods_apart(firsts, hazards, events)
        baseline = np.minimum.reduceat(hazards, firsts)
        least = baseline.repeat(np.diff(firsts, append=len(periods)))
        gain = np.log(np.expm1(-hazards) / np.expm1(-least)) + _made_up(hazards, least)
        return cls(
            starts=np.append(0.0, periods[firsts[1:] - 1]),
            baseline=baseline,
            log_constant=float(events @ gain),
            periods=periods,
            hazards=hazards,
            **fields,
        )

    @property
    def step_cost(self) -> float:
        return 4.0 + 8 * len(self.starts)

    @property
    def _passed(self) -> Floats:
        """The sum of the hazards before each period, and of them all."""
        return np.append(0, self.hazards.cumsum())

    @property
    def _passed_at_starts(self) -> Floats:
        return np.append(0, self._passed[np.searchsorted(self.periods, self.starts[1:], "right")])

    @property
    def _hazard_past_horizon(self) -> float:
        """For a unit of time: the mean of the last interval's goes on."""
        span = self.horizon - self.starts[-1]
        return float(self._passed[-1] - self._passed_at_starts[-1]) / span

    def _spans(self, times: Floats) -> Floats:
        """`[time, interval]`: the hazards that a row must outlive to outlive each time."""
        passed = self._passed[np.searchsorted(self.periods, times, side="right")]
        passed += (times - self.horizon).clip(0) * self._hazard_past_horizon
        return time_in(self._passed_at_starts, passed).T

    def _rows(self, y: Floats, seen: Floats) -> tuple[Floats, Floats, Floats]:
        """Events and outlived hazards, as `[rows, interval]`, and the hazard of the last period."""
        outlived = _periods_outlived(self.periods, y, seen)
        spans = time_in(self._passed_at_starts, self._passed[outlived]).T
        return events_in(self.starts, y, seen), spans, self.hazards.take(outlived, mode="clip")

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        events, spans, last = self._rows(data.y, seen_events(data, self.event))
        return np.hstack([events, spans + events * _made_up(last[:, None], self.baseline)])

    def _posteriors(self, sums: Any) -> tuple[_Gamma, _Gamma]:
        """In NumPy or JAX: of one factor `[1, ...]`, and of one for each `[interval, ...]`."""
        seen, outlived = self._seen_and_expected(sums)
        hazards = self.baseline.reshape(-1, *(1,) * (sums.ndim - 1))
        return (
            _match_gamma(self.shape, hazards, seen, outlived, lambda x: x.sum(0, keepdims=True)),
            _match_gamma(self.shape, hazards, seen, outlived, lambda x: x),
        )

    def _log_evidences(self, sums: Any) -> tuple[Any, Any]:
        one, each = (found.log_evidence.sum(axis=0) for found in self._posteriors(sums))
        return one + self.log_priors[0], each + self.log_priors[1]

    @property
    def compiled_likelihood(self) -> Compiled:
        return TIED_HAZARDS, (self.log_constant, self.shape, *self.log_priors, *self.baseline)

    def search_form(self, rows: np.ndarray) -> SearchForm:
        constants = [self.shape, *self.log_priors, *self.baseline]
        seen, outlived = self._seen_and_expected(rows)
        # An event's own period counts for what puts a leaf like the whole table at a factor of 1.
        expected = outlived + seen * (1 - 1 / exprel(self.baseline))[:, None]
        score = Score("tied hazards", list(rows[1:]), constants)
        return self._by_halves(score, seen, expected)

    def loss(self, sums: Array) -> Array:
        seen, outlived = self._seen_and_expected(sums)
        survivors = outlived / self.baseline.reshape(-1, *(1,) * (sums.ndim - 1))
        at_risk = jnp.maximum(seen + survivors, 1e-300)
        counts = jnp.stack([seen, survivors])
        return -2 * special.xlogy(counts, counts / at_risk).sum(axis=(0, 1))

    def _each_mean_curve(self, sums: np.ndarray, times: Floats) -> Iterator[np.ndarray]:
        (one, each), chance = self._posteriors(sums), self._chance_proportional(sums)
        for spans in self._spans(times):
            together = np.exp(-one.shape[0] * np.log1p(spans.sum() / one.rate[0]))
            drops = (each.shape[j] * np.log1p(spans[j] / each.rate[j]) for j in spans.nonzero()[0])
            apart = np.exp(-sum(drops))
            yield apart + chance * (together - apart)

    def mean_curves(self, sums: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.array(list(self._each_mean_curve(sums, times)))

    def _mean_time(self, at_periods: Iterator[np.ndarray]) -> np.ndarray:
        """`[1, ...]`, from the probability of outliving each period."""
        widths = np.diff(self.periods, append=self.horizon)
        return np.array([sum(map(np.multiply, widths, at_periods), self.periods[0])])

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        one, each = (found.shape / found.rate for found in self._posteriors(sums))
        factors = each + self._chance_proportional(sums) * (one - each)
        return np.concatenate([self._mean_time(self._each_mean_curve(sums, self.periods)), factors])

    def _factor_laws(self, sums: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        one, each = self._posteriors(sums)
        return [(one.shape[0], one.rate[0]), (each.shape, each.rate)]

    def _with_factors(self, factors: np.ndarray) -> np.ndarray:
        alive = (np.exp(-np.tensordot(spans, factors, 1)) for spans in self._spans(self.periods))
        return np.concatenate([self._mean_time(alive), factors])

    def curves(self, parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
        return np.exp(-np.tensordot(self._spans(times), parameters[1:], axes=1))

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        passed = time_to_reach(self._passed_at_starts, parameters[1:], probability)
        period = self.periods.take(np.searchsorted(self._passed[1:], passed), mode="clip")
        beyond = (passed - self._passed[-1]) / self._hazard_past_horizon
        return np.where(beyond > 0, self.horizon + beyond, period)

    def log_density(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        events, spans, last = self._rows(y, self._known_events(features))
        pieces = zip(parameters[1:], events.T, spans.T, strict=True)
        return np.sum(
            [seen * np.log(-np.expm1(-f * last)) - f * span for f, seen, span in pieces], 0
        )


def _match_gamma(
    shape: Any, hazards: Any, seen: Any, outlived: Any, total: Callable[[Any], Any]
) -> _Gamma:
    """The gamma law with the mode and curvature, in log f, of a factor's posterior.

    That is Gamma(f; shape, shape) times the `total` product of (1 - exp(-f hazard))^seen and
    exp(-f outlived). As the hazards shrink it becomes a gamma law itself.
    """
    xp, log_gamma = (jnp, lax.lgamma) if isinstance(seen, Array) else (np, gammaln)
    rate, count = shape + total(outlived), shape + total(seen)
    typical = (total(seen * hazards) + 1e-9) / count
    factor = xp.log1p(count * typical / rate) / typical
    for step in range(_NEWTON_STEPS + 1):
        scaled = factor * hazards
        fails = -xp.expm1(-scaled)
        slope = scaled * (1 - fails) / fails
        pull, bend = shape + total(seen * slope), total(seen * slope * (slope + scaled - 1))
        if step < _NEWTON_STEPS:
            factor *= xp.exp((xp.log(pull / (rate * factor)) / (1 + bend / pull)).clip(-1, 1))
    matched = rate * factor + bend
    peak = shape * xp.log(shape * factor) - rate * factor + total(seen * xp.log(fails))
    width = log_gamma(matched) - matched * (xp.log(matched) - 1)
    return _Gamma(matched, matched / factor, peak + width - log_gamma(shape))


def _made_up(hazard: Floats, least: Floats) -> Floats:
    """An event is scored at its interval's least hazard, as if it had outlived this much more.

    The slope of its log likelihood is then right at a factor of 1.
    """
    return 1 / exprel(least) - 1 / exprel(hazard)


def _periods(times: Floats, events: Floats) -> Floats:
    """The times of events. Of too many, quantiles, and the last time before each heavy one."""
    distinct, place = np.unique(times[events > 0], return_inverse=True)
    if len(distinct) <= _MOST_PERIODS:
        return distinct
    shares = np.bincount(place, events[events > 0]) / events.sum() * _MOST_PERIODS
    crosses = np.diff(np.floor(shares.cumsum().round(9)), prepend=0) > 0
    return distinct[crosses | np.append(shares[1:] > 1, True)]


def _periods_outlived(periods: Floats, times: Floats, seen: Floats) -> NDArray[np.intp]:
    """As in Kaplan-Meier, a row that is censored at the end of a period has outlived it."""
    before, through = (np.searchsorted(periods, times, side) for side in ("left", "right"))
    return np.where(seen, before, through)


def _with_unlike_periods_apart(
    firsts: NDArray[np.intp], hazards: Floats, events: np.ndarray
) -> NDArray[np.intp]:
    """A period of high hazard among low ones, such as a renewal, becomes an interval."""
    if len(hazards) <= _MOST_SET_APART:
        return np.arange(len(hazards))
    least = np.minimum.reduceat(hazards, firsts).repeat(np.diff(firsts, append=len(hazards)))
    misfit = events * (hazards - least) ** 2
    worst = np.argsort(-misfit, kind="stable")[:_MOST_SET_APART]
    worst = worst[misfit[worst] > 1]
    return np.setdiff1d(np.concatenate([firsts, worst, worst + 1]), len(hazards))
