"""Wide tables of normal columns, whose truth is a tree of 6 leaves: 15 seconds of sampling."""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import r2_score

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor
from bcart_jax._search.greedy import random_trees
from scripts.benchmark.cases import Rows

_MEANS = np.array([0, 1.5, 3, -1, 1, 2.5])
_NEW_ROWS = 10_000
Noise = Callable[[np.random.Generator, np.ndarray], np.ndarray]

# The rows, the columns, and the noise around each row's mean. Without noise, it has two classes.
TABLES: dict[str, tuple[int, int, Noise | None]] = {
    "normal noise": (10_000, 200, lambda rng, X: rng.normal(size=len(X))),
    "wider": (2_000, 1_000, lambda rng, X: rng.normal(size=len(X))),
    "unequal noise": (10_000, 200, lambda rng, X: rng.normal(0, np.where(X[:, 0] < 0, 2, 0.5))),
    "heavy tails": (10_000, 200, lambda rng, X: rng.standard_t(3, len(X))),
    "two classes": (10_000, 200, None),
}
NAMES = list(TABLES)


def true_means(X: np.ndarray) -> np.ndarray:
    a, b, c, d, e = X.T[:5]
    left, right = np.where(b < 0.5, c > 0, 2), np.where(d < -0.3, 3, 4 + (e > 0))
    return _MEANS[np.where(a < 0, left, right)]


def measure(name: str, short: bool) -> Rows:
    (rows, columns, noise), rng = TABLES[name], np.random.default_rng(0)
    X = rng.normal(size=(rows + _NEW_ROWS, columns))
    means = true_means(X) if noise else 1 / (1 + np.exp(1 - true_means(X)))
    y = means + noise(rng, X) if noise else 1 * (rng.random(len(X)) < means)
    estimator = BayesianCARTRegressor if noise else BayesianCARTClassifier
    model = estimator(max_time=3 if short else 15, random_state=0).fit(X[:rows], y[:rows])
    predicted = model.predict(X[rows:]) if noise else model.predict_proba(X[rows:])[:, 1]
    yield {
        "Table": f"{name}, {rows:,} x {columns:,}",
        "Leaves at the start": float(random_trees(model.posterior_.problem, 8, 0).n_leaves.mean()),
        "Modal tree's leaves": model.modal_tree_.n_leaves,
        "Mean leaves": float(model.posterior_.draws.trees.n_leaves.mean()),
        "R² on new rows": r2_score(y[rows:], predicted),
        "True tree's R²": r2_score(y[rows:], means[rows:]),
        "Steps": float(model.posterior_.effort.steps),
    }
