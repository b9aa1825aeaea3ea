"""Where rows end in each tree of a batch.

Rows are bits, 64 to a word, and many trees descend together, one level at a time. In NumPy this
takes a few nanoseconds for each tree and row, and compiles nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING, Column
from bcart_jax._fitted.layout import Layout, layout_of
from bcart_jax._model.settings import one_of
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule, bin_codes, goes_left

MISSING_STRATEGIES = ("learned", "surrogate", "stop")
ROWS_PER_WORD = 64
# Blocks of these sizes stay in a processor's cache.
_BLOCK_RULES = 64
_BLOCK_LEAVES = 1024


class Surrogates(NamedTuple):
    """Stand-ins for each split, as `[..., slot, rank]`, the best first."""

    rules: Rule
    flipped: Bool[AnyArray, "*batch slots ranks"]  # the rows for which the rule holds go right
    agreement: Float32[AnyArray, "*batch slots ranks"]  # the share of rows sent alike; 0 for none


def check_strategy(missing: str, columns: Sequence[Column]) -> None:
    if missing != "learned" and any(column.direction for column in columns):
        raise ValueError(
            f"missing={missing!r} could break monotonic_cst for a row with a missing value. Use "
            '"learned", or fill in the gaps before predicting.'
        )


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
        for position in set(self.rules.column.tolist()):
            columns[position].check_can_split()
        n_bins = np.array([column.n_bins for column in columns])[self.rules.column]
        # A rule on levels is tabulated once, and then looked up for each row.
        self.on_levels = np.flatnonzero(self.rules.subset.any(axis=1))
        codes = bin_codes(n_bins[self.on_levels].max(initial=0))[None]
        self.left_by_level = goes_left(take(self.rules, self.on_levels), codes)
        held = self.rules.cut + 1
        held[self.on_levels] = (self.left_by_level & (codes < n_bins[self.on_levels, None])).sum(1)
        # "Missing or not" can be answered for every row.
        self.needs_value = (held > 0) & (held < n_bins)

    def apply(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each distinct rule, the rows that it sends left and those that it cannot judge."""
        columns, tests, no_subsets = self.rules.column, self.rules.test, self.rules.subset[:, :0]
        left = np.empty((len(tests), codes.shape[1] // ROWS_PER_WORD), np.uint64)
        for start in range(0, len(tests), _BLOCK_RULES):
            block = slice(start, start + _BLOCK_RULES)
            as_cuts = Rule(tests[block], no_subsets[block])
            left[block] = packed(goes_left(as_cuts, codes[columns[block]]))
        for rule, by_level in zip(self.on_levels, self.left_by_level, strict=True):
            left[rule] = packed(by_level.take(codes[columns[rule]], mode="clip"))
        return left, packed(codes == MISSING)[columns] & _all_or_none(self.needs_value)


class Router:
    def __init__(
        self, columns: Sequence[Column], trees: Tree, missing: str, surrogates: Surrogates | None
    ) -> None:
        self.missing = one_of(missing, MISSING_STRATEGIES, "strategy for missing values")
        check_strategy(missing, columns)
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
            sent_left, is_open = left[rule], None if strategy == "learned" else unknown[rule]
            for (table, flipped, exists), (holds, unsure) in zip(stand_ins, answers, strict=True):
                rule = table.index[splits]
                decided = is_open & ~unsure[rule] & _all_or_none(exists[splits])
                sent_left ^= decided & (sent_left ^ holds[rule] ^ _all_or_none(flipped[splits]))
                is_open ^= decided
            ends.append(_descend(layout, sent_left, is_open if strategy == "stop" else None))
        return np.concatenate(ends)


def _descend(layout: Layout, sent_left: np.ndarray, stops: np.ndarray | None) -> np.ndarray:
    """`[tree, rows]`, from the rows that each split would send left and those it would stop."""
    rows = np.zeros((layout.positions.size, sent_left.shape[1]), np.uint64)
    rows[layout.positions.ravel() == 1] = ~np.uint64(0)
    for level in layout.levels:
        moving = rows[level.nodes]
        if stops is not None:
            rows[level.nodes] = moving & stops[level.splits]
            moving &= ~stops[level.splits]
        to_left = moving & sent_left[level.splits]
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
