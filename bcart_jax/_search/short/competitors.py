"""What else could stand at a node: the best rule of each column, with the splits below held."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import bins_going_left, condition_of
from bcart_jax._model.shape_priors import shape_prior
from bcart_jax._search.short.conversion import Converted, convert_alone
from bcart_jax._search.short.drafts import Draft, Split
from bcart_jax._search.short.given_trees import is_allowed
from bcart_jax._search.short.positions import is_under, moved, outside, with_sides_swapped
from bcart_jax._search.short.search import MOST_LEAVES, Search, add_up, route
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.regions import from_the_left

_LISTED = 3  # for each split of a fit


class Competitor(NamedTuple):
    column: int
    rule: str  # of its first branch
    loss: float
    tree: FittedTree  # with that rule, on columns that have their own cuts


class NodeSearch(Search):
    def stumps_above(self, subtree: Mapping[int, Split], most: int) -> list[Draft]:
        """Single splits that could take a subtree's root or divide a leaf, on the best columns."""
        words = self._held[0].fields["words"]
        tree = Draft.of(subtree or {1: Split(0, 0, 0, (0,) * words)})
        packed = np.full((2 * most, len(Split._fields) + words + 1), -1, np.int32)
        self._call("competitors", True, tree.code, most, packed)
        return [Draft(own.tobytes(), 2) for own in packed if own[0] >= 0]


def nearest_competitors(space: Space, best: Converted) -> pd.DataFrame:
    """By split: the other columns that divide its rows best, each against its own rule alone."""
    splits, names, rows = dict(best.draft.splits()), best.tree.domain.schema.names, []
    nodes = {node.position: node.id for node in best.tree.nodes if node.children}
    alone = [Draft.of(outside(splits, at) | {at: splits[at]}) for at in nodes]
    for (at, node), own in zip(nodes.items(), convert_alone(space, alone), strict=True):
        pruned, loss = Draft.of(outside(splits, at)), loss_of(space, own.tree)
        for each in competitors(space, pruned, at, [splits[at].column], _LISTED):
            rows.append((node, names[each.column], each.rule, change_in(each.loss, loss)))
    table = pd.DataFrame(rows, columns=["node", "column", "rule", "loss_change"])
    return table.astype({"node": np.int64, "loss_change": float}).set_index("node")


def competitors(
    space: Space, draft: Draft, position: int, barred: Collection[int], most: int
) -> list[Competitor]:
    """The best first. A column is left out if none of its rules gives a tree that is allowed."""
    splits, sides = dict(draft.splits()), sides_at(space, draft, position)
    below = moved(splits, position, 1)
    search = search_under(space, draft, position, (), len(below) + 2)
    stumps = search.stumps_above(below, most + len(barred))
    drafts, weights = [], space.repeats.counts * space.repeats.weights
    for stump in stumps:
        split = dict(stump.splits())[1]
        if split.column in barred:
            continue
        own, swaps = splits | {position: split}, [False]
        if len(below) > 1:
            shared = add_up(weights, None, sides, route(space.table, stump))[:2, :2]
            swaps = ways_to_place(
                shared, space.problem.data.schema.columns[split.column].categorical
            )
        for is_swapped in swaps:
            drafts.append(Draft.of(with_sides_swapped(own, position) if is_swapped else own))
    trees = [
        own.tree for own in convert_alone(space, drafts) if is_allowed(space.problem, own.tree)
    ]
    found: dict[int, Competitor] = {}
    for loss, tree in sorted(((loss_of(space, tree), tree) for tree in trees), key=lambda x: x[0]):
        column = int(to_splits(tree.tree)[position].column)
        if column not in found and len(found) < most:
            found[column] = Competitor(column, first_branch(tree, position), loss, tree)
    return list(found.values())


def ways_to_place(shared: NDArray[np.float64], is_categorical: bool) -> list[bool]:
    """Whether the subtrees under a new rule change sides, from `[old side, new side]` of the rows.

    They follow their rows only where most of each would cross. A set of levels has no order.
    """
    crosses = shared[0, 1] > shared[0, 0] and shared[1, 0] > shared[1, 1]
    return [False, True] if is_categorical else [bool(crosses)]


def sides_at(space: Space, draft: Draft, position: int) -> NDArray[np.uint8]:
    """For each distinct row: 1 on the node's right, 2 outside the node, and otherwise 0."""
    splits = dict(draft.splits())
    leaves = from_the_left(
        {1, *(2 * at + side for at in splits for side in (0, 1))} - splits.keys()
    )
    sides = [is_under(at, 2 * position + 1) if is_under(at, position) else 2 for at in leaves]
    return np.array(sides, np.uint8)[route(space.table, draft)]


def search_under(
    space: Space, draft: Draft, position: int, barred: Collection[int], most_leaves: int
) -> NodeSearch:
    """Of a node's rows alone, without those columns. The prior counts the leaves elsewhere."""
    table, problem = space.table, space.problem
    counts = space.repeats.counts * (sides_at(space, draft, position) < 2)
    columns = replace(table.columns.without(barred), top={})
    depth, others = position.bit_length() - 1, len(outside(dict(draft.splits()), position))
    max_depth = max(problem.max_depth, depth + 1)
    shape = shape_prior(problem.prior, 2 * MOST_LEAVES, max_depth)
    fields = {
        "most_leaves": min(most_leaves, MOST_LEAVES),
        "max_depth": min(max_depth - depth, most_leaves - 1),
        "by_leaves": shape.by_leaves[others:],
        "by_split_depth": np.append(shape.by_split_depth[depth:], np.full(depth, -math.inf)),
        "top": np.frombuffer(Draft.of({}).code, np.int32),
    }
    if (cluster_rows := table.cluster_rows) is not None:  # One that is outside would not count.
        cluster_rows, rows = cluster_rows.copy(), np.flatnonzero(counts)
        cluster_rows[table.fields["clusters"][rows]] = rows
    table = replace(table, columns=columns, fields=table.fields | fields, cluster_rows=cluster_rows)
    return NodeSearch(table, counts, (space.samples.seed, 4, position), every_size=True)


def first_branch(tree: FittedTree, position: int) -> str:
    """As the tree's nodes word it, which take longer to list."""
    rules = to_splits(tree.tree)
    column = tree.domain.schema.columns[rules[position].column]
    arrives = np.ones(column.n_bins + 1, bool)
    for at, rule in rules.items():
        if at != position and is_under(position, at) and rule.column == rules[position].column:
            arrives &= bins_going_left(column, rule) == is_under(position, 2 * at)
    return str(condition_of(column, bins_going_left(column, rules[position]), arrives))


def change_in(loss: float, before: float) -> float:
    """Sums of the same rows may differ in their last digits."""
    return 0.0 if math.isclose(loss, before, rel_tol=1e-10) else loss - before


def loss_of(space: Space, tree: FittedTree) -> float:
    if not space.by_error:
        return tree.loss
    summary = tree.summary()
    return float(summary.get("cost", summary["misclassified"]))
