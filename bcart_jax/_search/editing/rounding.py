"""Moves each cut to the roundest value that the resamples support, at a cost within noise."""

import math
from collections.abc import Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bcart_jax._data.cuts import Edge
from bcart_jax._fitted import FittedTree
from bcart_jax._search.editing.bench import Bench
from bcart_jax._search.short.competitors import loss_of
from bcart_jax._search.short.given_trees import recut
from bcart_jax._summaries.support import support_table
from bcart_jax._tree.rules import make_rule

_NOISE = 2.0  # standard errors of the change in loss, for one cut and for all together
# Of the resamples' cuts. A move to the end of their 90% range costs about 1% on a small table.
_LEVEL = 0.5
_UNSUPPORTED = "no rounder value lies where the resamples cut"


class Rounded(NamedTuple):
    """By node."""

    tree: FittedTree
    moved: dict[int, str]  # the old rule, and the new
    left_alone: dict[int, str]  # the rule, and why


def round_cuts(bench: Bench, start: FittedTree, fixed: Collection[int]) -> Rounded:
    """From the root down. Splits at the `fixed` positions stay, and those on levels have no cut."""
    tree, moved, left_alone = start, {}, {}
    likely = {}
    if bench.resampled:
        table = support_table(bench.problem, recut(bench.resampled, bench.domain), tree, _LEVEL)
        likely = {at: [*ends.dropna()] for at, ends in table[["cut_lower", "cut_upper"]].iterrows()}
    for node in (node for node in tree.nodes if node.children):
        condition = tree.nodes[node.children[0]].condition
        assert condition is not None
        column = condition.column
        if column.levels or column.zero_or_one or condition.at_most is None:
            continue
        cut, found = column.edges[condition.at_most], None
        if node.position in fixed:
            reason = "it was fixed before the search"
        elif not column.is_numeric or not math.isfinite(cut):
            reason = "it is no plain number"
        elif not any(_rounder(cut)):
            reason = "it is round already"
        else:
            found, reason = _round(bench, start, tree, node.position, likely.get(node.id, []))
        if found is None:
            left_alone[node.id] = f"{condition} ({reason})"
        else:
            tree, moved[node.id] = (
                found,
                f"{condition} to {found.nodes[node.children[0]].condition}",
            )
    return Rounded(tree, moved, left_alone)


def _round(
    bench: Bench, start: FittedTree, tree: FittedTree, position: int, likely: list[Edge]
) -> tuple[FittedTree | None, str]:
    rule, schema = bench.rules_of(tree)[position], bench.problem.data.schema
    column, reason = int(rule.column), _UNSUPPORTED
    cut = schema.columns[column].edges[rule.cut]
    values = schema.numeric(bench.X, [column])[bench.rows_at(tree)[position], 0]

    def on_the_left(edge: Edge) -> int:
        return int(np.count_nonzero(values <= edge))

    supported = [on_the_left(edge) for edge in (cut, *likely)]
    for edges in _rounder(cut):
        found = []
        for edge in edges:
            if not min(supported) <= on_the_left(edge) <= max(supported):
                continue
            index = bench.add_cut(column, edge)
            new = make_rule(np.int64(column), index, rule.missing_left, rule.subset)
            other = bench.fitted(bench.rules_of(tree) | {position: new})
            if bench.objection(other):
                reason = "a rounder value would break a direction or a leaf's minimum"
                continue
            costs = (bench.cost(other, base) for base in (tree, start))
            if all(change <= _NOISE * error for change, error in costs):
                found.append((loss_of(bench.space, other), abs(edge - cut), edge, other))
            else:
                reason = "a rounder value would cost more than noise"
        if found:
            return min(found)[-1], ""
    return None, reason


def _rounder(cut: Edge) -> Iterator[list[Edge]]:
    """The cut's two neighbours with one significant digit, then two, while it has more."""
    exact, step = Fraction(str(cut)), Fraction(10) ** math.floor(math.log10(abs(cut) or 1))
    while exact % step:
        ends = exact // step * step, (exact // step + 1) * step
        yield [
            int(end) if end.denominator == 1 and abs(end) < 2**63 else float(end) for end in ends
        ]
        step /= 10
