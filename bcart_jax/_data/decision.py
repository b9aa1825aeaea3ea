"""What the user says of the classes: the event, the costs of mistakes, and the classes' weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data.spellings import find_levels
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest


@dataclass(frozen=True, eq=False)
class Decision:
    event: int | None = None  # the index of the class that the user named
    costs: NDArray[np.float64] | None = None  # [true class, predicted class]
    class_weights: NDArray[np.float64] | None = None  # already in the rows' weights

    @classmethod
    def read(cls, settings: Mapping[str, Any], classes: np.ndarray, counts: np.ndarray) -> Self:
        """From a classifier's parameters, and each class's rows."""
        event, costs, weights = map(settings.get, ("event", "costs", "class_weight"))
        return cls(
            None if event is None else class_position(event, classes, "event"),
            None if costs is None else read_costs(costs, classes),
            None if weights is None else _read_class_weights(weights, classes, counts),
        )

    def choose(self, probabilities: np.ndarray) -> NDArray[np.intp]:
        """From `[..., class]`: the likeliest class, or that of least expected cost."""
        if self.costs is None:
            return probabilities.argmax(axis=-1)
        return (probabilities @ self.costs).argmin(axis=-1)


def class_positions(labels: Any, classes: np.ndarray) -> NDArray[np.intp]:
    """Each label's index, or -1. A file or a flag gives the class 1 as "1"."""
    return np.array(find_levels([*map(as_level, classes)], [*map(as_level, labels)]), np.intp)


def class_position(label: Any, classes: np.ndarray, setting: str) -> int:
    (position,) = class_positions([label], classes)
    if position < 0:
        raise ValueError(f"{setting} names {label!r}, which is no class.{suggest(label, classes)}")
    return int(position)


def read_costs(costs: Any, classes: np.ndarray) -> NDArray[np.float64]:
    """From a matrix, a dataframe, or a mapping from a class to the cost of missing it."""
    if isinstance(costs, Mapping):
        return _by_class(costs, classes, "costs")[:, None] * (1 - np.eye(len(classes)))
    if isinstance(costs, pd.DataFrame):
        costs = costs.reindex(index=classes, columns=classes)
    try:
        matrix = np.array(costs, np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.shape != (len(classes),) * 2 or not np.isfinite(matrix).all():
        raise ValueError(
            f"costs must be a {len(classes)} x {len(classes)} table of finite numbers, with a row "
            f"for each true class and a column for each predicted one: {classes.tolist()}. Or map "
            "each class to the cost of missing it."
        )
    return matrix


def _read_class_weights(given: Any, classes: np.ndarray, counts: np.ndarray) -> NDArray[np.float64]:
    if isinstance(given, str) and given == "balanced":
        return counts.mean() / counts
    if not isinstance(given, Mapping):
        raise ValueError(
            f'class_weight must be "balanced", or map classes to weights, not {given!r}.'
        )
    return _by_class(given, classes, "class_weight")


def _by_class(given: Mapping[Any, Any], classes: np.ndarray, setting: str) -> NDArray[np.float64]:
    """A class that is not named has 1. If all are named, so may be one that a fold lacks."""
    values, positions = np.ones(len(classes)), class_positions(given, classes)
    names_all = len({*positions} - {-1}) == len(classes)
    for position, (label, value) in zip(positions, given.items(), strict=True):
        if not (isinstance(value, int | float | np.number) and 0 < value < np.inf):
            raise ValueError(f"{setting} needs a number above 0 for {label!r}, not {value!r}.")
        if position >= 0 or not names_all:
            values[class_position(label, classes, setting)] = value
    return values
