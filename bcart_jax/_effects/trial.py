"""A user's table as a trial: its arms, its outcome, and the columns that may be split on."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data import (
    Column,
    Design,
    Sampling,
    Schema,
    TrainingData,
    n_rows,
    prepare,
    take_rows,
    target,
)
from bcart_jax._data.design_notices import tell_of_design, tell_of_hidden_groups
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.schema import column_position
from bcart_jax._data.spellings import find_levels
from bcart_jax._data.tables import check_paired
from bcart_jax._data.text import parse_numbers
from bcart_jax._data.vectors import LABELLED, Level, as_level, read_vector
from bcart_jax._data.weights import read_weights
from bcart_jax._effects import restricted_mean
from bcart_jax._effects.arms import by_arm, plain_direction, read_arms
from bcart_jax._errors import listing, suggest
from bcart_jax._model.leaves.base import require
from bcart_jax._model.settings import flag, number

Floats = NDArray[np.float64]


class Comparison(NamedTuple):
    """What was compared with what."""

    treatment: str
    control: Level
    treated: tuple[Level, ...]
    event: Level | None  # the label whose risk is compared, if the outcome is yes or no
    horizon: float | None  # of the restricted mean, if the outcome is a censored time
    propensity: str | None
    randomised: bool
    higher_is_better: bool | None  # None if that is not known

    @property
    def arms(self) -> list[Level]:
        return [self.control, *self.treated]

    @property
    def estimates_chances(self) -> bool:
        return self.propensity is None and not self.randomised

    @property
    def largest_effect(self) -> float:
        return 1.0 if self.event is not None else self.horizon or np.inf


@dataclass(frozen=True, eq=False)
class Trial:
    design: Comparison
    data: TrainingData  # with a row for each repeat. The design's own columns are unused
    arm: NDArray[np.uint8]  # 0 is the control
    chances: Floats  # [arm, row]: the arms' shares, unless they were given or estimated
    outcome: Floats  # a number, 0 or 1, or a censored time's pseudo-value
    censoring: restricted_mean.Censoring | None

    @property
    def n_arms(self) -> int:
        return len(self.chances)

    @property
    def own_chance(self) -> Floats:
        """Of the arm that each row got."""
        return np.choose(self.arm, self.chances)

    def take(self, rows: NDArray[np.bool_]) -> Self:
        data, censoring = _with_rows(self.data, rows, self.data.design.take(rows)), self.censoring
        censoring = censoring and type(censoring)(*(each[rows] for each in censoring))
        own = self.arm[rows], self.chances[:, rows], self.outcome[rows], censoring
        return type(self)(self.design, data, *own)

    def check_arms(self, least: int, among: str = "") -> None:
        sizes = np.bincount(self.arm, minlength=self.n_arms)
        if sizes.min() < least:
            raise ValueError(
                f"The arm {self.design.arms[sizes.argmin()]!r} has only {sizes.min()} of the "
                f"{least} rows that min_samples_arm asks for{among}. Add rows, or lower it."
            )
        if (groups := self.data.design.groups) is not None:
            for place, arm in enumerate(self.design.arms):
                if np.ptp(groups[self.arm == place]) == 0:
                    raise ValueError(
                        f"The arm {arm!r} has only one group{among}, so its effect cannot be told "
                        "from that group's own. Add groups."
                    )


def read_trial(
    X: Any,
    y: Any,
    sample_weight: Any,
    settings: dict[str, Any],
    groups: Any = None,
    strata: Any = None,
) -> Trial:
    """`settings` are the estimator's parameters."""
    check_paired(X, y=y)
    name, values = target.read_target(y, n_rows(X))
    kept, outcome = read_weights(sample_weight, len(values)) > 0, np.zeros(len(values))
    target.check_usable(name, target.unusable_targets(values) & kept)
    event_label, outcome[kept] = _read_outcome(name, values[kept], settings["event"])
    given = settings["cuts"], settings["categorical"]
    sampling = Sampling(settings["weight_kind"], groups, strata)
    named = pd.Series(outcome, X.index if isinstance(X, pd.DataFrame) else None, name=name)
    data = prepare(X, named, "regression", sample_weight, *given, sampling)
    tell_of_design(data, 0)
    tell_of_hidden_groups(data)
    data = _with_a_row_for_each_repeat(data)
    schema, outcome = data.schema, data.y

    if settings["treatment"] is None:
        raise ValueError("Name the column of X that holds each row's arm: treatment=COLUMN.")
    roles = [_position(schema, settings["treatment"], "treatment")]
    arms, arm = read_arms(data, roles[0], settings["control"])
    shares = np.bincount(arm, data.weights) / data.weights.sum()
    chances, propensity = np.broadcast_to(shares[:, None], (len(arms), len(arm))), None
    if (keys := settings["propensity"]) is not None:
        is_one = len(arms) == 2 and isinstance(keys, str | int)
        keys = [keys] if is_one else by_arm(keys, arms, "propensity")
        roles += [_position(schema, key, "propensity") for key in keys if key is not None]
        propensity = ", ".join(schema.names[at] for at in roles[1 - len(arms) :])
        chances = _read_chances(data, roles[1 - len(arms) :], arm, arms)

    horizon = censoring = event_column = None
    if event_label is None and settings["event"] is not None:
        roles.append(_position(schema, settings["event"], "event"))
        seen, event_column = _read_events(data, roles[-1], name), schema.names[roles[-1]]
        horizon = settings["horizon"]
        horizon = None if horizon is None else number(horizon, "horizon", above=0)
        horizon = restricted_mean.choose_horizon(outcome, seen, arm, horizon)
        outcome, censoring = restricted_mean.pseudo_values(outcome, seen, arm, horizon)
    elif settings["horizon"] is not None:
        raise ValueError("A horizon is for censored times. Name their event column too.")
    if len(set(roles)) < len(roles):
        raise ValueError("The treatment, each propensity and the event need a column of their own.")
    if np.ptp(outcome) == 0:
        raise ValueError(f"The outcome {name!r} is the same in every row, so there is no effect.")

    if (higher := settings["higher_is_better"]) is None:
        higher = plain_direction(name, event_label is not None, event_column)
    design = Comparison(
        *(schema.names[roles[0]], arms[0], tuple(arms[1:]), event_label, horizon, propensity),
        flag(settings["randomised"], "randomised"),
        None if higher is None else flag(higher, "higher_is_better"),
    )
    return Trial(design, _set_aside(data, sorted(roles)), arm, chances, outcome, censoring)


def _with_a_row_for_each_repeat(data: TrainingData) -> TrainingData:
    """Each has a score of its own, since it may fall into any fold."""
    design = data.design
    if design.is_plain:
        remedy = 'Repeats count people. For shares of a population, set weight_kind="sampling"'
        require(design.weights % 1 == 0, "sample_weight", "whole", remedy)
    repeats = np.rint(design.counts).clip(1)
    if repeats.max() == 1:
        return data
    check_training_size(int(repeats.sum()), len(data.codes))
    rows = np.repeat(np.arange(data.n_rows), repeats.astype(np.intp))
    design = design.take(rows, 1 / repeats[rows])
    if design.copies is not None:
        labels = np.where(repeats[rows] > 1, -1 - np.arange(len(rows)), design.copies)
        design = replace(design, copies=np.unique(labels, return_inverse=True)[1].astype("i4"))
    return _with_rows(data, rows, design)


def _with_rows(data: TrainingData, rows: NDArray[Any], design: Design) -> TrainingData:
    own = {"codes": data.codes[:, rows], "y": data.y[rows], "X": take_rows(data.X, rows)}
    weights = design.effective_weights
    return replace(data, **own, weights=weights, design=design, row_weight=design.row_weight)


def _position(schema: Schema, key: Any, role: str) -> int:
    position = column_position(key, schema.names)
    if position is None:
        raise ValueError(f"The {role} {key!r} is not a column of X.{suggest(key, schema.names)}")
    return position


def _read_outcome(
    name: str, values: np.ndarray, event: Any
) -> tuple[Level | None, NDArray[np.float64]]:
    """The label that counts as the event, if the outcome is yes or no, and each row's number."""
    vector = read_vector(name, values)
    if vector.kind in LABELLED and parse_numbers(vector) is None:
        indices, classes = target.as_classes(name, values)
    else:
        numbers = target.as_numbers(name, values)
        classes, indices = np.unique(numbers, return_inverse=True)
        if len(classes) != 2 or (event is None and classes.tolist() != [0, 1]):
            return None, numbers
        classes = classes.astype(bool) if vector.kind == "boolean" else classes
    labels = [as_level(label) for label in classes.tolist()]
    if len(labels) != 2:
        raise ValueError(
            f"The outcome {name!r} has the labels {listing(labels)}. It needs numbers, or two "
            "labels such as yes and no."
        )
    chosen = 1 if event is None else find_levels(labels, [as_level(event)])[0]
    if chosen < 0:
        raise ValueError(f"The outcome {name!r} has no label {event!r}.{suggest(event, labels)}")
    return labels[chosen], (indices == chosen).astype(float)


def _read_chances(
    data: TrainingData, positions: list[int], arm: NDArray[np.uint8], arms: list[Level]
) -> Floats:
    """From a column for each arm but the control, which has what they leave."""
    given = data.schema.numeric(data.X, positions).T
    chances, clusters = np.vstack([1 - given.sum(axis=0), given]), data.design.clusters
    for place, position in enumerate(positions, 1):
        name, own = f"The propensity {data.schema.names[position]!r}", chances[place]
        meaning = f"It must be each row's chance of getting the arm {arms[place]!r}"
        is_possible = (own >= 0) & (chances[0] > -1e-6) & (np.choose(arm, chances) > 0)
        require(is_possible, name, "between 0 and 1", meaning)
        spread = np.sqrt((own * (1 - own)).clip(0))
        spread = spread if clusters is None else np.bincount(clusters, spread)
        # Five standard deviations: a wrong arm or a wrong column, and never chance.
        if ((arm == place) - own).sum() ** 2 > 25 * spread @ spread:
            share = np.mean(arm == place)
            raise ValueError(
                f"{name} averages {own.mean():.3g}, but {share:.3g} of the rows got that arm. "
                f"{meaning}."
            )
    return chances.clip(0)


def _read_events(data: TrainingData, position: int, outcome_name: str) -> NDArray[np.bool_]:
    flags, name = data.schema.flags(data.X, position), data.schema.names[position]
    remedy = "Give 1 where the event was seen, and 0 where the time is censored"
    require(~np.isnan(flags), f"The event column {name!r}", "0 or 1", remedy)
    require(data.y >= 0, f"The time {outcome_name!r}", "0 or more", "Count from randomisation")
    if not flags.any():
        raise ValueError(f"The event column {name!r} has no event. {remedy}.")
    return flags == 1


def _set_aside(data: TrainingData, positions: list[int]) -> TrainingData:
    """These columns are never split on, and later tables may lack them."""
    columns, codes = list(data.schema.columns), data.codes.copy()
    for position in positions:
        columns[position], codes[position] = Column(columns[position].name, "unused"), 0
    optional = tuple(columns[position].name for position in positions)
    schema = replace(data.schema, columns=tuple(columns), optional=optional)
    return replace(data, schema=schema, codes=codes)
