"""Signs that rows come in groups, such as pupils in schools, though the user named none."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import fdtrc

from bcart_jax._data.copies import raw_columns
from bcart_jax._data.tables import take_rows
from bcart_jax._data.training import TrainingData

Indices = NDArray[np.intp]

_MOST_CELLS, _MOST_ROWS, _MOST_COLUMNS = 2_000_000, 50_000, 200
_FEWEST_GROUPS, _LEAST_SIZE = 15, 2.5
_PAIRS_A_VALUE = 4
_MANY_VALUES = 100
_VARIES = 0.9  # the most that two rows of different groups may agree
_CONSTANT = 0.8  # Cohen's kappa. Not 1, since rounding can give two groups one value.
_EXACTLY = 0.97
_FEWEST_TURNS, _MOST_CORRELATION = 5, 0.9
_LEAST_DESIGN_EFFECT, _CHANCE = 1.5, 1e-3


class HiddenGroups(NamedTuple):
    n_groups: int
    columns: list[str]  # that are constant in each


def find_hidden_groups(data: TrainingData) -> HiddenGroups | None:
    """Sets of rows on which unrelated columns are constant, and whose outcomes are alike."""
    names = data.schema.names[: min(len(data.schema.own_columns), _MOST_COLUMNS)]
    rows = np.arange(min(data.n_rows, _MOST_ROWS, _MOST_CELLS // len(names)))
    if data.design.copies is not None:
        rows = rows[~pd.Index(data.design.copies[rows]).duplicated()]
    if len(rows) < _FEWEST_GROUPS * _LEAST_SIZE:
        return None
    X = data.X if len(rows) == data.n_rows else take_rows(data.X, rows)
    raw = list(itertools.islice(raw_columns(X, data.schema, data.codes[:, rows]), len(names)))
    ranks = np.array([np.unique(values, return_inverse=True)[1] for values in raw])
    # Labels, and whole numbers that only count them off, measure nothing and are never rounded.
    are_codes = np.array([_is_a_code(*column) for column in zip(raw, ranks, strict=True)])
    are_codes |= [column.categorical for column in data.schema.own_columns[: len(names)]]
    n_values = ranks.max(axis=1) + 1
    by_chance = np.array([(np.bincount(own) ** 2).sum() for own in ranks]) / len(rows) ** 2
    shuffled = np.random.default_rng(0).permutation(len(rows))
    for key in np.argsort(by_chance):
        sizes = np.bincount(ranks[key])
        if not (sizes > 1).sum() >= _FEWEST_GROUPS or len(sizes) > len(rows) / _LEAST_SIZE:
            continue
        order, starts = (
            shuffled[ranks[key, shuffled].argsort(kind="stable")],
            sizes.cumsum() - sizes,
        )
        # A few pairs of rows for each value, so that a common one such as 0 cannot decide alone.
        pairs = np.concatenate([starts[sizes > at + 1] + at for at in range(_PAIRS_A_VALUE)])
        one, other = ranks[:, order[pairs]], ranks[:, order[pairs + 1]]
        chance = (one == np.roll(other, len(starts) // 2, axis=1)).mean(axis=1)
        chance = np.maximum(chance, by_chance)
        beyond = (one == other).mean(axis=1) - chance
        least = _EXACTLY if are_codes[key] else _CONSTANT
        constant = np.flatnonzero((beyond >= least * (1 - chance)) & (chance < _VARIES))
        is_synonym = are_codes[key] & are_codes[constant] & (n_values[constant] == n_values[key])
        others = ranks[np.ix_(constant[~is_synonym], order[starts])]
        if any(map(_is_haphazard, others)) or _comes_in_runs(ranks[key]):
            groups = np.unique(ranks[[key, *constant]], axis=1, return_inverse=True)[1].ravel()
            if _are_alike_within(groups, data.y[rows]):
                return HiddenGroups(int(groups.max()) + 1, [names[at] for at in constant])
    return None


def _is_a_code(values: np.ndarray, ranks: Indices) -> bool:
    return np.array_equal(values, values.min() + ranks)


def _is_haphazard(values: Indices) -> bool:
    """Whether they are no formula of their order, as a band of ages is of the age."""
    if _turns(values) < _FEWEST_TURNS:
        return False
    return bool(abs(np.corrcoef(values, np.arange(len(values)))[0, 1]) < _MOST_CORRELATION)


def _turns(values: Indices) -> int:
    """How often they go from rising to falling, or back."""
    steps = np.sign(np.diff(values))
    return int(np.count_nonzero(np.diff(steps[steps != 0])))


def _comes_in_runs(ranks: Indices) -> bool:
    """Whether each value's rows stand together, though the table is not sorted by it."""
    n_runs = np.count_nonzero(np.diff(ranks)) + 1
    is_own = ranks.max() + 1 >= min(_CONSTANT * n_runs, _MANY_VALUES)
    return bool(is_own and n_runs <= len(ranks) / _LEAST_SIZE and _turns(ranks) >= n_runs / 3)


def _are_alike_within(groups: Indices, y: np.ndarray) -> bool:
    """By an analysis of variance of the ranks, whose ratio is about the design effect.

    Each group is compared with the next, so that a smooth effect of their column does not count.
    """
    values, sizes = pd.Series(y).rank().to_numpy(), np.bincount(groups)
    means = np.bincount(groups, values) / sizes
    degrees = len(sizes) - 1, len(y) - len(sizes)
    between = np.diff(means) ** 2 @ (1 / (1 / sizes[1:] + 1 / sizes[:-1]))
    within = ((values - means[groups]) ** 2).sum()
    if not (between and min(degrees) > 0):
        return False
    ratio = between / degrees[0] / (within / degrees[1]) if within else np.inf
    return bool(ratio >= _LEAST_DESIGN_EFFECT and fdtrc(*degrees, ratio) < _CHANCE)
