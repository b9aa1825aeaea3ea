"""The search's drafts as trees like any other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.search import route
from bcart_jax._search.short.space import Space, sums_by_leaf
from bcart_jax._search.short.table import SearchTable
from bcart_jax._tree.arrays import from_splits, padding_for
from bcart_jax._tree.rules import make_rule


@dataclass(frozen=True, eq=False)
class Converted:
    tree: FittedTree
    draft: Draft
    table: SearchTable

    @property
    def leaves(self) -> NDArray[np.uint8]:
        """Each distinct row's leaf, counted from the left. It is worked out anew each time."""
        return route(self.table, self.draft)


def convert(space: Space, drafts: Sequence[tuple[Draft, int]]) -> tuple[Problem, list[Converted]]:
    """From each draft, and the sample that gives its leaves' sums.

    The problem that is returned has the trees' cuts among its columns' own.
    """

    def sums_of(given: tuple[Draft, int]) -> NDArray[np.float64]:
        draft, sample = given
        leaves, padding = route(space.table, draft), padding_for(draft.n_leaves)
        return sums_by_leaf(space.repeats.statistics, space.samples[sample], leaves, padding)

    by_draft = [dict(draft.splits()) for draft, _ in drafts]
    cuts = {(split.column, split.cut) for splits in by_draft for split in splits.values()}
    data, indices = space.ranks.with_cuts(space.problem.data, cuts)
    problem = replace(space.problem, data=data)
    domain, masks, converted = Domain.of(problem), problem.model.rules.level_masks, []
    all_sums = space.on_all_cores(sums_of, drafts)
    for (draft, _), splits, sums in zip(drafts, by_draft, all_sums, strict=True):
        rules = {
            position: make_rule(
                np.int64(column),
                indices[column, cut],
                missing_left,
                np.array(subset, np.int32).view(np.uint32) & masks[column],
            )
            for position, (column, cut, missing_left, subset) in splits.items()
        }
        tree = from_splits(rules, sums.shape[-1], masks.shape[-1])
        converted.append(Converted(FittedTree(domain, tree, sums), draft, space.table))
    return problem, converted
