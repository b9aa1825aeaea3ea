"""Where rows end in each tree of a batch.

Rows are bits, 64 to a word, and many trees descend together, one level at a time. In NumPy this
takes a few nanoseconds for each tree and row, and compiles nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._data import MISSING, Column
from bcart_jax._fitted.layout import Layout, layout_of
from bcart_jax._model.settings import one_of
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule

MISSING_STRATEGIES = ("learned", "surrogate", "stop")
ROWS_PER_WORD = 64
# Blocks of these sizes stay in a processor's cache.
_BLOCK_RULES = 64
_BLOCK_LEAVES = 1024


class Surrogates(NamedTuple):
    """Stand-ins for each split, as `[..., slot, rank]`, the best first."""

    rules: Rule
    flipped: Any  # bool: the rows for which the rule holds go right
    agreement: Any  # float32: the share of the node's rows sent the same way; 0 for no surrogate


def level_flags(subset: np.ndarray) -> np.ndarray:
    """`bool[..., words * 32]`: the levels that a subset holds."""
    as_bytes = np.ascontiguousarray(subset).view(np.uint8)
    return np.unpackbits(as_bytes, axis=-1, bitorder="little").view(bool)


def packed(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags, axis=-1, bitorder="little").view(np.uint64)


def unpacked(bits: np.ndarray) -> np.ndarray:
    return np.unpackbits(bits.view(np.uint8), axis=-1, bitorder="little")


def _all_or_none(flags: np.ndarray) -> np.ndarray:
    return np.where(flags, ~np.uint64(0), np.uint64(0))[:, None]


class RuleTable:
    """A list of rules, of which each distinct one is applied once."""

    def __init__(self, rules: Rule, columns: Sequence[Column]) -> None:
        words = np.column_stack([rules.test, rules.subset])
        keys = words.view(f"V{words.itemsize * words.shape[1]}").ravel()
        _, first, self.index = np.unique(keys, return_index=True, return_inverse=True)
        self.rules = take(rules, first)
        self.is_subset = self.rules.subset.any(axis=1)
        self.levels = level_flags(self.rules.subset)
        n_bins = np.array([column.n_bins for column in columns])[self.rules.column]
        held = (self.levels & (np.arange(self.levels.shape[1]) < n_bins[:, None])).sum(axis=1)
        held = np.where(self.is_subset, held, self.rules.cut + 1)
        # "Missing or not" can be answered for every row.
        self.needs_value = (held > 0) & (held < n_bins)

    def apply(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each distinct rule, the rows that it sends left and those that it cannot judge."""
        columns, cuts = self.rules.column, self.rules.cut.astype(codes.dtype)[:, None]
        left = np.empty((len(cuts), codes.shape[1] // ROWS_PER_WORD), np.uint64)
        for start in range(0, len(cuts), _BLOCK_RULES):
            block = slice(start, start + _BLOCK_RULES)
            left[block] = packed(codes[columns[block]] <= cuts[block])
        for rule in np.flatnonzero(self.is_subset):
            left[rule] = packed(self.levels[rule].take(codes[columns[rule]], mode="clip"))
        missing = packed(codes == MISSING)[columns]
        left = left & ~missing | missing & _all_or_none(self.rules.missing_left)
        return left, missing & _all_or_none(self.needs_value)


class Router:
    def __init__(
        self, columns: Sequence[Column], trees: Tree, missing: str, surrogates: Surrogates | None
    ) -> None:
        self.missing = one_of(missing, MISSING_STRATEGIES, "strategy for missing values")
        splits = np.nonzero(trees.positions)
        self.table = RuleTable(take(trees.rules, splits), columns)
        self.stand_ins = []
        if missing == "surrogate":
            if surrogates is None:
                raise ValueError('No surrogate splits were fitted. Fit with missing="surrogate".')
            for rank in range(surrogates.flipped.shape[-1]):
                rules, flipped, agreement = take(surrogates, (*splits, rank))
                self.stand_ins.append((RuleTable(rules, columns), flipped, agreement > 0))
        size = _BLOCK_LEAVES // int(trees.n_leaves.max())
        self.blocks = []
        for start in range(0, len(trees.n_leaves), size):
            own_splits = slice(*np.searchsorted(splits[0], [start, start + size]))
            self.blocks.append((layout_of(take(trees, slice(start, start + size))), own_splits))

    def ends(self, codes: np.ndarray) -> np.ndarray:
        """`[tree, rows]`: the node at which each row ends. The rows must fill whole words."""
        left, unknown = self.table.apply(codes)
        strategy = self.missing if unknown.any() else "learned"
        stand_ins = self.stand_ins if strategy == "surrogate" else []
        answers = [table.apply(codes) for table, _, _ in stand_ins]
        ends = []
        for layout, splits in self.blocks:
            rule = self.table.index[splits]
            goes_left, is_open = left[rule], None if strategy == "learned" else unknown[rule]
            for (table, flipped, exists), (holds, unsure) in zip(stand_ins, answers, strict=True):
                rule = table.index[splits]
                decided = is_open & ~unsure[rule] & _all_or_none(exists[splits])
                goes_left ^= decided & (goes_left ^ holds[rule] ^ _all_or_none(flipped[splits]))
                is_open ^= decided
            ends.append(_descend(layout, goes_left, is_open if strategy == "stop" else None))
        return np.concatenate(ends)


def _descend(layout: Layout, goes_left: np.ndarray, stops: np.ndarray | None) -> np.ndarray:
    """`[tree, rows]`, from the rows that each split would send left and those it would stop."""
    rows = np.zeros((layout.positions.size, goes_left.shape[1]), np.uint64)
    rows[layout.positions.ravel() == 1] = ~np.uint64(0)
    for level in layout.levels:
        moving = rows[level.nodes]
        if stops is not None:
            rows[level.nodes] = moving & stops[level.splits]
            moving &= ~stops[level.splits]
        to_left = moving & goes_left[level.splits]
        rows[level.left], rows[level.right] = to_left, moving ^ to_left
    by_tree = rows.reshape(*layout.positions.shape, -1)
    return _which_set(by_tree[:, ::2], 2) if stops is None else _which_set(by_tree, 1)


def _which_set(sets: np.ndarray, step: int) -> np.ndarray:
    """`[tree, rows]`: `step` times the index of the `sets[tree, set, words]` that holds a row."""
    dtype = np.min_scalar_type(step * (sets.shape[1] - 1))
    index = np.zeros((len(sets), sets.shape[2] * ROWS_PER_WORD), dtype)
    # The odd sets give the index's lowest bit. Merging neighbours then exposes the next.
    while sets.shape[1] > 1:
        odd, sets = sets[:, 1::2], sets[:, ::2]
        index |= unpacked(np.bitwise_or.reduce(odd, axis=1)) * dtype.type(step)
        sets[:, : odd.shape[1]] |= odd
        step *= 2
    return index
