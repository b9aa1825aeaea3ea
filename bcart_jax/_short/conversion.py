"""The search's drafts as trees like any other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._short.drafts import Draft, column_of, join, unpack_rule
from bcart_jax._short.space import Space
from bcart_jax._tree.arrays import from_splits, padding_for
from bcart_jax._tree.regions import as_bits, cut_bits
from bcart_jax._tree.rules import holds_level, make_rule


class Converted(NamedTuple):
    tree: FittedTree
    leaves: NDArray[np.uint8]  # each distinct row's leaf, counted from the left


class _Split(NamedTuple):
    column: int
    cut: int  # among the ranks
    goes_left: NDArray[np.bool_]  # by level, and last for missing values; ordered columns: the last


def convert(
    space: Space, drafts: Sequence[tuple[Draft, int, int]]
) -> tuple[Problem, list[Converted]]:
    """From each draft, the sample that chose it, and the sample that gives its leaves' sums.

    The problem that is returned has the trees' cuts among its columns' own.
    """
    statistics = (space.repeats.statistics * space.repeats.units).T.copy()
    tidied = [_settled(space, draft, space.samples[at], statistics) for draft, at, _ in drafts]
    cuts = {(split.column, split.cut) for splits, _ in tidied for split in splits.values()}
    data, indices = space.ranks.with_cuts(space.problem.data, cuts)
    problem = replace(space.problem, data=data)
    domain, converted = Domain.of(problem), []
    for (splits, leaves), (*_, sample) in zip(tidied, drafts, strict=True):
        rules = {}
        for position, (column, cut, goes_left) in splits.items():
            subset = np.zeros(32 * space.words, bool)
            if space.categorical[column]:
                n_levels = len(goes_left) - 1 + space.has_missing[column]
                subset[:n_levels] = goes_left[:n_levels]
            words = np.packbits(subset, bitorder="little").view(np.uint32)
            rules[position] = make_rule(
                np.int64(column), indices[column, cut], goes_left[-1], words
            )
        tree = from_splits(rules, padding_for(len(rules) + 1), space.words)
        sums = sums_by_leaf(statistics, space.samples[sample], leaves, tree.padding)
        converted.append(Converted(FittedTree(domain, tree, sums), leaves))
    return problem, converted


def sums_by_leaf(
    statistics: NDArray[np.float64],
    counts: NDArray[np.int32],
    leaves: NDArray[np.uint8],
    n_leaves: int,
) -> NDArray[np.float64]:
    """`[statistic, leaf]`, from the `[statistic, row]` of one repeat."""
    places = leaves.astype(np.intp)
    return np.array([np.bincount(places, row * counts, n_leaves) for row in statistics])


def _settled(
    space: Space, draft: Draft, counts: NDArray[np.int32], statistics: NDArray[np.float64]
) -> tuple[dict[int, _Split], NDArray[np.uint8]]:
    """Tidied, unless that would bring together leaves that are out of order."""
    splits, leaves = _tidy(space, draft, counts)
    if not space.constraints.is_monotone:
        return splits, leaves
    values = space.leaf.parameters(sums_by_leaf(statistics, counts, leaves, draft.n_leaves))[-1]
    sides = {
        position: (column, as_bits(left) if space.categorical[column] else cut_bits(cut, left[-1]))
        for position, (column, cut, left) in splits.items()
    }
    is_broken = any(space.constraints.order.violations(sides, values.tolist()))
    return _tidy(space, draft, counts, moves_rules=False) if is_broken else (splits, leaves)


def _tidy(
    space: Space, draft: Draft, counts: NDArray[np.int32], moves_rules: bool = True
) -> tuple[dict[int, _Split], NDArray[np.uint8]]:
    """The splits by position, and each row's leaf.

    A cut moves to the middle of its gap, what a node lacks follows the larger child, and the first
    level goes left.
    """
    splits: dict[int, _Split] = {}
    problem = space.problem
    depth_is_free = problem.prior["kind"] == "poisson" and problem.max_depth >= draft.n_leaves - 1
    weights, leaves = counts * space.repeats.weights, np.zeros(len(counts), np.uint8)

    def visit(draft: Draft, position: int, rows: NDArray[np.intp], first_leaf: int) -> None:
        if not draft.rule:
            leaves[rows] = first_leaf
            return
        column = column_of(draft.rule)
        codes, missing = space.repeats.codes[column, rows], int(space.ranks.n_codes[column])
        by_code = np.bincount(codes, weights[rows], missing + 1)
        may_move = moves_rules and position not in space.constraints.fixed_positions
        if may_move and depth_is_free and not space.categorical[column] and not by_code[-1]:
            draft = _most_even_first(draft, np.cumsum(by_code))
        (_, cut, missing_left, subset), sides = unpack_rule(draft.rule), draft.sides
        if space.categorical[column]:
            goes_left = holds_level(np.frombuffer(subset, np.uint32), np.arange(missing + 1))
        else:
            goes_left = np.append(np.arange(missing) <= cut, bool(missing_left))
        is_open = (by_code == 0) & may_move
        is_open[-1] |= not space.has_missing[column]
        goes_left[is_open] = 2 * by_code[goes_left].sum() >= by_code.sum()
        held = np.flatnonzero(by_code[:-1])
        if space.categorical[column]:
            cut, turns = 0, not goes_left[0]
        elif not may_move:
            cut, turns = cut if 0 <= cut < missing else missing - 1, cut < 0
        else:
            below = int(np.searchsorted(held, cut, "right"))
            two_sided, turns = 0 < below < len(held), below == 0
            cut = int(held[below - 1] + held[below] - 1) // 2 if two_sided else missing - 1
            goes_left[:-1] = (np.arange(missing) <= cut) ^ turns
        if space.constraints.is_monotone and not space.has_missing[column]:
            goes_left[-1] = goes_left[space.constraints.stand_ins[column]]
        if turns:
            goes_left, sides = ~goes_left, sides[::-1]
        splits[position] = _Split(
            column, cut, goes_left[0 if space.categorical[column] else -1 :].copy()
        )
        left = goes_left[codes]
        visit(sides[0], 2 * position, rows[left], first_leaf)
        visit(sides[1], 2 * position + 1, rows[~left], first_leaf + sides[0].n_leaves)

    visit(draft, 1, np.arange(len(counts)), 0)
    return splits, leaves


def _most_even_first(tree: Draft, below: NDArray[np.float64]) -> Draft:
    """Adjoining splits on one column have the same weight in any order, so one order is chosen.

    Or a table and its resamples would differ by chance. `below` is the weight up to each cut.
    """
    column = column_of(tree.rule)

    def in_order(tree: Draft) -> list[Draft]:
        """The subtrees under those splits, with the splits between them."""
        if not tree.rule or column_of(tree.rule) != column:
            return [tree]
        return [*in_order(tree.sides[0]), tree, *in_order(tree.sides[1])]

    def chain(parts: list[Draft]) -> Draft:
        return join(parts[1].rule, parts[0], chain(parts[2:])) if len(parts) > 1 else parts[0]

    parts = in_order(tree)
    cuts = [unpack_rule(split.rule)[1] for split in parts[1::2]]
    top = 2 * int(np.abs(2 * below[cuts] - below[-1]).argmin()) + 1
    return join(parts[top].rule, chain(parts[:top]), chain(parts[top + 1 :]))
