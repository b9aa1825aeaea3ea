"""A node's best multiway split, and its form as a balanced group of binary splits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from bcart_jax._data import Column, TrainingData
from bcart_jax._methods.merging import merge_levels
from bcart_jax._methods.significance import chi_square_test, f_test, log_groupings
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.rules import WORD_BITS, Rule, make_rule

_BATCHED_LEVELS = 32


class Multiway(NamedTuple):
    column: int
    child_of_bin: np.ndarray  # the last is for missing values
    statistic: float
    degrees: int
    log_p: float
    adjusted_log_p: float
    gain: float
    gain_ratio: float

    @property
    def n_children(self) -> int:
        return int(self.child_of_bin.max()) + 1

    def children_of(self, codes: np.ndarray) -> np.ndarray:
        return self.child_of_bin.take(codes, mode="clip")


class _Levels(NamedTuple):
    """One column in one node."""

    column: int
    level_of_bin: np.ndarray  # the last is for missing values; -1 for an absent category
    sums: np.ndarray  # [level, statistic], the last for missing values


@dataclass(frozen=True)
class Splitter:
    data: TrainingData
    least_weight: float
    n_intervals: int
    alpha_merge: float
    merges_categories: bool

    def candidates(self, rows: np.ndarray, most_children: int) -> list[Multiway]:
        """The split of these rows on each column that has one."""
        y, weights = self.data.y[rows], self.data.weights[rows]
        if y.min() == y.max() or weights.sum() < 2 * self.least_weight or most_children < 2:
            return []
        if self.data.classes is None:
            mean, spread = mean_and_spread(y, weights)
            values = ((y - mean) / spread) ** np.arange(3)[:, None] * weights
        else:
            values = np.vstack([weights, (y == np.unique(y)[:, None]) * weights])
        columns = [self._levels(index, rows, values) for index in range(len(self.data.codes))]
        # A column of many levels is merged alone, since the work grows with the square of them.
        batches = [[c] for c in columns if len(c.sums) > _BATCHED_LEVELS]
        batches.append([c for c in columns if len(c.sums) <= _BATCHED_LEVELS])
        return [split for batch in batches if batch for split in self._splits(batch, most_children)]

    def _levels(self, index: int, rows: np.ndarray, values: np.ndarray) -> _Levels:
        """The categories that are present, or intervals of about equal weight."""
        column = self.data.schema.columns[index]
        bins = np.minimum(self.data.codes[index, rows], column.n_bins)
        by_bin = np.array([np.bincount(bins, row, column.n_bins + 1) for row in values]).T
        present = np.flatnonzero(by_bin[:-1, 0])
        firsts = np.arange(len(present))
        if column.categorical:
            level_of_bin = np.full(column.n_bins, -1)
            level_of_bin[present] = firsts
        else:
            if len(present) > self.n_intervals and not column.levels:
                weights = by_bin[present, 0]
                middles = (weights.cumsum() - weights / 2) / weights.sum()
                firsts = np.unique((middles * self.n_intervals).astype(int), return_index=True)[1]
            cuts = (present[firsts[1:] - 1] + present[firsts[1:]] - 1) // 2
            level_of_bin = np.searchsorted(cuts, np.arange(column.n_bins))
        return _Levels(
            index, level_of_bin, np.vstack([np.add.reduceat(by_bin[present], firsts), by_bin[-1]])
        )

    def _splits(self, batch: list[_Levels], most_children: int) -> Iterator[Multiway]:
        test = f_test if self.data.classes is None else chi_square_test
        columns = [self.data.schema.columns[levels.column] for levels in batch]
        width = max(len(levels.sums) for levels in batch)
        sums = np.array([[*resize_axis(c.sums[:-1], width - 1, 0), c.sums[-1]] for c in batch])
        ordered = np.array([not column.categorical for column in columns])
        merges = [self.merges_categories or not column.levels for column in columns]
        log_alpha = np.where(merges, math.log(self.alpha_merge), np.inf)
        groups, merged = merge_levels(
            test, sums, ordered, log_alpha, self.least_weight, most_children
        )
        outcomes, (gains, ratios) = test(merged), self._gains(merged)
        for place in np.flatnonzero((merged[..., 0] > 0).sum(axis=1) > 1):
            present, weights = sums[place, :, 0] > 0, merged[place, :, 0]
            # Absent categories follow the largest child, as do missing values if there are none.
            group_of_level = np.where(present, groups[place], weights.argmax())
            level_of_bin = batch[place].level_of_bin
            group_of_bin = np.where(
                level_of_bin < 0, weights.argmax(), group_of_level[level_of_bin]
            )
            children = (np.cumsum(weights > 0) - 1)[np.append(group_of_bin, group_of_level[-1])]
            statistic, degrees, log_p = (values[place].item() for values in outcomes)
            shape = int(present.sum()), int((weights > 0).sum()), ordered[place], present[-1]
            tested = statistic, degrees, log_p, log_p + log_groupings(*shape)
            yield Multiway(batch[place].column, children, *tested, gains[place], ratios[place])

    def _gains(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fall in entropy or in the share of variance, and that over the split's entropy."""
        shares = sums / sums[..., :1].sum(axis=1, keepdims=True)
        entropy = entr(shares[..., 0]).sum(axis=1)
        if self.data.classes is None:
            gains = (shares[..., 1] ** 2 / np.where(sums[..., 0], shares[..., 0], 1)).sum(axis=1)
        else:
            joint = shares[..., 1:]
            gains = entr(joint.sum(axis=1)).sum(axis=1) + entropy - entr(joint).sum(axis=(1, 2))
        return gains, gains / np.where(entropy > 0, entropy, 1)


def as_binary(
    split: Multiway, column: Column, words: int, position: int
) -> tuple[dict[int, Rule], list[int]]:
    """The rules by position, and the position of each child."""
    rules = {}

    def place(position: int, first: int, end: int) -> list[int]:
        if end - first == 1:
            return [position]
        middle = (first + end) // 2
        left = split.child_of_bin < middle
        flags = resize_axis(left & column.categorical, words * WORD_BITS)
        subset = np.packbits(flags, bitorder="little").view(np.uint32)
        cut = 0 if column.categorical else left[:-1].sum() - 1
        rules[position] = make_rule(np.int64(split.column), cut, left[-1], subset)
        return place(2 * position, first, middle) + place(2 * position + 1, middle, end)

    return rules, place(position, 0, split.n_children)
