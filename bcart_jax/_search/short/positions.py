"""Surgery on a tree that is held as a mapping from positions: 1, and then 2i and 2i + 1 below i."""

from collections.abc import Mapping
from typing import TypeVar

Item = TypeVar("Item")


def is_under(position: int, node: int) -> bool:
    """A node is under itself too."""
    return position >> max(position.bit_length() - node.bit_length(), 0) == node


def moved(items: Mapping[int, Item], old: int, new: int) -> dict[int, Item]:
    """Those under one node, as they would stand under another."""
    return {
        at + ((new - old) << (at.bit_length() - old.bit_length())): item
        for at, item in items.items()
        if is_under(at, old)
    }


def outside(items: Mapping[int, Item], node: int) -> dict[int, Item]:
    return {at: item for at, item in items.items() if not is_under(at, node)}


def with_sides_swapped(items: Mapping[int, Item], node: int) -> dict[int, Item]:
    left, right = 2 * node, 2 * node + 1
    rest = outside(outside(items, left), right)
    return rest | moved(items, left, right) | moved(items, right, left)
