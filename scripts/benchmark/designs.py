"""Weighted, copied and grouped rows: false and true splits, and validation's alarms."""

import warnings
from typing import Any

import numpy as np

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor
from scripts.benchmark import cases
from scripts.benchmark.short_tables import short_tree

DESIGNS = [
    *("plain", "survey weights", "very unequal weights", "small whole weights", "oversampled"),
    *("class weights", "80 groups", "20 unequal groups", "15 strata of 2 groups"),
]
NAMES = ["splits", "posterior", "alarms"]
_ROWS = 1500


def measure(name: str, short: bool) -> cases.Rows:
    trials = 20 if short else 200
    with warnings.catch_warnings(action="ignore"):
        if name == "splits":
            yield from (_splits(design, trials) for design in DESIGNS)
        elif name == "posterior":
            yield from (_posterior(design, trials) for design in DESIGNS[:6])
        else:
            yield from (_alarms(design, trials) for design in DESIGNS if design != "oversampled")


def simulated(design: str, seed: int, effect: float) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The task, the estimator's settings and `fit`'s arguments. Columns 0 and 1 have the effect.

    In groups, columns 1, 3 and 5 are the group's own, and a fifth of the noise's variance is too.
    """
    rng = np.random.default_rng([seed, DESIGNS.index(design)])
    X, noise, given = rng.normal(size=(_ROWS, 6)), rng.normal(size=_ROWS), {}
    if "groups" in design:
        count = 30 if "strata" in design else int(design.split()[0])
        sizes = rng.lognormal(0, 0.8 * ("unequal" in design), count)
        given["groups"] = groups = rng.choice(count, _ROWS, p=sizes / sizes.sum())
        X[:, 1::2] = rng.normal(size=(count, 3))[groups]
        noise = 0.9 * noise + 0.45 * rng.normal(size=count)[groups]
        if "strata" in design:
            weights = rng.lognormal(8, 0.4, count)[groups] * rng.lognormal(0, 0.4, _ROWS)
            given |= {"strata": groups // 2, "sample_weight": weights}
    elif design == "small whole weights":
        given["sample_weight"] = rng.integers(1, 6, _ROWS)
    elif design in ("survey weights", "very unequal weights"):
        given["sample_weight"] = rng.lognormal(8, 1.5 if "very" in design else 0.8, _ROWS)
    y = effect * (X[:, :2] > 0).sum(axis=1) + noise
    if design not in ("oversampled", "class weights"):
        return "regression", {}, {"X": X, "y": y, **given}
    y = y > 1.7 + 1.5 * effect
    rows = np.arange(_ROWS).repeat(np.where(y & (design == "oversampled"), 15, 1))
    settings = {"class_weight": "balanced"} if design == "class weights" else {}
    return "classification", settings, {"X": X[rows], "y": y[rows]}


def _fitted(design: str, seed: int, effect: float, resamples: int = 0) -> Any:
    task, settings, given = simulated(design, seed, effect)
    return short_tree(task, resamples=resamples, **settings).fit(**given)


def _splits(design: str, trials: int) -> dict[str, Any]:
    noise = [_fitted(design, seed, 0).tree_.n_leaves > 1 for seed in range(trials)]
    used = [{*_fitted(design, seed, 1).splits_["column"]} for seed in range(trials)]
    return {
        "Design": design,
        "Noise is split": float(np.mean(noise)),
        "A false column": float(np.mean([bool(own - {"x0", "x1"}) for own in used])),
        "Both true ones": float(np.mean([own >= {"x0", "x1"} for own in used])),
    }


def _posterior(design: str, trials: int) -> dict[str, Any]:
    sizes = []
    for seed in range(trials):
        task, settings, given = simulated(design, seed, 0)
        kind = BayesianCARTRegressor if task == "regression" else BayesianCARTClassifier
        model = kind(restarts=4, steps=2000, max_leaves=16, random_state=0, **settings)
        sizes.append(model.fit(**given).modal_tree_.n_leaves)
    return {"Design": design, "The modal tree splits noise": float(np.mean(np.array(sizes) > 1))}


def _alarms(design: str, trials: int) -> dict[str, Any]:
    """New rows from the same population should set off none, and a shift of 0.3 should."""
    found = []
    for seed in range(trials):
        model, new = _fitted(design, seed, 1, 25), simulated(design, seed + trials, 1)[2]
        del model._rows  # CART and the forest would take most of the time.
        agrees = model.validate(**new).leaves["agrees"].mean()
        false = "no longer hold" in model.summary()["trust"]
        moved = new["y"] | (new["X"][:, 2] > 1.7) if new["y"].dtype == bool else new["y"] + 0.3
        model.validate(**new | {"y": moved})
        found.append((agrees, false, "no longer hold" in model.summary()["trust"]))
    names = "Leaves agree", "False alarm", "A shift is told"
    return {"Design": design} | dict(zip(names, np.mean(found, axis=0).tolist(), strict=True))
