"""A trial's scores as a problem like any other."""

from dataclasses import replace

import numpy as np

from bcart_jax._data import MISSING, TrainingData
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.trial import Trial
from bcart_jax._model.fixed_point import to_fixed_point
from bcart_jax._model.leaves.effect import EffectLeaf
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._model.problem import Problem, assemble_problem
from bcart_jax._model.shape_priors import prior_settings

_PRIOR = {"kind": "poisson", "rate": 5}  # It chooses the size, once there is known to be a split.
# Effects are seen faintly, so close cuts are one hypothesis. The prior on a rule is that of so
# many quantiles, and the search still settles each cut on the raw values.
_BINS = 32


def effect_problem(
    trial: Trial,
    scores: Scores,
    fixed_cuts: list[int],
    min_samples_arm: int,
    max_depth: int,
    max_leaves: int,
) -> Problem:
    data = replace(_with_fewer_cuts(trial.data, fixed_cuts), y=scores.effect)
    mean, scale = mean_and_spread(data.y, data.weights)
    z = (data.y - mean) / scale
    leaf = EffectLeaf(
        mean=mean,
        scale=scale,
        shrinkage=0.0,
        shape=0.5,
        rate=0.5,
        n_rows=data.total_weight,
        sum_of_squares=float(z @ z),
        shared_variance=False,
        plug_in=True,
        min_samples_arm=min_samples_arm,
    )
    rows = np.column_stack([z, trial.is_treated, scores.information, scores.departure, z * z])
    statistics, units = to_fixed_point(rows, data.weights)
    limits = 2 * min_samples_arm, max_depth, max_leaves
    return assemble_problem(data, leaf, None, statistics, units, prior_settings(_PRIOR), *limits)


def _with_fewer_cuts(data: TrainingData, fixed: list[int]) -> TrainingData:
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
