"""The recursion that chooses: the best subtree of each size at every node that a search has met."""

import itertools
import math
from typing import NamedTuple

from bcart_jax._search.short.drafts import LEAF, LEFT, RIGHT, Draft, column_of, join, unpack_rule
from bcart_jax._search.short.space import Objective, Space

_NEVER = -math.inf
_new = tuple.__new__  # twice as fast as a call of the class
_PARTS = 3  # of a column's range: cuts in one part are rules of one kind
_RUNNERS_UP = 3  # of each side, that are paired if the two best are out of order


class Scored(NamedTuple):
    value: float
    score: float
    gain: float
    tree: Draft


class Graph:
    """Nodes are known by their paths. Every mix of the subtrees added so far is considered.

    A node also keeps the best subtree under each kind of rule, which may yet catch up. All that it
    keeps are monotone in themselves.
    """

    def __init__(self, space: Space, objective: Objective, rate: float, step: int) -> None:
        self.objective, self.rate, self.most_leaves = objective, rate, space.problem.most_leaves
        self.best: dict[int, Scored] = {}  # whole trees by size, whose value is their worth
        self._by_depth = space.problem.model.shape.by_split_depth.tolist()
        self._step = step  # the length of a path of depth 1
        self._n_codes = space.ranks.n_codes.tolist()
        self._nodes: dict[bytes, dict[int, Scored]] = {}  # by path, and then by size
        self._kinds: dict[bytes, dict[tuple[int, int], dict[int, Scored]]] = {}
        self._priors: dict[bytes, float] = {}  # by a path and a rule
        self._constraints, self._fixed = space.constraints, space.constraints.fixed
        self._is_monotone = space.constraints.is_monotone
        self._predictions: dict[bytes, float] = {}  # by path
        self._violations: dict[tuple[bytes, bytes], list[tuple[bytes, bytes]]] = {}

    def violations(self, path: bytes, tree: Draft) -> list[tuple[bytes, bytes]]:
        """The paths to the pairs of an added subtree's leaves that break a direction."""
        if not self._is_monotone:
            return []
        if (key := (path, tree.code)) not in self._violations:
            self._violations[key] = [*self._constraints.violations(path, tree, self._predictions)]
        return self._violations[key]

    def value(self, path: bytes, n_leaves: int) -> float:
        """Of the best subtree of a size at a node."""
        found = self._nodes[path].get(n_leaves)
        return found.value if found else _NEVER

    def contenders(self, path: bytes, n_leaves: int) -> list[Scored]:
        """The best subtree of a size under each kind of rule, the best first."""
        kinds = self._kinds.get(path, {}).values()
        return sorted((kind[n_leaves] for kind in kinds if n_leaves in kind), reverse=True)

    def best_under(self, path: bytes, rule: bytes, n_leaves: int) -> tuple[float, Draft]:
        """The best subtree with a rule at its root, of the largest size up to `n_leaves`."""
        stem = path + rule
        prior, rights = self._priors[stem], self._nodes[stem + RIGHT]
        for size in range(n_leaves, 1, -1) if prior > _NEVER else ():
            pairs = [
                (left.value + rights[size - own].value, left.tree, rights[size - own].tree)
                for own, left in self._nodes[stem + LEFT].items()
                if size - own in rights
            ]
            if pairs:
                value, left, right = max(pairs)
                return prior + value, join(rule, left, right)
        return _NEVER, LEAF

    def without_idle_splits(self, path: bytes, tree: Draft) -> Draft:
        """An added subtree, less the splits that leave too few rows on one side."""
        if not tree.rule:
            return tree
        branches = tree.branches(path)
        sides = [self.without_idle_splits(at, side) for side, at in branches if self._nodes[at]]
        return join(tree.rule, *sides) if len(sides) == 2 else sides[0] if sides else LEAF

    def add(self, path: bytes, tree: Draft, terms: list[float]) -> float:
        """Take in an evaluated subtree at a known node, and return its value."""
        terms.reverse()
        score, gain, improves = self._add(path, tree, terms)
        if not path:
            self._consider(score, gain, tree)
        while path and improves:
            stem, path = path[: -len(LEFT)], path[: -self._step]
            improves = self._combine(path, stem[len(path) :])
        return score + self.rate * gain

    def _add(self, path: bytes, tree: Draft, terms: list[float]) -> tuple[float, float, bool]:
        """The subtree's score and gain, and whether the node has a better subtree now."""
        score, gain, prior, prediction = terms.pop(), terms.pop(), terms.pop(), terms.pop()
        if fixed := self._fixed.get(path):
            score, prior = _NEVER, prior if tree.rule == fixed else _NEVER
        if path not in self._nodes:
            if self._is_monotone:
                self._predictions[path] = prediction
            own = _new(Scored, (score + self.rate * gain, score, gain, LEAF))
            self._nodes[path] = {1: own} if score > _NEVER else {}
            if not path:
                self._consider(score, gain, LEAF)
        if not tree.rule:
            return score, gain, False
        stem = path + tree.rule
        is_new = stem not in self._priors
        prior = self._priors[stem] = prior + self._by_depth[len(path) // self._step]
        left = self._add(stem + LEFT, tree.sides[0], terms)
        right = self._add(stem + RIGHT, tree.sides[1], terms)
        improves = (is_new or left[2] or right[2]) and self._combine(path, tree.rule)
        score, gain = prior + left[0] + right[0], left[1] + right[1]
        if self._is_monotone:  # It may be in order where its sides' best are not.
            improves |= self._offer(path, Scored(score + self.rate * gain, score, gain, tree))
        return score, gain, improves

    def _combine(self, path: bytes, rule: bytes) -> bool:
        """Whether a rule, over the best subtrees of its sides, improves on a node's best."""
        stem, improves = path + rule, False
        prior, room = self._priors[stem], self.most_leaves - len(path) // self._step
        if prior == _NEVER:
            return False
        kind = self._kind(path, rule)
        is_free = not (self._is_monotone and self._constraints.directions[column_of(rule)])
        rights = self._nodes[stem + RIGHT].items()
        for left_size, left in self._nodes[stem + LEFT].items():
            for right_size, right in rights:
                size, value = left_size + right_size, prior + left[0] + right[0]
                if size > room or (size in kind and value <= kind[size][0]):
                    continue
                found = _joined(rule, prior, left, right)
                if is_free or not self.violations(path, found.tree):
                    improves |= self._keep(path, kind, found)
                    continue
                lefts = self.contenders(stem + LEFT, left_size)[:_RUNNERS_UP] or [left]
                others = self.contenders(stem + RIGHT, right_size)[:_RUNNERS_UP] or [right]
                for pair in itertools.product(lefts, others):
                    improves |= self._offer(path, _joined(rule, prior, *pair))
        return improves

    def _kind(self, path: bytes, rule: bytes) -> dict[int, Scored]:
        column, cut, _, _ = unpack_rule(rule)
        key = column, _PARTS * cut // self._n_codes[column]
        return self._kinds.setdefault(path, {}).setdefault(key, {})

    def _offer(self, path: bytes, found: Scored) -> bool:
        """Keep a subtree if it is allowed, and the best of its kind."""
        kind, size = self._kind(path, found.tree.rule), found.tree.n_leaves
        has_room = size <= self.most_leaves - len(path) // self._step
        leads = found.value > (kind[size].value + rounding(found.value) if size in kind else _NEVER)
        is_kept = has_room and leads and not self.violations(path, found.tree)
        return is_kept and self._keep(path, kind, found)

    def _keep(self, path: bytes, kind: dict[int, Scored], found: Scored) -> bool:
        """Whether it is the node's best too."""
        own, size = self._nodes[path], found.tree.n_leaves
        kind[size] = found
        if size in own and found.value <= own[size].value:
            return False
        own[size] = found
        if not path:
            self._consider(found.score, found.gain, found.tree)
        return True

    def _consider(self, score: float, gain: float, tree: Draft) -> None:
        size = tree.n_leaves
        if size <= self.most_leaves and (
            score > _NEVER or size == 1 == self._constraints.top.n_leaves
        ):
            worth = self.objective.worth(size, score, gain)
            leads = size not in self.best or worth > self.best[size].value + rounding(worth)
            if leads and not self.violations(b"", tree):
                self.best[size] = Scored(worth, score, gain, tree)


def _joined(rule: bytes, prior: float, left: Scored, right: Scored) -> Scored:
    value, score = prior + left.value + right.value, prior + left.score + right.score
    return _new(Scored, (value, score, left.gain + right.gain, join(rule, left.tree, right.tree)))


def rounding(value: float) -> float:
    """Values that differ by less are taken as equal."""
    return 1e-8 + 1e-13 * abs(value)
