"""Without randomisation: how alike the arms are, and what it would take to explain an effect."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from bcart_jax._data import MISSING, TrainingData
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.trial import Trial

_COMMON = 0.02  # the least share of the rows, for a level's balance to count


class Confounding(NamedTuple):
    overlap: pd.DataFrame  # by arm
    balance: pd.DataFrame  # by column
    # [treatment, 2]: the strength that would bring the effect to 0, and that for its interval.
    strengths: Floats


def confounding_of(trial: Trial, scores: Scores, overall: Floats) -> Confounding:
    """`overall` is `[treatment, 3]`: each effect and its interval."""
    weights = trial.data.weights
    inverse = weights / trial.own_chance
    overlap = pd.DataFrame(
        np.quantile(trial.chances, [0, 0.05, 0.5, 0.95, 1], axis=1).T,
        pd.Index(list(map(str, trial.design.arms)), name="arm"),
        ["least", "low", "median", "high", "most"],
    )
    overlap.insert(0, "rows", np.bincount(trial.arm).astype(np.int64))
    worth = np.bincount(trial.arm, inverse) ** 2 / np.bincount(trial.arm, inverse**2)
    overlap.insert(1, "effective_rows", worth)

    names, found = trial.data.schema.names, {}
    for position in np.flatnonzero(np.ptp(trial.data.codes, axis=1)).tolist():
        own = [
            [_difference(trial, values, each) for each in (weights, inverse)]
            for values in _features(trial.data, position)
        ]
        found[names[position]] = np.max([[0.0, 0.0], *own], axis=0)
    index = pd.Index(list(found), name="column")
    balance = pd.DataFrame(np.reshape(list(found.values()), (-1, 2)), index, ["before", "after"])

    # A confounder that explains the share s of both biases the effect by at most
    # `reach * s / sqrt(1 - s)`. The root of that is the robustness value.
    spread = np.average(1 / trial.chances, axis=1, weights=weights)
    variance = np.average((scores.residual / scores.noise) ** 2, weights=weights) + 1e-12
    reach = scores.noise * np.sqrt(variance * (spread[0] + spread[1:]))
    nearest = np.maximum(overall[:, 1], -overall[:, 2]).clip(0)
    squares = (np.column_stack([overall[:, 0], nearest]) / reach[:, None]) ** 2
    strengths = (np.sqrt(squares**2 + 4 * squares) - squares) / 2
    return Confounding(overlap, balance.sort_values("before", ascending=False), strengths)


def _features(data: TrainingData, position: int) -> Iterator[Floats]:
    column, codes = data.schema.columns[position], data.codes[position]
    for code in np.flatnonzero(np.bincount(codes) >= _COMMON * len(codes)):
        if column.categorical or code == MISSING:
            yield (codes == code) * 1.0
    if not column.categorical:
        values = data.schema.numeric(data.X, [position])[:, 0] if column.is_numeric else codes * 1.0
        values = codes * 1.0 if np.isinf(values).any() else values
        values = values / (np.abs(values[codes != MISSING]).max() or 1)
        yield np.where(codes == MISSING, values[codes != MISSING].mean(), values)


def _difference(trial: Trial, values: Floats, weights: Floats) -> float:
    """The largest between a treatment's mean and the control's, in standard deviations."""
    means = np.bincount(trial.arm, weights * values) / np.bincount(trial.arm, weights)
    return float(np.abs(means - means[0]).max() / (values.std() or 1))
