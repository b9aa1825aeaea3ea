"""The short tree, with all that is known of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._fitted import Ensemble, FittedTree, events
from bcart_jax._present import short as description
from bcart_jax._present.markup import render
from bcart_jax._search.short.intervals import LeafValues
from bcart_jax._summaries.support import Support


class Rival(NamedTuple):
    tree: FittedTree
    share: float  # of the resamples, whose trees divide the rows like it
    added: list[int]  # the ids of its splits that the short tree lacks
    difference: str


def splits_table(tree: FittedTree, stability: Support) -> pd.DataFrame:
    table = stability.table(tree).rename(columns={"support": "stability"})
    kept = ["column", "rule", "rows", "stability", "cut_lower", "cut_upper", "twins"]
    return table[kept].astype({"stability": float})


@dataclass(frozen=True, eq=False, repr=False)
class ShortTree:
    n_leaves: int
    by_size: list[FittedTree]  # the best tree of 1, 2, ... leaves
    stability: Support
    leaf_values: LeafValues
    sizes: pd.DataFrame  # by leaf count: the loss, the held-out loss and its error
    rivals: list[Rival]
    share: float  # of the resamples, whose trees divide the rows like this one
    loss_name: str
    resamples: int
    restarts: int
    agreeing: int  # how many restarts reached this tree's score on their own
    is_cut_short: bool  # by the time limit
    resampled: Ensemble | None = None  # each resample's tree
    errors: np.ndarray | None = None  # by leaf, for calibrated intervals
    back_end: str | None = None

    @property
    def tree(self) -> FittedTree:
        return self.by_size[self.n_leaves - 1]

    @property
    def settled(self) -> bool:
        return self.agreeing >= 2

    @cached_property
    def splits(self) -> pd.DataFrame:
        return splits_table(self.tree, self.stability)

    @property
    def stability_by_node(self) -> dict[int, float]:
        return dict(self.splits["stability"].dropna().items())

    @cached_property
    def leaves(self) -> pd.DataFrame:
        nodes, found, classes = self.tree.nodes, self.leaf_values, self.tree.domain.classes
        leaves = [node for node in nodes if node.is_leaf]
        table = {
            "rule": [self.tree.rule_of(node.id) for node in leaves],
            "rows": [node.rows for node in leaves],
            **({} if classes is None else {"class": classes[found.outputs]}),
            "value": found.values,
            "lower": found.lower,
            "upper": found.upper,
        }
        return pd.DataFrame(table, pd.Index([node.id for node in leaves], name="node"))

    @cached_property
    def leaf_table(self) -> pd.DataFrame:
        """The event's rates. Without resamples they have no interval."""
        own, event = self.leaf_values, self.tree.event
        bounds = np.array([own.lower, own.upper])
        return events.leaf_table(
            self.tree, np.where(own.outputs == event, bounds, 1 - bounds[::-1])
        )

    @property
    def shown_values(self) -> LeafValues:
        """The event's rates, if the tree has one."""
        if (event := self.tree.event) is None:
            return self.leaf_values
        values = self.leaf_table[["rate", "lower", "upper"]].to_numpy().T
        return LeafValues(np.full(self.n_leaves, event), *values)

    @property
    def warnings(self) -> list[str]:
        return description.caveats(self)

    def summary(self) -> dict[str, Any]:
        return description.as_summary(self)

    def __repr__(self) -> str:
        return description.as_text(self)

    def _repr_html_(self) -> str:
        return render("_present/markup/short_tree.html", short=self)

    @property
    def leaves_in_words(self) -> list[description.LeafInWords]:
        return description.leaves_in_words(self)

    @property
    def sizes_in_words(self) -> list[tuple[str, ...]]:
        return description.sizes_in_words(self)
