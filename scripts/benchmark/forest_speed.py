"""Seconds to fit a forest of 200 trees on all cores, at like settings."""

import time
from typing import Any

from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from bcart_jax.methods import ForestClassifier, ForestRegressor
from scripts.benchmark import cases
from scripts.benchmark.classic import LIMITS

NAMES = ["friedman_10000"]


def measure(name: str, short: bool) -> cases.Rows:
    X, y, *_ = cases.load(name)
    tasks = {
        "numbers": (y, ForestRegressor, RandomForestRegressor(200, max_features=0.5, **LIMITS)),
        "two classes": (y > y.median(), ForestClassifier, RandomForestClassifier(200, **LIMITS)),
    }
    for label, (target, own, peer) in tasks.items():
        ours, theirs = (_seconds(model, X, target) for model in (own(random_state=0), peer))
        yield {
            "Table": f"{name}, {label}",
            "Seconds": ours,
            "scikit-learn": theirs,
            "Ratio": ours / theirs,
        }


def _seconds(model: Any, X: Any, y: Any) -> float:
    started = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started
