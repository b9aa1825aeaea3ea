"""A tiny problem for each of the richer leaf models."""

import functools

import numpy as np
import pandas as pd

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem

_EXACTLY_POISSON = {"kind": "poisson", "dispersion": 1, "shrink": True}
# By name: the leaf setting, the target, and the column that the leaf needs besides the predictors.
CASES = {
    "linear": ({"kind": "linear", "columns": ["dose"]}, "level", []),
    "poisson": (_EXACTLY_POISSON | {"exposure": "years"}, "count", ["years"]),
    "dispersed": ({"kind": "poisson", "exposure": "years"}, "visits", ["years"]),
    "gamma": ({"kind": "gamma", "exposure": "years"}, "cost", ["years"]),
    "tweedie": ({"kind": "tweedie", "exposure": "years"}, "loss", ["years"]),
    "survival": ({"kind": "survival", "event": "died", "breaks": [0.5]}, "time", ["died"]),
    "logistic": ({"kind": "glm", "columns": ["dose"]}, "cured", []),
    "log-linear": ({"kind": "glm", "columns": ["dose"], "exposure": "years"}, "count", ["years"]),
    "gp": ({"kind": "gp", "columns": ["dose"]}, "level", []),
}
QUASI = "dispersed", "gamma", "tweedie"  # whose evidence is no integral of their density


def table(n_rows=24, seed=0):
    rng = np.random.default_rng(seed)

    def shuffled(*values):
        return rng.permutation(np.resize(np.array(values), n_rows))

    flag, dose, years = shuffled(0, 1), shuffled(10.0, 20, 40, 50), rng.uniform(1, 4, n_rows)
    signal = 0.7 * flag + (dose - 30) / 40
    return pd.DataFrame(
        {
            "flag": flag,
            "colour": shuffled("blue", "green", "red"),
            "dose": dose,
            "years": years,
            "died": rng.random(n_rows) < 0.75,
            "level": 100 + 3 * (signal + rng.normal(size=n_rows)),
            "count": rng.poisson(years * np.exp(signal / 2)),
            "time": rng.exponential(np.exp(-signal)),
            "cured": np.where(signal + rng.logistic(size=n_rows) > 0, "yes", "no"),
            "visits": rng.poisson(years * np.exp(signal / 2) * rng.gamma(2, 1, n_rows)),
            "cost": rng.gamma(years, 100 * np.exp(signal / 2)),
            "loss": rng.gamma(rng.poisson(years / 2 * np.exp(signal / 2)), 100),
        }
    )


def arguments(name, frame=None, **changes):
    """X, y, the task and the leaf setting."""
    leaf, target, extra = CASES[name]
    frame = table() if frame is None else frame
    task = "classification" if target == "cured" else "regression"
    return frame[["flag", *extra, "colour", "dose"]], frame[target], task, leaf | changes


LIMITS = {"min_samples_leaf": 4, "max_depth": 3, "prior": {"kind": "poisson", "rate": 8}}


def build(name, frame=None, weights=None, **changes):
    X, y, task, leaf = arguments(name, frame, **changes)
    return make_problem(prepare(X, y, task, weights), leaf=leaf, **LIMITS)


tiny = functools.cache(build)
