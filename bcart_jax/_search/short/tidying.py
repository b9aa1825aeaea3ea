"""Of the rules that divide a node's rows alike, the one that a tree shows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._search.short.drafts import Draft, column_of, join, unpack_rule
from bcart_jax._search.short.space import Space
from bcart_jax._tree.rules import holds_level


class Split(NamedTuple):
    column: int
    cut: int  # among the ranks
    goes_left: NDArray[np.bool_]  # by level, and last for missing values; ordered columns: the last


class _Node(NamedTuple):
    """Its rows, with those that the sample lacks at a weight of 0."""

    codes: NDArray[np.int32]  # in its split's column
    weights: NDArray[np.float64]
    may_move: bool


class _Tidied(NamedTuple):
    split: Split
    turns: bool  # whether the sides change places
    left: NDArray[np.bool_]  # by row


def tidy(
    space: Space, draft: Draft, counts: NDArray[np.int32], moves_rules: bool = True
) -> tuple[dict[int, Split], NDArray[np.uint8]]:
    """The splits by position, and each row's leaf.

    A cut moves to the middle of its gap, what a node lacks follows the larger child, and the first
    level goes left.
    """
    splits: dict[int, Split] = {}
    problem = space.problem
    depth_is_free = problem.prior["kind"] == "poisson" and problem.max_depth >= draft.n_leaves - 1
    weights, leaves = counts * space.repeats.weights, np.zeros(len(counts), np.uint8)

    def visit(draft: Draft, position: int, rows: NDArray[np.intp], first_leaf: int) -> None:
        if not draft.rule:
            leaves[rows] = first_leaf
            return
        column = column_of(draft.rule)
        may_move = moves_rules and position not in space.constraints.fixed_positions
        node = _Node(space.repeats.codes[column].take(rows), weights.take(rows), may_move)
        if space.categorical[column]:
            splits[position], turns, left = _tidy_subset(space, draft.rule, node)
        else:
            if may_move and depth_is_free and not _meets_missing(space, column, node):
                draft = _most_even_first(draft, node)
            splits[position], turns, left = _tidy_cut(space, draft.rule, node)
        sides = draft.sides[::-1] if turns else draft.sides
        visit(sides[0], 2 * position, rows.compress(left), first_leaf)
        visit(sides[1], 2 * position + 1, rows.compress(~left), first_leaf + sides[0].n_leaves)

    visit(draft, 1, np.arange(len(counts)), 0)
    return splits, leaves


def _tidy_subset(space: Space, rule: bytes, node: _Node) -> _Tidied:
    column, _, _, subset = unpack_rule(rule)
    by_level = np.bincount(node.codes, node.weights, space.ranks.n_codes[column] + 1)
    goes_left = holds_level(np.frombuffer(subset, np.uint32), np.arange(len(by_level)))
    is_open = (by_level == 0) & node.may_move
    is_open[-1] |= not space.has_missing[column]
    goes_left[is_open] = 2 * by_level[goes_left].sum() >= by_level.sum()
    if space.constraints.is_monotone and not space.has_missing[column]:
        goes_left[-1] = goes_left[space.constraints.stand_ins[column]]
    turns = not goes_left[0]
    goes_left ^= turns
    return _Tidied(Split(column, 0, goes_left), turns, goes_left[node.codes])


def _tidy_cut(space: Space, rule: bytes, node: _Node) -> _Tidied:
    """Nothing here is as long as the column's ranks, of which there may be millions."""
    (column, cut, missing_left, _), (codes, weights, may_move) = unpack_rule(rule), node
    missing, has_missing = int(space.ranks.n_codes[column]), space.has_missing[column]
    below = codes <= min(cut, missing - 1)
    if not has_missing or (may_move and not _meets_missing(space, column, node)):
        missing_left = bool(2 * (weights * below).sum() >= weights.sum())
    if may_move:
        held = weights > 0
        highest = int(((codes + 1) * (held & below)).max(initial=0)) - 1
        lowest = missing - int(((missing - codes) * (held & ~below)).max(initial=0))
        turns, is_two_sided = highest < 0, highest >= 0 and lowest < missing
        cut = (highest + lowest - 1) // 2 if is_two_sided else missing - 1
    else:
        turns, cut = cut < 0, cut if 0 <= cut < missing else missing - 1
    missing_left = bool(missing_left) ^ turns
    if space.constraints.is_monotone and not has_missing:
        missing_left = int(space.constraints.stand_ins[column]) <= cut
    left = (codes <= cut) | (codes == (missing if missing_left else -1))
    return _Tidied(Split(column, cut, np.array([missing_left], bool)), turns, left)


def _meets_missing(space: Space, column: int, node: _Node) -> bool:
    missing = space.ranks.n_codes[column]
    return bool(space.has_missing[column] and node.weights.compress(node.codes == missing).any())


def _most_even_first(tree: Draft, node: _Node) -> Draft:
    """Adjoining splits on one column have the same weight in any order, so one order is chosen.

    Or a table and its resamples would differ by chance.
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
    if len(cuts) == 1:
        return tree
    below = np.array([(node.weights * (node.codes <= cut)).sum() for cut in cuts])
    top = 2 * int(np.abs(2 * below - node.weights.sum()).argmin()) + 1
    return join(parts[top].rule, chain(parts[:top]), chain(parts[top + 1 :]))
