"""Signs that a trial is not what the method assumes."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from bcart_jax._effects.confounding import Confounding
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.evidence import Splits, column_that_predicts
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.study import Study
from bcart_jax._effects.trial import Trial

_WARNING_ODDS = 200.0  # which chance reaches once in so many trials, at most
_MOVED_BY_CHANCE = 0.01  # how often chance alone is said to have moved an effect
_UNBALANCED = 0.25  # in standard deviations
_REMEDY = (
    "Leave out any column that was measured after treatment. If the chances differed by design, "
    "name a propensity column, or the strata. If the treatment was not randomised, set "
    "randomised=False (--not-randomised)."
)


def cautions_of(study: Study, confounding: Confounding | None) -> Iterator[str]:
    trial, scores, splits = study.trial, study.scores, study.odds.splits
    rng = np.random.default_rng([study.seed, 7])
    names, design = trial.data.schema.names, trial.design
    if confounding is None:
        chances = trial.chances[1:]
        errors = (trial.arm == np.arange(1, trial.n_arms)[:, None]) - chances
        column = column_that_predicts(splits, errors, chances * (1 - chances), _WARNING_ODDS, rng)
        if moved := _moved_by_adjusting(trial, scores, splits):
            yield moved[1]
        if column is not None and (not moved or moved[0] != column):
            beyond = f", beyond {design.propensity!r}" * (design.propensity is not None)
            yield (
                f"Column {names[column]!r} predicts the treatment{beyond}, so the treatment does "
                f"not look randomised, and these effects may be biased. {_REMEDY}"
            )
    elif (after := confounding.balance["after"]).max() > _UNBALANCED:
        yield (
            f"Even after weighting, the arms differ in {after.idxmax()!r} by {after.max():.2f} "
            "standard deviations, so these effects lean on the model of the outcome."
        )
    if trial.censoring is not None and trial.censoring.seen.any():
        seen, expected = (each[None] for each in trial.censoring)
        column = column_that_predicts(splits, seen - expected, expected, _WARNING_ODDS, rng)
        if column is not None:
            yield (
                f"Column {names[column]!r} predicts censoring, which is assumed to depend on the "
                "arm alone, so these effects may be biased. An earlier horizon lessens that."
            )


def _moved_by_adjusting(trial: Trial, scores: Scores, splits: Splits) -> tuple[int, str] | None:
    """Under randomisation, the arms' predicted outcomes differ only by chance."""
    design, weights = trial.data.design, trial.data.weights
    inverse = weights / trial.own_chance
    pull = inverse / np.bincount(trial.arm, inverse)[trial.arm]

    def differences(values: Floats) -> Floats:
        means = np.bincount(trial.arm, pull * values)
        return means[1:] - means[0]

    predicted = (scores.predicted - np.average(scores.predicted, weights=weights)) / scores.noise
    moves, signs = differences(predicted), np.eye(trial.n_arms)[1:] - np.eye(trial.n_arms)[0]
    errors = np.sqrt([design.variance(own[trial.arm] * pull * predicted).value for own in signs])
    excess = np.abs(moves) - errors * stdtrit(design.degrees, 1 - _MOVED_BY_CHANCE / 2 / len(moves))
    arm = int(excess.argmax())
    # A move that is small beside the effect's own error misleads nobody.
    if excess[arm] <= 0 or abs(moves[arm]) * scores.noise < design.mean(scores.effects[arm])[1] / 2:
        return None
    parts = [
        differences((np.bincount(codes, predicted) / np.bincount(codes).clip(1))[codes])[arm]
        for codes in splits.data.codes
    ]
    column = int(np.argmax(np.sign(moves[arm]) * np.array(parts)))
    plain, adjusted = differences(trial.outcome)[arm], design.mean(scores.effects[arm])[0]
    return column, (
        f"Adjusting for the columns moves the effect of {trial.design.treated[arm]!r} from "
        f"{plain:.3g} to {adjusted:.3g}, which is further than chance would. Column "
        f"{trial.data.schema.names[column]!r} predicts the treatment and the outcome, and does "
        f"most of that. If it is a second outcome, the first figure is the right one. {_REMEDY}"
    )
