"""Each leaf's share of the rows and its value, period by period, and which have moved.

A period is compared with the training rows, whose own noise counts too. Its variance is the larger
of its own and that of its leaf: the first is large beside an outlier, and the second where rare
large outcomes happen to be absent. So neither passes for a change.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri, stdtr

from bcart_jax._data.periods import Periods
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.ensemble import midpoints
from bcart_jax._fitted.events import LEVEL, class_rows
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._fitted.survival import survival_leaf
from bcart_jax._summaries.validation.groups import leaf_estimates
from bcart_jax._summaries.validation.rows import Floats, Rows, untilted

FALSE_ALARMS = 0.1  # the chance of any at all, if nothing has changed
_WIDENING = 1.5  # of a fitted value's error, for the search that chose its leaf
_LEAST_DEGREES = 2
_TIMES = 500  # at which a survival curve is averaged


def by_period(tree: FittedTree, fitted: LeafValues, rows: Rows, periods: Periods) -> pd.DataFrame:
    domain, nodes = tree.domain, [node.id for node in tree.nodes if node.is_leaf]
    places = tree.as_ensemble.leaves_of_codes(domain.schema.encode(rows.X))[0]
    sums = tree.sums[:, : tree.n_leaves]
    trained = sums[0] if domain.decision.class_weights is None else class_rows(domain, sums).sum(0)  # type: ignore[union-attr]
    shares, cells = trained / trained.sum(), periods.of_rows * len(nodes) + places
    errors, least = _departures(tree, fitted, trained, places, rows)
    everyone, chances = np.ones(len(places), bool), []
    for place, (share, size) in enumerate(zip(shares, trained, strict=True)):
        own = places == place
        of_share = own - share, np.full(len(own), share * (1 - share)), everyone, trained.sum()
        of_value = errors, least, own, size / _WIDENING**2
        chances.append([_chances(*of_share, rows, periods), _chances(*of_value, rows, periods)])
    moved = np.array(chances) * np.isfinite(chances).sum() < FALSE_ALARMS
    share_moved, value_moved = moved.transpose(1, 2, 0).reshape(2, -1)

    n_periods = len(periods.names)
    weights = np.bincount(cells, rows.weights, n_periods * len(nodes)).reshape(n_periods, -1)
    counts = np.bincount(cells, rows.counts, weights.size)
    if domain.leaf.is_censored:
        value, lower, upper = _mean_times(tree, cells, weights.size, rows)
    else:
        outputs = np.tile(fitted.outputs, n_periods)
        _, value, lower, upper = leaf_estimates(domain, cells, outputs, rows)
    return pd.DataFrame(
        {
            "period": np.repeat(np.array(periods.names, object), len(nodes)),
            "node": np.tile(nodes, n_periods),
            "rows": counts,
            "fitted_share": np.tile(shares, n_periods),
            "share": (weights / weights.sum(axis=1, keepdims=True)).ravel(),
            "share_moved": share_moved,
            "fitted": np.tile(fitted.values, n_periods),
            "value": value,
            "lower": lower,
            "upper": upper,
            "value_moved": value_moved,
        }
    )


def _mean_times(tree: FittedTree, cells: NDArray[np.intp], size: int, rows: Rows) -> Floats:
    """`[3, cell]`: the mean time and its bounds, with the leaf's hazard scaled to its events.

    A late period is followed too briefly to show a mean time by itself.
    """
    leaf, found = survival_leaf(tree.domain.leaf), np.full((3, size), np.nan)
    parameters = leaf.parameters(tree.sums[:, : tree.n_leaves])
    times = midpoints(_TIMES) * leaf.horizon
    for cell in np.unique(cells):
        own, law = rows.among(cells == cell), parameters[:, cell % tree.n_leaves]
        seen, before, after = leaf.outlived(law, own.features, own.y)
        expected = -own.weights @ np.log((after + seen * (before - after) / 2).clip(1e-300))
        events = own.weights @ seen
        bounds = gammaincinv(events + 0.5, 0.5 + np.array([LEVEL, -LEVEL]) / 2)
        factors = np.array([events, bounds[0], min(bounds[1], events)]) / (expected or np.nan)
        found[:, cell] = leaf.horizon * (leaf.curves(law, times) ** factors[:, None]).mean(axis=1)
    return found


def _departures(
    tree: FittedTree, fitted: LeafValues, trained: Floats, places: NDArray[np.intp], rows: Rows
) -> tuple[Floats, Floats]:
    """By row: its residual, and the variance that the fit leads one to expect of that."""
    domain, leaf = tree.domain, tree.domain.leaf
    if domain.classes is not None:
        shown = fitted.outputs[places]
        chances = untilted(domain, tree.as_ensemble.average(rows.X))[np.arange(len(shown)), shown]
        return (rows.y == shown) - chances, chances * (1 - chances)
    parameters = leaf.parameters(tree.sums[:, : tree.n_leaves])
    errors, least = np.zeros((2, len(places)))
    for place in np.unique(places):
        own = rows.among(at := places == place)
        errors[at], least[at] = leaf.row_departures(parameters[:, place], own.features, own.y)
    if not np.any(least) and leaf.is_constant:
        width = np.nan_to_num(leaf.modelled(fitted.upper) - leaf.modelled(fitted.lower))
        least = (trained * (width / (2 * ndtri(0.5 + LEVEL / 2) * _WIDENING)) ** 2)[places]
    return errors, least


def _chances(
    errors: Floats,
    least: Floats,
    among: NDArray[np.bool_],
    trained: float,
    rows: Rows,
    periods: Periods,
) -> Floats:
    """By period: the p-value of a mean error of 0 `among` those rows. NaN if they are few."""
    size, labels = len(periods.names), periods.of_rows
    if among.sum() <= _LEAST_DEGREES:
        return np.full(size, np.nan)
    weights, whole = rows.weights * among, rows.among(among)
    totals, total = np.bincount(labels, weights, size).clip(1e-300), weights.sum()
    gaps = np.bincount(labels, weights * errors, size) / totals
    scores = weights * (errors - gaps[labels]) / totals[labels]
    own, degrees = (
        np.append(each, np.ones(size))[1 : size + 1]
        for each in rows.design.variance(scores, (labels + 1) * among)
    )
    pooled = whole.variance((errors[among] - weights @ errors / total) / total)
    usual = weights @ least / total
    of_a_row = max(pooled.value * total, usual)
    with np.errstate(all="ignore"):
        # A period's rows may be noisier than others, as with more exposure.
        noisier = np.fmax(np.bincount(labels, weights * least, size) / totals / usual, 1)
        tails = [
            stdtr(freedom, -np.abs(gaps) / np.sqrt(variance + of_a_row / trained))
            for variance, freedom in (
                (own * (1 + 1 / degrees), degrees),
                (of_a_row * noisier / totals, pooled.degrees),
            )
        ]
    return np.where(degrees >= _LEAST_DEGREES - 1e-6, 2 * np.maximum(*tails), np.nan)
