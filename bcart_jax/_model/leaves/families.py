"""The families of score that the short tree's search has in C++, and how a leaf model names one.

| Family | Its sums | Its constants |
|---|---|---|
| mean | weight, total | shrinkage. The variance is shared |
| mean and spread | weight, total, squares | shrinkage, and the precision's shape and rate |
| classes | weight, each class but the first | the prior's rows of a class; 0 plugs in the shares |
| rate | exposure, count, and perhaps both for an early part | shape, rate, log odds of two rates |
| power | exposure, total | the prior's exposure and total, and Tweedie's power |
| effect | see `ScoreEffects` | the least rows of an arm, and the treatments if sums pass four |
| hazards | events, then hazards outlived, by interval | shape, log priors of one factor, of each |
| tied hazards | the same | the same, then each interval's baseline |
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Sum = NDArray[np.float64]  # each row's part in it

# As `FamilyKind` in cpp/search/short/table.h.
FAMILIES = (
    *("JAX", "mean", "mean and spread", "classes", "rate", "power"),
    *("effect", "hazards", "tied hazards"),
)


class Score(NamedTuple):
    """A leaf's log likelihood, less any part that is a sum over its rows."""

    family: str
    sums: Sequence[Sum]
    constants: Sequence[float]


class Ratio(NamedTuple):
    """A leaf's value rises with each amount over the base."""

    base: Sum
    amounts: Sequence[Sum]
    prior_base: float = 0.0
    prior_amount: float = 0.0


class SearchForm(NamedTuple):
    score: Score
    value: Ratio  # which orders levels, and leaves that have a direction
    rough: Score | None = None  # a cheaper score to scan cuts by
    # In which a split's sides may differ, besides their value.
    other_contrasts: Sequence[Ratio] = ()
