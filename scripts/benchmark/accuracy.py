"""Five-fold loss over that of pruned CART, with mean leaves in brackets."""

import numpy as np
from scipy.stats import gmean

from scripts.benchmark import cases, tables

NAMES = ["six"]
_SHORT = {"restarts": 8, "steps": 2**14}
_COLUMNS = ("Average", "Modal tree", "Nearest tree", "Modal tree's leaves")


def measure(name: str, short: bool) -> cases.Rows:
    ratios = []
    for table in tables.GROUPS.get(name, [name]):
        case = cases.Case(*tables.load(table))
        cart_loss, carts = tables.cross_validate(tables.pruned_cart(case.task), table)
        cart_leaves = np.mean([cart[-1].tree_.get_n_leaves() for cart in carts])
        average, models = tables.cross_validate(case.estimator(**_SHORT if short else {}), table)
        modal, nearest = [each.modal_tree_ for each in models], [m.nearest_tree_ for m in models]
        losses = [average, *(tables.held_out_loss(trees, table) for trees in (modal, nearest))]
        leaves = np.mean([tree.n_leaves for tree in modal])
        ratios.append([*np.divide(losses, cart_loss), leaves / cart_leaves])
        yield _row(table, f"{cart_loss:.3g} ({cart_leaves:.0f})", ratios[-1])
    yield _row("Geometric mean", "", gmean(ratios))


def _row(table: str, cart: str, ratios: list[float]) -> dict[str, object]:
    return {"Table": table, "Pruned CART": cart, **dict(zip(_COLUMNS, ratios, strict=True))}
