"""Where rows end in each tree of a batch.

Rows are bits, 64 to a word, and all trees descend together, one level at a time. In NumPy this
takes a few nanoseconds for each tree and row, and compiles nothing.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._data import MISSING, Column
from bcart_jax._fitted.layout import Layout
from bcart_jax._model.settings import one_of
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule

MISSING_STRATEGIES = ("learned", "surrogate", "stop")
ROWS_PER_WORD = 64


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
        values = codes[self.rules.column]
        missing = packed(values == MISSING)
        left = values <= self.rules.cut.astype(codes.dtype)[:, None]
        for rule in np.flatnonzero(self.is_subset):
            left[rule] = self.levels[rule].take(values[rule], mode="clip")
        left_bits = packed(left) & ~missing | missing & _all_or_none(self.rules.missing_left)
        return left_bits, missing & _all_or_none(self.needs_value)


class Router:
    """Routes `codes[columns, rows]`, where the rows fill whole words."""

    def __init__(
        self,
        columns: Sequence[Column],
        trees: Tree,
        layout: Layout,
        missing: str = "learned",
        surrogates: Surrogates | None = None,
    ) -> None:
        self.layout = layout
        self.missing = one_of(missing, MISSING_STRATEGIES, "strategy for missing values")
        self.table = RuleTable(take(trees.rules, layout.splits), columns)
        self.stand_ins = []
        if missing == "surrogate":
            if surrogates is None:
                raise ValueError('No surrogate splits were fitted. Fit with missing="surrogate".')
            for rank in range(surrogates.flipped.shape[-1]):
                rules, flipped, agreement = take(surrogates, (*layout.splits, rank))
                self.stand_ins.append((RuleTable(rules, columns), flipped, agreement > 0))

    def reach(self, codes: np.ndarray) -> np.ndarray:
        """`uint64[flat index, words]`: the rows that pass through each node."""
        left, unknown = self.table.apply(codes)
        strategy = self.missing if unknown.any() else "learned"
        rule = self.table.index
        if strategy == "surrogate":
            left, rule = self._by_surrogates(codes, left[rule], unknown[rule]), np.arange(len(rule))
        roots = self.layout.positions.ravel() == 1
        reach = np.zeros((len(roots), codes.shape[1] // ROWS_PER_WORD), np.uint64)
        reach[roots] = ~np.uint64(0)
        for level in self.layout.levels:
            moving = reach[level.nodes]
            if strategy == "stop":
                moving &= ~unknown[rule[level.splits]]
            to_left = moving & left[rule[level.splits]]
            reach[level.left], reach[level.right] = to_left, moving ^ to_left
        return reach

    def ends(self, codes: np.ndarray) -> np.ndarray:
        """`[tree, rows]`: the node at which each row ends, which is a leaf unless it stops."""
        reach = self.reach(codes)
        shape = (*self.layout.positions.shape, -1)
        if self.missing != "stop":
            return 2 * _which_set(reach.reshape(shape)[:, ::2]).astype(np.uint16)
        for level in self.layout.levels:
            reach[level.nodes] ^= reach[level.left] | reach[level.right]
        return _which_set(reach.reshape(shape))

    def _by_surrogates(
        self, codes: np.ndarray, left: np.ndarray, unknown: np.ndarray
    ) -> np.ndarray:
        for table, flipped, exists in self.stand_ins:
            holds, also_unknown = table.apply(codes)
            decided = unknown & ~also_unknown[table.index] & _all_or_none(exists)
            left = left & ~decided | decided & (holds[table.index] ^ _all_or_none(flipped))
            unknown = unknown ^ decided
        return left


def _which_set(sets: np.ndarray) -> np.ndarray:
    """`[tree, rows]`: which of the disjoint `sets[tree, set, words]` holds each row."""
    dtype = np.min_scalar_type(sets.shape[1] - 1)
    index = np.zeros((len(sets), sets.shape[2] * ROWS_PER_WORD), dtype)
    place = 1
    # The odd sets give the index's lowest bit. Merging neighbours then exposes the next.
    while sets.shape[1] > 1:
        odd = sets[:, 1::2]
        index |= unpacked(np.bitwise_or.reduce(odd, axis=1)) * dtype.type(place)
        sets = sets[:, ::2].copy()
        sets[:, : odd.shape[1]] |= odd
        place *= 2
    return index
