"""Calibrated intervals: their coverage, and their mean width at 90% over a constant width.

Half of a table is fitted, up to 1,000 rows. The rest is halved 20 times, to calibrate and to test.
"""

import math
from typing import Any

import numpy as np

from bcart_jax import BayesianCARTRegressor, ShortTreeRegressor
from scripts.benchmark import cases
from scripts.benchmark.short_tables import load

NAMES = ["ames", "Wage", "Carseats", "BudgetFood", "Hitters"]
_LEVELS = 0.5, 0.8, 0.9
_MOST_FITTED, _MOST_OTHERS, _HALVINGS = 1000, 2000, 20


def measure(name: str, short: bool) -> cases.Rows:
    X, y, _ = load(name)
    fitted, rest = np.split(
        np.random.default_rng(0).permutation(len(y)), [min(len(y) // 2, _MOST_FITTED)]
    )
    models: dict[str, Any] = {
        "average": BayesianCARTRegressor(restarts=8, steps=2000 if short else 12_000),
        "short tree": ShortTreeRegressor(resamples=0),
    }
    if name == "ames":
        models["short tree, log scale"] = ShortTreeRegressor(resamples=0, leaf="lognormal")
    rest = rest[:_MOST_OTHERS]
    for kind, model in models.items():
        model.set_params(random_state=0).fit(X.iloc[fitted], y.iloc[fitted])
        *covered, width, constant = _halvings(model, X.iloc[rest], y.iloc[rest].to_numpy(), short)
        shares = {f"{level:.0%}": share for level, share in zip(_LEVELS, covered, strict=True)}
        yield {"Table": name, "Model": kind, **shares, "Width": width / constant}


def _halvings(model: Any, X: Any, y: np.ndarray, short: bool) -> list[float]:
    rng, errors, found = np.random.default_rng(0), np.abs(y - model.predict(X)), []
    for _ in range(2 if short else _HALVINGS):
        held, new = np.array_split(rng.permutation(len(y)), 2)
        model.calibrate(X.iloc[held], y[held])
        bounds = [model.predict_interval(X.iloc[new], at, "calibrated").T for at in _LEVELS]
        covered = [np.mean((lower <= y[new]) & (y[new] <= upper)) for lower, upper in bounds]
        constant = 2 * np.sort(errors[held])[math.ceil(0.9 * (len(held) + 1)) - 1]
        found.append([*covered, np.diff(bounds[-1], axis=0).mean(), constant])
    return np.mean(found, axis=0).tolist()
