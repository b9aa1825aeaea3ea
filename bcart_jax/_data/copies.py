"""Which identical rows are copies, and which are independent rows that happen to coincide.

A line is a distinct row. Where independent rows coincide, they also nearly coincide: a line has
neighbours that differ from it in one column, and its own value there occurs elsewhere. Copies of a
row with continuous columns have no such neighbours. Only distinct lines are counted as neighbours,
so that copying cannot make itself look likely.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data.design import Floats, Labels, totals_by
from bcart_jax._data.limits import MISSING
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import Vector

Keys = NDArray[np.uint64]

_ODD = 0x9E3779B97F4A7C15
_BANDS = 2, *(4**power for power in range(1, 16))  # Lines that stand about as often are one band.
_PROBES = 1000  # lines that speak for a band
_LENT_LINES = 3
_PLAUSIBLE = 0.1  # the chance of a coincidence at which a band's repeats are evidence
_DENSE = 0.25  # and that, over all lines, at which every band's are
_STRAY_SHARE = 0.05  # So few pairs and triples change no result, whatever they are.
_FEW_LINES = range(5, 31)  # too few to have neighbours; with fewer still, nothing can be told


@dataclass(frozen=True, eq=False)
class Lines:
    """The distinct rows of a table and its target, in an order that follows from their content."""

    X: Any
    y: np.ndarray
    binned: tuple[Schema, NDArray[np.uint16]] | None = None  # if the columns have been learnt
    within: Labels | None = None  # Rows with different labels are different lines.

    @property
    def are_cells(self) -> bool:
        """Whether most lines fill equally many rows, and none more, as in a table of counts.

        That is one row each, unless a column was left out. A sample's lines fill unequal numbers.
        """
        sizes = np.bincount(self._lines[2])
        return bool((sizes == sizes.max()).mean() > 1 / 2)

    def copied(self, repeats: Floats) -> NDArray[np.intp] | None:
        """Each row's line if that was copied, and otherwise -1. None if no line was.

        A line stands as often as its rows' `repeats` sum to, so a weight can copy it too.
        """
        if repeats.max() <= 1 and self.binned and _has_only_strays(self.binned[1], self.y):
            return None
        line = self._lines[2]
        stands = totals_by(line, repeats)
        bands = np.searchsorted(_BANDS, stands, "right")
        chances = self._chances(stands, bands)[bands]
        is_copied = (chances < _PLAUSIBLE) & (bands > 0)
        extra = (stands[is_copied & (bands == 1)] - 1).sum()
        if extra < _STRAY_SHARE * len(stands) + chances.sum():
            is_copied &= bands > 1
        return np.where(is_copied[line], line, -1) if is_copied.any() else None

    def _columns(self) -> Iterator[np.ndarray]:
        yield self.y
        if self.within is not None:
            yield self.within
        yield from raw_columns(self.X, *self.binned) if self.binned else _unread_columns(self.X)

    @cached_property
    def _lines(self) -> tuple[Keys, NDArray[np.intp], NDArray[np.intp]]:
        """Each line's hash and one of its rows, and each row's line."""
        keys = np.zeros(len(self.y), np.uint64)
        for position, values in enumerate(self._columns()):
            keys += _term(values, position)
        line, distinct = pd.factorize(keys, sort=True)
        firsts = np.empty(len(distinct), np.intp)
        firsts[line] = np.arange(len(line))
        return distinct, firsts, line

    def _chances(self, stands: Floats, bands: NDArray[np.intp]) -> Floats:
        """By band: roughly, that an independent row would coincide with one of its lines."""
        (keys, firsts, _), sizes = self._lines, np.bincount(bands)
        everywhere = np.ones(len(sizes))
        if len(keys) < _FEW_LINES.stop:
            continuous = sum(_is_continuous(values[firsts]) for values in self._columns())
            return everywhere * (continuous < 2 or len(keys) not in _FEW_LINES)
        probes = np.concatenate([np.flatnonzero(bands == b)[:_PROBES] for b in range(len(sizes))])
        band, own, best = bands[probes], stands[probes], np.zeros(len(sizes))
        for position, values in enumerate(self._columns()):
            terms = _term(values[firsts], position)
            neighbours, their_repeats = _others_alike(keys - terms, probes, stands)
            sharing = _others_alike(terms, probes, stands)[0]
            odds = sharing / (len(keys) - 1 - sharing).clip(1)
            chances = (np.maximum(neighbours, their_repeats / own) * odds).clip(max=1)
            best = np.maximum(best, np.bincount(band, chances) / np.bincount(band).clip(1))
            if best @ sizes >= _DENSE * len(keys):
                return everywhere
        # A band of a line or two may lack neighbours by chance, so the band below has a say.
        lent = (sizes[2:] * best[2:] + _LENT_LINES * best[1:-1]) / (sizes[2:] + _LENT_LINES)
        return np.append(best[:2], np.maximum(best[2:], lent))


def raw_columns(X: Any, schema: Schema, codes: NDArray[np.uint16]) -> Iterator[np.ndarray]:
    """Numbers that are equal where the table's own values are, or where both are missing."""
    table = Table(X)
    for position, column in enumerate(schema.own_columns):
        if column.is_withheld:
            yield _numbers(table.vector(position, column.name))
        elif column.levels or column.kind == "unused" or (codes[position] == MISSING).all():
            yield codes[position]
        else:
            yield _numbers(column.conform(table.vector(position, column.name)))


def _unread_columns(X: Any) -> Iterator[np.ndarray]:
    table = Table(X)
    return (_numbers(table.vector(at, str(at))) for at in range(table.n_columns))


def _numbers(vector: Vector) -> Floats:
    return np.where(vector.missing, np.nan, vector.values + 0.0)


def binned_keys(codes: NDArray[np.uint16], y: np.ndarray) -> Keys:
    """A quick hash of each row's bins and target."""
    keys = pd.util.hash_array(y + 0.0)
    for column in codes:
        keys *= np.uint64(_ODD)
        keys += column
    return keys


def _has_only_strays(codes: NDArray[np.uint16], y: np.ndarray) -> bool:
    """From the bins alone, which is quick, and settles most large tables."""
    keys, beyond = np.sort(binned_keys(codes, y)), _BANDS[1] - 1
    if (keys[beyond:] == keys[:-beyond]).any():
        return False
    return bool(np.count_nonzero(keys[1:] == keys[:-1]) < _STRAY_SHARE / 2 * len(keys))


def _term(values: np.ndarray, position: int) -> Keys:
    """A row's hash is the sum of these, so that a column can be taken out again."""
    return pd.util.hash_array(pd.util.hash_array(values) + np.uint64(_ODD * (position + 1) % 2**64))


def _others_alike(keys: Keys, probes: NDArray[np.intp], stands: Floats) -> tuple[Floats, Floats]:
    """For each probe, the other lines that have its key, and how often they stand in all."""
    places = pd.Index(pd.unique(keys[probes])).get_indexer(pd.Index(keys)) + 1
    own = places[probes]
    return np.bincount(places)[own] - 1.0, np.bincount(places, stands)[own] - stands[probes]


def _is_continuous(values: np.ndarray) -> bool:
    return bool((values % 1 > 0).any()) and len(np.unique(values)) == len(values)
