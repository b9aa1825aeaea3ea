"""Trees that a search did not just make: moved to other cuts, fitted to the rows, and checked."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from bcart_jax._data import Schema, TrainingData
from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._fitted.monotone import keeps_directions
from bcart_jax._fitted.nodes import counted
from bcart_jax._model.constraints import typical_code
from bcart_jax._model.given_splits import rows_by_node, with_edges
from bcart_jax._model.problem import Problem, in_units
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, resize_axis
from bcart_jax._tree.regions import from_the_left
from bcart_jax._tree.rules import WORD_BITS, Rule, goes_left, make_rule, subset_words

Fitted = TypeVar("Fitted", FittedTree, Ensemble)
NOT_THE_TRAINING_ROWS = (
    "These are not the training rows. Give those, with any weights, groups and strata."
)


class OtherRows(ValueError):
    """A table is not the one that a tree was fitted to."""


def with_cuts_of(schema: Schema, data: TrainingData) -> TrainingData:
    """The data, with those columns' cuts beside its own."""
    if [column.name for column in schema.own_columns] != [c.name for c in data.schema.own_columns]:
        raise OtherRows(NOT_THE_TRAINING_ROWS)
    for position, own in enumerate(data.schema.own_columns):
        theirs = schema.columns[position]
        if theirs.kind != own.kind and theirs.kind != "unused":
            raise OtherRows(f"{NOT_THE_TRAINING_ROWS} {own.name!r} held {theirs.kind} values.")
        data = with_edges(data, position, set(theirs.edges), keeps_cuts=True)
    return data


def recut(fitted: Fitted, domain: Domain) -> Fitted:
    """The same trees and sums, on columns that have more cuts or more levels."""
    old, new = fitted.domain.schema.restored(domain.schema), domain.schema
    if isinstance(fitted, Ensemble):
        return replace(fitted, domain=domain, trees=_recut(fitted.trees, old, new))
    return replace(fitted, domain=domain, tree=_recut(fitted.tree, old, new))


def _recut(trees: Tree, old: Schema, new: Schema) -> Tree:
    rules, is_split = trees.rules, trees.positions > 0
    columns, cuts = rules.column.astype(np.int64), rules.cut
    words = subset_words(max(column.n_bins * column.categorical for column in new.columns))
    flags = np.zeros((*cuts.shape, words * WORD_BITS), bool)
    for position in np.unique(rules.column[is_split]).tolist():
        own, before = is_split & (rules.column == position), old.columns[position]
        if before.name not in new.names:
            raise OtherRows(NOT_THE_TRAINING_ROWS)
        columns[own] = place = new.names.index(before.name)
        after = new.columns[place]
        if before.categorical:  # A level that the old column lacks went as a missing value does.
            held = np.unpackbits(rules.subset[own].view(np.uint8), -1, bitorder="little")
            held[:, before.n_bins] = rules.missing_left[own]
            index = {level: at for at, level in enumerate(before.levels)}
            sources = [index.get(level, before.n_bins) for level in after.levels]
            sources += [before.n_bins] * after.has_missing
            flags[own, : len(sources)] = held[:, sources]
        else:
            places = {edge: at for at, edge in enumerate(after.edges)}
            by_cut = np.array(
                [*(places.get(edge, len(places)) for edge in before.edges), len(places)]
            )
            cuts[own] = by_cut[cuts[own]]
    subsets = np.packbits(flags, -1, bitorder="little").view(np.uint32)
    return trees._replace(rules=make_rule(columns, cuts, rules.missing_left, subsets))


def fit_rules(problem: Problem, rules: Mapping[int, Rule], new: Collection[int] = ()) -> FittedTree:
    """At the `new` positions, a column that had no gaps gets the usual side for missing values."""
    rules, data, columns = dict(rules), problem.data, problem.data.schema.columns
    rows = rows_by_node(rules, data.codes)
    leaves = from_the_left(rows.keys() - rules.keys())
    sums = {at: problem.statistics[rows[at]].sum(axis=0) for at in leaves}
    for at in sorted(rules, reverse=True):
        sums[at] = sums[2 * at] + sums[2 * at + 1]
    for at in new:
        if not columns[(rule := rules[at]).column].has_missing:
            side = sums[2 * at][0] >= sums[2 * at + 1][0]
            if problem.is_monotone:
                typical = typical_code(columns[rule.column], data.codes[rule.column], data.weights)
                side = goes_left(rule, np.array([typical]))[0]
            rules[at] = make_rule(np.int64(rule.column), rule.cut, side, rule.subset)
    tree = from_splits(rules, padding_for(len(leaves)), problem.model.rules.words)
    by_leaf = in_units(problem.model, np.column_stack([sums[at] for at in leaves]))
    return FittedTree(Domain.of(problem), tree, resize_axis(by_leaf, tree.padding))


def is_allowed(problem: Problem, tree: FittedTree) -> bool:
    return not _is_too_small(problem, tree).any() and keeps_directions(tree)


def objection(problem: Problem, tree: FittedTree) -> str:
    """Why a tree is not allowed, as the end of a sentence. It is empty if it is."""
    if (is_too_small := _is_too_small(problem, tree)).any():
        place = int(is_too_small.argmax())
        with np.errstate(all="ignore"):  # An empty leaf has no value.
            leaf = [node for node in tree.nodes if node.is_leaf][place]
        if tree.sums[0, place]:
            rows = counted(round(tree.sums[0, place] / problem.data.row_weight, 2))
            where = f"{rows} where {tree.rule_of(leaf.id)}"
        else:
            parent = tree.nodes[leaf.parent or 0]
            where = f"no row on one side of the split on {parent.column!r} at node {parent.id}"
        return f"leave {where}, and min_samples_leaf is {problem.min_samples_leaf:g}"
    if keeps_directions(tree):
        return ""
    return f"break a direction. {tree.domain.directions_in_words.removesuffix('.')}"


def _is_too_small(problem: Problem, tree: FittedTree) -> np.ndarray:
    least = problem.min_samples_leaf * problem.data.row_weight * (1 - 1e-9)
    return (tree.sums[0, : tree.n_leaves] < least) & (tree.n_leaves > 1)
