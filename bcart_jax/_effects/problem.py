"""A trial's scores as a problem like any other."""

from dataclasses import replace

import numpy as np

from bcart_jax._data import MISSING, TrainingData
from bcart_jax._effects.policy import Policy
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.trial import Trial
from bcart_jax._model.fixed_point import to_fixed_point
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION, SCORE, TREATED, EffectLeaf
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._model.problem import Problem, assemble_problem
from bcart_jax._model.shape_priors import prior_settings

_PRIOR = {"kind": "poisson", "rate": 5}  # It chooses the size, once there is known to be a split.
# Effects are seen faintly, so close cuts are one hypothesis. The prior on a rule is that of so
# many quantiles, and the search still settles each cut on the raw values.
_BINS = 32
# A rule's gain counts so many times what the likelihood would make of a step as large as the
# scores' spread. So it ranks the trees, and the likelihood settles what the gain leaves open.
_GAIN_FIRST = 2.0


def effect_problem(
    trial: Trial,
    scores: Scores,
    fixed_cuts: list[int],
    min_samples_arm: int,
    max_depth: int,
    max_leaves: int,
) -> Problem:
    data = replace(with_fewer_cuts(trial.data, fixed_cuts), y=scores.effects[0])
    weights, n_treatments = data.weights, len(scores.effects)
    mean, scale = mean_and_spread(scores.effects.ravel(), np.tile(weights, n_treatments))
    rows = np.empty((2 + 4 * n_treatments, data.n_rows))
    rows[SCORE] = (scores.effects - mean) / scale
    rows[TREATED] = trial.arm == np.arange(1, trial.n_arms)[:, None]
    rows[INFORMATION], rows[DEPARTURE] = scores.information / weights, scores.departure / weights
    rows[-1] = (rows[SCORE] ** 2).sum(axis=0)
    leaf = EffectLeaf(
        mean=mean,
        scale=scale,
        shrinkage=0.0,
        shape=0.5,
        rate=0.5,
        n_rows=data.total_weight,
        sum_of_squares=float(weights @ rows[-1]),
        shared_variance=False,
        plug_in=True,
        min_samples_arm=min_samples_arm,
        treatments=tuple(map(str, trial.design.treated)) if n_treatments > 1 else (),
    )
    statistics, units = to_fixed_point(rows[1:].T, weights)
    limits = prior_settings(_PRIOR), trial.n_arms * min_samples_arm, max_depth, max_leaves
    return assemble_problem(data, leaf, scores.effects, statistics, units, *limits)


def for_gain(problem: Problem, policy: Policy, scores: Scores) -> Problem:
    """The same problem, whose search is paid for what each leaf's rule gains.

    Under a budget, a treated row costs what the best row that is left untreated would gain.
    """
    leaf, weights, price = problem.model.leaf, problem.data.weights, 0.0
    assert isinstance(leaf, EffectLeaf)
    mean, scale = leaf.mean, leaf.scale
    if policy.budget is not None:
        best = policy.net_benefit(scores.rough).max(axis=0)
        price = max(
            0.0, np.quantile(best, 1 - policy.budget, weights=weights, method="inverted_cdf")
        )
    by_row = policy.net_benefit(np.full((len(scores.effects), 1), mean)) - price
    by_score = np.full_like(by_row, scale if policy.higher_is_better else -scale)
    payments = np.hstack([by_row, by_score]) / scores.noise * (_GAIN_FIRST * scale / scores.noise)
    return replace(problem, model=problem.model._replace(leaf=replace(leaf, payments=payments)))


def with_fewer_cuts(data: TrainingData, fixed: list[int]) -> TrainingData:
    columns, codes = list(data.schema.columns), data.codes.copy()
    for position, column in enumerate(columns):
        if column.levels or column.n_bins <= _BINS or position in fixed:
            continue
        present = codes[position] != MISSING
        below = np.bincount(codes[position, present], minlength=column.n_bins).cumsum()
        kept = np.searchsorted(below, np.arange(1, _BINS) * below[-1] / _BINS)
        kept = np.unique(kept.clip(max=len(column.edges) - 1))
        columns[position] = replace(column, edges=tuple(column.edges[cut] for cut in kept))
        codes[position, present] = np.searchsorted(kept, codes[position, present])
    return replace(data, schema=replace(data.schema, columns=tuple(columns)), codes=codes)
