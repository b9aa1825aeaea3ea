"""How often the short tree's 90% intervals hold, on samples of 300 rows that no tree made."""

import numpy as np
import pandas as pd

from bcart_jax import ShortTreeRegressor
from scripts.benchmark import cases

NAMES = ["smooth"]
_ROWS = 300


def _sample(rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """The columns, the means, and outcomes whose noise grows with `a`."""
    X = pd.DataFrame(rng.random((rows, 3)), columns=list("abc"))
    means = 3 * X["a"] + np.sin(4 * X["b"])
    return X, means, means + rng.normal(0, 0.5 + X["a"] / 2)


def measure(name: str, short: bool) -> cases.Rows:
    rng = np.random.default_rng(0)
    population, truth, _ = _sample(20_000, rng)
    held: dict[str, list[bool]] = {}

    def note(what: str, bounds: np.ndarray, value: float) -> None:
        held.setdefault(what, []).append(bool(bounds[0] <= value <= bounds[1]))

    for seed in range(20 if short else 200):
        X, _, y = _sample(_ROWS, rng)
        model = ShortTreeRegressor(max_leaves=4, resamples=0, random_state=seed).fit(X, y)
        new, means, outcomes = _sample(500, rng)
        for kind, values in ("credible", means), ("predictive", outcomes):
            totals = model.predict_draws(new, kind).sum(axis=1)
            note(f"Total of {kind} draws", np.quantile(totals, [0.05, 0.95]), values.sum())
        by_leaf = truth.groupby(model.apply(population)).mean()
        bounds = np.quantile(model.predict_draws(new).sum(axis=1), [0.05, 0.95])
        note(
            "Total of credible draws, for the leaves' means",
            bounds,
            by_leaf[model.apply(new)].sum(),
        )
        for (node, _), *ends in model.tree_.intervals()[["lower", "upper"]].itertuples():
            note("A leaf's mean", np.array(ends), by_leaf[node])
        if seed % 10:  # Linear leaves are slow to search.
            continue
        model.set_params(leaf={"kind": "linear", "columns": ["a"]}, max_leaves=2)
        slopes = model.fit(X, y).tree_.intervals().xs("a", level="term")
        for node, rows in population.groupby(model.apply(population)):
            slope = np.polyfit(rows["a"], truth[rows.index], 1)[0]
            note("A slope, given the tree", slopes.loc[node].to_numpy()[1:], slope)
    for what, flags in held.items():
        yield {"Interval": what, "Count": len(flags), "Held": np.mean(flags).item()}
