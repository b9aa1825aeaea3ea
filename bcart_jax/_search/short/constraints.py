"""The user's constraints as the search meets them: on drafts, and on ranks."""

import functools
import itertools
from collections.abc import Iterator, Mapping
from random import Random

import numpy as np

from bcart_jax._model.constraints import typical_code
from bcart_jax._model.problem import Problem
from bcart_jax._model.top_splits import prefixes
from bcart_jax._search.short.drafts import (
    LEAF,
    LEFT,
    Draft,
    column_of,
    grafted,
    join,
    pack_rule,
    unpack_rule,
)
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.regions import Region, cut_bits, order_of

_REMEMBERED_RULES = 4096


class DraftConstraints:
    def __init__(self, problem: Problem, ranks: Ranks) -> None:
        self._columns, self._n_codes = problem.data.schema.columns, ranks.n_codes.tolist()
        self.directions = [column.direction for column in self._columns]
        self.is_monotone = any(self.directions)
        gaps = [column.has_missing for column in self._columns]
        self.order = order_of(self.directions, self._n_codes, gaps)
        self._step = len(pack_rule(0, 0, 0, bytes(4 * problem.model.rules.words)) + LEFT)
        self._split = functools.lru_cache(_REMEMBERED_RULES)(self._as_split)

        self.stand_ins = [
            typical_code(*each, problem.data.weights) if self.is_monotone else 0
            for each in zip(self._columns, ranks.codes, strict=True)
        ]

        rules = {}
        for position, rule in (to_splits(problem.top) if problem.top else {}).items():
            column, cut = int(rule.column), int(rule.cut)
            if column in ranks.distinct:
                cut = int(ranks.codes[column, problem.data.codes[column] <= cut].max())
            rules[position] = pack_rule(column, cut, int(rule.missing_left), rule.subset.tobytes())
        self.fixed_positions = set(rules)
        *self.smaller, self.top = map(_as_draft, prefixes(rules))
        self.fixed = {path: node.rule for node, path in self.top.nodes() if node.rule}

    def violations(
        self, path: bytes, tree: Draft, values: Mapping[bytes, float]
    ) -> Iterator[tuple[bytes, bytes]]:
        """The paths to the pairs of a subtree's leaves that are out of order."""
        region: Region = {}
        for start in range(0, len(path), self._step):
            end = start + self._step - len(LEFT)
            column, left = self._split(path[start:end])
            region = self.order.narrowed(region, column, ~left if path[end] else left)
        splits, leaves, waiting = {}, [], [(1, tree, path)]
        while waiting:
            position, node, at = waiting.pop()
            if node.rule:
                splits[position] = self._split(node.rule)
                first, second = node.branches(at)
                waiting += [(2 * position + 1, *second), (2 * position, *first)]
            else:
                leaves.append(at)
        for left, right in self.order.violations(splits, [values[at] for at in leaves], region):
            yield leaves[left], leaves[right]

    def repairs(
        self, path: bytes, tree: Draft, pair: tuple[bytes, bytes], rng: Random
    ) -> Iterator[Draft]:
        """Trees that may put two leaves in order: one goes, or a cut moves between them."""
        nodes = {at: node for node, at in tree.nodes(path) if node.rule and at not in self.fixed}
        for leaf, other in (pair, pair[::-1]):
            if (parent := leaf[: -self._step]) in nodes:
                sibling = nodes[parent].sides[leaf.endswith(LEFT)]
                yield grafted(tree, parent[len(path) :], sibling)
            theirs = [node.rule for at, node in nodes.items() if other.startswith(at)]
            for at, node in nodes.items():
                if leaf.startswith(at):
                    alike = (rule for rule in theirs if column_of(rule) == column_of(node.rule))
                    for rule in itertools.chain(alike, self._moved(node.rule, rng)):
                        yield grafted(tree, at[len(path) :], join(rule, *node.sides))

    def _moved(self, rule: bytes, rng: Random) -> Iterator[bytes]:
        column, cut, missing_left, subset = unpack_rule(rule)
        n_codes = self._n_codes[column]
        if self._columns[column].categorical:
            flipped = int.from_bytes(subset, "little") ^ 1 << rng.randrange(n_codes)
            yield pack_rule(column, 0, 0, flipped.to_bytes(len(subset), "little"))
            return
        if self._columns[column].has_missing:
            yield pack_rule(column, cut, 1 - missing_left, subset)
        step = int(np.ceil(n_codes * 2 ** rng.uniform(-7, -2)))
        for moved in (cut - step, cut + step):
            yield pack_rule(column, max(0, min(moved, n_codes - 2)), missing_left, subset)

    def _as_split(self, rule: bytes) -> tuple[int, int]:
        column, cut, missing_left, subset = unpack_rule(rule)
        if not self._columns[column].categorical:
            return column, cut_bits(cut, missing_left)
        levels = int.from_bytes(subset, "little")
        return column, levels << 1 | levels >> self._n_codes[column] & 1


def _as_draft(rules: Mapping[int, bytes], position: int = 1) -> Draft:
    if position not in rules:
        return LEAF
    return join(rules[position], *(_as_draft(rules, 2 * position + side) for side in (0, 1)))
