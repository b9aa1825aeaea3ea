"""Surrogate splits: the rules on other columns that best mimic a split on its training rows."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._fitted.conditions import bins_going_left
from bcart_jax._fitted.routing import Surrogates
from bcart_jax._tree.arrays import Tree, resize_axis, take
from bcart_jax._tree.rules import WORD_BITS, Rule, make_rule

MOST_SURROGATES = 5
# Past so many cells for all splits together, each split judges by an even sample of its rows.
_CELL_BUDGET = 1 << 30
_LEAST_SAMPLE = 1000


def fit_surrogates(trees: Tree, data: TrainingData, barred: Sequence[int]) -> Surrogates:
    """For a batch of trees, on all but the barred columns. Trees that begin alike share work."""
    columns, words = data.schema.columns, trees.rules.subset.shape[-1]
    shape = (*trees.positions.shape, min(MOST_SURROGATES, len(columns) - 1))
    rules = Rule(np.zeros(shape, np.uint32), np.zeros((*shape, words), np.uint32))
    found = Surrogates(rules, np.zeros(shape, bool), np.zeros(shape, np.float32))
    slots = [{at: slot for slot, at in enumerate(row) if at} for row in trees.positions.tolist()]
    most_rows = max(_LEAST_SAMPLE, _CELL_BUDGET // (int(trees.n_leaves.sum()) * len(columns)))
    search = _Search(data, words, barred)

    def descend(position: int, members: Sequence[int], rows: np.ndarray) -> None:
        by_rule = defaultdict(list)
        for tree in members:
            if (slot := slots[tree].get(position)) is not None:
                key = trees.rules.test[tree, slot], trees.rules.subset[tree, slot].tobytes()
                by_rule[key].append((tree, slot))
        for places in by_rule.values():
            rule, (group, at) = take(trees.rules, places[0]), zip(*places, strict=True)
            column = columns[rule.column]
            bins = data.codes[rule.column, rows].clip(max=column.n_bins)
            left = bins_going_left(column, rule)[bins]
            known = np.flatnonzero(bins < column.n_bins)
            known = known[:: len(known) // most_rows + 1]
            best = search.best(rows[known], left[known], int(rule.column))
            for table, values in zip((*rules, *found[1:]), (*best.rules, *best[1:]), strict=True):
                table[group, at, : len(values)] = values
            descend(2 * position, group, rows[left])
            descend(2 * position + 1, group, rows[~left])

    descend(1, range(len(slots)), np.arange(data.n_rows))
    return found


class _Search:
    def __init__(self, data: TrainingData, words: int, barred: Sequence[int]) -> None:
        self.data, self.words, self.barred = data, words, barred
        self.n_bins = np.array([column.n_bins for column in data.schema.columns])
        self.categorical = np.array([column.categorical for column in data.schema.columns])

    def best(self, rows: np.ndarray, left: np.ndarray, primary: int) -> Surrogates:
        """The surrogates, one a column at most, that beat sending every row the commoner way."""
        lefts, rights = self._weights_by_bin(rows, left)
        weight, lead = (lefts + rights).sum(axis=1), lefts - rights
        # A cut agrees on half of the column's known rows, plus or minus this.
        edge = lead.cumsum(axis=1) - lead.sum(axis=1, keepdims=True) / 2
        gain = np.where(self.categorical, np.abs(lead).sum(axis=1) / 2, np.abs(edge).max(axis=1))
        agreeing = weight / 2 + gain
        majority = max(lefts[primary].sum(), rights[primary].sum())
        agreeing[[primary, *self.barred]] = 0
        best = np.argsort(-agreeing, kind="stable")[:MOST_SURROGATES]
        best = best[agreeing[best] > majority * (1 + 1e-9)]

        is_subset = self.categorical[best]
        cut = _middle_of_first_peak(edge[best])
        flipped = (edge[best, cut] < 0) & ~is_subset
        levels = np.where(lead[best] == 0, lead[primary].sum() >= 0, lead[best] > 0)
        levels &= is_subset[:, None] & (np.arange(levels.shape[1]) < self.n_bins[best, None])
        subset = np.packbits(resize_axis(levels, self.words * WORD_BITS), 1, "little")
        rules = make_rule(best, cut * ~is_subset, 0, subset.view(np.uint32))
        return Surrogates(rules, flipped, agreeing[best] / weight[primary])

    def _weights_by_bin(self, rows: np.ndarray, left: np.ndarray) -> np.ndarray:
        """`[side, column, bin]`, without the missing values."""
        n_columns, width = len(self.n_bins), int(self.n_bins.max()) + 1
        first_bins = (np.arange(n_columns)[:, None] + n_columns * ~left) * width
        bins = first_bins + self.data.codes[:, rows].clip(max=width - 1)
        weights = np.tile(self.data.weights[rows], n_columns)
        totals = np.bincount(bins.ravel(), weights, 2 * n_columns * width)
        return totals.reshape(2, n_columns, width)[..., :-1]


def _middle_of_first_peak(edge: np.ndarray) -> np.ndarray:
    """Cuts in one gap between a node's rows do equally well, and the middle one is taken."""
    first = np.abs(edge).argmax(axis=1)[:, None]
    level = (edge == np.take_along_axis(edge, first, 1)) | (np.arange(edge.shape[1]) < first)
    return (first[:, 0] + level.cumprod(axis=1).sum(axis=1) - 1) // 2
