"""A tree of the user's, with its loss and stability beside those of the short tree."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import TrainingData
from bcart_jax._data.tables import Table
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.monotone import keeps_directions
from bcart_jax._model.fixed_point import to_fixed_point
from bcart_jax._model.given_splits import read_splits, rows_by_node
from bcart_jax._model.problem import Problem, assemble_problem
from bcart_jax._model.shape_priors import prior_settings
from bcart_jax._search.short.fit import stability_of
from bcart_jax._search.short.given_trees import OtherRows, fit_rules, recut
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.result import ShortTree, splits_table
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES
from bcart_jax._tree.rules import Rule

_OWN = "yours"


@dataclass(frozen=True, eq=False, repr=False)
class ScoredTree:
    tree: FittedTree  # the user's splits, with leaves fitted to the rows
    splits: pd.DataFrame  # as the short tree's
    comparison: pd.DataFrame  # by tree


def score_tree(short: ShortTree, given: Any, data: TrainingData) -> ScoredTree:
    """`data` are the short tree's training rows."""
    domain = short.tree.domain
    schema = domain.schema.restored(data.schema)
    data = replace(data, schema=schema, codes=schema.encode(data.X))
    data, rules = read_splits(_splits_of(given, data), data, keeps_cuts=True)
    statistics, units = to_fixed_point(domain.leaf.row_statistics(data), data.weights)
    totals = statistics.sum(axis=0) * units, short.by_size[0].sums[:, 0]
    if totals[0].shape != totals[1].shape or not np.allclose(*totals, 1e-6, 1e-6 * totals[1][0]):
        raise OtherRows("These are not the training rows. Give those, with any weights.")
    limits = prior_settings(None), 1, MAX_DEPTH, MAX_LEAVES
    problem = assemble_problem(data, domain.leaf, None, statistics, units, *limits)
    ranks = Ranks.of(data)
    chosen = short.resampled and recut(short.resampled, Domain.of(problem))
    resampled = [chosen.tree(index) for index in range(len(chosen))] if chosen else []

    def splits(tree: FittedTree) -> pd.DataFrame:
        return splits_table(tree, stability_of(problem, ranks, tree, resampled))

    own = _fitted(problem, rules)
    trees = {_OWN: (own, splits(own))}
    if own.n_leaves <= len(short.by_size) and short.by_size[own.n_leaves - 1] is not short.tree:
        best = recut(short.by_size[own.n_leaves - 1], own.domain)
        trees["best of that size"] = best, splits(best)
    trees["short tree"] = short.tree, short.splits
    rows = [_row(*each, problem.is_monotone) for each in trees.values()]
    return ScoredTree(*trees[_OWN], pd.DataFrame(rows, pd.Index(trees, name="tree")))


def _row(tree: FittedTree, splits: pd.DataFrame, is_monotone: bool) -> dict[str, Any]:
    summary, stability = tree.summary(), splits["stability"]
    return (
        {"leaves": tree.n_leaves, "loss": tree.loss}
        | {name: summary[name] for name in ("misclassified", "cost") if name in summary}
        | {"mean_stability": stability.mean(), "least_stability": stability.min()}
        | ({"monotone": keeps_directions(tree)} if is_monotone else {})
    )


def _fitted(problem: Problem, rules: dict[int, Rule]) -> FittedTree:
    rows = rows_by_node(rules, problem.data.codes)
    for at, rule in sorted(rules.items()):
        if not (len(rows[2 * at]) and len(rows[2 * at + 1])):
            name = problem.data.schema.names[rule.column]
            raise ValueError(f"A split on {name!r} leaves no row on one side. Remove it.")
    return fit_rules(problem, rules, rules)


def _splits_of(given: Any, data: TrainingData) -> Any:
    """By position, from one of our trees or summaries, or from scikit-learn's estimator."""
    tree = getattr(given, "tree_", given)
    if isinstance(tree, FittedTree):
        return tree.summary()["splits"]
    if hasattr(tree, "children_left"):
        return _from_scikit_learn(given, data)
    if hasattr(given, "fit"):
        raise ValueError(f"This {type(given).__name__} holds no single tree. Give a fitted one.")
    return given.get("splits", given) if isinstance(given, Mapping) else given


def _from_scikit_learn(model: Any, data: TrainingData) -> dict[int, list[Any]]:
    own, tree = {column.name: column for column in data.schema.own_columns}, model.tree_
    names = [*getattr(model, "feature_names_in_", own)]
    if len(names) != tree.n_features or not {*names} <= own.keys():
        raise ValueError("That tree was fitted to other columns. Fit both to the same table.")
    splits, waiting = {}, [(1, 0)]
    for position, node in waiting:
        if tree.children_left[node] < 0:
            continue
        column, cut = own[names[tree.feature[node]]], np.float64(tree.threshold[node])
        value: Any
        if not math.isfinite(cut):
            value = None
        elif column.levels:
            if any(isinstance(level, str) for level in column.levels):
                raise ValueError(f"That tree takes {column.name!r} as numbers. Fit both to those.")
            value = [level for level in column.levels if np.float32(level) <= cut]
        else:
            vector = Table(data.X).vector([*own].index(column.name), column.name)
            value = _as_in_float32(cut, column.conform(vector).present())
        side = "left" if tree.missing_go_to_left[node] else "right"
        splits[position] = [column.name, value, f"missing {side}"]
        children = tree.children_left[node], tree.children_right[node]
        waiting += [(2 * position + side, child) for side, child in enumerate(children)]
    return splits


def _as_in_float32(threshold: np.float64, values: np.ndarray) -> int | float:
    """A cut that divides these values as scikit-learn does, which rounds them to 32 bits first."""
    goes_left = values.astype(np.float32) <= threshold
    tidy = float(f"{threshold:.8g}")
    if not goes_left.any() or np.array_equal(values <= tidy, goes_left):
        return tidy
    return values[goes_left].max().item()
