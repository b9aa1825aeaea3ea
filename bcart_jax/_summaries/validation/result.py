"""What validation finds. It holds summaries, and none of the rows."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from bcart_jax._present import validation as description
from bcart_jax._present.posterior import for_json

_BY_MODEL = "calibration", "lift", "residuals", "coverage"


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """Printing it gives a summary. A table that does not apply to the model is None."""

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
            for name in _BY_MODEL
            if (table := getattr(self, name)) is not None
        }
        leaves = {kept: self.leaves_by_tree[kept]}
        return replace(self, scores=self.scores.drop(others), leaves_by_tree=leaves, **tables)

    def summary(self) -> dict[str, Any]:
        """Plain values: the key `validation` of `bcart fit --json`."""
        tables = {k: getattr(self, k) for k in _BY_MODEL}
        summary = {
            "rows": self.rows,
            "loss": self.loss_name,
            "event": self.event,
            "scores": self.scores.to_dict("index"),
            "leaves": self.leaves.reset_index().to_dict("records"),
            **{k: None if v is None else v.to_dict("records") for k, v in tables.items()},
            "notes": self.notes,
        }
        return for_json(summary)

    def __repr__(self) -> str:
        return description.as_text(self)
