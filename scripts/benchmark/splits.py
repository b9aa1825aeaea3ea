"""Oblique rules and soft trees against the constant tree, on slanted and smooth truths."""

import numpy as np
from scipy.special import expit

from bcart_jax import BayesianCARTRegressor
from bcart_jax.methods import SoftTreeRegressor
from scripts.benchmark.cases import Rows
from scripts.benchmark.simulation import Truth, error_against_truth

_SHORT = {"restarts": 8, "steps": 8000}

# Whether it is slanted, the columns, the noise's deviation, and the mean on the unit cube.
TRUTHS: dict[str, tuple[bool, int, float, Truth]] = {
    "edge of 2 terms": (True, 5, 0.5, lambda x: 3.0 * (x[1] + 1.7 * x[3] > 1.2)),
    "edge of 4 terms": (
        True,
        8,
        0.3,
        lambda x: 1.0 * (x[0] - x[2] + 0.6 * x[5] > 1.4 * x[6] - 0.4),
    ),
    "wedge": (True, 5, 0.3, lambda x: 2.0 * ((x[0] > 0.7 * x[1]) & (x[1] + x[2] > 0.8))),
    "slanted valley": (True, 5, 0.3, lambda x: 4 * np.abs(x[0] + 0.5 * x[1] - x[4] - 0.25)),
    "slanted slope": (True, 5, 0.3, lambda x: 3 * expit(6 * (x[0] + x[1] - 2 * x[2]))),
    "saddle": (False, 5, 0.3, lambda x: 12 * (x[0] - 0.5) * (x[1] - 0.5) + x[2]),
    "hill and ramp": (False, 5, 0.2, lambda x: 2 * np.sin(np.pi * x[0]) + np.exp(x[1] * x[2])),
}
NAMES = list(TRUTHS)


def measure(name: str, short: bool) -> Rows:
    is_slanted, simulation = TRUTHS[name][0], TRUTHS[name][1:]
    budget = {"random_state": 0} | (_SHORT if short else {})
    plain = error_against_truth(BayesianCARTRegressor(**budget), *simulation)[0]
    row = {"Truth": name, "Constant tree's error": plain, "oblique": None, "soft": None}
    models = {"soft": SoftTreeRegressor(random_state=0)}
    if is_slanted:
        models["oblique"] = BayesianCARTRegressor(splits="oblique", **budget)
    for label, model in models.items():
        error, seconds = error_against_truth(model, *simulation)
        row[label] = f"{error / plain:.2f} of it, {seconds:.0f} CPU s"
    yield row
