"""Training accuracy against pycontree's optimal trees. A name may be a CSV file, the class last."""

import math
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from scripts.benchmark import cases
from scripts.benchmark.short_tables import as_numbers, load, short_tree, timed

NAMES = ["Pima.te", "OJ", "hpc_data", "mlc_churn"]


def measure(name: str, short: bool) -> cases.Rows:
    if find_spec("pycontree") is None:
        yield {"Table": name, "Skipped, as it is not installed": "pycontree"}
        return
    from pycontree import ConTree

    X = pd.read_csv(name) if Path(name).is_file() else None
    X, y = load(name)[:2] if X is None else (X.iloc[:, :-1], X.iloc[:, -1])
    X, y = as_numbers(X), pd.factorize(y)[0]
    settings = {"loss": "error", "min_samples_leaf": 1, "resamples": 0}
    for depth, limits in (3, {"max_depth": 3}), (4, {"max_leaves": 16}):
        own, seconds = timed(short_tree("classification", **settings, **limits), X, y)
        allowed = 600 if depth == 3 else math.ceil(10 * seconds)
        peer, peer_seconds = timed(ConTree(max_depth=depth, time_limit=allowed), X, y)
        yield {
            "Table": Path(name).name,
            "Leaves": 2**depth,
            "Accuracy": f"{own.score(X, y):.4f}",
            "pycontree's": f"{(peer.predict(X) == y).mean():.4f}",
            "Seconds": seconds,
            "pycontree's seconds": peer_seconds,
        }
        if short:
            return
