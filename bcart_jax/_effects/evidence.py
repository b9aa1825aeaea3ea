"""The odds that the effect varies: a sum over every split of the table, against no split."""

import math

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import logsumexp

from bcart_jax._data import Column
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION, EffectLeaf
from bcart_jax._model.problem import Problem

LEAST_ODDS = 3.0  # for a subgroup to be shown
FALSE_RATE = 0.05  # the most often that a constant effect may reach the odds that are asked for
_FLIPS = 199
_MOST_SUBSETS = 512  # of a column's levels. Beyond, a uniform sample stands for them all
_BATCH_CELLS = 1 << 22


class Splits:
    """Every rule of the model at the root, with its prior."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        data, leaf = problem.data, problem.model.leaf
        assert isinstance(leaf, EffectLeaf)
        self._leaf = leaf
        self._statistics = problem.statistics * problem.model.units
        columns = data.schema.columns
        sides = [_left_sides(column, rng) for column in columns]
        counts = np.array([len(each) for each in sides])
        self.columns = np.repeat(np.arange(len(columns)), counts)
        self._log_priors = -np.log(counts[self.columns] * np.count_nonzero(counts))
        self._bins_by_rule = scipy.sparse.block_diag(
            [scipy.sparse.csr_array(each) for each in sides], "csr"
        )
        widths = np.array([column.n_bins + 1 for column in columns])
        bins = np.minimum(data.codes.T, widths - 1) + (widths.cumsum() - widths)
        starts = np.arange(data.n_rows + 1) * len(columns)
        shape = widths.sum(), data.n_rows
        self._rows_by_bin = scipy.sparse.csc_array(
            (np.ones(bins.size), bins.ravel(), starts), shape
        )
        self._sums = self._sum(self._statistics)

    def log_odds(self, counts: Floats) -> float:
        """Of two leaves against one, in a sample that holds each row so often."""
        sums = self._sum(self._statistics * counts[:, None])
        return float(_total(self._log_weights(sums, sums[:, INFORMATION], sums[:, DEPARTURE])))

    def log_odds_after(self, shifts: Floats) -> float:
        """With so much added to each row's departure."""
        return float(self._log_odds_with((self._statistics[:, DEPARTURE] + shifts)[:, None])[0])

    def _log_odds_with(self, departures: Floats) -> Floats:
        """For each of `[rows, trial]` in place of the rows' own departures."""
        information = self._statistics[:, INFORMATION, None]
        centred = departures - information * departures.sum(axis=0) / information.sum()
        sums = self._sum(centred).swapaxes(0, 1)
        own = self._sums[:, INFORMATION]
        return _total(self._log_weights(self._sums, own, sums))

    def needed_log_odds(self, rng: np.random.Generator) -> float:
        """With each row's sign drawn at random the effect is constant, and the noise is its own."""
        departures = self._statistics[:, DEPARTURE, None]
        size = max(1, _BATCH_CELLS // max(len(departures), len(self.columns)))
        by_chance = [
            self._log_odds_with(departures * rng.choice([-1, 1], (len(departures), flips)))
            for flips in np.diff([*range(0, _FLIPS, size), _FLIPS])
        ]
        exceeded = np.sort(np.concatenate(by_chance))[-round(FALSE_RATE * (_FLIPS + 1))]
        return max(math.log(LEAST_ODDS), float(exceeded))

    def column_that_predicts(self, errors: Floats, variances: Floats, odds: float) -> int | None:
        """If errors of mean 0 show such odds of varying, which chance does once in so many."""
        unit = math.sqrt(variances.mean()) * 4  # A prior spread of a quarter of their own.
        information = (2 * variances + errors**2) / 3 / unit**2
        centred = errors / unit - information * errors.sum() / unit / information.sum()
        sums = self._sum(np.column_stack([information, centred]))
        weights = self._log_priors + _log_ratio(sums[:, 0], sums[:, 1])
        return int(self.columns[weights.argmax()]) if _total(weights) > math.log(odds) else None

    def _sum(self, values: Floats) -> Floats:
        """`[side, value, rule]`, from `[rows, value]`."""
        left = (self._bins_by_rule @ (self._rows_by_bin @ values)).T
        return np.stack([left, values.sum(axis=0)[:, None] - left])

    def _log_weights(self, sums: Floats, information: Floats, departures: Floats) -> Floats:
        allowed = self._leaf.holds_both_arms(sums.swapaxes(0, 1)).all(axis=0)
        # Rules that leave an arm short are not offered, and the others share their prior.
        priors = np.where(allowed, self._log_priors, -np.inf)
        priors -= _total(priors) if allowed.any() else 0
        return priors + _log_ratio(information, departures)


def log_odds_of(problem: Problem, tree: FittedTree, sums: Floats) -> float:
    """Of one tree against a single leaf, from its `[statistic, leaf]`."""
    model, size = problem.model, tree.n_leaves
    if size == 1:
        return -math.inf
    shape = model.shape.by_leaves[size]
    rules = model.rules.log_prior[tree.tree.rules.column[: size - 1]].sum()
    return float(
        shape + rules + _log_ratio(sums[INFORMATION, :, None], sums[DEPARTURE, :, None])[0]
    )


def _log_ratio(information: Floats, departures: Floats) -> Floats:
    """The likelihood of leaves `[..., leaf, tree]`, over that of their rows as one leaf."""

    def score(information: Floats, departure: Floats) -> Floats:
        return (departure**2 / (1 + information) - np.log1p(information)) / 2

    together = score(information.sum(axis=-2), departures.sum(axis=-2))
    return score(information, departures).sum(axis=-2) - together


def _total(log_weights: Floats) -> Floats:
    if not log_weights.shape[-1]:
        return np.full(log_weights.shape[:-1], -np.inf)
    return logsumexp(log_weights, axis=-1)


def _left_sides(column: Column, rng: np.random.Generator) -> NDArray[np.bool_]:
    """`[rule, bin]`: whether it goes left. The last bin holds missing values."""
    width = column.n_bins + 1
    if not column.categorical:
        below = np.tri(column.n_bins, width, dtype=bool)
        with_missing = below[:-1] | (np.arange(width) == width - 1)
        return np.vstack([below, with_missing]) if column.has_missing else below[:-1]
    free = column.n_bins + column.has_missing - 1
    if 2**free <= _MOST_SUBSETS:
        chosen = np.arange(1, 2**free)[:, None] >> np.arange(free) & 1
    else:
        chosen = rng.integers(2, size=(_MOST_SUBSETS, free))
    return np.pad(chosen, ((0, 0), (0, width - free))).astype(bool)
