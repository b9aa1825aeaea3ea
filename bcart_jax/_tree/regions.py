"""Whether one tree is monotone, in plain Python. A set of a column's values is an integer's bits.

The lowest bit stands for a missing value, and the others for the bins in order.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bcart_jax._tree.rules import Rule, bin_codes, goes_left

Region = Mapping[int, int]  # by column: the values that reach a node. Other columns are free
Splits = Mapping[int, tuple[int, int]]  # by position: the column, and the values that go left


class Order(NamedTuple):
    """By column."""

    directions: Sequence[int]
    possible: Sequence[int]  # the values that a row can have

    def narrowed(self, region: Region, column: int, values: int) -> Region:
        return {**region, column: region.get(column, self.possible[column]) & values}

    def violations(self, splits: Splits, values: Sequence[float]) -> Iterator[tuple[int, int]]:
        """The leaves, counted from the left, that one change takes a row between, the wrong way."""
        regions: dict[int, Region] = {1: {}}
        for position, (column, left) in sorted(splits.items()):
            for side, taken in enumerate((left, ~left)):
                regions[2 * position + side] = self.narrowed(regions[position], column, taken)
        leaves = from_the_left(regions.keys() - splits.keys())
        under, ends = {at: [leaf] for leaf, at in enumerate(leaves)}, [regions[at] for at in leaves]
        for position, (column, _) in sorted(splits.items(), reverse=True):
            lefts, rights = under[2 * position], under[2 * position + 1]
            under[position], direction = lefts + rights, self.directions[column]
            for left in lefts if direction else ():
                for right in rights:
                    is_wrong = direction * (values[right] - values[left]) < 0
                    if is_wrong and _differ_only_in(column, ends[left], ends[right]):
                        yield left, right


def _differ_only_in(column: int, first: Region, second: Region) -> bool:
    others = first.keys() & second.keys() - {column}
    return first[column] > 1 and second[column] > 1 and all(first[c] & second[c] for c in others)


def from_the_left(leaves: Iterable[int]) -> list[int]:
    return sorted(leaves, key=lambda position: position << (32 - position.bit_length()))


def as_bits(flags: np.ndarray) -> int:
    """From a flag for each bin, and a last one for missing values."""
    return int.from_bytes(np.packbits(np.roll(flags, 1), bitorder="little").tobytes(), "little")


def order_of(directions: Sequence[int], n_bins: Sequence[int], missing: Sequence[bool]) -> Order:
    possible = [(2 << bins) - 2 + bool(gaps) for bins, gaps in zip(n_bins, missing, strict=True)]
    return Order(directions, possible)


def splits_of(rules: Mapping[int, Rule], n_bins: Sequence[int]) -> Splits:
    return {
        position: (int(rule.column), as_bits(goes_left(rule, bin_codes(n_bins[rule.column]))))
        for position, rule in rules.items()
    }
