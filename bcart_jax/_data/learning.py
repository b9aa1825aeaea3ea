"""Decide each training column's kind, and find its cuts or levels."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bcart_jax._data import cautions, text, times
from bcart_jax._data.column import Column
from bcart_jax._data.cuts import Edge, learn_edges
from bcart_jax._data.limits import MAX_GIVEN_CUTS, MAX_LEVELS, check_training_size
from bcart_jax._data.schema import Schema, column_position, named_position
from bcart_jax._data.spellings import find_levels, with_one_accent
from bcart_jax._data.tables import Table, table_shape, take_rows
from bcart_jax._data.vectors import Vector, as_level, read_vector
from bcart_jax._data.weights import read_weights
from bcart_jax._errors import suggest
from bcart_jax._notices import notify


def learn_schema(
    X: Any,
    weights: Any = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    categorical: Sequence[str | int] | None = None,
) -> Schema:
    """Learn a table's columns. `cuts` and `categorical` name columns or give their positions."""
    rows, width = table_shape(X)
    check_training_size(rows, width)
    if weights is not None:
        weights = read_weights(weights, rows)
        if not weights.all():
            X, weights = take_rows(X, weights > 0), weights[weights > 0]
        if (weights == 1).all():
            weights = None
    table = Table(X)
    names = table.names if table.named else tuple(f"x{position}" for position in range(width))
    if not isinstance(cuts, Mapping | None):
        raise ValueError("`cuts` must map each column's name to a list of its cuts.")
    given = dict(zip(cut_positions(cuts, names), (cuts or {}).values(), strict=True))
    keys = () if categorical is None else np.atleast_1d(np.array(categorical, object))
    declared = {_position(key, names, "categorical") for key in keys}

    columns = []
    for position, name in enumerate(names):
        vector = table.vector(position, name)
        is_chosen = width == 1 or position in given or position in declared
        if vector.kind == "number" and not is_chosen and cautions.only_numbers_the_rows(vector):
            column = Column(name, "unused")
        else:
            column = _learn_column(vector, weights, position in declared)
        if position in given and column.kind != "unused":
            column = replace(column, edges=given_edges(column, given[position]))
        columns.append(column)
    return Schema(tuple(columns), table.named)


def cut_positions(cuts: Mapping[Any, Any] | None, names: tuple[str, ...]) -> list[int]:
    return [_position(key, names, "cuts", named_position) for key in cuts or ()]


def _position(key: Any, names: tuple[str, ...], setting: str, find: Any = column_position) -> int:
    position = find(key, names)
    if position is None:
        raise ValueError(f"`{setting}` names {key!r}, which is no predictor.{suggest(key, names)}")
    return position


def _learn_column(vector: Vector, weights: np.ndarray | None, declared: bool) -> Column:
    if vector.kind == "text" and not declared and vector.labels:
        vector = _interpret_text(vector)
    if vector.missing.all():
        return Column(vector.name, "unused")
    has_missing = bool(vector.missing.any())
    if declared or vector.kind in ("text", "category"):
        return _learn_category(vector.labelled(), weights, declared)
    levels: tuple[Any, ...] = (False, True) if vector.kind == "boolean" else ()
    if vector.kind == "ordinal":
        levels = vector.labels
    edges = learn_edges(vector, weights)
    column = Column(vector.name, vector.kind, has_missing, edges, levels, vector.timezone)
    is_flag = column.is_numeric and len(edges) == 1 and np.isin(vector.present(), (0, 1)).all()
    return replace(column, zero_or_one=bool(is_flag))


def _interpret_text(vector: Vector) -> Vector:
    words = text.words_of(vector)
    if text.all_match("(?i:true|false)", words):
        truths = np.array([word.lower() == "true" for word in words])
        return vector.spread(read_vector(vector.name, truths))
    if text.all_match(text.INTEGER, words):
        padded = next((word for word in words if text.all_match(text.ZERO_PADDED, [word])), None)
        if padded:
            notify(
                f"Column {vector.name!r} has leading zeros, as in {padded!r}, so it is read as "
                f"labels. If it is a quantity, remove them. {text.AS_LABELS}"
            )
            return vector
    parsed = text.parse_numbers(vector) or text.parse_times(vector) or text.parse_durations(vector)
    if parsed is None and (problem := text.disguise(vector)):
        raise ValueError(f"{problem} {text.AS_LABELS}")
    return parsed or vector


def _learn_category(vector: Vector, weights: np.ndarray | None, declared: bool) -> Column:
    seen = [vector.labels[index] for index in np.flatnonzero(np.bincount(vector.present()))]
    is_distinct_text = 1 < len(seen) == len(vector.present()) and isinstance(seen[0], str)
    # A row of weight 2 is a repeated row, so its value is not distinct.
    has_repeats = weights is not None and weights[~vector.missing].max() > 1
    if is_distinct_text and not declared and (not has_repeats or len(seen) > MAX_LEVELS):
        notify(f"Column {vector.name!r} is left out: every value is distinct text, like an id.")
        return Column(vector.name, "unused")
    if len(seen) > MAX_LEVELS:
        raise ValueError(
            f"Column {vector.name!r} has {len(seen):,} levels, and the limit is {MAX_LEVELS:,}. "
            "Merge its rare levels, or leave it out."
        )
    if len(merged := {*with_one_accent(seen)}) < len({*seen}):
        notify(f"Column {vector.name!r} stores accents in two ways, which are read as one.")
    levels = tuple(sorted(merged, key=lambda level: (isinstance(level, str), level)))
    cautions.warn_of_two_spellings(vector.name, levels, declared)
    return Column(vector.name, "category", bool(vector.missing.any()), levels=levels)


def given_edges(column: Column, cuts: Any) -> tuple[Edge, ...]:
    where = f"The cuts of column {column.name!r}"
    if column.categorical:
        raise ValueError(f"{where} cannot be used: it is categorical. Remove them.")
    if isinstance(cuts, str | Mapping) or not hasattr(cuts, "__len__"):
        raise ValueError(f"{where} must be a list, not {cuts!r}.")
    if len(cuts) > MAX_GIVEN_CUTS:
        raise ValueError(f"{where} are {len(cuts):,}, past the limit of {MAX_GIVEN_CUTS:,}.")
    if column.levels:
        indices = find_levels(column.levels, [*map(as_level, cuts)])
        for cut, index in zip(cuts, indices, strict=True):
            if index < 0:
                raise ValueError(f"{where} name no level {cut!r}.{suggest(cut, column.levels)}")
        return tuple(sorted({*indices}))
    try:
        vector = column.conform(read_vector(column.name, np.fromiter(cuts, object, len(cuts))))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where} must be {column.kind} values, like the column.") from error
    edges = vector.values.tolist()
    if vector.missing.any() or not all(map(math.isfinite, edges)):
        raise ValueError(f"{where} must be finite, with none missing.")
    if column.kind in times.KINDS:
        edges = [edge * vector.tick for edge in edges]
    return tuple(sorted(set(edges)))
