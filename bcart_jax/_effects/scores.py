"""Each row's score: a number whose mean is that row's effect, whatever predicts the outcome."""

from typing import NamedTuple

import numpy as np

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
    """By row. `information` and `departure` are those of `EffectLeaf`."""

    effect: Floats  # the augmented inverse-propensity score, in the outcome's units
    information: Floats
    departure: Floats
    noise: float  # the scores' standard deviation about the rough effects, over the outcome's
    effect_dominates: bool  # if so, what the rough effects miss may be most of that noise


def score_rows(trial: Trial, rng: np.random.Generator, pilot: Floats | None = None) -> Scores:
    """A `pilot` guess at each row's effect changes no score's mean, and can lessen the noise."""
    is_treated, chance = trial.is_treated, trial.propensity
    centre, scale = mean_and_spread(trial.outcome, np.ones(len(chance)))
    outcome, surprise = trial.outcome / scale - centre / scale, is_treated - chance
    guess = 0.0 if pilot is None else pilot / scale
    outcome -= is_treated * guess
    contrast = surprise / (chance * (1 - chance))

    def difference(values: Floats) -> float:
        control, treated = np.bincount(is_treated, contrast * values)
        weights = np.bincount(is_treated, contrast)
        return treated / weights[1] - control / weights[0]

    untreated = outcome - surprise * difference(outcome)
    fitter = CrossFitter(trial.data, chance, untreated, rng)
    residual = outcome - fitter.with_interactions(untreated)
    # A rough effect for each row, so that a real subgroup is not counted as noise.
    overall = difference(residual)
    rough = overall + fitter.additive(contrast * (residual - surprise * overall))
    noise = residual - surprise * rough
    error, rough = contrast * noise, rough + guess
    effect, signal = rough + error, rough.var() / (np.mean(error**2) + _LEAST_NOISE**2)

    by_arm = np.bincount(is_treated, noise**2) / np.bincount(is_treated) + _LEAST_NOISE**2
    variance = by_arm[0] / (1 - chance) + by_arm[1] / chance
    variance *= _relative_variance(fitter, np.abs(error) / np.sqrt(variance))
    if pilot is not None:  # It may fit one leaf far worse than another.
        leaves = np.unique(pilot, return_inverse=True)[1]
        variance *= ((np.bincount(leaves, error**2 / variance) + 1) / (np.bincount(leaves) + 1))[
            leaves
        ]
    prior_variance = _PRIOR_SPREAD**2 * by_arm.mean() + rough.var()
    departure = (effect - np.average(effect, weights=1 / variance)) / variance
    # With a third from the row's own square, the likelihood ratio has a mean of at most 1 for any
    # noise of this variance (Delyon, 2009). So no outlier, and no rare event, makes a subgroup.
    information = (2 + error**2 / variance) / (3 * variance)
    if signal > min(_DOMINANT, _BEYOND_DOUBT / len(effect)):
        # Far from the overall effect, chance in the information would itself look like subgroups.
        departure = information * rough + error / variance
        departure -= information * departure.sum() / information.sum()
    information, departure = prior_variance * information, np.sqrt(prior_variance) * departure
    return Scores(scale * effect, information, departure, error.std(), signal > _DOMINANT)


def _relative_variance(fitter: CrossFitter, sizes: Floats) -> Floats:
    """Sizes show where the noise is larger, and have lighter tails than squares do."""
    from scipy.optimize import nnls  # Slow to import.

    if sizes.mean() < 0.01:  # There is no noise, only rounding.
        return np.ones(len(sizes))
    spread = (fitter.additive(sizes) / sizes.mean()).clip(_LEAST_SHARE_OF_SPREAD)
    powers = spread[:, None] ** np.arange(3)
    variance = powers @ nnls(powers / spread[:, None], sizes**2 / spread)[0]
    return variance * np.mean(sizes**2 / variance)
