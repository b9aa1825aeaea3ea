"""Trees during the search, in the bytes that the back ends read.

All are 32-bit integers. A rule is its column, its cut among the ranks, whether missing values go
left, and the words of its subset. A tree is its rules in preorder, with -1 for a leaf. A path is a
rule and a side, 0 for left, for each step down from the root.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

LEFT, RIGHT = struct.pack("i", 0), struct.pack("i", 1)
SUBSET_START = 3
_HEAD = struct.Struct("3i")


class Draft(NamedTuple):
    code: bytes
    n_leaves: int
    rule: bytes  # empty for a leaf
    sides: tuple["Draft", ...]

    def branches(self, path: bytes) -> Iterator[tuple["Draft", bytes]]:
        """Each side and the path to it, given the path to this tree."""
        stem = path + self.rule
        return zip(self.sides, (stem + LEFT, stem + RIGHT), strict=False)

    def nodes(self, path: bytes = b"") -> Iterator[tuple["Draft", bytes]]:
        """Each subtree and the path to it, in preorder."""
        waiting = [(self, path)]
        while waiting:
            tree, at = waiting.pop()
            yield tree, at
            if tree.rule:
                stem = at + tree.rule
                waiting += (tree.sides[1], stem + RIGHT), (tree.sides[0], stem + LEFT)

    def outline(self) -> tuple[object, ...]:
        """The shape and the columns, which trees that differ only in their cuts share."""
        return (column_of(self.rule), *map(Draft.outline, self.sides)) if self.rule else ()


LEAF = Draft(struct.pack("i", -1), 1, b"", ())


def join(rule: bytes, left: Draft, right: Draft) -> Draft:
    parts = rule + left.code + right.code, left.n_leaves + right.n_leaves, rule, (left, right)
    return tuple.__new__(Draft, parts)  # twice as fast as a call of the class


def grafted(tree: Draft, path: bytes, subtree: Draft) -> Draft:
    """The tree with another subtree at the end of a path."""
    if not path:
        return subtree
    (left, right), step = tree.sides, len(tree.rule) + len(LEFT)
    if path[len(tree.rule) : step] == LEFT:
        return join(tree.rule, grafted(left, path[step:], subtree), right)
    return join(tree.rule, left, grafted(right, path[step:], subtree))


def pack_rule(column: int, cut: int, missing_left: int, subset: bytes) -> bytes:
    return _HEAD.pack(column, cut, missing_left) + subset


def unpack_rule(rule: bytes) -> tuple[int, int, int, bytes]:
    column, cut, missing_left = _HEAD.unpack_from(rule)
    return column, cut, missing_left, rule[_HEAD.size :]


def column_of(rule: bytes) -> int:
    return _HEAD.unpack_from(rule)[0]
