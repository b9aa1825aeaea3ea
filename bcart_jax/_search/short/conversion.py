"""The search's drafts as trees like any other."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.space import Space
from bcart_jax._search.short.tidying import Split, tidy
from bcart_jax._tree.arrays import from_splits, padding_for
from bcart_jax._tree.regions import as_bits, cut_bits
from bcart_jax._tree.rules import make_rule


class Converted(NamedTuple):
    tree: FittedTree
    leaves: NDArray[np.uint8]  # each distinct row's leaf, counted from the left


class _Settled(NamedTuple):
    splits: dict[int, Split]  # by position
    leaves: NDArray[np.uint8]
    sums: NDArray[np.float64]


def convert(
    space: Space, drafts: Sequence[tuple[Draft, int, int]]
) -> tuple[Problem, list[Converted]]:
    """From each draft, the sample that chose it, and the sample that gives its leaves' sums.

    The problem that is returned has the trees' cuts among its columns' own.
    """
    statistics = (space.repeats.statistics * space.repeats.units).T.copy()

    def settle(given: tuple[Draft, int, int]) -> _Settled:
        draft, chooser, sample = given
        splits, leaves = _in_order(space, draft, space.samples[chooser], statistics)
        padding = padding_for(draft.n_leaves)
        sums = sums_by_leaf(statistics, space.samples[sample], leaves, padding)
        return _Settled(splits, leaves, sums)

    settled = space.on_all_cores(settle, drafts)
    cuts = {(split.column, split.cut) for splits, *_ in settled for split in splits.values()}
    data, indices = space.ranks.with_cuts(space.problem.data, cuts)
    problem = replace(space.problem, data=data)
    domain, converted = Domain.of(problem), []
    for splits, leaves, sums in settled:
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
        tree = from_splits(rules, sums.shape[-1], space.words)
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


def _in_order(
    space: Space, draft: Draft, counts: NDArray[np.int32], statistics: NDArray[np.float64]
) -> tuple[dict[int, Split], NDArray[np.uint8]]:
    """Tidied, unless that would bring together leaves that are out of order."""
    splits, leaves = tidy(space, draft, counts)
    if not space.constraints.is_monotone:
        return splits, leaves
    values = space.leaf.parameters(sums_by_leaf(statistics, counts, leaves, draft.n_leaves))[-1]
    sides = {
        position: (column, as_bits(left) if space.categorical[column] else cut_bits(cut, left[-1]))
        for position, (column, cut, left) in splits.items()
    }
    is_broken = any(space.constraints.order.violations(sides, values.tolist()))
    return tidy(space, draft, counts, moves_rules=False) if is_broken else (splits, leaves)
