"""The outcomes in groups of rows: in leaves, and in bands of the prediction."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.leaves.measures import ratio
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


def observed(leaf: LeafModel, rows: Rows) -> Estimate:
    """The value that these rows show by themselves."""
    return _bounded(leaf, *leaf.observed_value(rows.y, rows.features, rows.weights), rows.weights)


def mean(leaf: LeafModel, y: Floats, weights: Floats) -> Estimate:
    """The kind of mean that such leaves predict for a row."""
    return _bounded(leaf, *ratio(leaf.modelled(y), weights), weights)


def _bounded(leaf: LeafModel, value: float, influence: Floats, weights: Floats) -> Estimate:
    rows, reach = weights.sum(), math.nan
    if rows >= 2:
        error = math.sqrt(weights @ influence**2 * rows / (rows - 1))
        reach = float(stdtrit(rows - 1, _UPPER)) * error
    value, *ends = leaf.unmodelled(value + np.array([0, -reach, reach]))
    lower, upper = np.clip(ends, *leaf.value_range)
    return value, lower, upper


def leaf_estimates(domain: Domain, places: np.ndarray, outputs: np.ndarray, rows: Rows) -> Floats:
    """`[4, leaf]`: the rows, the value and its interval. `outputs` is each leaf's class."""
    leaf, found = domain.leaf, np.full((4, len(outputs)), np.nan)
    found[0] = np.bincount(places, rows.weights, len(outputs))
    for place in np.flatnonzero(found[0]):
        own = rows.among(places == place)
        if domain.classes is None:
            found[1:, place] = observed(leaf, own)
        else:
            found[1:, place] = share(own.y == outputs[place], own.weights)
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
