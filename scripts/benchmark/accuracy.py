"""Five-fold loss over that of pruned CART, with mean leaves in brackets."""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from scripts.benchmark import cases, tables

NAMES = ["six"]
COLUMNS = ("Average", "Modal tree", "Nearest tree", "Modal tree's leaves")
_SHORT = {"restarts": 8, "steps": 2**14}


class Baseline(NamedTuple):
    """Pruned CART on one table."""

    table: str
    loss: float
    leaves: float

    @classmethod
    def on(cls, table: str) -> "Baseline":
        loss, carts = tables.cross_validate(tables.pruned_cart(cases.load(table).task), table)
        return cls(table, loss, np.mean([cart[-1].tree_.get_n_leaves() for cart in carts]))

    def ratios(self, **settings: Any) -> list[float]:
        """Ours over CART's, in the order of `COLUMNS`."""
        estimator = cases.Case(*tables.load(self.table)).estimator(**settings)
        average, models = tables.cross_validate(estimator, self.table)
        modal, nearest = [each.modal_tree_ for each in models], [m.nearest_tree_ for m in models]
        losses = [average, *(tables.held_out_loss(trees, self.table) for trees in (modal, nearest))]
        leaves = np.mean([tree.n_leaves for tree in modal])
        return [*np.divide(losses, self.loss), leaves / self.leaves]


def measure(name: str, short: bool) -> cases.Rows:
    ratios = []
    for cart in map(Baseline.on, tables.GROUPS.get(name, [name])):
        ratios.append(cart.ratios(**_SHORT if short else {}))
        yield _row(cart.table, f"{cart.loss:.3g} ({cart.leaves:.0f})", ratios[-1])
    yield _row("Geometric mean", "", gmean(ratios))


def _row(table: str, cart: str, ratios: list[float]) -> dict[str, object]:
    return {"Table": table, "Pruned CART": cart, **dict(zip(COLUMNS, ratios, strict=True))}
