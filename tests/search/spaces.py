"""Small tables, and what a search of them takes."""

import warnings

import numpy as np
import pandas as pd

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._search.short.space import Space


def mixed_table(rows, seed, values=7):
    """Unequal numbers of cuts, levels, missing values, and an effect that no first split shows."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(values, size=rows) / values, rng.integers(4, size=rows)
    level, gap = rng.choice(list("pqrs"), rows), rng.random(rows) < 0.2
    X = pd.DataFrame({"a": np.where(gap, np.nan, a), "b": b, "level": level})
    y = 2.0 * ((a > 0.5) ^ (b > 1)) + (level == "q") + gap + rng.normal(0, 0.6, rows)
    return X, y


def space_of(X, y, task="regression", weights=None, groups=None, **settings):
    model = (ShortTreeRegressor if task == "regression" else ShortTreeClassifier)(**settings)
    with warnings.catch_warnings(action="ignore"):
        data = model._prepare(X, y, weights, groups)
        problem = model._problem(data)
        return Space.of(problem, model._ranks(problem, data.X), model.loss, 1, False, 0)
