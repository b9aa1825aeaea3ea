"""What validation finds. It holds summaries, and none of the rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

SHORT, AVERAGE = "short tree", "average"
CART, FOREST, BASELINE = "pruned CART", "forest", "no predictors"
USERS_MODEL = "baseline"  # which stands in for no predictors, if the trees correct one
BY_MODEL = "calibration", "lift", "residuals", "coverage", "lorenz", "confusion"


class Shift(NamedTuple):
    """The mean, or the event's rate, over all the new rows."""

    predicted: float
    observed: float


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """A table that does not apply to the model is None."""

    rows: float
    loss_name: str
    event: str | None  # in words: the class that calibration and lift are about
    scores: pd.DataFrame  # by model
    leaves_by_tree: dict[str, pd.DataFrame]  # the tree that leads comes first
    calibration: pd.DataFrame | None
    lift: pd.DataFrame | None
    residuals: pd.DataFrame | None
    coverage: pd.DataFrame | None
    notes: tuple[str, ...]
    cautions: tuple[str, ...] = ()  # what was warned of in the new rows
    seen_share: float = 0.0  # of these rows, that seem to be training rows
    shift: Shift | None = None  # if the level has moved by more than chance
    lorenz: pd.DataFrame | None = None  # of counts and amounts
    confusion: pd.DataFrame | None = None  # of more than two classes
    periods: pd.DataFrame | None = None  # by period, and by leaf of the tree that leads

    @property
    def leaves(self) -> pd.DataFrame:
        """By leaf of the short tree: its fitted value, and its value on the new rows."""
        return next(iter(self.leaves_by_tree.values()))

    def _about(self, tree: str) -> "Validation":
        """Without the model's other single trees. If that one was not judged, the first stays."""
        kept = tree if tree in self.leaves_by_tree else next(iter(self.leaves_by_tree))
        others = [name for name in self.leaves_by_tree if name != kept]
        tables: dict[str, Any] = {
            name: table[~table["model"].isin(others)]
            for name in BY_MODEL
            if (table := getattr(self, name)) is not None
        }
        if kept != next(iter(self.leaves_by_tree)):
            tables["periods"] = None
        leaves = {kept: self.leaves_by_tree[kept]}
        return replace(self, scores=self.scores.drop(others), leaves_by_tree=leaves, **tables)
