"""Right-censored times: in each leaf, piecewise-constant hazards with gamma priors."""

from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import special
from scipy.special import expit, exprel, xlogy

from bcart_jax._data import Schema, TrainingData
from bcart_jax._formatting import quantity
from bcart_jax._model.leaves.base import HAZARDS, Compiled, LeafModel, require
from bcart_jax._model.leaves.columns import find_column
from bcart_jax._model.leaves.concordance import concordance
from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.measures import restricted_mean
from bcart_jax._model.leaves.rates import integrate_rate
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import flag, number, whole_number, with_defaults

MAX_INTERVALS = 50
_MOST_DEFAULT_INTERVALS = 8
_LOG_ODDS_OF_HALVES = -2.0  # which allows for the factors that a scan leaves out
_DEFAULTS = {
    "event": None,
    "intervals": None,
    "breaks": None,
    "shape": 2.0,
    "proportional": 0.5,
    "discrete": None,
}
# Times are discrete if one of them has so many events, and such a share of all.
_TIED_EVENTS, _TIED_SHARE = 5, 0.01


class SurvivalLeaf(LeafModel):
    """A leaf's hazard is `baseline` times a Gamma(shape, shape) factor: one, or one an interval.

    The sums are each interval's events, then the events that the baseline expects in each. The
    parameters are the mean time up to `horizon`, then the hazards.
    """

    kind = "survival"
    tasks = ("regression",)

    starts: np.ndarray  # of the intervals, from 0. The last has no end
    baseline: np.ndarray  # the hazard of all rows together
    horizon: float  # the longest training time
    shape: float
    log_priors: np.ndarray  # of one factor for all intervals, and of one for each
    log_constant: float  # the sum of the log baseline hazards at the events
    event: int = static()

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> "SurvivalLeaf":
        from bcart_jax._model.leaves.discrete_survival import DiscreteSurvivalLeaf  # a subclass

        settings = with_defaults(settings, _DEFAULTS, "The survival leaf")
        if settings["event"] is None:
            raise ValueError(
                'A survival leaf needs {"kind": "survival", "event": COLUMN}: a column of the '
                "predictors' table that is 1 where the event was seen, and 0 where it is censored."
            )
        event = find_column(data.schema, settings["event"], '"event"')
        seen = seen_events(data, event)
        breaks = _breaks(settings, data, seen)
        shape = number(settings["shape"], "The leaf's shape", above=0)
        chance = number(settings["proportional"], 'The leaf\'s "proportional"')
        if not 0 <= chance <= 1:
            raise ValueError(f'"proportional" is a probability, from 0 to 1, not {chance:g}.')
        fields: dict[str, Any] = {
            "horizon": float(data.y.max()),
            "shape": shape,
            "log_priors": xlogy(1, [chance, 1 - chance]),
            "event": event,
        }
        if _is_discrete(settings["discrete"], data, seen):
            by_default = settings["breaks"] is None and settings["intervals"] is None
            return DiscreteSurvivalLeaf.from_times(data, seen, breaks, by_default, **fields)
        starts = np.append(0.0, breaks)
        events = data.weights @ events_in(starts, data.y, seen)
        # Half an event keeps the prior proper in an interval that has none.
        baseline = np.where(events > 0, events, 0.5) / (time_in(starts, data.y) @ data.weights)
        return cls(starts, baseline, log_constant=float(events @ np.log(baseline)), **fields)

    @property
    def step_cost(self) -> float:
        return 4.0 + 2 * len(self.starts)

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return (self.event,)

    @property
    def outcome_columns(self) -> tuple[int, ...]:
        return (self.event,)

    @property
    def is_constant(self) -> bool:
        return True

    @property
    def value_name(self) -> str:
        return f"mean time up to {quantity(self.horizon, 4)}"

    @property
    def value_range(self) -> tuple[float, float]:
        return 0.0, self.horizon

    @property
    def is_censored(self) -> bool:
        return True

    def check_outcomes(self, y: np.ndarray, name: str) -> None:
        require(y >= 0, name, "0 or more", "Correct such rows")

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        events = events_in(self.starts, data.y, seen_events(data, self.event))
        return np.hstack([events, time_in(self.starts, data.y).T * self.baseline])

    def _seen_and_expected(self, sums: Any) -> tuple[Any, Any]:
        return sums[1 : 1 + len(self.starts)], sums[1 + len(self.starts) :]

    def _log_evidences(self, sums: Any) -> tuple[Any, Any]:
        """In NumPy or JAX: with one factor and with one for each interval, times their priors."""
        seen, expected = self._seen_and_expected(sums)
        one = integrate_rate(self.shape, self.shape, seen.sum(axis=0), expected.sum(axis=0))
        each = integrate_rate(self.shape, self.shape, seen, expected).sum(axis=0)
        return one + self.log_priors[0], each + self.log_priors[1]

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (jnp.logaddexp(*self._log_evidences(sums)),)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        return totals[0] + self.log_constant

    @property
    def compiled_likelihood(self) -> Compiled:
        return HAZARDS, (self.log_constant, self.shape, *self.log_priors)

    def search_form(self, rows: np.ndarray) -> SearchForm:
        score = Score("hazards", list(rows[1:]), [self.shape, *self.log_priors])
        return self._by_halves(score, *self._seen_and_expected(rows))

    def _by_halves(self, score: Score, seen: np.ndarray, expected: np.ndarray) -> SearchForm:
        """One factor for the early intervals and one for the late stand for one for each."""
        half, sums = len(seen) // 2, [expected.sum(axis=0), seen.sum(axis=0)]
        parts = (slice(half), slice(half, None)) if half and self.log_priors[1] > -np.inf else ()
        halves = [Ratio(expected[part].sum(axis=0), [seen[part].sum(axis=0)]) for part in parts]
        early = [halves[0].base, *halves[0].amounts] if halves else []
        rough = Score("rate", sums + early, [self.shape, self.shape, _LOG_ODDS_OF_HALVES])
        return SearchForm(score, Ratio(sums[0], sums[1:]), rough, halves)

    def loss(self, sums: Array) -> Array:
        seen, expected = self._seen_and_expected(sums)
        return 2 * (seen - special.xlogy(seen, seen / jnp.maximum(expected, 1e-300))).sum(axis=0)

    def total_loss(self, total: Array) -> Array:
        """Minus twice the log likelihood at the best hazards."""
        return total - 2 * self.log_constant

    def _chance_proportional(self, sums: np.ndarray) -> np.ndarray:
        return expit(np.subtract(*self._log_evidences(sums)))

    def _averaged(self, sums: np.ndarray, function: Callable[..., np.ndarray]) -> np.ndarray:
        """The posterior mean of `function(shape, rate)`, which takes `[..., interval]`.

        Those are the laws of each interval's hazard, for a subject who has lived to its start.
        """
        seen, expected = (np.moveaxis(each, 0, -1) for each in self._seen_and_expected(sums))
        each = function(self.shape + seen, (self.shape + expected) / self.baseline)
        expected = expected.sum(-1, keepdims=True) + self.baseline @ time_in(
            self.starts, self.starts
        )
        one = function(
            self.shape + seen.sum(-1, keepdims=True), (self.shape + expected) / self.baseline
        )
        return each + self._chance_proportional(sums) * (one - each)

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        widths = np.diff(self.starts, append=self.horizon)

        def summaries(shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
            growth = np.log1p(widths / rate)
            mean = _mean_time(shape * growth, rate * growth * exprel((1 - shape) * growth))
            return np.moveaxis(np.concatenate([mean, shape * growth / widths], axis=-1), -1, 0)

        return self._averaged(sums, summaries)

    def mean_curves(self, sums: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`[time, ...]`: the posterior mean of the probability of outliving each time."""
        spans = time_in(self.starts, times).T

        def curves(shape: np.ndarray, rate: np.ndarray) -> np.ndarray:
            return np.exp([-(shape * np.log1p(span / rate)).sum(axis=-1) for span in spans])

        return self._averaged(sums, curves)

    def draw_parameters(
        self, sums: np.ndarray, rng: np.random.Generator, with_baseline_error: bool = False
    ) -> np.ndarray:
        """A leaf with one factor borrows the baseline's shape, which is itself an estimate.

        The model takes that as known, but a band at one time must allow for its error.
        """
        is_proportional = rng.random(sums.shape[1:]) < self._chance_proportional(sums)
        one, each = (rng.gamma(shape) / rate for shape, rate in self._factor_laws(sums))
        if with_baseline_error:
            events = self._seen_and_expected(sums)[0].sum(axis=-1, keepdims=True) + 0.5
            redrawn = rng.gamma(events)
            one = one * (redrawn / redrawn.sum(axis=0)) / (events / events.sum(axis=0))
        return self._with_factors(np.where(is_proportional, one, each))

    def _factor_laws(self, sums: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """The gamma posterior of one factor, and that of one for each interval."""
        seen, expected = self._seen_and_expected(sums)
        return [
            (self.shape + seen.sum(axis=0), self.shape + expected.sum(axis=0)),
            (self.shape + seen, self.shape + expected),
        ]

    def _with_factors(self, factors: np.ndarray) -> np.ndarray:
        hazards = np.moveaxis(factors, 0, -1) * self.baseline
        widths = np.diff(self.starts, append=self.horizon)
        mean = _mean_time(hazards * widths, widths * exprel(-hazards * widths))
        return np.moveaxis(np.concatenate([mean, hazards], axis=-1), -1, 0)

    def curves(self, parameters: np.ndarray, times: np.ndarray) -> np.ndarray:
        """`[time, ...]`: the probability of outliving each time, given drawn parameters."""
        return np.exp(-np.tensordot(time_in(self.starts, times).T, parameters[1:], axes=1))

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        """The event column, which no prediction reads. It is missing where X lacks it."""
        return schema.flags(X, self.event)[None]

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters[:1]

    def outcome_quantile(
        self, parameters: np.ndarray, features: np.ndarray | None, probability: np.ndarray
    ) -> np.ndarray:
        return time_to_reach(self.starts, parameters[1:], probability)

    def score_predictions(
        self, y: np.ndarray, predicted: np.ndarray, features: Any, weights: np.ndarray
    ) -> float:
        return concordance(y, self._known_events(features), predicted, weights)

    def observed_value(
        self, y: np.ndarray, features: Any, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        return restricted_mean(y, self._known_events(features), weights, self.horizon)

    def row_departures(
        self, parameters: np.ndarray, features: Any, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Peto's scores, whose mean is 0 however long the rows were followed."""
        seen, before, after = self.outlived(parameters, features, y)
        return seen * before + after - 1, (1 - after**2) / 2

    def outlived(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> list[np.ndarray]:
        """By row of one leaf: its event, and the curve just before its time and just after."""
        times, at = np.unique(y, return_inverse=True)
        before, after = (self.curves(parameters, each)[at] for each in (times * (1 - 1e-9), times))
        return [self._known_events(features), np.where(y > 0, before, 1.0), after]

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        return {"events": self._seen_and_expected(sums)[0].sum(axis=0)}

    def _known_events(self, features: np.ndarray) -> np.ndarray:
        remedy = "To judge predictions, X needs that column"
        require(np.isin(features[0], (0, 1)), "The event", "0 or 1", remedy)
        return features[0]

    def log_density(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        """For a censored row, the log probability of outliving its time."""
        events = events_in(self.starts, y, self._known_events(features)).T
        spans = time_in(self.starts, y)
        pieces = zip(parameters[1:], events, spans, strict=True)
        return np.sum(
            [xlogy(seen, hazard) - hazard * span for hazard, seen, span in pieces], axis=0
        )

    def describe(self, parameters: np.ndarray) -> str:
        median = self.outcome_quantile(parameters[:, None], None, np.array([0.5]))[0]
        mean, middle, end = (quantity(each, 4) for each in (parameters[0], median, self.horizon))
        shown = middle if median <= self.horizon else f"past {end}"
        return f"mean time {mean} up to {end}, median {shown}"


def seen_events(data: TrainingData, event: int) -> np.ndarray:
    require(data.y >= 0, f"The time {data.target_name!r}", "0 or more", "Correct such rows")
    column, seen = data.schema.columns[event], data.schema.flags(data.X, event)
    remedy = "Make it 1 or true where the event was seen, and 0 or false where it is censored"
    require(np.isin(seen, (0, 1)), f"The event {column.name!r}", "0 or 1", remedy)
    if not seen.any() or not data.y.any():
        raise ValueError(
            f"No hazard can be estimated unless {column.name!r} is 1 in some row, and "
            f"{data.target_name!r} is above 0 in some row. Check both columns."
        )
    return seen


def _is_discrete(given: Any, data: TrainingData, seen: np.ndarray) -> bool:
    if given is not None:
        return flag(given, 'The leaf\'s "discrete"')
    events = np.bincount(np.unique(data.y, return_inverse=True)[1], data.weights * seen)
    return bool(events.max() >= max(_TIED_EVENTS, _TIED_SHARE * events.sum()))


def _breaks(settings: Mapping[str, Any], data: TrainingData, seen: np.ndarray) -> np.ndarray:
    """Those given, or else quantiles of the event times."""
    given, count, horizon = settings["breaks"], settings["intervals"], float(data.y.max())
    if given is not None:
        if count is not None or np.ndim(given) != 1 or len(given) >= MAX_INTERVALS:
            raise ValueError(
                f'Give the leaf either "intervals", or "breaks" as a list of under {MAX_INTERVALS} '
                "times."
            )
        return np.unique([number(time, "A break", above=0, below=horizon) for time in given])
    weights = data.weights * seen
    if count is None:
        count = int(np.clip(weights.sum() ** (1 / 3) - 1, 1, _MOST_DEFAULT_INTERVALS))
    count = whole_number(count, "The leaf's intervals", 1, MAX_INTERVALS)
    shares = np.arange(count) / count
    breaks = np.quantile(data.y, shares, weights=weights, method="inverted_cdf")[1:]
    return np.unique(breaks[(breaks > 0) & (breaks < horizon)])


def time_in(starts: np.ndarray, times: np.ndarray) -> np.ndarray:
    """`[interval, time]`: how much of each interval passes before each time."""
    return (times - starts[:, None]).clip(0, np.diff(starts, append=np.inf)[:, None])


def events_in(starts: np.ndarray, times: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`[time, interval]`. An event at a break belongs to the interval that ends there."""
    return np.eye(len(starts))[np.searchsorted(starts[1:], times)] * seen[:, None]


def time_to_reach(starts: np.ndarray, hazards: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """When the chance of an event reaches that, under `hazards[interval, ...]`."""
    remaining, time = -np.log1p(-probability), np.zeros(hazards.shape[1:])
    for hazard, width in zip(hazards, np.diff(starts, append=np.inf), strict=True):
        time += (remaining / hazard).clip(0, width)
        remaining = remaining - hazard * width
    return time


def _mean_time(log_loss: np.ndarray, time_lived: np.ndarray) -> np.ndarray:
    """From each interval's fall in log survival, and the mean time in it of those who enter."""
    enters = np.exp(log_loss - log_loss.cumsum(axis=-1))
    return (enters * time_lived).sum(axis=-1, keepdims=True)
