"""Trees as the search hands them over, with their cuts among the ranks."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

_RULE_HEAD = 3


class Split(NamedTuple):
    column: int
    cut: int
    missing_left: int
    subset: tuple[int, ...]  # in signed words, with a last bit for a missing value


class Draft(NamedTuple):
    code: bytes  # 32-bit integers: the nodes in preorder, each -1 or a split
    n_leaves: int
    outline: int = 0  # of its shape and columns, which trees that differ only in their cuts share
    weight: float = 0.0  # in logs, less a constant of its sample
    gain: float = 0.0  # with the error as the loss, the mistakes saved over one leaf

    @classmethod
    def of(cls, splits: Mapping[int, Split]) -> "Draft":
        def words(position: int) -> list[int]:
            if (split := splits.get(position)) is None:
                return [-1]
            return [*split[:-1], *split.subset, *words(2 * position), *words(2 * position + 1)]

        return cls(np.array(words(1), np.int32).tobytes(), len(splits) + 1)

    def splits(self) -> Iterator[tuple[int, Split]]:
        """With their positions, in preorder."""
        words, at, waiting = memoryview(self.code).cast("i"), 0, [1]
        size = (len(words) - self.n_leaves) // max(self.n_leaves - 1, 1)
        while waiting:
            position = waiting.pop()
            if words[at] < 0:
                at += 1
                continue
            column, cut, missing_left = words[at : at + _RULE_HEAD]
            subset = tuple(words[at + _RULE_HEAD : at + size])
            yield position, Split(column, cut, missing_left, subset)
            at, waiting = at + size, [*waiting, 2 * position + 1, 2 * position]
