"""What the user requires of every tree: directions for some columns, and splits at its top."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Int32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import Column, TrainingData
from bcart_jax._data.schema import named_position
from bcart_jax._data.text import as_boolean, as_number
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import suggest
from bcart_jax._model.leaves import CategoricalLeaf, LeafModel, NormalLeaf
from bcart_jax._model.leaves.rates import RateLeaf
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, resize_axis
from bcart_jax._tree.padding import column_bucket
from bcart_jax._tree.rules import Rule, same_rule


class Constraints(NamedTuple):
    """A direction is that of the last of a leaf's parameters."""

    directions: Int32[AnyArray, "column"] | None
    # A column that had no gaps takes this bin for a missing value. Were it the larger child, two
    # splits could read one missing value as high and as low, and break a direction.
    stand_ins: Int32[AnyArray, "column"] | None
    top: Tree  # a single leaf if no split is fixed


def constraints_of(data: TrainingData, top: Tree | None, words: int) -> Constraints | None:
    columns = data.schema.columns
    directions = np.array([column.direction for column in columns], np.int32)
    if not directions.any():
        return None if top is None else Constraints(None, None, top)
    typical = [typical_code(*each, data.weights) for each in zip(columns, data.codes, strict=True)]
    size = column_bucket(len(columns))
    top = top or from_splits({}, padding_for(1), words)
    return Constraints(resize_axis(directions, size), resize_axis(np.array(typical), size), top)


def typical_code(column: Column, codes: np.ndarray, weights: np.ndarray) -> np.int32:
    """The commonest level, or the median. A column with gaps needs none."""
    if column.has_missing:
        return np.int32(0)
    by_bin = np.bincount(codes, weights)
    below = np.cumsum(by_bin)
    return np.int32(by_bin.argmax() if column.categorical else np.argmax(2 * below >= below[-1]))


def with_directions(data: TrainingData, given: Any, leaf: LeafModel) -> TrainingData:
    """The data, with the user's `monotonic_cst` noted in its columns."""
    directions = _read_directions(given, data.schema.names)
    if any(directions):
        _check_leaf(leaf)
        data = _with_shown_event(data)
    for position in np.flatnonzero(directions).tolist():
        _check_column(data.schema.columns[position], position, leaf.reserved_columns)
    sign = -1 if data.decision.event == 0 else 1
    columns = tuple(
        replace(column, direction=sign * direction)
        for column, direction in zip(data.schema.columns, directions, strict=True)
    )
    return replace(data, schema=replace(data.schema, columns=columns))


def _with_shown_event(data: TrainingData) -> TrainingData:
    """A direction must be of the class that is shown. Unless one is named, it is of the second."""
    if data.classes is None or len(data.classes) != 2 or data.decision.event is not None:
        return data
    first, second = map(as_level, data.classes)
    counts = np.bincount(data.y, data.repeats)
    are_words = any(isinstance(as_boolean(as_number(label)), str) for label in (first, second))
    if are_words and counts[0] < counts[1]:
        raise ValueError(
            f"A direction could be of the rate of {first!r}, the rarer class, or of {second!r}. "
            f"Name the one that you mean, as in event={first!r} or --event {first!r}."
        )
    return replace(data, decision=replace(data.decision, event=1))


def _read_directions(given: Any, names: tuple[str, ...]) -> list[int]:
    if given is None:
        return [0] * len(names)
    if not hasattr(given, "items"):
        if np.ndim(given) != 1 or len(given) != len(names):
            raise ValueError(
                f'monotonic_cst must be a dict such as {{"{names[0]}": 1}}, or a list with an '
                f"entry for each of the {len(names)} columns, not {given!r}."
            )
        given = dict(zip(names, given, strict=True))
    directions = [0] * len(names)
    for key, direction in given.items():
        position = named_position(key, names)
        if position is None:
            raise ValueError(
                f"monotonic_cst names {key!r}, which is no predictor.{suggest(str(key), names)}"
            )
        if not isinstance(direction, Real) or direction not in (-1, 0, 1):
            raise ValueError(
                f"monotonic_cst must give {names[position]!r} 1 (never falls), -1 (never rises) "
                f"or 0 (free), not {direction!r}."
            )
        directions[position] = int(float(direction))
    return directions


def _check_leaf(leaf: LeafModel) -> None:
    if isinstance(leaf, CategoricalLeaf) and leaf.n_classes > 2:
        raise ValueError(
            f"monotonic_cst needs a number or two classes, and the target has {leaf.n_classes}. "
            "Merge them into two, or leave it out."
        )
    if not isinstance(leaf, NormalLeaf | CategoricalLeaf | RateLeaf):
        raise ValueError(
            f"{leaf.kind} leaves cannot honour monotonic_cst. Use normal, lognormal, categorical, "
            "poisson, gamma or tweedie leaves, or leave it out."
        )


def _check_column(column: Column, position: int, reserved: Collection[int]) -> None:
    if column.categorical:
        raise ValueError(
            f"monotonic_cst names {column.name!r}, whose levels have no order. Make it an ordered "
            "pandas Categorical or a number, or leave it out."
        )
    if position in reserved:
        raise ValueError(f"monotonic_cst names {column.name!r}, which is never split on. Drop it.")


def holds_top(top: Tree, tree: Tree) -> Array:
    own = Rule(*(part[:, None] for part in top.rules))
    found = (top.positions[:, None] == tree.positions) & same_rule(own, tree.rules)
    return jnp.all(found.any(axis=1) | (top.positions == 0))
