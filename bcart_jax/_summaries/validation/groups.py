"""The outcomes in groups of rows: in leaves, and in bands of the prediction."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.survival import kaplan_meier
from bcart_jax._model.leaves.poisson import PoissonLeaf
from bcart_jax._model.leaves.survival import SurvivalLeaf
from bcart_jax._search.short.intervals import LeafValues
from bcart_jax._summaries.validation.rows import Floats, Rows

_UPPER = 0.5 + LEVEL / 2
_Z = float(ndtri(_UPPER))
_BANDS = 10
_SHARES = np.arange(1, 21) / 20
Estimate = tuple[float, float, float]  # a value, and its 90% interval


def share(hits: np.ndarray, weights: Floats) -> Estimate:
    """With Wilson's interval."""
    rows, value = weights.sum(), np.average(hits, weights=weights)
    centre = (value * rows + _Z**2 / 2) / (rows + _Z**2)
    reach = _Z * math.sqrt(max(0, rows * value * (1 - value)) + _Z**2 / 4) / (rows + _Z**2)
    return value, min(value, max(0.0, centre - reach)), max(value, min(1.0, centre + reach))


def mean(y: Floats, weights: Floats, exposures: Floats | float = 1.0) -> Estimate:
    """Per unit of exposure."""
    rows, total = weights.sum(), (weights * exposures).sum()
    value = weights @ y / total if total else math.nan
    if rows < 2 or not total:
        return value, math.nan, math.nan
    error = math.sqrt(weights @ (y - value * exposures) ** 2 * rows / (rows - 1)) / total
    reach = float(stdtrit(rows - 1, _UPPER)) * error
    return value, value - reach, value + reach


def geometric_mean(y: Floats, weights: Floats) -> Estimate:
    value, lower, upper = np.exp(mean(np.log(y), weights))
    return value, lower, upper


def mean_for(domain: Domain) -> Callable[[Floats, Floats], Estimate]:
    """The kind of mean that the leaves predict."""
    return geometric_mean if domain.leaf.kind == "lognormal" else mean


def mean_time(times: Floats, seen: Floats, weights: Floats, horizon: float) -> Estimate:
    """The area under the Kaplan-Meier curve up to the horizon, with Greenwood's variance."""
    steps, shares = kaplan_meier(times, seen, weights)
    beyond = (shares * np.diff(steps.clip(max=horizon), append=horizon))[::-1].cumsum()[::-1]
    place = np.searchsorted(steps[1:], times)
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    events = np.bincount(place, weights * seen)
    terms = beyond[1:] ** 2 * events / (at_risk * (at_risk - events)).clip(1e-12)
    reach = _Z * math.sqrt(terms.sum())
    return beyond[0], beyond[0] - reach, beyond[0] + reach


def leaf_estimates(domain: Domain, places: np.ndarray, outputs: np.ndarray, rows: Rows) -> Floats:
    """`[4, leaf]`: the rows, the value and its interval. `outputs` is each leaf's class."""
    leaf, found = domain.leaf, np.full((4, len(outputs)), np.nan)
    found[0] = np.bincount(places, rows.weights, len(outputs))
    for place in np.flatnonzero(found[0]):
        own = places == place
        y, weights = rows.y[own], rows.weights[own]
        if domain.classes is not None:
            found[1:, place] = share(y == outputs[place], weights)
        elif rows.features is not None and isinstance(leaf, SurvivalLeaf):
            found[1:, place] = mean_time(y, rows.features[0, own], weights, leaf.horizon)
        elif rows.features is not None and isinstance(leaf, PoissonLeaf):
            found[1:, place] = mean(y, weights, rows.features[0, own])
        else:
            found[1:, place] = mean_for(domain)(y, weights)
    return found


def leaves_on_new_rows(tree: FittedTree, fitted: LeafValues, rows: Rows) -> pd.DataFrame:
    leaves, domain = [node for node in tree.nodes if node.is_leaf], tree.domain
    places = tree.as_ensemble.leaves_of_codes(domain.schema.encode(rows.X))[0]
    count, new, lower, upper = leaf_estimates(domain, places, fitted.outputs, rows)
    # Two intervals join into one for the difference, as in Newcombe's method.
    centre, reach = (fitted.lower + fitted.upper) / 2, (fitted.upper - fitted.lower) / 2
    allowed = np.hypot(reach, np.where(new > centre, new - lower, upper - new))
    table = {
        "rule": [tree.rule_of(node.id) for node in leaves],
        **({} if domain.classes is None else {"class": _as_text(domain.classes)[fitted.outputs]}),
        "rows": [node.rows for node in leaves],
        "fitted": fitted.values,
        "lower": fitted.lower,
        "upper": fitted.upper,
        "new_rows": count,
        "new": new,
        "new_lower": lower,
        "new_upper": upper,
        "agrees": np.where(np.isnan(allowed), np.nan, np.abs(new - centre) <= allowed * (1 + 1e-9)),
    }
    return pd.DataFrame(table, pd.Index([node.id for node in leaves], name="node"))


def calibration(
    predicted: Floats, y: np.ndarray, weights: Floats, estimate: Callable[..., Estimate]
) -> pd.DataFrame:
    table = [
        (np.average(predicted[own], weights=w), w.sum(), *estimate(y[own], w))
        for own in _bands(predicted, weights)
        for w in [weights[own]]
    ]
    return pd.DataFrame(table, columns=["predicted", "rows", "observed", "lower", "upper"])


def residuals(predicted: Floats, y: Floats, weights: Floats) -> pd.DataFrame:
    """The outcome less the prediction: its mean, and the range that holds nine rows in ten."""
    table = []
    for own in _bands(predicted, weights):
        errors, w = y[own] - predicted[own], weights[own]
        ends = np.quantile(errors, [1 - _UPPER, _UPPER], weights=w, method="inverted_cdf")
        table.append((predicted[own] @ w / w.sum(), w.sum(), errors @ w / w.sum(), *ends))
    return pd.DataFrame(table, columns=["predicted", "rows", "mean", "lower", "upper"])


def lift(predicted: Floats, hits: np.ndarray, weights: Floats) -> pd.DataFrame:
    """The events among the riskiest rows. Rows that tie are taken in equal parts."""
    ranks = np.unique(-predicted, return_inverse=True)[1]
    rows, events = (np.append(0, np.bincount(ranks, w).cumsum()) for w in (weights, weights * hits))
    captured = np.interp(_SHARES, rows / rows[-1], events / events[-1])
    return pd.DataFrame({"share": _SHARES, "captured": captured, "lift": captured / _SHARES})


def _bands(predicted: Floats, weights: Floats) -> list[np.ndarray]:
    """Each distinct prediction, or if they are many, tenths of the rows."""
    tops = np.unique(predicted)
    if len(tops) > _BANDS:
        shares = np.arange(1, _BANDS + 1) / _BANDS
        tops = np.unique(np.quantile(predicted, shares, weights=weights, method="inverted_cdf"))
    band = np.searchsorted(tops[:-1], predicted)
    return [band == index for index in range(len(tops))]


def _as_text(classes: np.ndarray) -> np.ndarray:
    return np.array([str(label) for label in classes], object)
