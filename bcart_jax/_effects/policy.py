"""Whom to treat, and what that rule gains on rows that its tree never saw."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.selection import LEVEL
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.space import Space


class Policy(NamedTuple):
    cost: float  # of treating one row, in the outcome's units
    higher_is_better: bool

    def net_benefit(self, effects: Floats) -> Floats:
        return (effects if self.higher_is_better else -effects) - self.cost


def held_out_gains(space: Space, policy: Policy, folds: Mapping[int, Converted]) -> pd.DataFrame:
    """A row's mean gain over treating all, and none. `folds` holds each training sample's tree."""
    benefit = policy.net_benefit(space.problem.data.y[space.repeats.rows])
    held, treated = np.zeros((2, len(benefit)))
    for sample, fitted in folds.items():
        treats = policy.net_benefit(space.leaf.parameters(fitted.tree.sums)[0]) > 0
        own = space.samples[0] - space.samples[sample]
        held, treated = held + own, treated + own * treats[fitted.leaves]
    total, gains = held.sum() or math.nan, []
    for changed, change in (held - treated, -benefit), (treated, benefit):
        gain = changed @ change / total
        error = math.sqrt(max(changed @ change**2 / total - gain**2, 0) / total)
        gains.append(gain + error * ndtri([0.5, 0.5 - LEVEL / 2, 0.5 + LEVEL / 2]))
    index = pd.Index(["all", "none"], name="over_treating")
    return pd.DataFrame(np.array(gains) + 0.0, index, ["gain", "lower", "upper"])
