"""A short tree's training rows, on which other trees are fitted and weighed against it."""

import functools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import TrainingData
from bcart_jax._data.cuts import Edge
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.routing import overlap
from bcart_jax._fitted.tree import together
from bcart_jax._model.given_splits import read_splits, rows_by_node, with_edges
from bcart_jax._model.problem import Problem
from bcart_jax._search.editing.resamples import Resamples
from bcart_jax._search.short.columns import splits_among_ranks
from bcart_jax._search.short.competitors import change_in, loss_of
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.differences import SIGNIFICANCE
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.fit import search_trees, shown_fields
from bcart_jax._search.short.given_trees import (
    NOT_THE_TRAINING_ROWS,
    OtherRows,
    fit_rules,
    objection,
    recut,
    with_cuts_of,
)
from bcart_jax._search.short.held_out import row_losses
from bcart_jax._search.short.intervals import Inference
from bcart_jax._search.short.result import ShortTree
from bcart_jax._search.short.space import Space
from bcart_jax._summaries.rivals import share_moved
from bcart_jax._tree.arrays import to_splits
from bcart_jax._tree.rules import Rule


class Bench:
    """Its columns gain each cut that is tried, so a rule holds only until the next one is read."""

    def __init__(self, space: Space, X: Any, short: ShortTree) -> None:
        """`X` holds the space's rows, as the user gave them."""
        self.space, self.X, self._row_losses = space, X, functools.lru_cache(4)(self._losses_of)
        self.inference = Inference(space.problem, space.ranks, space.repeats)
        if space.problem.data.design.groups is None and short.tree.domain.weighting.has_groups:
            raise ValueError("The tree was fitted with groups. Give them here too.")
        self._use(with_cuts_of(short.tree.domain.schema, self._data))
        for tree in short.found, short.tree:
            own, given = (self._kept_sums(each) for each in (tree, self.refitted(tree)))
            if own.shape != given.shape or not np.allclose(own, given, 1e-6, 1e-6 * own[0].sum()):
                raise OtherRows(NOT_THE_TRAINING_ROWS)
        self.resampled = short.resampled
        if self.resampled is None and short.resamples:  # The file did not keep them.
            trees = search_trees(space, "cpu", None)
            self._use(with_cuts_of(trees.problem.data.schema, self._data))
            self.resampled = together([each.tree for each in trees.resampled.values()])
        resampled = self.resampled and recut(self.resampled, self.domain)
        self.resamples = Resamples(self.problem, space.ranks, resampled)

    @property
    def problem(self) -> Problem:
        return self.inference.problem

    @property
    def domain(self) -> Domain:
        return Domain.of(self.problem)

    def read(self, text: Any) -> Rule:
        data, rules = read_splits({1: text}, self._data, keeps_cuts=True)
        self._use(data)
        return rules[1]

    def add_cut(self, column: int, edge: Edge) -> int:
        self._use(with_edges(self._data, column, {edge}, keeps_cuts=True))
        return self.problem.data.schema.columns[column].edges.index(edge)

    def rules_of(self, tree: FittedTree) -> dict[int, Rule]:
        """By position, for a tree of these columns with any cuts."""
        columns = tree.domain.schema.columns
        for rule in to_splits(tree.tree).values():
            for edge in columns[rule.column].edges[rule.cut : rule.cut + 1]:
                self.add_cut(self.problem.data.schema.names.index(columns[rule.column].name), edge)
        return to_splits(recut(tree, self.domain).tree)

    def fitted(self, rules: Mapping[int, Rule], new: Collection[int] = ()) -> FittedTree:
        return fit_rules(self.problem, rules, new)

    def refitted(self, tree: FittedTree) -> FittedTree:
        return self.fitted(self.rules_of(tree))

    def objection(self, tree: FittedTree) -> str:
        """To a tree that has the present cuts, as the end of a sentence. It is empty if none."""
        return objection(self.problem, tree)

    def findings(self, shown: Converted, short: ShortTree) -> tuple[FittedTree, dict[str, Any]]:
        """That tree with its bounds, and the fields of `short` that it changes."""
        tree, fields = shown_fields(self.inference, shown)
        if short.calibration and fields["errors"] is not None:
            fields["calibration"] = short.calibration.for_edited(fields["errors"])
        return tree, fields

    def with_bounds(self, tree: FittedTree) -> FittedTree:
        return self.inference(tree).tree

    def converted(self, tree: FittedTree) -> Converted:
        tree = recut(tree, self.domain)
        draft = Draft.of(splits_among_ranks(tree.tree, self.problem.data, self.space.ranks))
        return Converted(tree, draft, self.space.table)

    def codes_under(self, tree: FittedTree, position: int) -> NDArray[np.uint16]:
        """Of a column, among the cuts of a tree that the search found."""
        if position not in (ranks := self.space.ranks).gaps:
            return self.space.problem.data.codes[position]
        return ranks.encode(position, tree.domain.schema.columns[position])

    def rows_at(self, tree: FittedTree) -> dict[int, NDArray[np.intp]]:
        """By position."""
        return rows_by_node(self.rules_of(tree), self.problem.data.codes)

    def cost(self, tree: FittedTree, other: FittedTree) -> tuple[float, float]:
        """The change in loss, and the error of the rows' paired losses under their design."""
        space, changes = self.space, self._row_losses(tree) - self._row_losses(other)
        weights = space.repeats.weights * space.repeats.counts
        scores = weights * (changes - np.average(changes, weights=weights))
        largest = float(np.abs(scores).max()) or 1.0  # Their squares could overflow.
        error = largest * math.sqrt(space.repeats.design.variance(scores / largest).value)
        return change_in(loss_of(space, tree), loss_of(space, other)), error

    def rows_moved(self, tree: FittedTree, other: FittedTree) -> float:
        data, pair = self.problem.data, [recut(each, self.domain) for each in (tree, other)]
        own, others = (each.as_ensemble.leaves_of_codes(data.codes)[0] for each in pair)
        rows = data.design.rows
        return round(float(share_moved(overlap(own, others, rows)) * rows.sum()), 6)

    def stability(
        self, tree: FittedTree, position: int, rows: NDArray[np.intp], codes: NDArray[np.uint16]
    ) -> float:
        """Of the split of those rows. `codes` are its column's, among that tree's cuts."""
        return self.resamples.stability(to_splits(tree.tree)[position], codes, rows)

    def differs(self, tree: FittedTree, position: int) -> bool:
        """Whether that split's sides differ beyond chance, allowing for a search."""
        own = self.converted(tree)
        p_values = self.inference.differences.of(own.tree, own.leaves).p_values
        return bool(p_values[own.tree.tree.positions.tolist().index(position)] <= SIGNIFICANCE)

    def _kept_sums(self, tree: FittedTree) -> NDArray[np.float64]:
        """Those that a model's own tree has just as its rows give them."""
        return tree.sums[:, : tree.n_leaves]

    def _losses_of(self, tree: FittedTree) -> NDArray[np.float64]:
        return row_losses(self.space, self.converted(tree), np.arange(self.space.table.n_rows))

    @property
    def _data(self) -> TrainingData:
        return replace(self.problem.data, X=self.X)

    def _use(self, data: TrainingData) -> None:
        self.inference.problem = replace(self.problem, data=replace(data, X=None))
