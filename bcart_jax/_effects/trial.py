"""A user's table as a trial: its two arms, its outcome, and the columns that may be split on."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import Column, Schema, TrainingData, n_rows, prepare, take_rows, target
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.schema import column_position
from bcart_jax._data.spellings import find_levels
from bcart_jax._data.tables import Table, table_shape
from bcart_jax._data.text import parse_numbers
from bcart_jax._data.vectors import LABELLED, Level, as_level, read_vector
from bcart_jax._data.weights import read_weights
from bcart_jax._effects import restricted_mean
from bcart_jax._errors import listing, suggest
from bcart_jax._model.leaves.base import require
from bcart_jax._model.settings import number

_CONTROL_NAME = re.compile(
    r"(?i)(\d+[\W_]*)?(control|ctrl|placebo|sham|standard|usual|untreated|holdout|obs)"
    r"(ervation|[\W_].*)?"
)


class Design(NamedTuple):
    """What was compared with what."""

    treatment: str
    control: Level
    treated: Level
    event: Level | None  # the label whose risk is compared, if the outcome is yes or no
    horizon: float | None  # of the restricted mean, if the outcome is a censored time
    propensity: str | None


@dataclass(frozen=True, eq=False)
class Trial:
    design: Design
    data: TrainingData  # with a weight of 1 a row. The design's own columns are unused
    is_treated: NDArray[np.bool_]
    propensity: NDArray[np.float64]
    outcome: NDArray[np.float64]  # a number, 0 or 1, or a censored time's pseudo-value
    censoring: restricted_mean.Censoring | None


def read_trial(X: Any, y: Any, sample_weight: Any, settings: dict[str, Any]) -> Trial:
    """`settings` are the estimator's parameters."""
    name, values = target.read_target(y, n_rows(X))
    if sample_weight is not None:
        if settings["weight_kind"] == "sampling":
            raise ValueError("An effect tree takes weights only as repeats. Leave them out.")
        rows = _repeated_rows(read_weights(sample_weight, len(values)), table_shape(X)[1])
        X, values = take_rows(X, rows), values[rows]
    target.check_usable(name, target.unusable_targets(values))
    event_label, outcome = _read_outcome(name, values, settings["event"])
    data = prepare(X, outcome, "regression", None, settings["cuts"], settings["categorical"])
    schema = data.schema

    if settings["treatment"] is None:
        raise ValueError("Name the column of X that holds each row's arm: treatment=COLUMN.")
    named = {role: settings[role] for role in ("treatment", "propensity", "event")}
    if event_label is not None:
        del named["event"]
    roles = {role: _position(schema, key, role) for role, key in named.items() if key is not None}
    if len(set(roles.values())) < len(roles):
        raise ValueError(f"Each of {listing(roles)} needs a column of its own.")
    arms, is_treated = _read_arms(data, roles["treatment"], settings)
    propensity, propensity_name = np.full(data.n_rows, is_treated.mean()), None
    if "propensity" in roles:
        propensity_name = schema.names[roles["propensity"]]
        propensity = _read_propensity(data, roles["propensity"], is_treated, arms[1])

    horizon = censoring = None
    if "event" in roles:
        seen = _read_events(data, roles["event"], name)
        horizon = settings["horizon"]
        horizon = None if horizon is None else number(horizon, "horizon", above=0)
        horizon = restricted_mean.choose_horizon(outcome, seen, is_treated, horizon)
        outcome, censoring = restricted_mean.pseudo_values(outcome, seen, is_treated, horizon)
    elif settings["horizon"] is not None:
        raise ValueError("A horizon is for censored times. Name their event column too.")
    if np.ptp(outcome) == 0:
        raise ValueError(f"The outcome {name!r} is the same in every row, so there is no effect.")

    treatment = schema.names[roles["treatment"]]
    design = Design(treatment, arms[0], arms[1], event_label, horizon, propensity_name)
    data = replace(_set_aside(data, sorted(roles.values())), target_name=name)
    return Trial(design, data, is_treated, propensity, outcome, censoring)


def _repeated_rows(weights: NDArray[np.float64], width: int) -> NDArray[np.intp]:
    remedy = "A weight counts the people that its row stands for. For unequal chances of treatment"
    require(weights % 1 == 0, "sample_weight", "whole", f"{remedy}, name a propensity column")
    check_training_size(int(weights.sum()), width)
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))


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


def _read_arms(
    data: TrainingData, position: int, settings: dict[str, Any]
) -> tuple[list[Level], NDArray[np.bool_]]:
    """The control's label and the treatment's, and who had the treatment."""
    name = data.schema.names[position]
    vector = Table(data.X).vector(position, name)
    require(~vector.missing, f"The treatment {name!r}", "known", "Drop the rows with a missing arm")
    vector = vector.labelled()
    arms = [vector.labels[index] for index in np.unique(vector.values)]
    if len(arms) != 2:
        remedy = "Keep the rows of two arms, or merge some" if arms[1:] else "Add the other's rows"
        raise ValueError(
            f"An effect tree compares two arms, but the treatment {name!r} has {len(arms):,}: "
            f"{listing(arms)}. {remedy}."
        )
    if vector.kind != "ordinal":
        arms.sort(key=lambda arm: (isinstance(arm, str), arm))
    arms.sort(key=lambda arm: not _CONTROL_NAME.fullmatch(str(arm)))
    if (control := settings["control"]) is not None:
        place = find_levels(arms, [as_level(control)])[0]
        if place < 0:
            raise ValueError(
                f"The control {control!r} is not an arm of {name!r}, which has {listing(arms)}."
            )
        arms = [arms[place], arms[1 - place]]
    is_treated = vector.values == vector.labels.index(arms[1])
    for arm, rows in zip(arms, np.bincount(is_treated), strict=True):
        if rows < settings["min_samples_arm"]:
            raise ValueError(
                f"The arm {arm!r} has only {rows} of the {settings['min_samples_arm']} rows that "
                "min_samples_arm asks for. Add rows, or lower it."
            )
    return arms, is_treated


def _read_propensity(
    data: TrainingData, position: int, is_treated: NDArray[np.bool_], treated: Level
) -> NDArray[np.float64]:
    name, chances = data.schema.names[position], data.schema.numeric(data.X, [position])[:, 0]
    meaning = f"It must be each row's chance of getting the arm {treated!r}"
    require((chances > 0) & (chances < 1), f"The propensity {name!r}", "between 0 and 1", meaning)
    # Five standard deviations: a wrong arm or a wrong column, and never chance.
    if (is_treated - chances).sum() ** 2 > 25 * chances @ (1 - chances):
        raise ValueError(
            f"The propensity {name!r} averages {chances.mean():.3g}, but {is_treated.mean():.3g} "
            f"of the rows are treated. {meaning}."
        )
    return chances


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
