"""Training RSS over the least that pystreed finds in ten times the short tree's time."""

import math
from importlib.util import find_spec
from typing import Any

import numpy as np

from scripts.benchmark import cases
from scripts.benchmark.short_tables import as_numbers, load, short_tree, timed

NAMES = ["Boston", "concrete", "College", "Wage", "Computers"]
# Each pair of a depth and a number of cuts is tried in turn, until the time is spent.
_ATTEMPTS = [(3, 10), (4, 5), (3, 40), (4, 15), (5, 5), (3, 120), (4, 40), (5, 15), (6, 10)]


def measure(name: str, short: bool) -> cases.Rows:
    if find_spec("pystreed") is None:
        yield {"Table": name, "Skipped, as it is not installed": "pystreed"}
        return
    X, y, _ = load(name)
    X, y = as_numbers(X), y.to_numpy(float)
    for leaves in (4, 8) if short else (4, 8, 12):
        model = short_tree("regression", max_leaves=leaves, resamples=0, leaf={"plug_in": True})
        model.set_params(loss="posterior")
        own, seconds = timed(model, X, y)
        theirs, depth, cuts = _best_of_peer(X, y, leaves, 10 * seconds)
        yield {
            "Table": name,
            "Leaves": leaves,
            "RSS over pystreed's": f"{own.sizes_['loss'].min() / theirs:.4f}",
            "Seconds": seconds,
            "pystreed's depth and cuts": f"{depth}, {cuts}",
        }


def _best_of_peer(X: Any, y: Any, leaves: int, seconds: float) -> tuple[float, int, int]:
    from pystreed import STreeDRegressor

    found = []
    for depth, cuts in _ATTEMPTS:
        if seconds <= 0:
            break
        peer = STreeDRegressor(
            max_depth=min(depth, leaves - 1),
            max_num_nodes=min(leaves, 2**depth) - 1,
            min_leaf_node_size=5,
            cost_complexity=0.0,
            n_thresholds=cuts,
            time_limit=math.ceil(seconds),
        )
        peer, spent = timed(peer, X, y)
        seconds -= spent
        if peer.is_fitted():
            found.append((float(np.sum((peer.predict(X) - y) ** 2)), peer.max_depth, cuts))
    return min(found)
