"""The rows' statistics as integers, so that sums are exact on every back end."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._search.short.samples import Floats

# It leaves room for fractions of a repeat, and for a resample that draws a large row many times.
_SUM_BITS = 52


class Reading(NamedTuple):
    """Where some sums stand among the statistics, and what one integer step of each is worth."""

    at: NDArray[np.int64]
    units: Floats


class Statistics:
    """The first counts the repeats. Sums that are multiples of each other share a statistic."""

    def __init__(self, counts: Floats) -> None:
        self._counts, self._probe = counts, np.random.default_rng(0).random(len(counts))
        self._columns: list[NDArray[np.int64]] = []
        self._places: dict[str, tuple[int, float]] = {}  # and the steps of the largest value
        self.add([np.ones(len(counts))])

    @property
    def width(self) -> int:
        """Even, since the kernel adds two at a time."""
        return len(self._columns) + len(self._columns) % 2

    def add(self, sums: Iterable[Floats]) -> Reading:
        found = [self._add(values) for values in sums]
        at, units = (np.array([each[part] for each in found]) for part in (0, 1))
        return Reading(at.astype(np.int64), units.astype(np.float64))

    def table(self) -> NDArray[np.int64]:
        """`[rows, statistic]`."""
        table = np.zeros((len(self._counts), self.width), np.int64)
        while self._columns:
            table[:, len(self._columns) - 1] = self._columns[-1]
            self._columns.pop()
        return table

    def _add(self, values: Floats) -> tuple[int, float]:
        largest = float(values[np.abs(values).argmax()])
        if not largest:
            return 0, 0.0
        shares = values / largest
        key = f"{np.einsum('i,i', shares, self._probe):.13g} {shares.sum():.13g}"
        if key not in self._places:
            total = abs(largest) * float(np.einsum("i,i", np.abs(shares, shares), self._counts))
            is_whole = total < 2.0**_SUM_BITS and np.array_equal(values, np.rint(values, shares))
            unit = 1.0 if is_whole else 2.0 ** (math.ceil(math.log2(total) + 0.01) - _SUM_BITS)
            self._places[key] = len(self._columns), largest / unit
            self._columns.append(np.rint(np.divide(values, unit, shares), shares).astype(np.int64))
        at, steps = self._places[key]
        return at, largest / steps
