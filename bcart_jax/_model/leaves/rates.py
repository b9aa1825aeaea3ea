"""What the leaves for counts and amounts share: a rate, by quasi-likelihood (Wedderburn 1974).

They assume only that an outcome's variance grows as a power of its mean. Outcomes are counted in
units of the dispersion, in which a sum is about as informative as a Poisson count of that size.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from jax import Array, lax
from scipy.special import gammaln

from bcart_jax._data import Schema, TrainingData
from bcart_jax._formatting import quantity
from bcart_jax._model.leaves.base import LeafModel
from bcart_jax._model.leaves.columns import Exposure
from bcart_jax._model.leaves.dispersion import estimate_dispersion
from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import flag, number

# Where each statistic stands among the sums. EXPECTED is the outcome at the overall rate. The rest
# are kept for a leaf's own spread, and the last two of them only with an exposure.
ROWS, TOTAL, EXPECTED, SQUARES, PRODUCTS, EXPECTED_SQUARES = range(6)
DEFAULTS = dict.fromkeys(("exposure", "baseline", "dispersion", "shape", "shrink"))
_DEFAULT_SHAPES = 1.0, 10.0  # the least and the most
_PRIOR_DEGREES = 5.0  # that the table's dispersion is worth, in a leaf's own
_TINY = 1e-100


class RateLeaf(LeafModel):
    """The first parameter is the rate for an exposure of 1. A draw adds the leaf's own spread."""

    tasks = ("regression",)
    least_dispersion: ClassVar[float] = 0.0

    shape: float  # of the prior on a leaf's rate over `unit`
    rate: float
    unit: float  # the overall rate
    dispersion: float  # in the outcome's units: a row's variance over its mean, at that rate
    floor: float  # what a leaf with no outcome at all is taken to have, in units of the dispersion
    log_constant: float  # the part of the log likelihood that is the same for every tree
    saturated: float  # half the deviance of the overall rate
    exposure: Exposure = static()
    is_baseline: bool = static()  # whether the exposure is another model's prediction
    unused: tuple[int, ...] = static()  # an exposure that such a prediction includes
    shrinks: bool = static()  # whether a value is a posterior mean, or the leaf's own rate
    has_spread: bool = static()  # whether each leaf's variance follows its rows

    @classmethod
    def fields_for(
        cls, settings: Mapping[str, Any], data: TrainingData, power: float
    ) -> tuple[dict[str, Any], np.ndarray]:
        """All but the last two numbers, and each row's outcome at the overall rate."""
        exposure = Exposure.choose(settings["exposure"], data.schema)
        is_baseline, unused = settings["baseline"] is not None, exposure.positions[:0]
        if is_baseline:
            unused = exposure.positions
            exposure = Exposure.choose(settings["baseline"], data.schema, "baseline")
        sizes, unit = exposure.with_rate(data, "baseline" if is_baseline else "exposure")
        expected, given = sizes * unit, settings["dispersion"]
        if given is None:
            dispersion = estimate_dispersion(data, expected, power, exposure.positions + unused)
            dispersion = max(dispersion, cls.least_dispersion)
        else:
            dispersion = number(given, "The leaf's dispersion", above=0) * unit ** (power - 1)
        shape, shrink = settings["shape"], settings["shrink"]
        if shrink is None:
            shrink = shape is not None or settings.get("rate") is not None
        if shape is None:
            shape = _default_shape(data.y / dispersion, expected / dispersion, data.weights)
        shape = number(shape, "The leaf's shape", above=0)
        shrinks = flag(shrink, 'The leaf\'s "shrink"')
        # So little that a few such leaves add under 1% to the table's total.
        floor = round(float(np.clip(data.weights @ data.y / dispersion / 1000, 0.05, 0.5)), 3)
        return {
            "shape": shape,
            "rate": shape,
            "unit": unit,
            "dispersion": dispersion,
            "floor": 0.0 if shrinks else floor,
            "exposure": exposure,
            "is_baseline": is_baseline,
            "unused": unused,
            "shrinks": shrinks,
            "has_spread": given is None,
        }, expected

    @property
    @abstractmethod
    def variance_power(self) -> float: ...

    @property
    def note(self) -> str | None:  # type: ignore[override]
        dispersion = quantity(self.dispersion * self.unit ** (1 - self.variance_power), 3)
        return (
            f"These {self.kind} leaves use a quasi-likelihood, with a dispersion of {dispersion}. "
            "It can compare trees, but not kinds of leaf."
        )

    @property
    def step_cost(self) -> float:
        return 2.0

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return self.exposure.positions + self.unused

    @property
    def baseline_name(self) -> str | None:
        return self.exposure.name if self.is_baseline else None

    @property
    def is_constant(self) -> bool:
        return self.exposure.name is None

    @property
    def has_one_value(self) -> bool:
        return True

    @property
    def value_name(self) -> str:
        return (
            "actual over expected" if self.is_baseline else "mean" if self.is_constant else "rate"
        )

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        y = data.y / self.dispersion
        x = self.exposure.read(data.schema, data.X) * self.unit / self.dispersion
        spread = [y * y] if self.is_constant else [y * y, y * x, x * x]
        return np.column_stack([y, x, *spread * self.has_spread])

    def search_form(self, rows: np.ndarray) -> SearchForm:
        prior = (self.rate, self.shape) if self.shrinks else ()
        value = Ratio(rows[EXPECTED], [rows[TOTAL]], *prior)
        return SearchForm(self._score(rows[TOTAL], rows[EXPECTED]), value)

    @abstractmethod
    def _score(self, total: np.ndarray, expected: np.ndarray) -> Score:
        """`terms`, as the search knows them."""

    @abstractmethod
    def _half_deviance(self, total: Array, expected: Array) -> Array:
        """In JAX: of that total, from what was expected of it."""

    def loss(self, sums: Array) -> Array:
        return -2 * self._half_deviance(sums[TOTAL], sums[EXPECTED])

    def total_loss(self, total: Array) -> Array:
        in_units = self.dispersion * self.unit ** (1 - self.variance_power)
        return (total * in_units + 2 * self.saturated).clip(0)

    def _pair(self, sums: Any) -> tuple[Any, Any]:
        """In NumPy or JAX: the total and the expected total whose ratio is the leaf's value.

        Without shrinking, the predictions add up to the training total, whatever the tree.
        """
        if self.shrinks:
            return self.shape + sums[TOTAL], self.rate + sums[EXPECTED]
        expected = sums[EXPECTED].clip(_TINY)
        return sums[TOTAL].clip(self.floor * expected / (self.floor + expected)), expected

    @property
    def compiled_value(self) -> tuple[Any, ...]:
        if self.shrinks:
            return TOTAL, self.shape, EXPECTED, self.rate, self.unit, 0
        return TOTAL, 0, EXPECTED, _TINY, self.unit, self.floor

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        total, expected = self._pair(sums)
        return (self.unit * total / expected)[None]

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rate, and the variance of a row whose mean and expected outcome are both 1."""
        power, (total, expected) = self.variance_power, self._pair(sums)
        ratio = total / expected
        for _ in range(
            0 if self.shrinks else 4
        ):  # As Jeffreys adds half an event, of its own size.
            ratio = (sums[TOTAL] + ratio ** (power - 1) * expected / (2 * expected + 1)) / expected
        events = expected * ratio ** (2 - power)
        spread = self._draw_spread(sums, ratio, events, rng)
        count = events / spread
        if power == 1:
            ratio = ratio * rng.gamma(count) / count
        else:  # The mean of amounts that are skewed may lie far above that of a sample.
            ratio = ratio * count / rng.gamma(count + 1)
        if self.is_baseline and self.has_spread:  # The sum of x^power lies between two known ones.
            typical = sums[EXPECTED_SQUARES].clip(_TINY) / sums[EXPECTED].clip(_TINY)
            spread = spread * typical ** (1 - power)
        return np.stack([self.unit * ratio, spread])

    def _draw_spread(
        self, sums: np.ndarray, ratio: np.ndarray, events: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """The leaf's own dispersion, over the table's."""
        if not self.has_spread:
            return np.ones_like(ratio)
        rows, total, expected = sums[ROWS].clip(_TINY), sums[TOTAL], sums[EXPECTED].clip(_TINY)
        products, squares = total * expected / rows, expected**2 / rows
        if not self.is_constant:
            products, squares = sums[PRODUCTS], sums[EXPECTED_SQUARES]
        own = total / expected
        errors = (sums[SQUARES] - 2 * own * products + own**2 * squares).clip(0)
        free = (expected - squares / expected).clip(1e-3 * expected)
        degrees = np.minimum(rows - 1, events).clip(0)
        found = errors / ratio**self.variance_power / free
        return (_PRIOR_DEGREES + degrees * found) / rng.chisquare(_PRIOR_DEGREES + degrees)

    @property
    def _exposure_power(self) -> float:
        """Of the exposure, in a row's variance. Exposures add, but a baseline is itself a mean."""
        return self.variance_power if self.is_baseline and self.has_spread else 1.0

    def _moments(
        self, parameters: np.ndarray, features: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A new outcome's mean, and its variance over the square of that, given drawn ones."""
        ratio = (parameters[0] / self.unit).clip(_TINY)
        relative = parameters[1] * ratio ** (self.variance_power - 2)
        relative = relative * self._expected(features) ** (self._exposure_power - 2)
        return self.predict(parameters, features)[0], relative

    def _expected(self, features: np.ndarray | None) -> np.ndarray:
        return np.clip(self.row_exposures(features) * self.unit / self.dispersion, _TINY, None)

    def features(self, schema: Schema, X: Any) -> np.ndarray | None:
        role = "baseline" if self.is_baseline else "exposure"
        return None if self.is_constant else self.exposure.read(schema, X, role)[None]

    def row_exposures(self, features: np.ndarray | None) -> np.ndarray | float:
        return 1.0 if features is None else features[0]

    def baseline_outputs(self, features: Any) -> np.ndarray:
        return features

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters[:1] * self.row_exposures(features)

    def row_departures(
        self, parameters: np.ndarray, features: np.ndarray | None, y: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | float]:
        mean, relative = self._moments(np.array([[parameters[0]], [1.0]]), features)
        return y - mean, relative * mean**2

    def formula(self, parameters: np.ndarray) -> Formula | None:
        if self.is_constant:
            return None
        return Formula("identity", float(parameters[0]), {}, {}, self.exposure.name)

    def describe(self, parameters: np.ndarray) -> str | None:
        formula = self.formula(parameters)
        return formula and str(formula.rounded({}))

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        total, sizes = sums[TOTAL] * self.dispersion, sums[EXPECTED] * self.dispersion / self.unit
        if self.is_baseline:
            return {"actual": total, "expected": sizes}
        return {"total": total} if self.is_constant else {"exposure": sizes, "total": total}


def integrate_rate(shape: Any, rate: Any, count: Any, exposure: Any) -> Any:
    """In NumPy or JAX: log E[r^count exp(-r exposure)], for r ~ Gamma(shape, rate)."""
    log, log_gamma = (lax.log, lax.lgamma) if isinstance(count, Array) else (np.log, gammaln)
    prior = shape * log(rate) - log_gamma(shape)
    return prior + log_gamma(shape + count) - (shape + count) * log(rate + exposure)


def _default_shape(y: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> float:
    """A prior with twice the variance that the rates have, by a high estimate from the rows."""
    excess = weights @ (((y - expected) ** 2 - y) / expected)
    variance = (max(excess, 0) + 2 * math.sqrt(2 * weights.sum())) / (weights @ expected)
    return round(float(np.clip(1 / (2 * variance), *_DEFAULT_SHAPES)), 1)
