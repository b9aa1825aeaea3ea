"""Oblique rules: combinations of number columns, added to the table as ordered columns."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from bcart_jax._data import Column, TrainingData
from bcart_jax._data.column import Terms
from bcart_jax._data.combinations import combine, learn_combination
from bcart_jax._model.oblique.pilot import pilot_sample
from bcart_jax._model.oblique.search import MAX_TERMS, find_directions
from bcart_jax._model.rule_prior import count_rules

MAX_COMBINATIONS = 256
_MOST_PAIRED = 4
_DIGITS = 3


def with_combinations(data: TrainingData, reserved: Collection[int]) -> TrainingData:
    """The data with a dictionary of combinations after its own columns."""
    rng = np.random.default_rng(0)  # The dictionary is part of the model, whatever the seed.
    sample, values, scales = pilot_sample(data, reserved, rng)
    axes = np.eye(len(values))
    pairs = itertools.combinations(axes[:_MOST_PAIRED], 2)
    directions = itertools.chain(
        (first + sign * second for first, second in pairs for sign in (1, -1)),
        find_directions(sample, len(values), rng),
    )
    chosen = itertools.islice(directions, MAX_COMBINATIONS)
    in_order = [(name, list(values).index(name)) for name in data.schema.names if name in values]
    dictionary = dict.fromkeys(_terms(in_order, direction / scales) for direction in chosen)
    added = [learn_combination(terms, values, data.weights) for terms in dictionary]
    codes = [column.encode(combine(column.terms, values)).astype(np.uint16) for column in added]
    schema = replace(data.schema, columns=(*data.schema.columns, *added))
    return replace(data, schema=schema, codes=np.vstack([data.codes, *codes]))


def column_shares(columns: Sequence[Column], reserved: Collection[int]) -> list[int]:
    """Prior weights that fall with the square of the number of terms.

    The table's own columns hold at least half of the total between them.
    """
    added = [MAX_TERMS**2 // len(column.terms) ** 2 for column in columns if column.terms]
    own = [
        position not in reserved and count_rules(column) > 0
        for position, column in enumerate(columns)
        if not column.terms
    ]
    share = max(MAX_TERMS**2, math.ceil(sum(added) / sum(own))) if added else 1
    return [share * is_used for is_used in own] + added


def _terms(places: Sequence[tuple[str, int]], coefficients: np.ndarray) -> Terms:
    """Scaled so that the first coefficient is 1, and rounded for good."""
    used = [(name, coefficients[place]) for name, place in places if coefficients[place]]
    return tuple((name, float(f"{size / used[0][1]:.{_DIGITS}g}")) for name, size in used)
