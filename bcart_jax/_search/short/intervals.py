"""Each leaf's value, with an interval that allows for the tree's having been chosen on these rows.

The interval starts as a score interval, whose variance is the design's and follows the skew. Each
split above the leaf then moves it back towards the node above: a little for the choice of a cut,
and further if the split is no clearer than a search of noise would find.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri, stdtrit

from bcart_jax._data.design import Design, totals_by
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.leaf_intervals import SCORES, Bounds, LeafValues, outcome_range
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.differences import Differences, SplitTests
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Floats, Repeats

Leaves = NDArray[np.integer]  # each distinct row's, counted from the left

_Z = float(ndtri(0.5 + LEVEL / 2))
# In standard errors of a split's difference: how far the choice of its column and cut inflates it,
# and the doubt about that. It is near 0 at a sharp step, and near 1 on a smooth slope.
_OPTIMISM, _DOUBT = 0.45, 0.15
_NEAR_THRESHOLD = 0.5  # the further optimism of a split that may all be luck
_MOST_LUCK = 0.6  # of a difference. With the leaf's own reach, that is about all of it
_UNSEEN_SKEW = 1.25  # A sample shows less skew than its population has.
_PRIOR_EVENTS = 0.5  # that the table's noise is worth, in the size of a leaf's large residuals
_PRIOR_DEGREES = 2.0  # that independent rows are worth, against a design that claims less variance
_TINY = 1e-300


class Findings(NamedTuple):
    tree: FittedTree  # with its bounds
    values: LeafValues
    p_values: Floats  # by slot


class _Noise(NamedTuple):
    """By leaf. At a distance d from its value, the variance is `variance + slope * d`."""

    values: Floats  # [output, leaf], as the rows show them
    bases: Floats  # the weight or the exposure
    rows: Floats  # as many equal ones as its own are worth
    errors: Floats  # the design's plain standard errors
    variance: Floats
    degrees: Floats
    slopes: Floats  # [downwards or upwards, leaf]
    correlation: float
    unit: float = 1.0  # of the variance's root and of the slopes, whose powers could overflow
    skew: float = 0.0  # of the whole table's residuals, each in its leaf's usual size


class Inference:
    """For any tree whose cuts are among those of the problem's columns, whoever chose it."""

    def __init__(self, problem: Problem, ranks: Ranks, repeats: Repeats) -> None:
        self.problem, self._repeats = problem, repeats
        self.differences = Differences(problem, ranks, repeats)
        data = problem.data
        self._y, self._weights = data.y[repeats.rows], repeats.weights
        if data.decision.class_weights is not None:  # The population has none.
            self._weights = self._weights / data.decision.class_weights[self._y]

    @classmethod
    def of(cls, problem: Problem) -> Self:
        ranks = Ranks.of(problem.data)
        return cls(problem, ranks, Repeats.of(problem, ranks))

    def __call__(self, tree: FittedTree, leaves: Leaves | None = None) -> Findings:
        leaf, data, places = tree.domain.leaf, self.problem.data, np.arange(tree.n_leaves)
        if leaves is None:
            leaves = tree.as_ensemble.leaves_of_codes(data.codes)[0][self._repeats.rows]
        tests, outputs = self.differences.of(tree, leaves), np.zeros(tree.n_leaves, np.intp)
        if data.classes is None:
            noise = self._of_numbers(leaves, tree.n_leaves)
        else:
            outputs, noise = self._of_classes(leaves, tree.n_leaves)
        quantiles = _quantiles(tree, noise, tests, self._sought(leaves, noise))
        least, most = leaf.value_range
        if data.classes is not None:
            least, most = 0, 1
        elif leaf.is_constant or not leaf.has_one_value:  # It is a mean of the outcomes.
            least, most = np.clip(outcome_range(data.y), least, most)
        with np.errstate(over="ignore"):
            quantiles = leaf.unmodelled(quantiles).clip(least, most)
        values = leaf.unmodelled(noise.values)
        if leaf.has_one_value:
            sums = tree.sums[:, places]
            if data.decision.class_weights is not None:
                sums = np.vstack([noise.bases, (noise.values * noise.bases)[1:]])
            values = leaf.predict(leaf.parameters(sums), None)
        bounds = Bounds(values, quantiles, outputs, noise.correlation)
        lower, upper = bounds.interval(LEVEL)[:, outputs, places]
        at = noise.values[outputs, places]
        observed, errors = leaf.unmodelled(at), noise.errors
        if not np.array_equal(observed, at):
            errors = (leaf.unmodelled(at + errors) - leaf.unmodelled(at - errors)) / 2
        found = LeafValues(outputs, values[outputs, places], lower, upper, observed, errors)
        return Findings(replace(tree, bounds=bounds), found, tests.p_values)

    def _sought(self, leaves: Leaves, noise: _Noise) -> Floats | None:
        """`[output, leaf]`: what a search wants to differ, if that moves with the values."""
        leaf, features = self.problem.model.leaf, self.problem.features
        if leaf.has_one_value or features is None:
            return noise.values
        if leaf.baseline_name is None:
            return None
        heft = self._weights * self._repeats.counts
        expected = leaf.baseline_outputs(features[..., self._repeats.rows])
        return noise.values - [np.bincount(leaves, heft * own) / noise.bases for own in expected]

    def _of_numbers(self, leaves: Leaves, n_leaves: int) -> _Noise:
        leaf, design, weights = self.problem.model.leaf, self._repeats.design, self._weights
        heft, features = weights * design.counts, self.problem.features
        values, bases, residuals = np.empty(n_leaves), np.empty(n_leaves), np.empty(len(heft))
        for place in range(n_leaves):
            rows = np.flatnonzero(leaves == place)
            own = None if features is None else features[..., self._repeats.rows[rows]]
            values[place], influence = leaf.observed_value(self._y[rows], own, heft[rows])
            exposures = leaf.row_exposures(own) if leaf.has_one_value else 1.0
            bases[place] = (heft[rows] * exposures).sum()
            residuals[rows] = influence * bases[place]
        unit = float(np.abs(residuals).max()) or 1.0
        residuals /= unit
        noise = _noise(design, leaves, weights, residuals, bases, values[None])
        slopes, skew = _slopes(noise, leaves, weights, heft, residuals)
        return noise._replace(errors=noise.errors * unit, slopes=slopes, unit=unit, skew=skew)

    def _of_classes(self, leaves: Leaves, n_leaves: int) -> tuple[NDArray[np.intp], _Noise]:
        """The class that each leaf shows. Its variance is given as that of a share of a half."""
        data, design, y = self.problem.data, self._repeats.design, self._y
        assert data.classes is not None
        n_classes, event = len(data.classes), data.decision.event
        cells = np.bincount(y * np.intp(n_leaves) + leaves, self._weights * design.counts)
        counts = np.pad(cells, (0, n_classes * n_leaves - len(cells))).reshape(n_classes, -1)
        bases, outputs = counts.sum(axis=0), counts.argmax(axis=0)
        if event is not None or n_classes == 2:
            outputs[:] = 1 if event is None else event
        share, hits = counts[outputs, np.arange(n_leaves)] / bases, y == outputs[leaves]
        noise = _noise(design, leaves, self._weights, hits - share[leaves], bases, counts / bases)
        if design.is_plain:
            return outputs, noise._replace(variance=1 / noise.rows, degrees=noise.degrees + 1e9)
        # A leaf with few events takes the design effect of the others.
        binomial = (share * (1 - share) / noise.rows).clip(_TINY)
        events = np.bincount(leaves, hits * design.counts)
        events = np.minimum(events, np.bincount(leaves, design.counts) - events)
        effects = np.where(events > 0, noise.variance / binomial, 0)
        usual = max(effects @ events / max(events.sum(), 1), 1)
        effects = (events * effects + _PRIOR_DEGREES * usual) / (events + _PRIOR_DEGREES)
        return outputs, noise._replace(variance=effects / noise.rows)


def _noise(
    design: Design,
    leaves: Leaves,
    weights: Floats,
    residuals: Floats,
    bases: Floats,
    values: Floats,
) -> _Noise:
    """From the weight and the residual of one repeat of each row."""
    total = partial(totals_by, leaves, weights, design.counts)
    rows = total() ** 2 / total(weights)
    variance = independent = total(residuals, weights, residuals)
    degrees, correlation, units = (rows - 1).clip(1), 0.0, max(design.n_units, 2)
    plain = independent * units / (units - 1)
    if design.groups is not None or design.strata is not None:
        scores = weights * design.counts * residuals
        plain, degrees = design.variance(scores, leaves)
        plain = np.where(np.isnan(plain), independent, plain)
        variance = plain + (independent - plain).clip(0) / (1 + degrees / _PRIOR_DEGREES)
        if (pairs := np.sqrt(plain).sum() ** 2 - plain.sum()) > 1e-9 * plain.sum():
            correlation = float(np.nan_to_num(design.variance(scores).value - plain.sum()) / pairs)
    # Residuals from a leaf's own value are too small, as in any sample.
    variance = variance * (1 + 1 / degrees * (degrees < design.degrees)) / bases**2
    return _Noise(
        values, bases, rows, np.sqrt(plain) / bases, variance, degrees, 0 * rows, correlation
    )


def _slopes(
    noise: _Noise, leaves: Leaves, weights: Floats, heft: Floats, residuals: Floats
) -> tuple[Floats, float]:
    """How fast each leaf's variance grows as its value moves, and the table's skew.

    A small leaf often lacks the rare large outcomes that it is prone to. So their size, over that
    of a leaf's usual residuals, is learned from the whole table.
    """
    total = partial(totals_by, leaves, heft)
    squares = partial(total, residuals, residuals)
    first, second, whole = total(np.abs(residuals)), squares().clip(_TINY), total()
    row_weight, varies = total(weights) / whole, first > 1e-12 * whole
    # If all but a few outcomes are alike, these are the number and the size of those few.
    events = np.where(varies, first**2 / second / row_weight / 4, 0.0)
    sizes = np.where(varies, second / first.clip(_TINY), 1.0)
    unknown = _PRIOR_EVENTS / (events + _PRIOR_EVENTS)
    sizes = sizes ** (1 - unknown) * (second.sum() / max(first.sum(), _TINY)) ** unknown
    sizes = sizes.clip(1e-50) * bool(first.any())
    usual = np.where(varies, sizes, np.inf)
    skew = (squares(residuals) / usual**3).sum() / max((second / usual**2).sum(), _TINY)
    skew, signs = _UNSEEN_SKEW * float(skew), np.array([[-1], [1]])

    independent = squares(weights).clip(_TINY)
    own = signs * squares(weights, weights, residuals) / independent
    borrowed = np.maximum(signs * skew, unknown) * sizes * row_weight
    design_effect = np.maximum(noise.variance * noise.bases**2 / independent, 1) ** varies
    return np.maximum(own, borrowed) * design_effect / noise.bases, skew


def _quantiles(tree: FittedTree, noise: _Noise, tests: SplitTests, sought: Floats | None) -> Floats:
    """`[score, output, leaf]`."""
    optimism, doubt, luck = _allowances(tree, noise, tests, sought)
    side = (SCORES / _Z).clip(-1, 1)[:, None, None]
    # A leaf that lacks its rare large outcomes seems surer, so the search favours that too.
    kept = np.where(side * optimism > 0, (1 - np.sign(side) * noise.skew).clip(0, 1), 1)
    scores = SCORES[:, None, None] - optimism * kept + side * doubt
    critical = -np.sign(scores) * stdtrit(noise.degrees, ndtr(-np.abs(scores).clip(max=8)))
    values = noise.values
    if tree.domain.classes is not None:  # Wilson's
        pull = critical**2 * noise.variance
        reach = np.sign(critical) * np.sqrt(pull * (values * (1 - values)).clip(0) + pull**2 / 4)
        found = (values + pull / 2 + reach) / (1 + pull)
    else:
        lean = critical**2 * np.where(critical > 0, noise.slopes[1], noise.slopes[0]) / 2
        reach = lean + np.sqrt(lean**2 + critical**2 * noise.variance)
        found = values + np.sign(critical) * reach * noise.unit
    return np.sort(found + side * np.where(side > 0, luck[1], luck[0]), axis=0)


def _allowances(
    tree: FittedTree, noise: _Noise, tests: SplitTests, sought: Floats | None
) -> tuple[Floats, ...]:
    """`[output, leaf]`: the optimism and the doubt about it, in the leaf's standard errors.

    Then `[downwards or upwards, output, leaf]`: how much of the value may be luck.
    """
    layout = tree.as_ensemble.layout
    bases = layout.pooled(noise.bases[None, None])[0]
    totals = (0 * noise.values if sought is None else sought) * noise.bases
    values = layout.pooled(totals[:, None]) / bases.clip(_TINY)
    optimism, luck, doubt = np.zeros_like(values), np.zeros((2, *values.shape)), 0 * bases
    shares = _share_of_luck(tests)
    inflation, shares = _OPTIMISM + _NEAR_THRESHOLD * shares, shares.clip(max=_MOST_LUCK)
    for slots, nodes, *children in layout.levels:
        for child, other in children, children[::-1]:
            # Times the root of a leaf's base, it is the leaf's correlation with the difference.
            tie = np.sqrt(bases[other] / bases[nodes] / bases[child])
            steps, unsure = values[:, child] - values[:, nodes], _DOUBT * tie
            if sought is None:  # Luck may then lie either way.
                unsure = unsure + shares[slots] * tests.scores[slots] * tie / 2
            optimism[:, child] = optimism[:, nodes] + inflation[slots] * tie * np.sign(steps)
            doubt[child] = doubt[nodes] + unsure**2
            luck[..., child] = luck[..., nodes] + shares[slots] * np.array([steps, -steps]).clip(0)
    roots = np.sqrt(noise.bases)
    return optimism[:, ::2] * roots, np.sqrt(doubt[::2]) * roots, luck[..., ::2]


def _share_of_luck(tests: SplitTests) -> Floats:
    """By slot: how much of its difference the interval must give up.

    A split is seen only if its score passes the threshold, so that score is a truncated normal
    (Lee, Sun, Sun and Taylor, 2016). Just past that, it says little of the true difference.
    """
    errors = np.geomspace(_Z + 1e-3, 30, 200)  # of the score, at the bound
    margins = errors + ndtri(ndtr(-errors) / ndtr(-_Z))
    further = np.interp(tests.scores - tests.thresholds, margins[::-1], errors[::-1] - _Z, right=0)
    return np.minimum(further / tests.scores.clip(_TINY), 1)
