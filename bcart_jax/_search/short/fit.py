"""From a problem to its short tree."""

import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._data import TrainingData
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.calibration import can_calibrate, training_errors
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.leaf_intervals import LeafValues, outcome_range
from bcart_jax._fitted.monotone import keeps_directions
from bcart_jax._fitted.tree import together
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.competitors import loss_of, nearest_competitors
from bcart_jax._search.short.conversion import Converted, convert
from bcart_jax._search.short.held_out import COLUMNS, Folds, calibration_from, held_out_losses
from bcart_jax._search.short.intervals import Inference
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.restarts import RESTARTS, Found, search_all
from bcart_jax._search.short.result import Rival, ShortTree
from bcart_jax._search.short.samples import Repeats
from bcart_jax._search.short.space import Space
from bcart_jax._search.short.table import excess_costs
from bcart_jax._summaries.follow_up import follow_up
from bcart_jax._summaries.rivals import differences, group_alike
from bcart_jax._summaries.support import Support, find_support
from bcart_jax._summaries.twins import find_twins

_RIVALS = 5


class Trees(NamedTuple):
    """What the searches found, as fitted trees."""

    found: Found
    problem: Problem  # with their cuts among its columns' own
    by_size: list[Converted]
    resampled: dict[int, Converted]  # by sample
    by_fold: dict[int, dict[int, Converted]]  # by sample, and then by size


def default_resamples(problem: Problem) -> int:
    leaf = problem.model.leaf
    is_native = leaf.search_form(problem.statistics[:1].T * problem.model.units[:, None])
    return 100 if is_native or leaf.step_cost <= 2 else 25


def fit_short_tree(
    space: Space, device: str | None, max_time: float | None, verbose: bool = False
) -> tuple[ShortTree, TrainingData]:
    """With the data under its cuts, whose codes take the place of the space's own."""
    trees = search_trees(space, device, max_time, verbose, overwrites=True)
    best = trees.by_size[trees.found.modal_size - 1]
    inference = Inference(trees.problem, space.ranks, space.repeats)
    tree, fields = shown_fields(inference, best)
    short = describe_trees(space, trees, best, fields["leaf_values"])
    others = [each.tree for each in trees.resampled.values()]
    by_size = [
        tree if each is best else inference(each.tree, each.leaves).tree if others else each.tree
        for each in trees.by_size
    ]
    if fields["errors"] is not None:
        folds, errors = trees.by_fold, fields["errors"]
        fields["calibration"] = calibration_from(space, trees.problem, folds, tree.n_leaves, errors)
    has_time = others and not short.is_cut_short
    short = replace(
        short,
        **fields,
        by_size=by_size,
        rivals=[rival._replace(tree=inference(rival.tree).tree) for rival in short.rivals],
        resampled=together(others) if others else None,
        competitors=nearest_competitors(space, best) if has_time else None,
    )
    return short, trees.problem.data


def shown_fields(inference: Inference, shown: Converted) -> tuple[FittedTree, dict[str, Any]]:
    """That tree with its bounds, and the fields of a `ShortTree` that need no other tree."""
    problem, (tree, values, p_values) = inference.problem, inference(shown.tree, shown.leaves)
    has_errors, is_regression = can_calibrate(tree.domain), tree.domain.classes is None
    return tree, {
        "leaf_values": values,
        "p_values": p_values,
        "errors": training_errors(tree.as_ensemble, problem) if has_errors else None,
        "outcome_range": np.array(outcome_range(problem.data.y)) if is_regression else None,
        "follow_up": follow_up(tree, problem),
    }


def search_trees(
    space: Space,
    device: str | None,
    max_time: float | None,
    verbose: bool = False,
    overwrites: bool = False,
) -> Trees:
    found = search_all(space, device, max_time, verbose)
    drafts = [(draft, 0) for draft in (*found.by_size.values(), *found.resamples.values())]
    drafts += [(draft, at) for at, by_size in found.folds.items() for draft in by_size.values()]
    problem, in_order = convert(space, drafts, overwrites)
    converted = iter(in_order)
    by_size = list(itertools.islice(converted, len(found.by_size)))
    resampled = {sample: next(converted) for sample in found.resamples}
    by_fold = {at: {size: next(converted) for size in sizes} for at, sizes in found.folds.items()}
    return Trees(found, problem, by_size, resampled, by_fold)


def describe_trees(space: Space, trees: Trees, best: Converted, values: LeafValues) -> ShortTree:
    found, problem, by_size, resampled, by_fold = trees
    others = [each.tree for each in resampled.values()]
    share, rivals = rivals_of(problem, space.repeats, best.tree, others)
    return ShortTree(
        n_leaves=best.tree.n_leaves,
        by_size=[each.tree for each in by_size],
        stability=stability_of(problem, space.ranks, best.tree, others, space.table.columns.top),
        leaf_values=values,
        sizes=_sizes(space, by_size, by_fold),
        rivals=rivals,
        share=share,
        loss_name=_loss_name(space),
        resamples=len(resampled),
        restarts=RESTARTS,
        agreeing=found.agreeing,
        is_cut_short=found.is_cut_short,
        back_end=found.back_end,
        n_fixed=problem.fewest_leaves - 1,
    )


def _loss_name(space: Space) -> str:
    if not space.by_error:
        return space.leaf.loss_name
    return "misclassified" if excess_costs(space.problem) is None else "cost"


def stability_of(
    problem: Problem,
    ranks: Ranks,
    tree: FittedTree,
    resampled: Sequence[FittedTree],
    fixed: Collection[int] = (),
) -> Support:
    """No resample had a say in the splits at the `fixed` positions."""
    twins = find_twins(problem, tree, ranks)
    if not resampled:
        unknown = np.full(len(twins), math.nan)
        return Support(unknown, unknown, np.full((len(twins), 3), -1), twins)
    found = find_support(problem, together(resampled), tree, LEVEL, twins)
    slots = np.isin(tree.tree.positions[: len(twins)], list(fixed))
    found.shares[slots], found.exact[slots], found.cuts[slots] = math.nan, math.nan, -1
    return found


def _sizes(space: Space, by_size: Sequence[Converted], folds: Folds) -> pd.DataFrame:
    losses = [loss_of(space, each.tree) for each in by_size]
    table = np.column_stack([losses, held_out_losses(space, folds, len(losses))])
    index = pd.Index(np.arange(len(losses)) + 1, name="leaves")
    return pd.DataFrame(table, index, ["loss", *COLUMNS])


def rivals_of(
    problem: Problem, repeats: Repeats, best: FittedTree, resampled: Sequence[FittedTree]
) -> tuple[float, list[Rival]]:
    """The share of the resamples that chose a tree like the best, and the others most chosen."""
    if not resampled:
        return math.nan, []
    trees = [best, *resampled]
    own, *groups = group_alike(problem, trees, rows=repeats.rows, weights=repeats.design.weights)
    # A rival shows the table's values, which may be out of order where its resample's were not.
    groups = [group for group in groups if keeps_directions(trees[group[0]])]
    groups = sorted(groups, key=len, reverse=True)[:_RIVALS]
    changes = differences(problem, best, (trees[group[0]] for group in groups))
    return (len(own) - 1) / len(resampled), [
        Rival(trees[group[0]], len(group) / len(resampled), list(change.added), str(change))
        for group, change in zip(groups, changes, strict=True)
    ]
