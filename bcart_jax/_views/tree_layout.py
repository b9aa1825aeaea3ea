"""Where a tree's boxes go, in points, so that none overlaps another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bcart_jax._fitted.nodes import Node

_BETWEEN_BOXES = 7.0
_BETWEEN_LEVELS = {False: 32.0, True: 44.0}  # by `sideways`; a fork's label must fit
_MARGIN = 3.0


class TreeLayout(NamedTuple):
    """Each array is `[node, (x, y)]`, with y running down the page."""

    sideways: bool  # the root is on the left, and not on top
    centres: np.ndarray
    sizes: np.ndarray
    forks: np.ndarray  # where the branches under each node part

    @property
    def extent(self) -> np.ndarray:
        return (self.centres + self.sizes / 2).max(axis=0) + _MARGIN

    def branch(self, parent: int, child: int) -> list[np.ndarray]:
        fork, end = self.forks[parent], self.centres[child]
        corner = np.array((fork[0], end[1]) if self.sideways else (end[0], fork[1]))
        return [self.centres[parent], fork, corner, end]


def lay_out(nodes: Sequence[Node], sizes: np.ndarray, sideways: bool) -> TreeLayout:
    order = slice(None, None, -1 if sideways else 1)
    breadths, lengths = sizes[:, order].T
    across = _across(nodes, breadths)
    across += _MARGIN - (across - breadths / 2).min()
    depths, gap = np.array([node.depth for node in nodes]), _BETWEEN_LEVELS[sideways]
    thickness = np.zeros(depths.max() + 1)
    np.maximum.at(thickness, depths, lengths)
    starts = _MARGIN + np.append(0, np.cumsum(thickness + gap))
    centres = np.column_stack([across, starts[depths] + lengths / 2])
    forks = np.column_stack([across, starts[depths + 1] - gap / 2])
    return TreeLayout(sideways, centres[:, order], sizes, forks[:, order])


def _across(nodes: Sequence[Node], breadths: np.ndarray) -> np.ndarray:
    """Each subtree is pushed up against the outline of its elder siblings."""
    offsets = np.zeros(len(nodes))  # from the parent

    def outline(node: Node) -> np.ndarray:
        """`[level, (first, last)]`: the reach of the subtree on each side of its root."""
        below = np.empty((0, 2))
        for child in node.children:
            own = outline(nodes[child])
            both = min(len(own), len(below))
            if both:
                offsets[child] = (below[:both, 1] - own[:both, 0]).max() + _BETWEEN_BOXES
            own += offsets[child]
            shared = np.column_stack([below[:both, 0], own[:both, 1]])
            below = np.vstack([shared, below[both:], own[both:]])
        if node.children:
            middle = offsets[node.children[-1]] / 2
            offsets[list(node.children)] -= middle
            below -= middle
        return np.vstack([np.array([-0.5, 0.5]) * breadths[node.id], below])

    outline(nodes[0])
    for node in nodes[1:]:
        offsets[node.id] += offsets[node.parent]
    return offsets
