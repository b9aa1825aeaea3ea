"""Each leaf's survival curve, and what happened to its training rows over time."""

import math

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._fitted.survival import survival_leaf
from bcart_jax._model.leaves.measures import kaplan_meier
from bcart_jax._model.problem import Problem

_DRAWS = 1000
_MOST_STEPS = 6
_FINE = 20  # times to a round step


def round_times(horizon: float, parts: int = 1) -> np.ndarray:
    """From 0, in a few round steps up to the horizon, each divided into so many parts."""
    power = 10.0 ** math.floor(math.log10(horizon / _MOST_STEPS))
    step = next(s * power for s in (1, 2, 5, 10) if horizon < s * power * (_MOST_STEPS + 1))
    count = math.floor(horizon / step * parts + 1e-9)
    return np.array([float(f"{at * step / parts:.12g}") for at in range(count + 1)])


def leaf_curves(tree: FittedTree, times: np.ndarray, level: float) -> np.ndarray:
    """`[leaf, time, 3]`: the chance of no event, and its bounds given the tree."""
    leaf, sums = survival_leaf(tree.domain.leaf), tree.sums[:, None, : tree.n_leaves]
    rng = np.random.default_rng(0)
    drawn = leaf.draw_parameters(sums.repeat(_DRAWS, axis=1), rng, with_baseline_error=True)
    bounds = equal_tails(leaf.curves(drawn, times).transpose(2, 0, 1), level)
    return np.dstack([leaf.mean_curves(sums[:, 0], times).T, bounds])


def follow_up(tree: FittedTree, problem: Problem) -> pd.DataFrame | None:
    """For censored times, by `node` and `time`: the rows `at_risk`, and Kaplan-Meier `survival`."""
    data, features = problem.data, problem.features
    if not tree.domain.leaf.is_censored or features is None:
        return None
    times, places = round_times(data.y.max(), _FINE), tree.as_ensemble.leaves_of_codes(data.codes)
    parts = []
    for place, node in enumerate(node for node in tree.nodes if node.is_leaf):
        own = places[0] == place
        y, weights = data.y[own], data.repeats[own]
        steps, shares = kaplan_meier(y, features[0, own], weights)
        ended = np.bincount(np.searchsorted(times, y, "right") - 1, weights, len(times))
        at_risk = ended[::-1].cumsum()[::-1] * node.rows / weights.sum()
        survival = shares[np.searchsorted(steps, times, "right") - 1]
        columns = {"node": node.id, "time": times, "at_risk": at_risk, "survival": survival}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).rename_axis("entry")
