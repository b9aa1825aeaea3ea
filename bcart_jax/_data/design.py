"""How the rows were sampled: what a weight means, and which rows are independent."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Labels = NDArray[np.int32]

_SCALE_BITS = 12  # so few that a whole weight, once scaled, is still exactly its repeats' sum
_BLOCK_UNITS = 1 << 15
_MOST_DRAWS_A_UNIT = 6  # With more, drawing each unit's count is quicker than each observation.
_WEIGHT_BITS = 30


class Variance(NamedTuple):
    value: Floats
    degrees: Floats  # of freedom, for Student's t


class _Units(NamedTuple):
    """What was drawn independently: clusters, or else rows, which may each be several draws."""

    draws: Floats
    strata: Labels | None  # each with two draws or more
    stratum_draws: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """Each array is by row. Labels run from 0, with none unused, and a group has one stratum."""

    kind: str  # of the weights: "repeats" or "sampling"
    weights: Floats  # as the user gave them, and without any class's
    counts: Floats  # the observations that the row is. The copies of a row share a single one
    groups: Labels | None = None
    strata: Labels | None = None
    copies: Labels | None = None  # equal for copies of one row; None if there are none, or groups

    @classmethod
    def of_repeats(cls, weights: Floats) -> Self:
        return cls("repeats", weights, weights)

    @property
    def clusters(self) -> Labels | None:
        """Rows with one label are not independent of each other."""
        return self.copies if self.groups is None else self.groups

    @property
    def is_plain(self) -> bool:
        """Whether a row of weight w is w independent draws from the whole population."""
        return self.kind == "repeats" and self.clusters is None and self.strata is None

    @property
    def rows(self) -> Floats:
        """How many of the table's rows each is, as its owner would count them."""
        return self.weights if self.kind == "repeats" else np.broadcast_to(1.0, len(self.weights))

    @cached_property
    def draws(self) -> Floats:
        """For each cluster, or else each row: how many independent draws it is, rounded."""
        draws = self._units.draws
        return np.rint(draws).clip(1) if (draws % 1).any() else draws

    @property
    def n_units(self) -> float:
        """The independent draws: clusters, or observations."""
        return float(self._units.stratum_draws.sum())

    @property
    def degrees(self) -> float:
        """Of freedom, for a total over all rows."""
        return self.n_units - len(self._units.stratum_draws)

    @cached_property
    def effective_weights(self) -> Floats:
        """Scaled to sum to the number of equal, independent rows that are worth as much.

        Groups are not allowed for, since what they cost differs from column to column.
        """
        if self.kind == "repeats" and self.copies is None:
            return self.weights
        weights = self.weights
        if self.kind == "sampling":  # Rounded, so that their scale leaves no trace.
            weights = rounded(weights / np.sort(weights).mean(), _WEIGHT_BITS)
        return weights * self.scale_of(weights)

    @cached_property
    def row_weight(self) -> float:
        """The effective weight of one of the table's rows, on average."""
        if self.effective_weights is self.weights:
            return 1.0
        return float(np.sort(self.effective_weights).sum() / self.rows.sum())

    def scale_of(self, weights: Floats) -> float:
        """The factor that makes these rows' weights sum to Kish's effective sample size."""
        total, squares = (np.sort(each).sum() for each in (weights, weights**2 / self.counts))
        return float(rounded(total / squares, _SCALE_BITS))

    def take(
        self, rows: NDArray[np.intp] | NDArray[np.bool_], shares: Floats | None = None
    ) -> Self:
        """Those rows or, for each of them, that share of its observations."""
        groups, strata, copies = (
            None if labels is None else np.unique(labels[rows], return_inverse=True)[1].astype("i4")
            for labels in (self.groups, self.strata, self.copies)
        )
        weights = self.weights[rows]
        counts = weights if self.counts is self.weights else self.counts[rows]
        if shares is not None:
            weights, counts = share_of(weights, shares), share_of(counts, shares)
        return type(self)(self.kind, weights, counts, groups, strata, copies)

    def resample(self, rng: np.random.Generator) -> Floats:
        """What multiplies each row's weight in one bootstrap resample.

        With groups or strata it is Rao and Wu's: each stratum draws one unit fewer than it has,
        and scales them up, which keeps the variance right however few those are.
        """
        draws, fewer = self.draws, int(self.groups is not None or self.strata is not None)
        multipliers = np.empty(len(draws))
        for own in self._by_stratum:
            total, n_units = int(draws[own].sum()), len(draws[own])
            size = max(1, total - fewer)
            if total > _MOST_DRAWS_A_UNIT * n_units:
                drawn: np.ndarray = rng.multinomial(size, draws[own] / total)
            else:
                drawn = times_drawn(total, size, rng)
                if total > n_units:
                    drawn = np.diff(drawn.cumsum()[draws[own].astype(int).cumsum() - 1], prepend=0)
            multipliers[own] = drawn
            multipliers[own] *= total / size if total == n_units else total / size / draws[own]
        return self._by_row(multipliers)

    def folds(
        self, n_folds: int, rng: np.random.Generator, classes: np.ndarray | None = None
    ) -> Iterator[Floats]:
        """For each fold, the share of each row's weight that it holds out.

        Whole clusters are dealt out, stratum by stratum. Observations that share a row are parted.
        Without clusters, each of the rows' `classes` is dealt out evenly too.
        """
        draws, strata = self.draws, self._units.strata
        order, places = rng.permutation(len(draws)), np.empty(len(draws), np.int16)
        if classes is not None and self.clusters is None:
            order = order[classes[order].argsort(kind="stable")]
        if strata is not None:
            order = order[strata[order].argsort(kind="stable")]
        places[order] = np.resize(np.arange(n_folds, dtype=np.int16), len(draws))
        repeated = np.flatnonzero(draws > 1)
        parted = rng.multinomial(draws[repeated].astype(np.int64), np.ones(n_folds) / n_folds)

        def held(fold: int) -> Floats:
            shares = (places == fold).astype(np.float64)
            shares[repeated] = parted[:, fold] / draws[repeated]
            return self._by_row(shares)

        return map(held, range(n_folds))

    def variance(self, scores: Floats, by: NDArray[np.integer] | None = None) -> Variance:
        """Of the total of `scores` over all rows or, given `by`, over the rows of each label.

        A score includes its row's weight. For a weighted mean it is `w * (y - mean) / sum(w)`.
        The units count as drawn with replacement within strata, as survey software has it.
        """
        if by is None:
            value, degrees = self.variance(scores, np.zeros(len(scores), np.uint8))
            return Variance(value[0], degrees[0])
        (draws, strata, sizes), weights = self._units, self.effective_weights
        n_parts, part = int(by.max()) + 1, by
        if self.clusters is not None:
            cells, at = np.unique(self.clusters * np.int64(n_parts) + by, return_inverse=True)
            scores, weights = totals_by(at, scores), totals_by(at, weights)
            unit, part = np.divmod(cells, n_parts)
            draws, strata = draws[unit], None if strata is None else strata[unit]
        cell = part if strata is None else strata * np.int64(n_parts) + part
        totals, squares = (
            np.bincount(cell, each, len(sizes) * n_parts).reshape(-1, n_parts)
            for each in (scores, scores**2 / draws)
        )
        scale = np.divide(sizes, sizes - 1, out=np.full(len(sizes), np.nan), where=sizes > 1)
        value = scale @ (squares - totals**2 / sizes[:, None]).clip(0)
        # A part that a few units dominate tells little of its own variance.
        heft = np.bincount(part, weights**2 / draws).clip(np.finfo(float).tiny)
        units = np.bincount(part, weights) ** 2 / heft
        return Variance(value, np.minimum(units - 1, self.degrees).clip(1))

    def mean(self, values: np.ndarray) -> tuple[float, float]:
        """The weighted mean, and its standard error."""
        scores = self.weights / self.weights.sum()
        mean = float(np.einsum("i,i", scores, values))
        scores *= np.subtract(values, mean, dtype=np.float64)
        largest = float(max(scores.max(), -scores.min()))  # Large scores' squares would overflow.
        if not 0 < largest < np.inf:
            return mean, largest
        scores /= largest
        if self.clusters is None and self.strata is None and (n := self.n_units) > 1:
            variance = np.einsum("i,i", scores, scores / self.counts) * n / (n - 1)
        else:
            variance = self.variance(scores).value
        return mean, largest * float(np.sqrt(variance))

    @cached_property
    def _units(self) -> _Units:
        draws, strata = self.counts, self.strata
        if self.clusters is not None:
            # A row that is no copy keeps its repeats.
            draws = np.bincount(self.clusters, self.counts * (self.groups is None)).round(9).clip(1)
            if self.strata is not None:
                strata = np.empty(len(draws), np.int32)
                strata[self.clusters] = self.strata
        if strata is None:
            return _Units(draws, None, np.array([draws.sum()]))
        strata = _without_lone_units(totals_by(strata, draws))[strata]
        return _Units(draws, strata, totals_by(strata, draws))

    @cached_property
    def _by_stratum(self) -> list[NDArray[np.intp]] | list[slice]:
        if (strata := self._units.strata) is None:
            return [slice(None)]
        return np.split(np.argsort(strata, kind="stable"), np.bincount(strata).cumsum()[:-1])

    def _by_row(self, by_unit: Floats) -> Floats:
        return by_unit if self.clusters is None else by_unit[self.clusters]


def times_drawn(total: int, size: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """For each of `total` things, in `size` draws. A block at a time stays in the cache."""
    if total <= _BLOCK_UNITS:
        return np.bincount(rng.integers(total, size=size), None, total).astype(np.int32)
    drawn, starts = np.empty(total, np.int32), np.arange(0, total, _BLOCK_UNITS)
    lengths = np.diff(starts, append=total)
    for start, length, count in zip(
        starts, lengths, rng.multinomial(size, lengths / total), strict=True
    ):
        drawn[start : start + length] = times_drawn(length, count, rng)
    return drawn


def _without_lone_units(sizes: Floats) -> Labels:
    """New labels for the strata. One unit shows no variance, so such strata are pooled."""
    pooled = sizes < 2
    if 0 < sizes[pooled].sum() < 2:
        pooled[np.where(pooled, np.inf, sizes).argmin()] = True
    labels = np.where(pooled, -1, np.arange(len(sizes)))
    return np.unique(labels, return_inverse=True)[1].astype(np.int32)


def totals_by(labels: NDArray[np.integer], *factors: Floats, size: int = 0) -> Floats:
    """Of the factors' products. With few labels, a block at a time spares a long table's memory."""
    totals = np.zeros(size := max(size, int(labels.max()) + 1 if len(labels) else 0))
    step = max(_BLOCK_UNITS, size)
    for rows in (slice(start, start + step) for start in range(0, len(labels), step)):
        products = reduce(np.multiply, (factor[rows] for factor in factors))
        totals += np.bincount(labels[rows], products, size)
    return totals


def share_of(weights: Floats, shares: Floats) -> Floats:
    """Whole weights stay whole, where they are divided between their observations."""
    parts = weights * shares
    return np.where(
        (shares < 1) & np.isclose(parts, np.rint(parts), 1e-9, 0), np.rint(parts), parts
    )


def rounded(values: Floats, bits: int) -> Floats:
    """To so many significant bits."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits)
