"""CHAID: multiway splits, grown while they are significant (Kass, 1980)."""

import heapq
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._methods.multiway import Multiway, Splitter, as_binary
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import flag, number, one_of, whole_number
from bcart_jax._search.greedy.cart import fitted_tree
from bcart_jax._tree.arrays import MAX_DEPTH, from_splits, padding_for
from bcart_jax._tree.rules import Rule

_TEST_COLUMNS = ["column", "children", "statistic", "degrees", "p_value", "adjusted_p_value"]


def grow_chaid(
    problem: Problem,
    alpha: float,
    alpha_merge: float,
    n_intervals: int,
    criterion: str,
    merge_levels: bool,
) -> tuple[FittedTree, pd.DataFrame]:
    """The tree, and the test of each split."""
    data, words = problem.data, problem.model.rules.words
    number(alpha, "alpha", above=0, below=1)
    one_of(criterion, ("significance", "gain_ratio"), "criterion")
    splitter = Splitter(
        problem.data,
        least_weight=problem.min_samples_leaf * (1 - 1e-12),
        n_intervals=whole_number(n_intervals, "n_intervals", 2, 256),
        alpha_merge=number(alpha_merge, "alpha_merge", above=0, below=1),
        merges_categories=flag(merge_levels, "merge_levels"),
    )
    rules: dict[int, Rule] = {}
    splits: dict[int, Multiway] = {}
    positions = np.ones(data.n_rows, np.int64)
    # Leaves wait in order of significance, which matters once `max_leaves` is near.
    waiting: list[tuple[float, int, int, np.ndarray, Multiway]] = []

    def room(position: int) -> int:
        return min(problem.max_leaves - len(rules), 2 ** (MAX_DEPTH + 1 - position.bit_length()))

    def examine(position: int, depth: int, rows: np.ndarray) -> None:
        positions[rows] = position
        most_children = room(position) if depth < problem.max_depth else 1
        if split := _choose(splitter.candidates(rows, most_children), alpha, criterion):
            heapq.heappush(waiting, (split.adjusted_log_p, position, depth, rows, split))

    examine(1, 0, np.arange(data.n_rows))
    while waiting:
        _, position, depth, rows, split = heapq.heappop(waiting)
        if split.n_children > room(position):
            examine(position, depth, rows)
            continue
        group, children = as_binary(split, data.schema.columns[split.column], words, position)
        rules |= group
        splits[position] = split
        child_of_row = split.children_of(data.codes[split.column, rows])
        for child, child_position in enumerate(children):
            examine(child_position, depth + 1, rows[child_of_row == child])

    # With their leading bits aligned, the leaves' positions sort from left to right.
    leaves = np.unique(positions << (32 - np.frexp(positions)[1]), return_inverse=True)[1]
    tree = fitted_tree(problem, from_splits(rules, padding_for(len(rules) + 1), words), leaves)
    tree = replace(tree, merged=tuple(sorted(rules.keys() - splits.keys())))
    return tree, _table_of_tests(tree, splits)


def _choose(splits: list[Multiway], alpha: float, criterion: str) -> Multiway | None:
    splits = [split for split in splits if split.adjusted_log_p <= math.log(alpha)]
    if not splits or criterion == "significance":
        return min(splits, key=lambda split: split.adjusted_log_p, default=None)
    # As in C4.5, a split needs the average gain, since a lopsided one has a high ratio.
    average = np.mean([split.gain for split in splits]) * (1 - 1e-12)
    return max(splits, key=lambda split: (split.gain >= average, split.gain_ratio))


def _table_of_tests(tree: FittedTree, splits: dict[int, Multiway]) -> pd.DataFrame:
    tests = {
        node.id: (
            node.column,
            split.n_children,
            split.statistic,
            split.degrees,
            math.exp(split.log_p),
            math.exp(split.adjusted_log_p),
        )
        for node in tree.nodes
        if (split := splits.get(node.position))
    }
    return pd.DataFrame(list(tests.values()), pd.Index(tests, name="node"), _TEST_COLUMNS)
