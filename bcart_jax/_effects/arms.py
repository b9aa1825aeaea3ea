"""Which arm is the control, and which way is better. Where names do not say, the user is asked."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import TrainingData
from bcart_jax._data.spellings import find_levels
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import Level, as_level
from bcart_jax._errors import listing
from bcart_jax._model.leaves.base import require

MOST_ARMS = 8
ASK_DIRECTION = (
    "Set higher_is_better=True (--higher-is-better) or higher_is_better=False (--lower-is-better)"
)
# Each is matched against a name's words. A later one counts only if no arm matches an earlier one.
_CONTROLS = (
    r"(control|controls|ctrl|ctl|placebo|sham|untreated|holdout|hold out)( (group|arm))?",
    r"(control|ctrl|placebo|sham|untreated|holdout|no|not|non|none|nothing|without|false|off"
    r"|unexposed|standard|usual|regular|baseline|obs|observation|waitlist|wait list|waiting list"
    r"|status quo|(business|care|treatment) as usual)( .*)?",
)
_TREATMENT = r"treat|treated|treatment|intervention|experimental|exposed|active|test|yes|true|on"
# Outcomes of which less may well be wanted, and events that may be wanted sooner.
_UNWANTED = (
    r"\b(costs?|expenses?|loss(es)?|deaths?|died|mortality|pain|symptoms?|severity|risk|errors?"
    r"|defects?|fail\w*|faults?|delays?|wait\w*|latency|churn\w*|defaults?|debt|arrears|claims?"
    r"|complain\w*|complications?|accidents?|injur\w*|infections?|arrests?|crimes?|offences?"
    r"|absen\w*|drop ?outs?|relapses?|\w*admissions?|hospital\w*|stay|los|pressure|[sd]?bp|bmi"
    r"|weight|wt|cholesterol|ldl|glucose|a c|hba|depress\w*|anxiety|stress|seizures?|falls"
    r"|unemploy\w*|emissions?|waste|fraud|sick\w*|cigarettes?|smok\w*|tumou?r|viral)\b"
)
_WANTED_SOONER = r"\b(recover\w*|heal(ed|ing)?|cured?|discharg\w*|remission|resol\w*|\w*employ\w*"
_WANTED_SOONER += r"|job|hired?|paid|pay\w*|repa\w*|purchas\w*|conver\w*|respon\w*|pregnan\w*)\b"


def read_arms(
    data: TrainingData, position: int, control: Any
) -> tuple[list[Level], NDArray[np.uint8]]:
    """The arms' labels, the control first, and each row's place among them."""
    name = data.schema.names[position]
    vector = Table(data.X).vector(position, name)
    require(~vector.missing, f"The treatment {name!r}", "known", "Drop the rows with a missing arm")
    vector = vector.labelled()
    arms = [vector.labels[index] for index in np.flatnonzero(np.bincount(vector.values))]
    if not 2 <= len(arms) <= MOST_ARMS:
        remedy = "Keep the rows of fewer, or merge some" if arms[1:] else "Add another's rows"
        raise ValueError(
            f"An effect tree compares 2 to {MOST_ARMS} arms, but the treatment {name!r} has "
            f"{len(arms):,}: {listing(arms)}. {remedy}."
        )
    if vector.kind != "ordinal":
        arms.sort(key=lambda arm: (isinstance(arm, str), arm))
    if control is not None:
        place = place_of(control, arms, "The control")
    elif (plain := _plain_control(arms)) is not None:
        place = plain
    else:
        raise ValueError(
            f"It is not plain which arm of {name!r} is the control: {listing(arms)}. Name it with "
            "control=ARM (--control ARM)."
        )
    arms.insert(0, arms.pop(place))
    places = [arms.index(label) if label in arms else 0 for label in vector.labels]
    return arms, np.array(places, np.uint8)[vector.values]


def place_of(arm: Any, arms: list[Level], role: str) -> int:
    place = int(find_levels(arms, [as_level(arm)])[0])
    if place < 0:
        raise ValueError(f"{role} {arm!r} is not an arm. The arms are {listing(arms)}.")
    return place


def by_arm(given: Any, arms: list[Level], name: str) -> list[Any]:
    """From a mapping by label, with None for a control that it leaves out."""
    if not isinstance(given, Mapping):
        if not hasattr(given, "to_dict"):
            raise ValueError(
                f"{name} must be a dict with an entry for each of {listing(arms[1:])}."
            )
        given = given.to_dict()
    found = {place_of(arm, arms, f"In {name},"): value for arm, value in given.items()}
    if lacking := [arm for place, arm in enumerate(arms) if place and place not in found]:
        raise ValueError(f"{name} has no entry for the arm {listing(lacking)}. Add one.")
    return [found.get(place) for place in range(len(arms))]


def plain_direction(outcome: str, is_yes_or_no: bool, event_column: str | None) -> bool | None:
    """More of an amount is better, unless its name casts doubt on that. An event may be either."""
    if event_column is not None:
        return None if re.search(_WANTED_SOONER, _words(f"{outcome} {event_column}")) else True
    return None if is_yes_or_no or re.search(_UNWANTED, _words(outcome)) else True


def _plain_control(arms: list[Level]) -> int | None:
    texts = [str(arm).strip() for arm in arms]
    if all(re.fullmatch(r"[\d.]+", text) for text in texts):  # No dose is the control.
        return _only([not text.strip("0.") for text in texts])
    names = list(map(_words, texts))
    for pattern in _CONTROLS:
        if any(matches := [bool(re.fullmatch(pattern, name)) for name in names]):
            return _only(matches)
    return _only([not re.fullmatch(f"({_TREATMENT})( (group|arm))?", name) for name in names])


def _only(flags: list[bool]) -> int | None:
    return flags.index(True) if sum(flags) == 1 else None


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
