"""The splits that the user fixes at the top of every tree, and whether a tree can have them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._model.given_splits import read_splits, rows_by_node
from bcart_jax._model.leaves import LeafModel
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, to_splits
from bcart_jax._tree.regions import from_the_left, order_of, splits_of


def read_top(given: Any, data: TrainingData) -> tuple[TrainingData, Tree | None]:
    """The data with the cuts of `top_splits` among its own, and their tree if there are any."""
    data, rules = (data, {}) if given is None else read_splits(given, data)
    if not rules:
        return data, None
    return data, from_splits(rules, padding_for(len(rules) + 1), len(rules[1].subset))


def prefixes(rules: Mapping[int, Any]) -> list[dict[int, Any]]:
    """The trees of the first 0, 1, ... splits, level by level."""
    return [dict(sorted(rules.items())[:count]) for count in range(len(rules) + 1)]


def check_room(top: Tree | None, max_leaves: int, max_depth: int) -> None:
    if top and (top.n_leaves > max_leaves or top.positions.max() >> max_depth):
        raise ValueError(
            f"top_splits make {top.n_leaves} leaves and a depth of "
            f"{int(top.positions.max()).bit_length()}. Raise max_leaves or max_depth to that."
        )


def check_top(
    top: Tree, data: TrainingData, leaf: LeafModel, statistics: np.ndarray, least: float
) -> None:
    """Each split in turn must leave an allowed tree, so that an error can name it."""
    rules, columns = to_splits(top), data.schema.columns
    sums = {at: statistics[rows].sum(0) for at, rows in rows_by_node(rules, data.codes).items()}
    n_bins, gaps = [c.n_bins for c in columns], [c.has_missing for c in columns]
    order = order_of([column.direction for column in columns], n_bins, gaps)
    for part in prefixes(rules)[1:]:
        last = max(part)
        where = f"In top_splits, the split on {columns[part[last].column].name!r}"
        if part[last].column in leaf.reserved_columns:
            raise ValueError(f"{where} is on a column that the leaves use. Choose another.")
        if (fewest := min(sums[2 * last][0], sums[2 * last + 1][0])) < least:
            raise ValueError(
                f"{where} leaves {fewest:g} rows on one side, and min_samples_leaf is {least:g}. "
                "Move the split, or lower that."
            )
        if any(order.directions):
            leaves = from_the_left({2 * at + side for at in part for side in (0, 1)} - part.keys())
            values = leaf.parameters(np.column_stack([sums[at] for at in leaves]))[-1]
            if any(order.violations(splits_of(part, n_bins), values.tolist())):
                raise ValueError(f"{where} breaks monotonic_cst on these rows. Change one of them.")
