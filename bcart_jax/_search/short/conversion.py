"""The search's drafts as trees like any other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import Schema
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.ranks import Span
from bcart_jax._search.short.search import route
from bcart_jax._search.short.space import Space, sums_by_leaf
from bcart_jax._search.short.table import SearchTable
from bcart_jax._tree.arrays import Tree, from_splits, padding_for
from bcart_jax._tree.rules import make_rule

_Read = tuple[Tree, NDArray[np.float64], Draft]  # with its leaves' sums


@dataclass(frozen=True, eq=False)
class Converted:
    tree: FittedTree
    draft: Draft
    table: SearchTable

    @property
    def leaves(self) -> NDArray[np.uint8]:
        """Each distinct row's leaf, counted from the left. It is worked out anew each time."""
        return route(self.table, self.draft)


def convert(
    space: Space, drafts: Sequence[tuple[Draft, int]], overwrites: bool = False
) -> tuple[Problem, list[Converted]]:
    """From each draft, and the sample that gives its leaves' sums.

    The problem that is returned has the trees' cuts among its columns' own. If it
    `overwrites` the codes of the space's problem, a long table is spared a copy.
    """
    schema, found = _read(space, drafts)
    data = space.problem.data
    codes = data.codes if overwrites else data.codes.copy()
    for position, (old, new) in enumerate(zip(data.schema.columns, schema.columns, strict=True)):
        if new is not old:
            codes[position] = space.ranks.encode(position, new)
    problem = replace(space.problem, data=replace(data, schema=schema, codes=codes))
    return problem, _converted(space, Domain.of(problem), found)


def convert_alone(space: Space, drafts: Sequence[Draft]) -> list[Converted]:
    """Fitted to the table, which is spared a copy under their cuts."""
    schema, found = _read(space, [(draft, 0) for draft in drafts])
    return _converted(space, replace(Domain.of(space.problem), schema=schema, sample=None), found)


def _converted(space: Space, domain: Domain, found: Sequence[_Read]) -> list[Converted]:
    return [
        Converted(FittedTree(domain, tree, sums), draft, space.table) for tree, sums, draft in found
    ]


def _read(space: Space, drafts: Sequence[tuple[Draft, int]]) -> tuple[Schema, list[_Read]]:
    def read(given: tuple[Draft, int]) -> tuple[dict[int, Span], NDArray[np.float64]]:
        draft, sample = given
        (leaves, spans), padding = _leaves_and_spans(space, draft), padding_for(draft.n_leaves)
        sums = sums_by_leaf(space.repeats.statistics, space.samples[sample], leaves, padding)
        return spans, sums

    found = space.on_all_cores(read, drafts)
    schema, indices = space.ranks.with_cuts(
        space.problem.data.schema,
        {span for spans, _ in found for span in spans.values()},
        {Span(column, cut, cut) for column, cut, *_ in space.table.columns.top.values()},
    )
    masks, fitted = space.problem.model.rules.level_masks, []
    for (draft, _), (spans, sums) in zip(drafts, found, strict=True):
        rules = {
            position: make_rule(
                np.int64(column),
                indices[spans[position]],
                missing_left,
                np.array(subset, np.int32).view(np.uint32) & masks[column],
            )
            for position, (column, _, missing_left, subset) in draft.splits()
        }
        fitted.append((from_splits(rules, sums.shape[-1], masks.shape[-1]), sums, draft))
    return schema, fitted


def _leaves_and_spans(space: Space, draft: Draft) -> tuple[NDArray[np.uint8], dict[int, Span]]:
    """With the gap in which each split cuts its node's rows, by position."""
    splits, ranks, spans = dict(draft.splits()), space.ranks, {}
    gaps = np.array([(0, ranks.n_codes[split.column]) for split in splits.values()], np.uint32)
    leaves = route(space.table, draft, gaps)
    for (at, (column, cut, *_)), (below, above) in zip(splits.items(), gaps.tolist(), strict=True):
        may_move = column in ranks.gaps and at not in space.table.columns.top
        # With directions, a cut that moved could bring two leaves side by side.
        may_move &= below > 0 and above < ranks.n_codes[column] and not space.problem.is_monotone
        spans[at] = Span(column, below - 1, above - 1) if may_move else Span(column, cut, cut)
    return leaves, spans
