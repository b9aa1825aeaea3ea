"""Where a tree's boxes go, in points, so that none overlaps another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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


def lay_out(parents: Sequence[int], sizes: np.ndarray, sideways: bool) -> TreeLayout:
    """The nodes come depth first, and the root's parent is ignored."""
    depths, gap = np.zeros(len(parents), int), _BETWEEN_LEVELS[sideways]
    children: list[list[int]] = [[] for _ in parents]
    for node, parent in enumerate(parents[1:], start=1):
        depths[node] = depths[parent] + 1
        children[parent].append(node)
    order = slice(None, None, -1 if sideways else 1)
    breadths, lengths = sizes[:, order].T
    across = _across(children, breadths)
    across += _MARGIN - (across - breadths / 2).min()
    thickness = np.zeros(depths.max() + 1)
    np.maximum.at(thickness, depths, lengths)
    starts = _MARGIN + np.append(0, np.cumsum(thickness + gap))
    centres = np.column_stack([across, starts[depths] + lengths / 2])
    forks = np.column_stack([across, starts[depths + 1] - gap / 2])
    return TreeLayout(sideways, centres[:, order], sizes, forks[:, order])


def _across(children: list[list[int]], breadths: np.ndarray) -> np.ndarray:
    """Each subtree is pushed up against the outline of its elder siblings."""
    offsets = np.zeros(len(children))  # from the parent

    def outline(node: int) -> np.ndarray:
        """`[level, (first, last)]`: the reach of the subtree on each side of its root."""
        below = np.empty((0, 2))
        for child in children[node]:
            own = outline(child)
            both = min(len(own), len(below))
            if both:
                offsets[child] = (below[:both, 1] - own[:both, 0]).max() + _BETWEEN_BOXES
            own += offsets[child]
            shared = np.column_stack([below[:both, 0], own[:both, 1]])
            below = np.vstack([shared, below[both:], own[both:]])
        if children[node]:
            middle = offsets[children[node][-1]] / 2
            offsets[children[node]] -= middle
            below -= middle
        return np.vstack([np.array([-0.5, 0.5]) * breadths[node], below])

    outline(0)
    for node, below in enumerate(children):
        offsets[below] += offsets[node]
    return offsets
