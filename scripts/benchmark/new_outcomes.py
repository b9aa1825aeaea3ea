"""Calibrated intervals with no rows held out, and the model's own: their coverage on new rows.

Half of a table is fitted, up to 1,000 rows, and up to 1,500 of the rest are new. That is repeated.
"""

import warnings
from typing import Any

import numpy as np

from bcart_jax import BayesianCARTRegressor, ShortTreeRegressor
from scripts.benchmark import cases
from scripts.benchmark.short_tables import load

NAMES = ["ames", "Wage", "Carseats", "BudgetFood", "College"]
_LEVELS = 0.5, 0.8, 0.9
_MOST_FITTED, _MOST_NEW = 1000, 1500
_LEAST_REPEATS, _ROWS_IN_ALL = 5, 1500  # that are fitted, over the repeats


def measure(name: str, short: bool) -> cases.Rows:
    X, y, _ = load(name)
    size = min(len(y) // 2, _MOST_FITTED)
    models: dict[str, Any] = {
        "average": BayesianCARTRegressor(restarts=8, steps=4000),
        "short tree": ShortTreeRegressor(resamples=1),
    }
    for kind, model in models.items():
        found = []
        for seed in range(1 if short else max(_LEAST_REPEATS, -(-_ROWS_IN_ALL // size))):
            fitted, new = np.split(np.random.default_rng(seed).permutation(len(y)), [size])
            X_new, y_new = X.iloc[new[:_MOST_NEW]], y.to_numpy()[new[:_MOST_NEW]]
            with warnings.catch_warnings(action="ignore"):
                model.set_params(random_state=seed).fit(X.iloc[fitted], y.iloc[fitted])
                bounds = [model.predict_interval(X_new, level, "calibrated") for level in _LEVELS]
                bounds.append(model.predict_interval(X_new, 0.5, "predictive"))
            found.append(
                [
                    np.mean((low <= y_new) & (y_new <= high))
                    for low, high in map(np.transpose, bounds)
                ]
            )
        names = [*(f"{level:.0%}" for level in _LEVELS), "Predictive 50%"]
        yield {"Table": name, "Model": kind} | dict(
            zip(names, np.mean(found, axis=0).tolist(), strict=True)
        )
