"""Grows and refits drafts on one sample's rows, and remembers every job that it has asked for.

Methods that need the rows are generators of jobs, so that many searches share each batch.
"""

import heapq
import math

from bcart_jax._search.short.drafts import (
    LEAF,
    LEFT,
    RIGHT,
    Draft,
    column_of,
    grafted,
    join,
    pack_rule,
)
from bcart_jax._search.short.jobs import DENSE, EVALUATE, EVERY_COLUMN, HEADER, Refit, Task
from bcart_jax._search.short.space import Space

_NEVER = -math.inf


class Editor:
    """A draft is a subtree at the end of a `path`, judged at a `rate` (see `Objective`)."""

    def __init__(self, space: Space, sample: int) -> None:
        self.sample, self.jobs = sample, 0
        self.no_rule = pack_rule(EVERY_COLUMN, 0, 0, bytes(4 * space.words))
        self.stump = join(self.no_rule, LEAF, LEAF)
        self.step = len(self.no_rule + LEFT)  # the length of a path of depth 1
        self._max_depth = min(space.problem.max_depth, space.problem.most_leaves - 1)
        self._zooms = (space.categorical - space.shifts // -space.zoom_bits).tolist()
        # A dense scan pays only where scores are cheap, and bins hold several ranks.
        self._dense = ((space.shifts > 0) & (space.leaf.step_cost <= 2)).tolist()
        self._fixed = space.constraints.fixed
        self._refits: dict[bytes, Refit] = {}
        self._sweeps: dict[tuple[object, ...], Draft] = {}

    def evaluate(self, path: bytes, tree: Draft) -> Task[list[float]]:
        self.jobs += 1
        header = HEADER.pack(0.0, self.sample, len(path) // self.step, EVALUATE, 0)
        return (yield False, header + path + tree.code)

    def refit(
        self, path: bytes, tree: Draft, rate: float, column: int = EVERY_COLUMN, zoom: int = 0
    ) -> Task[Refit]:
        header = HEADER.pack(rate, self.sample, len(path) // self.step, column, zoom)
        job = header + path + tree.code
        if job not in self._refits:
            self.jobs += 1
            self._refits[job] = yield True, job
        return self._refits[job]

    def grow(self, path: bytes, tree: Draft, size: int, rate: float) -> Task[Draft]:
        """Split the leaf that gains most, until the tree has `size` leaves."""
        fresh = [at for node, at in tree.nodes(path) if not node.rule]
        queue: list[tuple[float, bytes, bytes]] = []
        while tree.n_leaves < size:
            for at in fresh:
                if found := (yield from self._best_stump(at, rate)):
                    heapq.heappush(queue, (-found.gain, at, found.rule))
            if not queue:
                break
            _, at, rule = heapq.heappop(queue)
            tree = grafted(tree, at[len(path) :], join(rule, LEAF, LEAF))
            fresh = [at + rule + LEFT, at + rule + RIGHT]
        return tree

    def split_leaves(self, path: bytes, tree: Draft, rate: float) -> Task[Draft]:
        """Split every leaf once more."""
        if not tree.rule:
            found = yield from self._best_stump(path, rate)
            return join(found.rule, LEAF, LEAF) if found else LEAF
        stem, (left, right) = path + tree.rule, tree.sides
        left = yield from self.split_leaves(stem + LEFT, left, rate)
        return join(tree.rule, left, (yield from self.split_leaves(stem + RIGHT, right, rate)))

    def sweep(
        self, path: bytes, tree: Draft, rate: float, fine: bool = False, wide: bool = False
    ) -> Task[Draft]:
        """Refit each rule from the root down: on any column if `wide`, to the rank if `fine`.

        A split of two leaves is always refitted on any column.
        """
        if not tree.rule:
            return tree
        if (key := (path, tree.code, rate, fine, wide)) not in self._sweeps:
            self._sweeps[key] = yield from self._sweep(path, tree, rate, fine, wide)
        return self._sweeps[key]

    def _sweep(self, path: bytes, tree: Draft, rate: float, fine: bool, wide: bool) -> Task[Draft]:
        if path in self._fixed:
            return (yield from self.sweep_sides(path, tree, rate, fine, wide))
        if tree.n_leaves == 2:
            found = yield from self.refit(path, self.stump, rate)
        else:
            column = EVERY_COLUMN if wide else column_of(tree.rule)
            found = yield from self.refit(path, tree, rate, column)
        if fine and found.gain > _NEVER:
            found = yield from self._zoom(path, join(found.rule, *tree.sides), found, rate)
        if wide:  # The coarse cuts may have missed the present one, or a narrow peak.
            found = yield from self._zoom(path, tree, found, rate, densely=True)
        if found.gain > _NEVER:
            tree = join(found.rule, *tree.sides)
        elif tree.n_leaves == 2:
            return LEAF
        return (yield from self.sweep_sides(path, tree, rate, fine, wide))

    def sweep_sides(
        self, path: bytes, tree: Draft, rate: float, fine: bool = False, wide: bool = False
    ) -> Task[Draft]:
        stem, (left, right) = path + tree.rule, tree.sides
        left = yield from self.sweep(stem + LEFT, left, rate, fine, wide)
        return join(tree.rule, left, (yield from self.sweep(stem + RIGHT, right, rate, fine, wide)))

    def _zoom(
        self, path: bytes, tree: Draft, best: Refit, rate: float, densely: bool = False
    ) -> Task[Refit]:
        """The better of `best`, and what lies close to the tree's own rule."""
        column = column_of(tree.rule)
        first = [DENSE] * (densely and self._dense[column])
        for zoom in (*first, *range(1, self._zooms[column] + 1)):
            found = yield from self.refit(path, tree, rate, column, zoom)
            if found.gain > _NEVER:
                tree = join(found.rule, *tree.sides)
            if found.gain > best.gain:
                best = found
        return best

    def _best_stump(self, path: bytes, rate: float) -> Task[Refit | None]:
        if len(path) // self.step >= self._max_depth:
            return None
        found = yield from self.refit(path, self.stump, rate)
        return found if found.gain > _NEVER else None
