"""The mean scores in some leaves, with errors that hold for few events and for groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from bcart_jax._data.design import Design, totals_by
from bcart_jax._effects.cross_fitting import Floats, shared_variance
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.selection import LEVEL, Mean
from bcart_jax._effects.trial import Trial

_Z = float(ndtri(0.5 + LEVEL / 2))
_LEAN = (2 * _Z**2 + 1) / 6  # Cornish and Fisher's, for a studentised mean
_ONE_SIDED = 0.2  # An outcome is skewed if one tail is shorter than this share of the other.
_MOST_RESTORED = 5.0  # A lone group's residual is 0, and no factor restores it.


def leaf_means(
    trial: Trial, scores: Scores, leaves: NDArray[Any], n_leaves: int
) -> list[list[Mean]]:
    """`[leaf][treatment]`. Where a leaf has fewer than two rows of an arm, its means are NaN.

    Each arm gets half of one large residual more, or it would seem certain without a rare event.
    With that and the lean, a count of events gets all but exactly its mid-p interval.
    """
    design, weights, n_arms = trial.data.design, trial.data.weights, trial.n_arms
    cells, unit = leaves.astype(np.intp) * n_arms + trial.arm, scores.noise

    def by_cell(values: Any) -> Floats:
        return np.bincount(cells, values, n_leaves * n_arms).reshape(n_leaves, n_arms).astype(float)

    def padded(values: Floats, size: int) -> Floats:
        """The last leaves may be empty."""
        return np.pad(values, (0, size - len(values)), constant_values=1)

    shares = weights / np.bincount(leaves, weights, n_leaves)[leaves]
    pulls = shares / trial.own_chance  # of a row's outcome on its arm's mean
    pull = by_cell(pulls**2) / by_cell(pulls).clip(1e-300)
    size, skew = _large_residual(scores.residual / unit)
    added, is_known = (size * pull) ** 2 / 2, by_cell(None) > 1
    low, middle, high = np.quantile(trial.outcome, [0, 0.5, 1])
    is_skewed = min(middle - low, high - middle) < _ONE_SIDED * max(middle - low, high - middle)
    # The part of the prognosis that no model learnt may confound as the learnt part does. The
    # interval leans against that bias, and takes it to be uncertain by its whole size.
    prognosis = by_cell(weights * scores.predicted / unit) / by_cell(weights).clip(1e-300)
    biases, found = scores.unadjusted * (prognosis - prognosis[:, :1]), []
    for arm, own in enumerate(scores.effects, 1):
        values, pair = np.bincount(leaves, shares * own, n_leaves), [0, arm]
        residuals = (own - values[leaves]) / unit
        influence = shares * residuals
        variance = padded(design.variance(influence, leaves).value, n_leaves)
        own_cells = design.variance(influence, cells).value
        parts, factors, degrees = (
            padded(each, added.size).reshape(added.shape)[:, pair]
            for each in (own_cells, *_for_few_units(design, cells, pulls, residuals))
        )
        parts += added[:, pair] + 1e-300
        parts /= parts.sum(axis=1, keepdims=True)
        # The design's variance has allowed for one mean already.
        variance *= (parts * factors).sum(axis=1) * design.degrees / (design.degrees + 1)
        variance += added[:, pair].sum(axis=1) + biases[:, arm] ** 2
        widening = stdtrit(1 / (parts**2 / degrees).sum(axis=1), 0.5 + LEVEL / 2) / _Z
        third = by_cell(influence**3).sum(axis=1) + skew * (added * pull)[:, pair] @ [-1, 1]
        lean = is_skewed * _LEAN * third / variance.clip(1e-300) - biases[:, arm]
        columns = np.array([values, unit * widening * np.sqrt(variance), unit * lean])
        columns[:, ~is_known[:, pair].all(axis=1)] = np.nan
        largest = trial.design.largest_effect
        found.append([Mean._make([*each, largest]) for each in columns.T.tolist()])
    return [list(each) for each in zip(*found, strict=True)]


def overall_effects(trial: Trial, scores: Scores) -> Floats:
    """`[treatment, 3]`: each with its interval."""
    means = leaf_means(trial, scores, np.zeros(len(trial.arm), np.uint8), 1)[0]
    return np.array([mean.estimate() for mean in means])


def arm_table(
    trial: Trial, leaves: NDArray[Any], n_leaves: int
) -> tuple[NDArray[np.int64], Floats]:
    """`[leaf, arm]`: the rows, and their mean outcome, weighted where the chances differ."""
    cells = leaves.astype(np.intp) * trial.n_arms + trial.arm
    weights = trial.data.weights / trial.own_chance
    rows, totals, sizes = (
        np.bincount(cells, each, n_leaves * trial.n_arms).reshape(n_leaves, -1)
        for each in (None, weights * trial.outcome, weights)
    )
    return rows.astype(np.int64), totals / np.where(rows > 0, sizes, np.nan)


def _for_few_units(
    design: Design, cells: NDArray[np.intp], pulls: Floats, residuals: Floats
) -> tuple[Floats, Floats]:
    """By cell: the factor that makes its variance unbiased, and its degrees of freedom.

    Residuals are about the cell's own mean, which a large group or weight draws towards itself.
    This is Bell and McCaffrey's correction, under a model of random effects for the groups.
    """
    leverage = pulls / np.bincount(cells, pulls)[cells]
    variances, size = leverage**2, int(cells.max()) + 1
    if (clusters := design.clusters) is not None:
        units, at = np.unique(clusters * np.int64(size) + cells, return_inverse=True)
        cells, leverage = units % size, totals_by(at, leverage)
        shared = shared_variance(clusters, residuals)
        variances = shared * leverage**2 + (1 - shared) * totals_by(at, variances)
    variances /= np.bincount(cells, variances)[cells]
    seen = np.bincount(cells, variances * (1 - 2 * leverage) + leverage**2)
    units = 1 / np.bincount(cells, variances**2).clip(1e-300)
    return 1 / seen.clip(1 / _MOST_RESTORED), (units - 1).clip(1, max(design.degrees, 1))


def _large_residual(residuals: Floats) -> tuple[float, float]:
    """Its size, such that larger ones make half of the sum of squares, and its mean with a sign."""
    squares = np.sort(residuals**2)
    size = float(np.sqrt(squares[np.searchsorted(squares.cumsum(), squares.sum() / 2)]))
    return size, size * float(residuals @ np.abs(residuals) / (squares.sum() or 1))
