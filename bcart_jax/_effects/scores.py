"""Each row's score: a number whose mean is that row's effect, whatever predicts the outcome."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from bcart_jax._effects.cross_fitting import CrossFitter, Floats
from bcart_jax._effects.trial import Trial
from bcart_jax._model.leaves.normal import mean_and_spread

# The prior's standard deviation for a leaf's effect, in the outcome's noise deviations. Two leaves
# then differ by about 0.7, the usual scale of a default Bayes factor for two means.
_PRIOR_SPREAD = 0.5
_LEAST_NOISE = 1e-5  # of the outcome's spread
_LEAST_SHARE_OF_SPREAD = 0.3  # no row is taken to be quieter than this, against the average


class Scores(NamedTuple):
    """By row. The last two are those of `EffectLeaf`."""

    effect: Floats  # the augmented inverse-propensity score, in the outcome's units
    information: Floats
    departure: Floats


def score_rows(trial: Trial, rng: np.random.Generator) -> Scores:
    is_treated, chance = trial.is_treated, trial.propensity
    centre, scale = mean_and_spread(trial.outcome, np.ones(len(chance)))
    outcome, surprise = trial.outcome / scale - centre / scale, is_treated - chance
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
    error, effect = contrast * noise, rough + contrast * noise

    by_arm = np.bincount(is_treated, noise**2) / np.bincount(is_treated) + _LEAST_NOISE**2
    variance = by_arm[0] / (1 - chance) + by_arm[1] / chance
    variance *= _relative_variance(fitter, np.abs(error) / np.sqrt(variance))
    prior_variance = _PRIOR_SPREAD**2 * by_arm.mean() + rough.var()
    departure = (effect - np.average(effect, weights=1 / variance)) / variance
    # With a third from the row's own square, the likelihood ratio has a mean of at most 1 for any
    # noise of this variance (Delyon, 2009). So no outlier, and no rare event, makes a subgroup.
    information = (2 + error**2 / variance) / (3 * variance)
    return Scores(scale * effect, prior_variance * information, np.sqrt(prior_variance) * departure)


def _relative_variance(fitter: CrossFitter, sizes: Floats) -> Floats:
    """Sizes show where the noise is larger, and have lighter tails than squares do."""
    if sizes.mean() < 0.01:  # There is no noise, only rounding.
        return np.ones(len(sizes))
    spread = (fitter.additive(sizes) / sizes.mean()).clip(_LEAST_SHARE_OF_SPREAD)
    powers = spread[:, None] ** np.arange(3)
    variance = powers @ nnls(powers / spread[:, None], sizes**2 / spread)[0]
    return variance * np.mean(sizes**2 / variance)
