"""Each row's scores: numbers whose means are that row's effects, whatever predicts the outcome."""

from typing import NamedTuple

import numpy as np

from bcart_jax._effects.clock import Clock
from bcart_jax._effects.cross_fitting import CrossFitter, Floats
from bcart_jax._effects.trial import Trial
from bcart_jax._model.leaves.normal import mean_and_spread

# The prior's standard deviation for a leaf's effect, in the outcome's noise deviations. Two leaves
# then differ by about 0.7, the usual scale of a default Bayes factor for two means.
_PRIOR_SPREAD = 0.5
_LEAST_NOISE = 1e-5  # of the outcome's spread
_LEAST_SHARE_OF_SPREAD = 0.3  # no row is taken to be quieter than this, against the average
# The effect's variance over the scores' noise: where it swamps the splines, and times the rows,
# where it is beyond any doubt.
_DOMINANT, _BEYOND_DOUBT = 0.125, 400


class Scores(NamedTuple):
    """`information` and `departure` are those of `EffectLeaf`, with the rows' weights in them."""

    effects: Floats  # [treatment, row]: augmented inverse-propensity scores, in the outcome's units
    information: Floats  # [contrast, row]
    departure: Floats
    rough: Floats  # [treatment, row]: effects that the splines predict
    predicted: Floats  # by row: the outcome that the columns predict, less a constant
    residual: Floats  # by row: what those and the rough effects leave of it
    unadjusted: float  # the share of the confounding that the predictions may have missed
    noise: float  # the scores' standard deviation about the rough effects
    effect_dominates: bool  # if so, what the rough effects miss may be most of that noise


def score_rows(
    trial: Trial, rng: np.random.Generator, clock: Clock, pilot: Floats | None = None
) -> Scores:
    """A `pilot` guess at each row's effects changes no score's mean, and can lessen the noise."""
    arm, chances, own_chance = trial.arm, trial.chances, trial.own_chance
    centre, scale = mean_and_spread(trial.outcome, trial.data.weights)
    outcome = trial.outcome / scale - centre / scale
    if pilot is not None:
        outcome -= np.choose(arm, [0, *pilot]) / scale
    inverse, against_control = trial.data.weights / own_chance, np.eye(trial.n_arms)[1:]
    against_control[:, 0] = -1

    def by_arm(values: Floats) -> Floats:
        return np.bincount(arm, inverse * values) / np.bincount(arm, inverse)

    levelled = outcome - by_arm(outcome)[arm]
    fitter = CrossFitter(trial.data, list(chances[1:]), levelled, rng, clock)
    predicted, missed = fitter.with_interactions(levelled, trial.design.estimates_chances)
    clock.show("scoring the rows")
    means = by_arm(outcome - predicted)
    residual = outcome - predicted - means[arm]
    # A rough effect for each row, so that a real subgroup is not counted as noise.
    rough = np.array([fitter.additive(own[arm] * residual / own_chance) for own in against_control])
    residual -= np.choose(arm, [0, *rough]) - np.einsum("ar,ar->r", chances[1:], rough)
    rough += (against_control @ means)[:, None] + (0 if pilot is None else pilot / scale)
    effects = rough + against_control[:, arm] * (residual / own_chance)

    variances = np.bincount(arm, residual**2) / np.bincount(arm) + _LEAST_NOISE**2
    contrasts = _uncorrelated_contrasts(variances * (1 / chances).mean(axis=1))
    error, expected = contrasts[:, arm] * (residual / own_chance), contrasts[:, 1:] @ rough
    variance = (contrasts**2 * variances) @ (1 / chances)
    variance *= _relative_variance(fitter, np.sqrt(np.mean(error**2 / variance, axis=0)))
    if pilot is not None:  # It may fit one leaf far worse than another.
        leaves = np.unique(pilot[0], return_inverse=True)[1]
        excess = np.bincount(leaves, np.mean(error**2 / variance, axis=0))
        variance *= ((excess + 1) / (np.bincount(leaves) + 1))[leaves]
    noise = float(np.mean(error**2)) + _LEAST_NOISE**2
    signal, weights = expected.var(axis=1).mean() / noise, _evened(fitter, trial.data.weights)
    # With a third from the row's own square, the likelihood ratio has a mean of at most 1 for any
    # noise of this variance (Delyon, 2009). So no outlier, and no rare event, makes a subgroup.
    information, precision = (
        weights**2 * (2 + error**2 / variance) / (3 * variance),
        weights / variance,
    )
    # Far from the overall effect, chance in the information would itself look like subgroups.
    slope = information if signal > min(_DOMINANT, _BEYOND_DOUBT / len(arm)) else precision
    departure = slope * expected + precision * error
    departure -= slope * (departure.sum(axis=1) / slope.sum(axis=1))[:, None]
    prior = _PRIOR_SPREAD**2 * variances.mean() * (contrasts**2).sum(axis=1) / 2
    prior = (prior + expected.var(axis=1))[:, None]
    return Scores(
        *(scale * effects, prior * information, np.sqrt(prior) * departure),
        *(scale * rough, scale * predicted, scale * residual),
        trial.design.estimates_chances * missed / (missed + predicted.var() or 1),
        scale * noise**0.5,
        signal > _DOMINANT,
    )


def _uncorrelated_contrasts(variances: Floats) -> Floats:
    """`[contrast, arm]`: each treatment against the arms before it, pooled by their precision."""
    earlier = np.tri(len(variances) - 1, len(variances)) / variances
    return np.eye(len(variances))[1:] - earlier / earlier.sum(axis=1, keepdims=True)


def _evened(fitter: CrossFitter, weights: Floats) -> Floats | float:
    """What the columns predict of a weight changes no effect given them, and only adds noise."""
    if np.ptp(weights) == 0:
        return 1.0
    weights = weights / np.exp(fitter.additive(np.log(weights)))
    return weights * weights.sum() / (weights @ weights)


def _relative_variance(fitter: CrossFitter, sizes: Floats) -> Floats:
    """Sizes show where the noise is larger, and have lighter tails than squares do."""
    from scipy.optimize import nnls  # Slow to import.

    if sizes.mean() < 0.01:  # There is no noise, only rounding.
        return np.ones(len(sizes))
    spread = (fitter.additive(sizes) / sizes.mean()).clip(_LEAST_SHARE_OF_SPREAD)
    powers = spread[:, None] ** np.arange(3)
    variance = powers @ nnls(powers / spread[:, None], sizes**2 / spread)[0]
    return variance * np.mean(sizes**2 / variance)
