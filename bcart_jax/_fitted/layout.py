"""Every node of a batch of trees in one table, linked level by level.

A tree's nodes are numbered from left to right, so leaf i is node 2i and split i is node 2i + 1.
A flat index is `tree * width + node`.
"""

from typing import NamedTuple

import numpy as np

from bcart_jax._tree.arrays import Tree, resize_axis


class Level(NamedTuple):
    """The splits at one depth: their place among all splits, and flat indices."""

    splits: np.ndarray
    nodes: np.ndarray
    left: np.ndarray
    right: np.ndarray


class Layout(NamedTuple):
    positions: np.ndarray  # int64[tree, width]; 0 where there is no node
    splits: tuple[np.ndarray, np.ndarray]  # the tree and the slot of every split
    levels: list[Level]  # from the roots down

    @property
    def width(self) -> int:
        return self.positions.shape[1]

    def at_leaves(self, by_leaf: np.ndarray) -> np.ndarray:
        """`[..., tree, leaf]` as `[..., flat index]`, with zeros at the splits."""
        by_node = np.zeros((*by_leaf.shape[:-1], self.width), by_leaf.dtype)
        by_node[..., ::2] = resize_axis(by_leaf, self.width // 2)
        return by_node.reshape(*by_leaf.shape[:-2], -1)

    def pooled(self, sums: np.ndarray) -> np.ndarray:
        """`[statistic, tree, leaf]` as `[statistic, flat index]`: the sums under every node."""
        by_node = self.at_leaves(sums)
        for level in reversed(self.levels):
            by_node[:, level.nodes] = by_node[:, level.left] + by_node[:, level.right]
        return by_node


def layout_of(trees: Tree) -> Layout:
    most = int(trees.n_leaves.max())
    splits = resize_axis(trees.positions, most).astype(np.int64)
    before = np.pad(splits[:, :-1], ((0, 0), (1, 0)))
    leaves = np.maximum(2 * before + 1, 2 * splits) * (np.arange(most) < trees.n_leaves[:, None])
    positions = np.stack([leaves, splits], axis=-1).reshape(len(splits), -1)

    keys = (positions + (np.arange(len(splits))[:, None] << 32)).ravel()
    order = np.argsort(keys)
    tree, slot = np.nonzero(splits)
    nodes = (tree * most + slot) * 2 + 1
    left_rank = np.searchsorted(keys[order], keys[nodes] + splits[tree, slot])
    left, right = order[left_rank], order[left_rank + 1]
    depths = np.frexp(splits[tree, slot])[1]
    by_depth = [np.flatnonzero(depths == depth) for depth in np.unique(depths)]
    levels = [Level(here, nodes[here], left[here], right[here]) for here in by_depth]
    return Layout(positions, (tree, slot), levels)
