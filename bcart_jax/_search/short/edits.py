"""The record of one change that a person made to a short tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from bcart_jax._fitted import FittedTree


@dataclass(frozen=True, eq=False, repr=False)
class Edit:
    action: str  # the editor's method
    node: int | None  # its id in the tree before
    by: str | None  # the column or the rule that was asked for
    description: str
    tree: FittedTree  # as it left it
    by_hand: Sequence[int]  # the positions of that tree's splits that any edit chose
    barred: Mapping[int, Sequence[str]]  # by position: the columns that are forbidden under it
    changed: Sequence[int]  # the ids of the nodes that this edit changed
    # Against the tree that the search found, and on the training rows.
    loss_change: float
    error: float
    rows_moved: float
    # Of the new split, if there is one.
    stability: float = math.nan
    supported: bool | None = None


def edits_table(edits: Sequence[Edit]) -> pd.DataFrame:
    names = "action", "node", "by", "description"
    figures = "loss_change", "error", "rows_moved", "stability"
    index = pd.RangeIndex(1, len(edits) + 1, name="step")
    rows = [[getattr(edit, name) for name in (*names, *figures, "supported")] for edit in edits]
    table = pd.DataFrame(rows, index, [*names, *figures, "supported"], dtype=object)
    table.insert(len(names), "leaves", [edit.tree.n_leaves for edit in edits])
    return table.astype(dict.fromkeys(figures, float) | {"leaves": int})
