"""The short tree, with all that is known of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._fitted import Ensemble, FittedTree, events
from bcart_jax._fitted.calibration import Calibration
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._search.short.differences import SIGNIFICANCE
from bcart_jax._search.short.edits import Edit
from bcart_jax._summaries.support import Support
from bcart_jax._summaries.tables import leaves_table


class Rival(NamedTuple):
    tree: FittedTree
    share: float  # of the resamples, whose trees divide the rows like it
    added: list[int]  # the ids of its splits that the short tree lacks
    difference: str


def splits_table(
    tree: FittedTree, stability: Support, p_values: np.ndarray | None = None
) -> pd.DataFrame:
    table = stability.table(tree).rename(columns={"support": "stability"})
    kept = ["column", "rule", "rows", "stability", "cut_lower", "cut_upper", "twins"]
    if p_values is not None:
        own = pd.Series(p_values, tree.tree.positions[: len(p_values)])[table["position"]]
        table = table.assign(p_value=own.to_numpy(), differs=own.to_numpy() <= SIGNIFICANCE)
        kept += ["p_value", "differs"]
    return table[kept].astype({"stability": float})


@dataclass(frozen=True, eq=False, repr=False)
class ShortTree:
    n_leaves: int  # of the tree that the search found
    by_size: list[FittedTree]  # the best tree of 1, 2, ... leaves
    stability: Support
    leaf_values: LeafValues
    sizes: pd.DataFrame  # by leaf count: the loss, and what cross-validation finds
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
    follow_up: pd.DataFrame | None = None  # of censored times, by leaf
    calibration: Calibration | None = None  # from the errors of the folds' trees
    outcome_range: np.ndarray | None = None  # that no interval passes
    p_values: np.ndarray | None = None  # by slot: were its sides alike, allowing for the search
    n_fixed: int = 0  # the splits that the user fixed
    competitors: pd.DataFrame | None = None  # by split: the other columns that cost least there
    edits: tuple[Edit, ...] = ()

    @property
    def found(self) -> FittedTree:
        return self.by_size[self.n_leaves - 1]

    @property
    def tree(self) -> FittedTree:
        return self.edits[-1].tree if self.edits else self.found

    @property
    def settled(self) -> bool:
        return self.agreeing >= 2 and not self.is_cut_short

    @cached_property
    def splits(self) -> pd.DataFrame:
        table = splits_table(self.tree, self.stability, self.p_values)
        if self.edits:
            positions = (self.tree.nodes[node].position for node in table.index)
            table["edited"] = np.array([at in self.edits[-1].by_hand for at in positions], bool)
        return table

    @property
    def stability_by_node(self) -> dict[int, float]:
        return dict(self.splits["stability"].dropna().items())

    @cached_property
    def leaves(self) -> pd.DataFrame:
        return leaves_table(self.tree, self.leaf_values)

    @cached_property
    def leaf_table(self) -> pd.DataFrame:
        """The event's rates."""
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
        return LeafValues(np.full(self.tree.n_leaves, event), *values)

    @cached_property
    def new_outcomes(self) -> np.ndarray | None:
        """`[leaf, 2]`: the calibrated 90% interval, if all the rows of a leaf share one."""
        own, level = self.calibration, events.LEVEL
        if own is None or not own.reaches(level) or not self.tree.domain.leaf.is_constant:
            return None
        bounds = own.by_leaf(self.tree.as_ensemble, level)
        return bounds if self.outcome_range is None else bounds.clip(*self.outcome_range)

    @property
    def warnings(self) -> list[str]:
        """What the user must know before trusting the result."""
        unsettled = (
            f"The short tree is not settled: {self.agreeing} of {self.restarts} independent "
            "searches reached its score, so a slightly better tree may exist. "
            + ("Raise max_time." if self.is_cut_short else "Fewer leaves are easier to settle.")
        )
        cut_short = (
            f"The short tree's search stopped at the time limit, with {self.resamples} resamples "
            "begun. Its stability and held-out losses are rough, or missing."
        )
        return [unsettled] * (self.agreeing < 2) + [cut_short] * bool(self.is_cut_short)
