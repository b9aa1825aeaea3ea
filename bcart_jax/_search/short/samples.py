"""A table's distinct rows, and the samples of them that are searched: all, resamples and folds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import Design
from bcart_jax._model.leaves.row_sets import RowSetLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._search.greedy.rows import row_keys
from bcart_jax._search.short.ranks import Ranks

_MOST_REPEATS = 1 << 30
_SUM_BITS = 56  # leaves room for a resample that draws the largest rows many times


@dataclass(frozen=True, eq=False)
class Repeats:
    """Each distinct row, and how often it was observed. The copies of a row are one heavy repeat.

    Their order follows from their content, so a shuffled table gives the same resamples, and so do
    weights in place of repeated rows.
    """

    rows: NDArray[np.intp]  # one of the problem's rows for each
    counts: NDArray[np.int32]
    codes: NDArray[np.int32]  # [columns, rows]
    statistics: NDArray[np.int64]  # [rows, statistic] of one repeat, the weight first
    units: NDArray[np.float64]
    are_sets: bool  # whether the leaf model takes each row once at most
    design: Design  # of these rows. Its counts are theirs, and its only clusters are groups

    @classmethod
    def of(cls, problem: Problem, ranks: Ranks) -> Self:
        data, whole, design = problem.data, problem.statistics, problem.data.design
        counts = design.counts * min(1, _MOST_REPEATS / np.sort(design.counts).sum())
        counts = np.rint(counts).clip(1)
        each = whole[:, 0] / counts
        if design.copies is not None:
            counts = design.counts
            weight, observed = (np.bincount(design.copies, own) for own in (whole[:, 0], counts))
            each = (weight / np.rint(observed))[design.copies]
        unweighted = whole[:, 1:] // np.maximum(whole[:, :1], 1)
        labels = design.groups, design.strata
        content = [*ranks.codes, each * problem.model.units[0], data.y, *unweighted.T]
        content += [given for given in labels if given is not None]
        keys = row_keys(np.array([_bits(values) for values in content]))
        _, rows, merged = np.unique(keys, return_index=True, return_inverse=True)
        observed = np.rint(np.bincount(merged, counts))
        groups, strata = (None if given is None else given[rows] for given in labels)
        design = Design(design.kind, np.bincount(merged, design.weights), observed, groups, strata)
        counts_of_merged = observed.astype(np.int32)

        one = np.insert(unweighted[rows], 0, 1, axis=1) * each[rows, None] * problem.model.units
        totals = np.maximum(counts_of_merged @ np.abs(one), np.finfo(float).tiny)
        is_whole = np.all(one % 1 == 0, axis=0) & (totals < 2.0**_SUM_BITS)
        units = np.where(is_whole, 1.0, 2.0 ** (np.ceil(np.log2(totals) + 0.01) - _SUM_BITS))
        statistics = np.rint(one / units).astype(np.int64)
        statistics[:, 0] = statistics[:, 0].clip(1)
        are_sets = isinstance(problem.model.leaf, RowSetLeaf)
        codes = ranks.codes.take(rows, 1)
        return cls(rows, counts_of_merged, codes, statistics, units, are_sets, design)

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """Of one repeat of each row."""
        return self.statistics[:, 0] * self.units[0]

    def least_count(self, min_samples_leaf: float) -> int:
        """In the weight's integer units."""
        min_samples_leaf *= self.counts @ self.weights / self.counts.sum()
        return max(1, math.ceil(min(min_samples_leaf / self.units[0] * (1 - 1e-9), 2.0**_SUM_BITS)))

    def resample(self, rng: np.random.Generator) -> NDArray[np.int32]:
        """How often a bootstrap resample holds each row."""
        drawn = np.rint(self.counts * self.design.resample(rng))
        return (drawn.clip(max=1) if self.are_sets else drawn).astype(np.int32)

    def folds(self, n_folds: int, rng: np.random.Generator) -> NDArray[np.int32]:
        """`[fold, rows]`: how many repeats of each row a fold holds out."""
        shares = self.design.folds(n_folds, rng)
        return np.array([np.rint(self.counts * share).astype(np.int32) for share in shares])


def _bits(values: NDArray[np.generic]) -> NDArray[np.uint64]:
    """Scrambled a little, since the low bits of whole floats are all zero."""
    bits = (
        values.astype(np.float64) if values.dtype.kind == "f" else values.astype(np.int64)
    ).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))
