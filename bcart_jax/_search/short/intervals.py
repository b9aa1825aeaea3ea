"""Each leaf's value, with an interval that allows for the tree's having been chosen on these rows.

A search picks leaves whose rows happen to be extreme. It does so on a resample too, and there the
truth is known: it is the table. So the resamples' leaves show how far such a leaf's value strays.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, stdtrit

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._model.leaves import LeafModel, make_leaf
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.search import add_up
from bcart_jax._search.short.space import Space, sums_by_leaf

_LEAST_RESAMPLES = 5
_MOST_WIDENING = 1.5
_BIAS_ERROR = 0.5  # The bias is an estimate too, with an error of about this share of itself.


class _Strays(NamedTuple):
    """`[resample, leaf]`: how far a value in a resample lies from that in the table."""

    chosen: NDArray[np.float64]  # for the resample's own likest leaf, scaled to this leaf's rows
    fixed: NDArray[np.float64]  # for this very leaf
    likeness: NDArray[np.float64]  # the rows that those two share, over the rows of either


def leaf_values(space: Space, best: Converted, resamples: Mapping[int, Converted]) -> LeafValues:
    leaf, statistics = _one_value_a_leaf(space)
    table, n_leaves = space.samples[0], best.tree.n_leaves
    data, one_repeat = space.problem.data, space.repeats.weights
    if data.decision.class_weights is not None:  # The population has none.
        tilt = data.decision.class_weights[data.y[space.repeats.rows]]
        statistics, one_repeat = statistics / tilt, one_repeat / tilt
    weights, own_leaves = table * one_repeat, best.leaves

    def parameters(leaves: np.ndarray, size: int, counts: np.ndarray) -> NDArray[np.float64]:
        sums = sums_by_leaf(statistics, counts, leaves, size)
        return leaf.modelled(leaf.predict(leaf.parameters(sums), None))

    own, classes = parameters(own_leaves, n_leaves, table), data.classes
    outputs = np.zeros(n_leaves, np.intp)
    if classes is not None:
        outputs = own.argmax(axis=0) if len(classes) != 2 else outputs + 1
    if data.decision.event is not None:
        outputs = np.full(n_leaves, data.decision.event)
    values = own[outputs, np.arange(n_leaves)]
    if len(resamples) < _LEAST_RESAMPLES:
        return LeafValues(outputs, leaf.unmodelled(values), *np.full((2, n_leaves), np.nan))

    sizes = np.bincount(own_leaves, weights)

    def stray(sample: int) -> tuple[NDArray[np.float64], ...]:
        leaves, size = resamples[sample].leaves, resamples[sample].tree.n_leaves
        shared = add_up(weights, None, own_leaves, leaves)[:n_leaves, :size]
        counts = space.samples[sample]
        other_sizes = shared.sum(axis=0)
        alike = shared / (sizes[:, None] + other_sizes - shared)
        nearest = alike.argmax(axis=1)
        apart = parameters(leaves, size, counts) - parameters(leaves, size, table)
        return (
            apart[outputs, nearest] * np.sqrt(other_sizes[nearest] / sizes),
            parameters(own_leaves, n_leaves, counts)[outputs, np.arange(n_leaves)] - values,
            alike.max(axis=1),
        )

    chosen, fixed, likeness = np.stack(space.on_all_cores(stray, resamples), axis=1)
    # The rows that the leaf is worth, if their weights are unequal.
    rows = sizes**2 / np.bincount(own_leaves, weights * one_repeat)
    if space.samples.are_sets:  # A sample without repeats strays less than a bootstrap's.
        chosen, fixed = chosen * math.sqrt(math.e - 1), fixed * math.sqrt(math.e - 1)
    strays = _Strays(chosen, fixed, likeness)
    bounds = _bounds(values, rows, strays, classes is not None)
    least, most = leaf.value_range
    least = max(least, 0.0) if data.y.min() >= 0 else least
    lower, upper = leaf.unmodelled(np.array(bounds)).clip(least, most)
    values = leaf.unmodelled(values)
    return LeafValues(outputs, values, np.minimum(lower, values), np.maximum(upper, values))


def matched(tree: FittedTree, found: LeafValues, drawn: NDArray[np.float64]) -> NDArray[np.float64]:
    """Posterior draws `[parameter, draw, leaf]`, moved and stretched to have these intervals."""
    leaf = tree.domain.leaf
    if not leaf.has_one_value or np.isnan(found.lower).any():
        return drawn
    shown = leaf.predict(drawn[..., : tree.n_leaves], None)
    if not np.array_equal(shown, drawn[: len(shown), :, : tree.n_leaves]):
        return drawn  # The value is no parameter, so it cannot be moved.
    many = tree.as_ensemble.resampled().sums
    at = found.outputs, slice(None), np.arange(tree.n_leaves)
    usual = leaf.draw_parameters(many, np.random.default_rng(0))[at]
    low, high = leaf.modelled(equal_tails(usual, LEVEL)).T[..., None]
    lower, upper = leaf.modelled(np.array([found.lower, found.upper]))[..., None]
    place = np.divide(
        leaf.modelled(drawn[at]) - low, high - low, where=high > low, out=0 * drawn[at] + 0.5
    )
    values, drawn = leaf.unmodelled(lower + place * (upper - lower)), drawn.copy()
    if tree.domain.classes is not None:  # The other classes share what is left.
        values = values.clip(0, 1)
        drawn[..., : tree.n_leaves] *= ((1 - values) / (1 - drawn[at]).clip(1e-300)).T
    drawn[at] = values.clip(*leaf.value_range)
    if min(usual.min(), found.lower.min()) >= 0:  # A model of the user's need not state its range.
        drawn[at] = drawn[at].clip(0)
    return drawn


def _bounds(
    values: NDArray[np.float64], rows: NDArray[np.float64], strays: _Strays, are_shares: bool
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    bias = np.average(strays.chosen, 0, strays.likeness**2) - strays.fixed.mean(axis=0)
    # A resample picks by the table's noise and its own, and shows only its own part of the bias.
    bias *= math.sqrt(2)
    spread = strays.fixed.std(axis=0, ddof=1)
    # Where the leaf's borders move from one resample to the next, so does the bias.
    wider, shift = (
        np.divide(each, spread, where=spread > 0, out=spread * 0)
        for each in (strays.chosen.std(axis=0, ddof=1), bias)
    )
    widening = np.hypot(wider.clip(1, _MOST_WIDENING), _BIAS_ERROR * shift)
    tails = np.array([[0.5 - LEVEL / 2], [0.5 + LEVEL / 2]])
    if are_shares:
        centre = (values - bias).clip(1 / (rows + 2), 1 - 1 / (rows + 2))
        size = (rows + 1) / widening**2
        lower, upper = betaincinv(centre * size, (1 - centre) * size, tails)
        # A leaf of one class may be so in the population too.
        lower[values * (rows + 2) < 1.5], upper[(1 - values) * (rows + 2) < 1.5] = 0.0, 1.0
    else:
        lower, upper = values - bias + spread * widening * stdtrit(rows.clip(2) - 1, tails)
    return np.minimum(lower, values), np.maximum(upper, values)


def _one_value_a_leaf(space: Space) -> tuple[LeafModel, NDArray[np.float64]]:
    """A leaf model, and its `[statistic, row]`. Leaves that hold a regression get their mean."""
    repeats, data = space.repeats, space.problem.data
    if space.leaf.has_one_value:
        return space.leaf, repeats.statistics
    leaf = make_leaf(None, data)
    statistics = np.vstack([np.ones(data.n_rows), leaf.row_statistics(data).T])
    return leaf, statistics[:, repeats.rows] * repeats.weights
