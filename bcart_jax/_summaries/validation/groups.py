"""The outcomes in groups of rows: in leaves, and in bands of the prediction."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from bcart_jax._data.design import rounded
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.leaves.measures import ratio
from bcart_jax._summaries.validation.result import Shift
from bcart_jax._summaries.validation.rows import Floats, Rows

_UPPER = 0.5 + LEVEL / 2
_Z = float(ndtri(_UPPER))
_BANDS = 10
_SHIFT_CHANCE = 0.005  # of a false alarm
_NOTABLE = 0.05  # of the level, or of the outcome's standard deviation if that is less
_SHARES = np.arange(1, 21) / 20
Estimate = tuple[float, float, float]  # a value, and its 90% interval


def share(hits: np.ndarray, rows: Rows) -> Estimate:
    """With Wilson's interval, on as many independent rows as would be as precise."""
    (value, influence), size = ratio(hits * 1.0, rows.weights), rows.n_rows
    if not rows.design.is_plain:
        counts = rows.design.counts if rows.part is None else rows.design.counts[rows.part]
        size = rows.weights.sum() ** 2 / (rows.weights**2 / counts).sum()
        variance, degrees = rows.variance(influence)
        if hits.any() and not hits.all() and variance > 0:
            size = min(size, value * (1 - value) / variance) * (_Z / stdtrit(degrees, _UPPER)) ** 2
    centre = (value * size + _Z**2 / 2) / (size + _Z**2)
    reach = _Z * math.sqrt(max(0, size * value * (1 - value)) + _Z**2 / 4) / (size + _Z**2)
    return value, min(value, max(0.0, centre - reach)), max(value, min(1.0, centre + reach))


def observed(leaf: LeafModel, rows: Rows) -> Estimate:
    """The value that these rows show by themselves."""
    return _bounded(leaf, *leaf.observed_value(rows.y, rows.features, rows.weights), rows)


def mean(leaf: LeafModel, y: Floats, rows: Rows) -> Estimate:
    """The kind of mean that such leaves predict for a row."""
    return _bounded(leaf, *ratio(leaf.modelled(y), rows.weights), rows)


def _bounded(leaf: LeafModel, value: float, influence: Floats, rows: Rows) -> Estimate:
    reach = math.nan
    if rows.n_units > 1.5:
        variance, degrees = rows.variance(influence)
        reach = float(stdtrit(degrees, _UPPER)) * math.sqrt(variance)
    value, *ends = leaf.unmodelled(value + np.array([0, -reach, reach]))
    lower, upper = np.clip(ends, *leaf.value_range)
    return value, lower, upper


def leaf_estimates(domain: Domain, places: np.ndarray, outputs: np.ndarray, rows: Rows) -> Floats:
    """`[4, leaf]`: the rows, the value and its interval. `outputs` is each leaf's class."""
    leaf, found = domain.leaf, np.full((4, len(outputs)), np.nan)
    found[0] = np.bincount(places, rows.counts, len(outputs))
    for place in np.flatnonzero(found[0]):
        own = rows.among(places == place)
        if domain.classes is None:
            found[1:, place] = observed(leaf, own)
        else:
            found[1:, place] = share(own.y == outputs[place], own)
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
    predicted: Floats, y: np.ndarray, rows: Rows, estimate: Callable[..., Estimate]
) -> pd.DataFrame:
    table = [
        (np.average(predicted[own], weights=band.weights), band.n_rows, *estimate(y[own], band))
        for own in _bands(predicted, rows.weights)
        for band in [rows.among(own)]
    ]
    return pd.DataFrame(table, columns=["predicted", "rows", "observed", "lower", "upper"])


def residuals(predicted: Floats, rows: Rows) -> pd.DataFrame:
    """The outcome less the prediction: its mean, and the range that holds nine rows in ten."""
    table = []
    for own in _bands(predicted, rows.weights):
        errors, w, count = rows.y[own] - predicted[own], rows.weights[own], rows.counts[own].sum()
        ends = np.quantile(errors, [1 - _UPPER, _UPPER], weights=w, method="inverted_cdf")
        table.append((predicted[own] @ w / w.sum(), count, errors @ w / w.sum(), *ends))
    return pd.DataFrame(table, columns=["predicted", "rows", "mean", "lower", "upper"])


def shift(tree: FittedTree, outputs: Floats, rows: Rows) -> Shift | None:
    """The overall level, if it is further from the predicted one than both samples' noise allows.

    With many classes and no event, it is the share of the class that has moved most surely.
    """
    domain, leaf = tree.domain, tree.domain.leaf
    if domain.classes is None:
        candidates = [(leaf.modelled(outputs[:, 0]), leaf.modelled(rows.y))] * (
            not leaf.is_censored
        )
    else:
        classes = range(len(domain.classes)) if tree.event is None else [tree.event]
        candidates = [(outputs[:, own], (rows.y == own) * 1.0) for own in classes]
    # The training rows are taken to be as noisy as these, row for row.
    both = math.sqrt(1 + rows.n_rows / tree.nodes[0].rows)
    found, most = None, -float(stdtrit(rows.design.degrees, _SHIFT_CHANCE / 2 / len(outputs.T)))
    for predicted, y in candidates:
        (level, _), (gap, error) = rows.mean(predicted), rows.mean(y - predicted)
        spread = math.sqrt(rows.mean((y - level - gap) ** 2)[0])
        if domain.classes is not None:  # A few events can all be absent, and show no noise.
            error = max(error, math.sqrt(level * (1 - level) / rows.weights.sum()))
        elif leaf.variance_power and gap < 0 < level + gap:  # Skewed rows are noisy when high.
            error *= level / (level + gap)
        if abs(gap) > max(most * error * both, _NOTABLE * min(abs(level), spread)):
            most = abs(gap) / (error * both) if error else math.inf
            found = Shift(*leaf.unmodelled(np.array([level, level + gap])).tolist())
    return found


def lift(predicted: Floats, hits: np.ndarray, weights: Floats) -> pd.DataFrame:
    """The events among the riskiest rows. Rows that tie are taken in equal parts."""
    rows, events = _accumulated(-predicted, weights, weights * hits)
    captured = np.interp(_SHARES, rows, events)
    return pd.DataFrame({"share": _SHARES, "captured": captured, "lift": captured / _SHARES})


def lorenz(leaf: LeafModel, predicted: Floats, rows: Rows) -> tuple[pd.DataFrame, float]:
    """The outcome's share in the exposure with the lowest predicted rates, and Gini's index."""
    exposures = leaf.row_exposures(rows.features) * np.ones(len(predicted))
    rates = np.divide(predicted, exposures, out=np.zeros(len(predicted)), where=exposures > 0)
    # Rounded, so that a leaf's rows tie.
    across, up = _accumulated(rounded(rates, 30), rows.weights * exposures, rows.weights * rows.y)
    shares = np.arange(1, 101) / 100
    table = pd.DataFrame({"share": shares, "captured": np.interp(shares, across, up)})
    return table, float(1 - np.diff(across) @ (up[1:] + up[:-1]))


def _accumulated(order: Floats, *amounts: Floats) -> list[Floats]:
    """The share of each amount up to each distinct value of `order`, from 0."""
    ranks = np.unique(order, return_inverse=True)[1]
    return [np.append(0, np.bincount(ranks, each).cumsum()) / each.sum() for each in amounts]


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
