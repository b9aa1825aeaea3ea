"""Two classes beside another model's probabilities: each leaf multiplies those odds."""

from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import scipy
from jax import Array
from jax.scipy import special
from scipy.special import expit, logit

from bcart_jax._data import Schema, TrainingData
from bcart_jax._model.leaves.base import EFFECT, Compiled, LeafModel, require
from bcart_jax._model.leaves.columns import Baseline
from bcart_jax._model.leaves.families import Ratio, Score, SearchForm
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.logarithm import vector_log
from bcart_jax._model.pytrees import static
from bcart_jax._model.settings import number, with_defaults

# Where each statistic stands among the sums, which are of the second class. The rest are the
# events that would be expected at each of `_STEPS` from the overall shift.
ROWS, DEPARTURE, INFORMATION, EVENTS, EXPECTED = range(5)
_STEPS = np.array([-2.5, -1.0, 0.0, 1.0, 2.5])
_LARGEST_SHIFT = 15.0
_LEAST_CHANCE = 1e-12


class OddsLeaf(LeafModel):
    """The parameter is added to the baseline's log odds. Its prior is normal, about `shift`.

    No few sums give that likelihood, so a leaf is scored by its quadratic expansion at `shift`.
    The leaf's own shift is the one at which it would expect the events that it has.
    """

    kind = "odds"
    tasks = ("classification",)
    note = "The evidence for each leaf's departure from the baseline is a normal approximation."

    shift: float  # at which the whole table expects the events that it has
    precision: float  # of the prior
    deviance: float  # at that shift
    baseline: Baseline = static()
    event: int = static()  # the class whose probability the baseline is

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = with_defaults(settings, {"baseline": None, "scale": 1.0}, "The odds leaf")
        baseline, event = Baseline.choose(settings["baseline"], data.schema), _event(data)
        chances = _read(baseline, event, data.schema, data.X)
        _check_meaning(baseline.name, chances, data)
        shift = _balancing_shift(chances, data)
        found = _log_chances(_shifted(chances, shift), data.y)
        scale = number(settings["scale"], "The leaf's scale", above=0)
        return cls(shift, scale**-2, float(-2 * data.weights @ found), baseline, event)

    @property
    def step_cost(self) -> float:
        return 2.0

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return (self.baseline.position,)

    @property
    def baseline_name(self) -> str:
        return self.baseline.name

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        chances = self.features(data.schema, data.X)[0]
        usual, stepped = (
            _shifted(chances, self.shift),
            _shifted(chances, self.shift + _STEPS[:, None]),
        )
        return np.column_stack([data.y - usual, usual * (1 - usual), data.y, chances, *stepped])

    def terms(self, sums: Array) -> tuple[Array, ...]:
        precision = self.precision + sums[INFORMATION]
        return ((sums[DEPARTURE] ** 2 / precision + vector_log(self.precision / precision)) / 2,)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        return totals[0] - self.deviance / 2

    @property
    def compiled_likelihood(self) -> Compiled:
        return EFFECT, (-self.deviance / 2, INFORMATION, DEPARTURE, self.precision)

    def search_form(self, rows: np.ndarray) -> SearchForm:
        """As an effect with a standard normal prior, and no least size of an arm."""
        sums = [rows[INFORMATION] / self.precision, rows[DEPARTURE] / self.precision**0.5]
        score = Score("effect", [*sums, rows[ROWS], rows[ROWS] / 2], [0])
        return SearchForm(score, Ratio(sums[0], sums[1:]))

    def loss(self, sums: Array) -> Array:
        """Exact where the baseline is the same throughout a leaf, and otherwise to second order."""
        rows, events = sums[ROWS], sums[EVENTS].clip(0, sums[ROWS])
        usual = ((events - sums[DEPARTURE]) / rows).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        gain = special.rel_entr(events, rows * usual)
        gain += special.rel_entr(rows - events, rows * (1 - usual))
        return -2 * gain * jnp.maximum(rows * usual * (1 - usual) / (sums[INFORMATION] + 1e-3), 1)

    def total_loss(self, total: Array) -> Array:
        return (self.deviance + total).clip(0)

    def _counts(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows of each class, with half an event more of the rarer, as it was expected."""
        usual = _share(sums[EVENTS] - sums[DEPARTURE], sums[ROWS])
        more = 0.5 / np.minimum(usual, 1 - usual)
        return (sums[ROWS] - sums[EVENTS]).clip(0) + more * (1 - usual), sums[EVENTS] + more * usual

    def _shift_for(self, sums: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """At which the leaf's mean probability has those log odds. They rise almost in a line."""
        known = logit(_share(sums[EXPECTED + 1 :], sums[ROWS]))
        passed = ((log_odds - known[:-1]) / np.diff(known, axis=0).clip(1e-9)).clip(0, 1)
        beyond = (log_odds - known[0]).clip(max=0) + (log_odds - known[-1]).clip(0)
        found = self.shift + _STEPS[0] + np.tensordot(np.diff(_STEPS), passed, 1) + beyond
        return found.clip(-_LARGEST_SHIFT, _LARGEST_SHIFT)[None]

    def parameters(self, sums: np.ndarray) -> np.ndarray:
        others, events = self._counts(sums)
        return self._shift_for(sums, np.log(events / others))

    def draw_parameters(self, sums: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows that the baseline tells apart vary less than so many of one probability."""
        usual = _share(sums[EVENTS] - sums[DEPARTURE], sums[ROWS])
        worth = (sums[ROWS] * usual * (1 - usual) + 1) / (sums[INFORMATION] + 1)
        others, events = rng.gamma(worth * np.array(self._counts(sums))).clip(1e-300)
        return self._shift_for(sums, np.log(events / others))

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        return _read(self.baseline, self.event, schema, X)[None]

    def baseline_outputs(self, features: Any) -> np.ndarray:
        return np.concatenate([1 - features, features])

    def predict(self, parameters: np.ndarray, features: Any) -> np.ndarray:
        chances = _shifted(features[0], parameters[0])
        return np.stack([1 - chances, chances])

    def log_density(self, parameters: np.ndarray, features: Any, y: np.ndarray) -> np.ndarray:
        return _log_chances(_shifted(features[0], parameters[0]), y)

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        """As shares of the event."""
        found = {"actual": sums[EVENTS] / sums[ROWS], "expected": sums[EXPECTED] / sums[ROWS]}
        return {name: share if self.event else 1 - share for name, share in found.items()}

    def formula(self, parameters: np.ndarray) -> Formula:
        return Formula("logit", float(parameters[0]), {}, {}, None, self.baseline.name, self.event)

    def describe(self, parameters: np.ndarray) -> str:
        return str(self.formula(parameters))


def _event(data: TrainingData) -> int:
    assert data.classes is not None
    if len(data.classes) != 2:
        raise ValueError(
            f"A baseline needs two classes, and the target has {len(data.classes):,}. Make it "
            "true for one class, and give the probability of that."
        )
    if data.decision.class_weights is not None:
        raise ValueError(
            "Class weights would move every leaf from its baseline. Use costs instead."
        )
    return 1 if data.decision.event is None else data.decision.event


def _read(baseline: Baseline, event: int, schema: Schema, X: Any) -> np.ndarray:
    """The probability of the second class."""
    values, name = baseline.read(schema, X), f"The baseline {baseline.name!r}"
    require((values >= 0) & (values <= 1), name, "from 0 to 1", "Give it as a probability")
    return values if event else 1 - values


def _check_meaning(name: str, chances: np.ndarray, data: TrainingData) -> None:
    assert data.classes is not None
    if np.isin(chances, (0, 1)).all():
        raise ValueError(f"The baseline {name!r} is only ever 0 or 1. Give probabilities.")
    # How much smaller the squared error would be, were it the probability of the other class.
    gains = (data.y - chances) ** 2 - (data.y - 1 + chances) ** 2
    if data.decision.event is None and data.weights @ gains > 3 * np.sqrt(data.weights @ gains**2):
        first, second = data.classes.tolist()
        raise ValueError(
            f"The baseline {name!r} is read as the probability of {second!r}, but it fits "
            f"{first!r} far better. Say which it is, with event= or --event."
        )


def _balancing_shift(chances: np.ndarray, data: TrainingData) -> float:
    def excess(shift: float) -> float:
        return float(data.weights @ (_shifted(chances, shift) - data.y))

    if excess(-_LARGEST_SHIFT) > 0 or excess(_LARGEST_SHIFT) < 0:  # Certainties that were wrong.
        return 0.0
    return round(scipy.optimize.brentq(excess, -_LARGEST_SHIFT, _LARGEST_SHIFT), 8)


def _shifted(chances: np.ndarray, shift: Any) -> np.ndarray:
    return expit(logit(chances) + shift)


def _share(events: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return (events / rows.clip(1e-100)).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)


def _log_chances(chances: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.log(np.where(y, chances, 1 - chances).clip(_LEAST_CHANCE))
