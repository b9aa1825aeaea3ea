"""A table's distinct rows, and the samples of them that are searched: all, resamples and folds."""

import itertools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data.design import Design, times_drawn, totals_by
from bcart_jax._model.problem import Problem
from bcart_jax._search.greedy.rows import row_keys
from bcart_jax._search.short.ranks import Ranks

Floats = NDArray[np.float64]

_MOST_REPEATS = 1 << 30
_FOLDS = 5
_KEPT_BYTES = 128 << 20  # Resamples past that are drawn again whenever they are needed.


@dataclass(frozen=True, eq=False)
class Repeats:
    """Each distinct row, and how often it was observed. The copies of a row are one heavy repeat.

    Their order follows from their content, so a shuffled table gives the same resamples, and so do
    weights in place of repeated rows.
    """

    rows: NDArray[np.intp]  # one of the problem's rows for each
    places: NDArray[np.int32]  # by the problem's row: which of them it is
    statistics: Floats  # [statistic, rows] of one repeat, the weight first
    design: Design  # of these rows. Its counts are whole, and its only clusters are groups

    @classmethod
    def of(cls, problem: Problem, ranks: Ranks) -> Self:
        data, whole, design = problem.data, problem.statistics, problem.data.design
        counts = design.counts * min(1, _MOST_REPEATS / np.sort(design.counts).sum())
        counts = np.rint(counts).clip(1) if design.copies is None else design.counts

        def of_one_repeat(weights: NDArray[Any]) -> Floats:
            if (copies := design.copies) is None:
                return weights / counts
            return (np.bincount(copies, weights) / np.rint(np.bincount(copies, counts)))[copies]

        unweighted = whole[:, 1:] // np.maximum(whole[:, :1], 1)
        labels = design.groups, design.strata
        # Without the classes' weights, whose rounding differs between a count and its repeats.
        content = [*ranks.codes, of_one_repeat(design.effective_weights), data.y, *unweighted.T]
        content += [given for given in labels if given is not None]
        rows, merged = _distinct(row_keys(map(_bits, content)))
        observed, weights = (
            np.rint(np.bincount(merged, counts)),
            totals_by(merged, design.weights),
        )
        weights = observed if np.array_equal(weights, observed) else weights
        groups, strata = (None if given is None else given[rows] for given in labels)
        statistics = np.ones((whole.shape[1], len(rows)))
        statistics[1:] = unweighted[rows].T
        statistics *= of_one_repeat(whole[:, 0])[rows].clip(2.0**-10)
        statistics *= problem.model.units[:, None]
        design = Design(design.kind, weights, observed, groups, strata)
        return cls(rows, merged.astype(np.int32), statistics, design)

    @property
    def counts(self) -> Floats:
        return self.design.counts

    @property
    def weights(self) -> Floats:
        """Of one repeat of each row."""
        return self.statistics[0]


class Samples:
    """By index: how many repeats of each distinct row a sample holds, which need not be whole.

    The first is the table. Resamples follow, and then the folds' training rows.
    """

    def __init__(
        self,
        design: Design,
        n_resamples: int,
        with_folds: bool,
        seed: int,
        are_sets: bool,
        classes: NDArray[Any] | None,
    ) -> None:
        self.resamples = range(1, 1 + n_resamples)
        self.folds = range(self.resamples.stop, self.resamples.stop + _FOLDS * with_folds)
        self.seed, self.design, self._classes = seed, design, classes
        self.are_sets = are_sets  # whether the leaf model takes each row once at most
        self._kept: dict[int, NDArray[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def __getitem__(self, index: int) -> Floats:
        return self.compact(index).astype(np.float64, copy=False)

    def compact(self, index: int) -> NDArray[Any]:
        """In bytes, if those suffice. It is not to be changed."""
        if not index:
            return self.design.counts
        if index in self._kept:
            return self._kept[index]
        counts = self._draw(index)
        small = counts.astype(np.uint8)
        counts = small if np.array_equal(small, counts) else counts
        if index in self.folds or counts.nbytes * (len(self._kept) + 1) <= _KEPT_BYTES:
            self._kept[index] = counts
        return counts

    def _draw(self, index: int) -> NDArray[Any]:
        design = self.design
        if index in self.folds:
            held = design.folds(_FOLDS, np.random.default_rng([self.seed, 0]), self._classes)
            share = next(itertools.islice(held, index - self.folds.start, None))
            share *= design.counts
            return np.subtract(design.counts, np.rint(share, share), share)
        rng, n_rows = np.random.default_rng([self.seed, 0, index]), len(design.counts)
        if design.clusters is None and design.strata is None and design.n_units == n_rows:
            counts: NDArray[Any] = times_drawn(n_rows, n_rows, rng)
        else:
            counts = design.resample(rng)
            counts *= design.counts
        if self.are_sets:
            return np.ceil(counts).clip(max=1)
        return counts.round(6, counts) if design.n_units > len(counts) else counts


def _distinct(keys: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """A place of each key, in their order, and each place's rank. It spares a stable sort."""
    order = keys.argsort()
    keys = keys[order]
    is_first, ranks = np.append(True, keys[1:] != keys[:-1]), np.empty_like(order)
    ranks[order] = is_first.cumsum() - 1
    return order[is_first], ranks


def _bits(values: NDArray[np.generic]) -> NDArray[np.unsignedinteger]:
    """Scrambled a little, since the low bits of whole floats are all zero."""
    if values.dtype.kind == "u":
        return values  # type: ignore[return-value]
    bits = values.astype(np.float64 if values.dtype.kind == "f" else np.int64).view(np.uint64)
    return bits ^ (bits >> np.uint64(32))
