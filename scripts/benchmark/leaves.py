"""Richer leaves against constant ones, on simulated truths."""

from typing import Any

import numpy as np

from bcart_jax import BayesianCARTRegressor
from scripts.benchmark.cases import Rows, friedman
from scripts.benchmark.simulation import Truth, error_against_truth

# Restarts and steps of a short run: a tenth to a fifth of the default budget.
_SHORT = {
    "normal": (8, 100_000),
    "linear": (8, 20_000),
    "poisson": (8, 20_000),
    "survival": (8, 20_000),
    "gp": (4, 512),
}

# The leaf that suits it, the columns, the noise's deviation, and the mean on the unit cube.
TRUTHS: dict[str, tuple[str, int, float, Truth]] = {
    "two planes": ("linear", 3, 0.3, lambda x: np.where(x[0] < 0.5, 4 * x[1], 3 - 3 * x[1] + x[2])),
    "tent": ("linear", 3, 0.2, lambda x: 6 * np.abs(x[0] - 0.4) + 2 * x[1]),
    "three planes, idle columns": (
        "linear",
        8,
        0.5,
        lambda x: np.select([x[0] < 0.3, x[1] < 0.6], [5 * x[2], 4 * x[3] - 3 * x[2]], 6 * x[0]),
    ),
    "wave": ("gp", 2, 0.2, lambda x: np.sin(2 * np.pi * x[0]) * np.cos(np.pi * x[1]) + x[1]),
    "wave with a jump": ("gp", 2, 0.1, lambda x: np.sin(7 * x[0] + 3 * x[1]) + 2 * (x[1] > 0.6)),
    "Friedman": ("gp", 10, 1.0, friedman),
}
NAMES = list(TRUTHS)


def model_with(leaf: dict[str, Any], short: bool) -> BayesianCARTRegressor:
    restarts, steps = _SHORT[leaf["kind"]] if short else (None, None)
    return BayesianCARTRegressor(leaf=leaf, restarts=restarts, steps=steps, random_state=0)


def measure(name: str, short: bool) -> Rows:
    kind, *simulation = TRUTHS[name]
    plain = error_against_truth(model_with({"kind": "normal"}, short), *simulation)[0]
    error, seconds = error_against_truth(model_with({"kind": kind}, short), *simulation)
    yield {
        "Truth": name,
        "Constant tree's error": plain,
        "Leaf": kind,
        "Its error": error,
        "Ratio": error / plain,
        "CPU s": seconds,
    }
