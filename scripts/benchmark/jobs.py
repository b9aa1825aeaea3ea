"""Counts, amounts, baselines and periods: how often each errs, in simulated tables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._data.periods import read_periods
from bcart_jax._summaries.validation.periods import by_period
from bcart_jax._summaries.validation.rows import Rows as NewRows
from scripts.benchmark.cases import Rows

Draw = Callable[[np.random.Generator, np.ndarray, np.ndarray], np.ndarray]


def _claims(rng: np.random.Generator, rate: np.ndarray, years: np.ndarray) -> np.ndarray:
    return rng.poisson(0.3 * rate * years)


def _skewed_losses(rng: np.random.Generator, rate: np.ndarray, years: np.ndarray) -> np.ndarray:
    counts = _claims(rng, rate, years)
    sizes = rng.lognormal(-0.72, 1.2, counts.sum())
    return np.bincount(np.arange(len(rate)).repeat(counts), sizes, len(rate))


# The leaf, the mean for a rate and an exposure of 1, and the outcomes.
AMOUNTS: dict[str, tuple[str, float, Draw]] = {
    "Poisson counts": ("poisson", 0.3, _claims),
    "Negative binomial counts": (
        "poisson",
        3.0,
        lambda rng, rate, years: rng.poisson(rng.gamma(0.5, 6 * rate * years)),
    ),
    "Gamma costs": ("gamma", 1.0, lambda rng, rate, years: rng.gamma(2 * years, rate / 2)),
    "Lognormal costs": (
        "gamma",
        1.0,
        lambda rng, rate, years: rate * years * rng.lognormal(-0.5, 1, len(rate)),
    ),
    "Tweedie losses": (
        "tweedie",
        0.3,
        lambda rng, rate, years: rng.gamma(2.0 * _claims(rng, rate, years), 0.5),
    ),
    "Lognormal losses": ("tweedie", 0.3, _skewed_losses),
}


def table(rng: np.random.Generator, rows: int = 2000) -> pd.DataFrame:
    X = pd.DataFrame(rng.random((rows, 4)), columns=[*"abcd"])
    return X.assign(region=rng.choice([*"pqrstu"], rows), years=rng.uniform(0.2, 1, rows))


def short_tree(kind: str | None = None, **settings: Any) -> ShortTreeRegressor:
    leaf = kind and {"kind": kind, "exposure": "years"}
    return ShortTreeRegressor(**{"leaf": leaf, "resamples": 0, "random_state": 0} | settings)


def _rates(X: pd.DataFrame) -> np.ndarray:
    """With a step, and a slope that no tree made."""
    return (np.where(X["a"] > 0.7, 2.0, 0.8) * (0.6 + 0.8 * X["b"])).to_numpy()


def noise(trials: int) -> Rows:
    for name, (kind, _, draw) in AMOUNTS.items():
        splits = []
        for rng in map(np.random.default_rng, range(trials)):
            X = table(rng)
            y = draw(rng, np.ones(len(X)), X["years"].to_numpy())
            splits.append(short_tree(kind).fit(X, y).tree_.n_leaves > 1)
        yield {"Outcome": name, "Leaf": kind, "Noise is split": np.mean(splits)}


def intervals(trials: int) -> Rows:
    population = table(np.random.default_rng(0), 50_000)
    years = population["years"]
    for name, (kind, unit, draw) in AMOUNTS.items():
        leaves, totals = [], []
        for rng in map(np.random.default_rng, range(1, 1 + trials)):
            X, new = table(rng), table(rng, 1000)
            y = draw(rng, _rates(X), X["years"].to_numpy())
            model = short_tree(kind, resamples=None).fit(X, y)
            sums = pd.DataFrame({"mean": unit * _rates(population) * years, "years": years})
            sums = sums.groupby(model.apply(population)).sum()
            found = model.leaves_
            leaves += (
                (sums["mean"] / sums["years"]).between(found["lower"], found["upper"]).tolist()
            )
            draws = model.predict_draws(new, "predictive", 300).sum(axis=1)
            lower, upper, rows = *np.quantile(draws, [0.05, 0.95]), new["years"].to_numpy()
            totals += [lower <= draw(rng, _rates(new), rows).sum() <= upper for _ in range(50)]
        yield {"Outcome": name, "Leaves covered": np.mean(leaves), "Totals": np.mean(totals)}


def _beside_a_baseline(job: str, rng: np.random.Generator, is_off: bool) -> tuple[Any, np.ndarray]:
    """The fit, and which rows are off by a deviation of their noise: 15% of them."""
    X = table(rng)
    segment, signal = ((X["c"] > 0.5) & (X["d"] < 0.3)).to_numpy(), 2 * X["a"] + np.sin(6 * X["b"])
    off, model = segment * is_off, short_tree(baseline="model")
    if job == "Two classes":
        mean = expit(signal - 3)
        y = rng.random(len(X)) < mean + off * np.sqrt(mean * (1 - mean))
        model = ShortTreeClassifier(**model.get_params())
    elif job == "Counts":
        mean = np.exp(signal - 1)
        y, model = rng.poisson(mean + off * np.sqrt(mean)), model.set_params(leaf="poisson")
    else:
        errors = rng.normal(size=len(X))
        if job != "Numbers":
            errors = (np.exp(errors) - np.exp(0.5)) / 2.16 * (0.25 + 1.4 * X["a"])
        mean, y = signal, signal + off + errors
    return model.fit(X.assign(model=mean), y).apply(X.assign(model=mean)), segment


def baseline(trials: int) -> Rows:
    for job in "Numbers", "Numbers with skewed, uneven noise", "Counts", "Two classes":
        alarms, finds = [], []
        for rng in map(np.random.default_rng, range(trials)):
            alarms.append(np.ptp(_beside_a_baseline(job, rng, False)[0]) > 0)
            leaves, segment = _beside_a_baseline(job, rng, True)
            found = pd.Series(segment).groupby(leaves).transform("mean") > 0.5
            finds.append((found & segment).sum() / (found | segment).sum() > 0.7)
        yield {"Outcome": job, "A false segment": np.mean(alarms), "Found": np.mean(finds)}


def _over_time(job: str, rng: np.random.Generator, X: pd.DataFrame, rate: np.ndarray) -> Any:
    if job in AMOUNTS:
        return AMOUNTS[job][2](rng, rate, X["years"].to_numpy())
    if job == "Rare events":
        return rng.random(len(X)) < 0.05 * rate
    if job == "Skewed numbers":
        return rate * rng.lognormal(0, 1, len(X))
    life, followed = rng.weibull(1.5, len(X)) / rate, rng.uniform(0.1, 2, len(X))
    X["ended"] = life < followed
    return np.minimum(life, followed)


def periods(trials: int) -> Rows:
    """In the last of the changed periods, the rate doubles in the rows where it is high."""
    models = {
        "Skewed numbers": short_tree(),
        "Rare events": ShortTreeClassifier(**short_tree().get_params()),
        "Poisson counts": short_tree("poisson"),
        "Lognormal losses": short_tree("tweedie"),
        "Survival": short_tree(leaf={"kind": "survival", "event": "ended"}),
    }
    for job, model in models.items():
        alarms: dict[str, list[bool]] = {}
        for rng in map(np.random.default_rng, range(trials)):
            X = table(rng, 4000)
            y = _over_time(job, rng, X, _rates(X))
            tree, fitted = model.fit(X, y).tree_, model._fitted.shown_values
            for count, factor in (2, 1), (12, 1), (60, 1), (4, 2):
                new, when = table(rng, 4000), np.arange(4000) % count
                changed = np.where((when == count - 1) & (new["a"] > 0.7), factor, 1)
                y = _over_time(job, rng, new, _rates(new) * changed)
                rows = NewRows.read(tree.domain, new, y, None)  # The rest of `validate` is slow.
                found = by_period(tree, fitted, rows, read_periods(when, when >= 0))
                title = "A change is seen" if factor > 1 else f"Alarms in {count} periods"
                alarms.setdefault(title, []).append(found.eval("share_moved | value_moved").any())
        yield {"Outcome": job} | {title: np.mean(own) for title, own in alarms.items()}


# With the number of trials of a short run.
NAMES = {
    run.__name__: (run, trials)
    for run, trials in ((baseline, 40), (periods, 20), (noise, 40), (intervals, 10))
}


def measure(name: str, short: bool) -> Rows:
    run, trials = NAMES[name]
    return run(trials if short else 200)
