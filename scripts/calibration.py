"""Fit data simulated from the prior. Intervals must cover, and leaf-count ranks be uniform.

The simulation shares no code with the library: it draws whole trees from the Poisson prior, and
rejects those with too small a leaf.
"""

import functools
import itertools
import sys
import warnings
from typing import Any

import click
import numpy as np
import pandas as pd
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from tqdm import trange

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor

LEVEL, TOLERANCE = 0.9, 0.02
RATE, MAX_DEPTH, MAX_LEAVES, MIN_ROWS = 10, 4, 12, 5
NORMAL = {"mean": 0.0, "shrinkage": 1 / 3, "shape": 3.0, "rate": 3.0}
MODELS = ("shared", "leaf", "classes")  # a shared variance, one for each leaf, or two classes


def predictors(rng: np.random.Generator, n_rows: int = 100) -> pd.DataFrame:
    values: dict[str, Any] = {
        "dose": np.arange(10),
        "grade": [1, 2, 3, np.nan],
        "site": list("ABCD"),
    }
    return pd.DataFrame({name: rng.permutation(np.resize(v, n_rows)) for name, v in values.items()})


def rules_on(column: pd.Series) -> np.ndarray:
    """`bool[rule, row]`: the rows that each of the column's rules sends left."""
    values, missing = sorted(column.dropna().unique()), column.isna()
    if isinstance(values[0], str):
        others = (itertools.combinations(values[1:], size) for size in range(len(values) - 1))
        rules = [column.isin([values[0], *rest]) for rest in itertools.chain(*others)]
    else:
        rules = [column <= value for value in values[:-1]]
    if missing.any():
        rules += [*(rule | missing for rule in rules), ~missing]
    return np.array(rules)


@functools.cache
def shapes_by_left_size(n_leaves: int, depth: int) -> list[int]:
    """How many shapes within a depth have 1, 2, ... leaves on the root's left."""

    def count(size: int) -> int:
        return 1 if size == 1 else sum(shapes_by_left_size(size, depth - 1))

    return [count(left) * count(n_leaves - left) for left in range(1, n_leaves)] if depth else []


def draw_leaves(rules: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """`bool[leaf, row]`, for a tree from the prior restricted to allowed trees."""

    def grow(rows: np.ndarray, n_leaves: int, depth: int) -> list[np.ndarray]:
        if n_leaves == 1 or rows.sum() < MIN_ROWS:
            return [rows]
        counts = np.array(shapes_by_left_size(n_leaves, depth))
        on_left = 1 + int(rng.multinomial(1, counts / counts.sum()).argmax())
        left = rng.choice(rules[rng.integers(len(rules))])
        return grow(rows & left, on_left, depth - 1) + grow(
            rows & ~left, n_leaves - on_left, depth - 1
        )

    while True:
        if 1 <= (n_leaves := int(rng.poisson(RATE))) <= MAX_LEAVES:
            leaves = np.array(grow(np.ones(rules[0].shape[1], bool), n_leaves, MAX_DEPTH))
            if leaves.sum(axis=1).min() >= MIN_ROWS:
                return leaves


def replicate(
    model: str, X: pd.DataFrame, rng: np.random.Generator, **run: Any
) -> dict[str, float]:
    """One simulated target: the shares of rows covered, and the true leaf count's rank."""
    leaves = draw_leaves([rules_on(X[name]) for name in X], rng)
    settings: dict[str, Any] = run | {
        "prior": {"kind": "poisson", "rate": RATE},
        "max_depth": MAX_DEPTH,
        "max_leaves": MAX_LEAVES,
        "min_samples_leaf": MIN_ROWS,
        "random_state": int(rng.integers(2**31)),
    }
    if model == "classes":
        chances = rng.random(len(leaves)) @ leaves
        y = rng.random(len(X)) < chances
        if y.all() or not y.any():  # Choosing by the data leaves every posterior as it is.
            return replicate(model, X, rng, **run)
        fit = BayesianCARTClassifier(**settings).fit(X, y)
        found = {"credible": covered(fit.predict_interval(X, LEVEL)[:, 1], chances)}
    else:
        gammas = rng.gamma(NORMAL["shape"], size=len(leaves) if model == "leaf" else 1)
        deviations = np.resize(np.sqrt(NORMAL["rate"] / gammas), len(leaves))
        means = rng.normal(NORMAL["mean"], deviations / np.sqrt(NORMAL["shrinkage"])) @ leaves
        y, new_y = rng.normal(means, deviations @ leaves, (2, len(X)))
        fit = BayesianCARTRegressor(leaf=NORMAL | {"variance": model}, **settings).fit(X, y)
        truths = {"credible": means, "predictive": new_y}
        found = {k: covered(fit.predict_interval(X, LEVEL, k), v) for k, v in truths.items()}
    sizes = fit.posterior_.leaves["probability"]
    # Ties are broken at random, which makes the rank of a whole number uniform.
    rank = sizes[sizes.index < len(leaves)].sum() + rng.random() * sizes.get(len(leaves), 0)
    return found | {"rank": rank}


def covered(bounds: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])))


def simulate(model: str, replicates: int, seed: int = 0, **run: Any) -> pd.DataFrame:
    rng = np.random.default_rng([seed, MODELS.index(model)])
    X = predictors(rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        found = [replicate(model, X, rng, **run) for _ in trange(replicates, disable=None)]
    return pd.DataFrame(found)


@click.command(help=__doc__)
@click.option("--model", "models", type=click.Choice(MODELS), multiple=True, default=MODELS)
@click.option("--replicates", default=400, show_default=True)
@click.option("--sampler", default="tempered", show_default=True)
@click.option("--restarts", default=8, show_default=True)
@click.option("--steps", default=2048, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(models: tuple[str, ...], replicates: int, seed: int, **run: Any) -> None:
    passed = True
    for model in models:
        found = simulate(model, replicates, seed, **run)
        ranks = found.pop("rank").clip(0, 1)
        for kind, shares in found.items():
            click.echo(f"{model}: {kind} coverage {shares.mean():.1%} +- {shares.sem():.1%}")
            passed &= abs(shares.mean() - LEVEL) <= TOLERANCE
        counts = np.histogram(ranks, 10, (0, 1))[0]
        p_value = stats.chisquare(counts).pvalue
        click.echo(f"{model}: leaf-count ranks by tenth {counts.tolist()}, p = {p_value:.2f}")
        passed &= p_value > 0.01
    sys.exit(0 if passed else "Not calibrated.")


if __name__ == "__main__":
    main()
