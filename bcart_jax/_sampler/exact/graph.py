"""The sets of rows that a node can hold, and the splits of each set."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.exact import limits
from bcart_jax._sampler.exact.rule_table import CellRoutes, rule_table

_CHUNK = 1 << 19


class Splits(NamedTuple):
    """Rules on one column that divide a set alike, whichever side goes left, are one split."""

    parent: np.ndarray
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    log_prior: np.ndarray  # of all those rules together


class Graph(NamedTuple):
    """Set 0 holds every row."""

    table: CellRoutes
    members: np.ndarray  # uint8[set, cell / 8]: a bit for each cell
    keys: np.ndarray  # uint64[set]: the sum of its cells' random tags, which identifies it
    splits: Splits  # in the order of their parents


def build_graph(problem: Problem) -> Graph:
    """Breadth first, so that a set is split only if it can lie above the deepest level."""
    table = rule_table(problem)
    members = np.packbits(np.ones((1, len(table.left)), bool), axis=1)
    keys = _key(table.tags.sum(axis=1, keepdims=True))
    found = [Splits(*np.zeros((4, 0), np.int32), np.zeros(0))]  # type: ignore[call-arg]
    n_done = n_splits = 0
    for levels_left in reversed(range(min(problem.max_depth, problem.most_leaves - 1))):
        pending, n_done, born = np.arange(n_done, len(keys)), len(keys), [members]
        for parents in chunks(table, pending):
            cells = unpack(table, members[parents])
            splits, keys, origins = _split_sets(problem, table, parents, cells, keys)
            found.append(splits)
            n_splits += len(splits.parent)
            _check_growth(table, len(keys), len(keys) if levels_left else n_done, n_splits)
            born += _child_members(table, cells, origins)
        members = np.concatenate(born)
    return Graph(table, members, keys, Splits(*map(np.concatenate, zip(*found, strict=True))))


def chunks(table: CellRoutes, items: np.ndarray) -> Iterator[np.ndarray]:
    """Runs of items, so short that an array of items by rules or by cells stays small."""
    step = max(1, _CHUNK // max(table.left.shape))
    return (items[start : start + step] for start in range(0, len(items), step))


def unpack(table: CellRoutes, members: np.ndarray) -> np.ndarray:
    """`[set, cell]`, 0 or 1."""
    return np.unpackbits(members, axis=1, count=len(table.left))


def equivalent_rules(
    graph: Graph, splits: np.ndarray, rules: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two of `bool[split, rule]`: those of the rules that make each split, and that mirror it."""
    parent, left, right = (sets[splits] for sets in graph.splits[:3])
    keys = _key(_left_tags(graph.table, unpack(graph.table, graph.members[parent]), rules))
    return keys == graph.keys[left, None], keys == graph.keys[right, None]


def _left_tags(table: CellRoutes, cells: np.ndarray, rules: np.ndarray | slice) -> np.ndarray:
    """`[tag, set, rule]`. These sums stay below 2^53, so floats hold them exactly."""
    return (table.tags[:, None, :] * cells) @ table.left[:, rules]


def _key(tags: np.ndarray) -> np.ndarray:
    high, low = tags[1:].astype(np.int64).view(np.uint64)
    return (high << np.uint64(32)) + low


def _split_sets(
    problem: Problem, table: CellRoutes, parents: np.ndarray, cells: np.ndarray, keys: np.ndarray
) -> tuple[Splits, np.ndarray, np.ndarray]:
    """The parents' splits, the keys with the new sets added, and each new set's origin."""
    tags = _left_tags(table, cells, slice(None))
    lighter = np.minimum(tags[0], (cells @ table.tags[0])[:, None] - tags[0])
    owner, rule = np.nonzero(lighter >= problem.min_count)
    left = _key(tags[:, owner, rule])
    right = keys[parents][owner] - left
    column = table.rules.column[rule]

    place = (owner * len(problem.data.codes) + column).astype(np.uint64)
    merged = pd.factorize(np.minimum(left, right) + place)[0]
    kept = _first_appearances(merged, 0)
    log_prior = problem.model.rules.log_prior[column[kept]] + np.log(np.bincount(merged))

    numbers, all_keys = pd.factorize(np.concatenate([keys, left[kept], right[kept]]))
    children = numbers[len(keys) :].astype(np.int32).reshape(2, -1)
    side, origin = np.unravel_index(_first_appearances(children.ravel(), len(keys)), children.shape)
    parent = parents[owner[kept]].astype(np.int32)
    splits = Splits(parent, children[0], children[1], column[kept], log_prior)
    return splits, all_keys, np.stack([owner[kept[origin]], rule[kept[origin]], side], axis=1)


def _first_appearances(numbers: np.ndarray, least: int) -> np.ndarray:
    """Where each number from `least` up first occurs, given that they first occur in order."""
    highest = np.maximum.accumulate(np.concatenate([[least - 1], numbers]))
    return np.flatnonzero(np.diff(highest))


def _child_members(table: CellRoutes, cells: np.ndarray, origins: np.ndarray) -> list[np.ndarray]:
    """From rows of (parent among `cells`, rule, 0 for its left child or 1 for its right)."""
    return [
        np.packbits(cells[owner] & (table.left.T[rule] != side[:, None]), axis=1)
        for owner, rule, side in map(np.transpose, chunks(table, origins))
    ]


def _check_growth(table: CellRoutes, n_sets: int, n_to_split: int, n_splits: int) -> None:
    n_cells, n_rules = table.left.shape
    cause = f"its trees can form {n_sets:,} or more different sets of rows"
    limits.check_size(n_sets, limits.MOST_ROW_SETS, cause)
    limits.check_size(n_sets * n_cells, limits.MOST_MEMBERS, cause)
    trials = n_to_split * n_rules * (n_cells + limits.OVERHEAD_IN_ROWS)
    limits.check_size(trials, limits.MOST_TRIALS, cause)
    limits.check_size(n_splits, limits.MOST_SPLITS, cause)
