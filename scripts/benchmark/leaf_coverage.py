"""How often the short tree's 90% intervals hold its leaves' true values, by kind of table.

The signal is nothing, two steps and a small pocket, or smooth, at a random strength, in turn.
"""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from scripts.benchmark import cases
from scripts.benchmark.short_tables import short_tree

_SIZES = 120, 400, 400, 1500
_SEEDS = range(36, 168)  # The intervals' constants were chosen on those below.
_SMALL_LEAF = 20
Floats = np.ndarray


class Kind(NamedTuple):
    mean: Callable[[Floats], Floats]  # from the signal
    draw: Callable[[Floats, np.random.Generator], Floats]  # from the mean
    settings: dict[str, Any] | None = None
    task: str = "regression"
    design: str = ""


def _columns(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(rng.random((n_rows, 5)), columns=list("abcde"))
    return table.round({"b": 2, "d": 2, "e": 1})


def _normal(mean: Floats, rng: np.random.Generator) -> Floats:
    return mean + rng.normal(size=len(mean))


def _skewed(mean: Floats, rng: np.random.Generator) -> Floats:
    return mean * rng.lognormal(-(1.2**2) / 2, 1.2, len(mean))


def _mostly_zero(mean: Floats, rng: np.random.Generator) -> Floats:
    return rng.gamma(rng.poisson(mean / 6) * 0.8, 6 / 0.8)


def _counts(mean: Floats, rng: np.random.Generator) -> Floats:
    return rng.poisson(mean * rng.gamma(0.7, 1 / 0.7, len(mean)))


def _events(mean: Floats, rng: np.random.Generator) -> Floats:
    return rng.random(len(mean)) < mean


def _classes(shares: Floats, rng: np.random.Generator) -> Floats:
    return (rng.random((len(shares), 1)) > shares.cumsum(axis=1)[:, :-1]).sum(axis=1)


def _rare(signal: Floats) -> Floats:
    return expit(2 * signal - 4)


def _shares(signal: Floats) -> Floats:
    return softmax(np.outer(signal, [-1.5, 0, 0.5, 1.5]), axis=1)


_CLASSES = "classification"
KINDS = {
    "normal": Kind(np.positive, _normal),
    "uneven Student": Kind(np.positive, lambda m, rng: m + expit(m) * rng.standard_t(3, len(m))),
    "lognormal": Kind(np.exp, _skewed),
    "mostly zero": Kind(np.exp, _mostly_zero),
    "ratings": Kind(
        lambda s: 1 + 4 * expit(s + 1), lambda m, rng: 1 + rng.binomial(4, m / 4 - 0.25)
    ),
    "events": Kind(lambda s: expit(2 * s), _events, task=_CLASSES),
    "rare events": Kind(_rare, _events, task=_CLASSES),
    "class weights": Kind(_rare, _events, {"class_weight": "balanced"}, _CLASSES),
    "four classes": Kind(_shares, _classes, task=_CLASSES),
    "poisson leaves": Kind(np.exp, _counts, {"leaf": {"kind": "poisson", "exposure": "given"}}),
    "gamma leaves": Kind(np.exp, _skewed, {"leaf": "gamma"}),
    "tweedie leaves": Kind(np.exp, _mostly_zero, {"leaf": "tweedie"}),
    "lognormal leaves": Kind(
        np.positive, lambda m, rng: np.exp(_normal(m, rng)), {"leaf": "lognormal"}
    ),
    "survival leaves": Kind(
        np.exp, lambda m, rng: rng.exponential(m), {"leaf": {"kind": "survival", "event": "given"}}
    ),
    "linear leaves": Kind(np.positive, _normal, {"leaf": {"kind": "linear", "columns": ["a"]}}),
    "baseline of numbers": Kind(np.positive, _normal, {"baseline": "given"}),
    "baseline of events": Kind(
        lambda s: expit(2 * s - 1), _events, {"baseline": "given"}, _CLASSES
    ),
    "weights": Kind(np.positive, _normal, design="weights"),
    "weights, skewed": Kind(np.exp, _skewed, design="weights"),
    "weights, events": Kind(lambda s: expit(2 * s - 2), _events, None, _CLASSES, "weights"),
    "80 groups": Kind(np.positive, _normal, design="80 groups"),
    "20 unequal groups": Kind(np.positive, _normal, design="20 unequal groups"),
    "strata of groups": Kind(np.positive, _normal, design="30 groups in strata"),
    "groups, events": Kind(lambda s: expit(2 * s - 1), _events, None, _CLASSES, "60 groups"),
}
NAMES = [*KINDS, "fixed splits"]
_POPULATION = _columns(20_000, np.random.default_rng(0))
_GROUP_NOISE = 0.45 * np.polynomial.hermite_e.hermegauss(9)[0]
_GROUP_SHARES = np.polynomial.hermite_e.hermegauss(9)[1] / np.sqrt(2 * np.pi)


def measure(name: str, short: bool) -> cases.Rows:
    seeds = range(204) if name == "fixed splits" else _SEEDS
    with warnings.catch_warnings(action="ignore"):
        trial = _fixed if name == "fixed splits" else lambda seed: leaves_of(*fitted(name, seed))
        leaves = pd.concat([trial(seed) for seed in seeds[: 24 if short else None]])
    covered = leaves["truth"].between(leaves["lower"], leaves["upper"])
    is_small = leaves["rows"] <= _SMALL_LEAF
    yield {
        "Kind": name,
        "Leaves": len(leaves),
        "Covered": float(covered.mean()),
        "Small leaves": int(is_small.sum()),
        "Of those, covered": float(covered[is_small].mean()),
    }


def leaves_of(model: Any, truth: Floats) -> pd.DataFrame:
    return model.leaves_.assign(truth=truth)


def fitted(name: str, seed: int, **more: Any) -> tuple[Any, Floats]:
    """The model, and its leaves' values in the population."""
    kind, rng = KINDS[name], np.random.default_rng([seed, NAMES.index(name)])
    n_rows, strength = _SIZES[seed // 3 % len(_SIZES)], rng.uniform(0.5, 2)

    def signal(X: pd.DataFrame) -> Floats:
        a, b, c = X[["a", "b", "c"]].to_numpy().T
        steps = (a > 0.5) + 0.6 * (b > 0.7) + 2.0 * (c < 12 / n_rows) - 0.7
        return strength * [0 * a, steps, 2 * a + np.sin(4 * b) * c - 1.2][seed % 3]

    X, given, shared = _columns(n_rows, rng), {}, 0.0
    if "groups" in kind.design:  # Two columns and a part of the noise are the group's own.
        count = int(kind.design.split()[0])
        sizes = rng.lognormal(0, 0.8 * ("unequal" in kind.design), count)
        given["groups"] = groups = rng.choice(count, n_rows, p=sizes / sizes.sum())
        X[["b", "d"]] = _columns(count, rng)[["b", "d"]].to_numpy()[groups]
        shared = rng.normal(0, 0.45, count)[groups]
        if "strata" in kind.design:
            given |= {"strata": groups // 2, "sample_weight": rng.lognormal(8, 0.5, count)[groups]}
    elif kind.design == "weights":
        X = _columns(10 * n_rows, rng)
    exposures = rng.uniform(0.1, 1, len(X)) if name == "poisson leaves" else 1
    means = kind.mean(signal(X) + shared)
    y = kind.draw(means * exposures, rng)
    if kind.design == "weights":  # The chance of being drawn rises with the outcome.
        chances = np.exp(1.5 * pd.Series(y).rank(pct=True) + rng.normal(0, 0.5, len(y))).to_numpy()
        rows = rng.random(len(y)) < chances / chances.sum() * n_rows
        X, y, given["sample_weight"] = X[rows], y[rows], 1 / chances[rows]
    if name == "poisson leaves":
        X["given"] = exposures
    elif name == "survival leaves":
        ends = rng.uniform(0, 6, n_rows).clip(max=3)
        X["given"], y = y <= ends, np.minimum(y, ends)
    elif name == "baseline of numbers":
        X["given"] = 3 * X["e"]
        y = y + X["given"]
    elif name == "baseline of events":
        X["given"] = expit(X["a"] - 1.5)
    model = short_tree(kind.task, resamples=0, **(kind.settings or {}), **more).fit(X, y, **given)

    truth = kind.mean(signal(_POPULATION))
    if "groups" in given:
        truth = kind.mean(signal(_POPULATION)[:, None] + _GROUP_NOISE) @ _GROUP_SHARES
    elif name == "survival leaves":
        truth = -truth * np.expm1(-y.max() / truth)
    leaves = model.apply(_POPULATION.assign(**dict.fromkeys({"given"} & {*X}, X.iloc[0, -1])))
    truth = pd.DataFrame(truth).groupby(leaves).mean().reindex(model.leaves_.index).to_numpy()
    shown = model.leaves_["class"].to_numpy() if name == "four classes" else 0
    truth = truth[np.arange(len(truth)), shown]
    return model, np.exp(truth) if name == "lognormal leaves" else truth


def _fixed(seed: int) -> pd.DataFrame:
    """The best tree of four leaves, however little it shows, is fixed with `top_splits`."""
    name = ["normal", "lognormal", "events"][seed // 12 % 3]
    splits = fitted(name, seed, loss="posterior")[0].sizes_["tree"][4].summary()["splits"]
    return leaves_of(*fitted(name, seed, top_splits=splits, max_leaves=4))
