"""A leaf's effect and its interval, given that the search chose this tree.

A leaf is shown only if its estimate is far enough from the others'. Moving its rows' scores up and
down, until the search would choose another tree, gives the range in which the estimate had to fall.
Within that range it is a truncated normal (Lee, Sun, Sun and Taylor, 2016).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

LEVEL = 0.9
# In standard errors. A border further off changes nothing, and one nearer would leave the
# interval wholly to one side of the estimate.
_NEAREST, _REACH, _HALVINGS = 0.25, 5.0, 6
# Close to a border such an interval is endless, though luck hardly moves any leaf this far.
_MOST_LUCK = 4.0


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float


class Mean(NamedTuple):
    """Of some rows' scores."""

    value: float
    error: float  # widened as Student's t is
    lean: float = 0.0  # how far skewed noise and a likely bias move the interval
    largest: float = math.inf  # that an effect can be

    def estimate(self, low: float = -math.inf, high: float = math.inf) -> Estimate:
        """Given that it had to fall between these numbers of errors from where it did."""
        if math.isnan(self.value):
            return Estimate(math.nan, math.nan, math.nan)
        tails = 0.5 + LEVEL / 2, 0.5 - LEVEL / 2
        lower, upper = (_truth_with_share_below(tail, low, high) for tail in tails)
        # The mean that the truncation adds, if the truth is where the estimate is.
        density = np.exp(-np.square([low, high]) / 2) / math.sqrt(2 * math.pi)
        value = (density[1] - density[0]) / (special.ndtr(high) - special.ndtr(low))
        return self._moved(value, lower, upper)

    def whatever_the_choice(self) -> Estimate:
        return self._moved(0, -_MOST_LUCK, _MOST_LUCK)

    def _moved(self, *errors: float) -> Estimate:
        moved = self.value + self.error * np.array(errors) + [0, self.lean, self.lean]
        value, lower, upper = moved.clip(-self.largest, self.largest).tolist()
        return Estimate(value, min(lower, value), max(upper, value))


def border(is_chosen: Callable[[float], bool], direction: int) -> float:
    """How many errors an estimate can move that way, with the tree still chosen."""
    inside, outside = direction * _NEAREST, direction * _REACH
    if is_chosen(outside):
        return direction * math.inf
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if is_chosen(middle) else (inside, middle)
    return (inside + outside) / 2


def _truth_with_share_below(share: float, low: float, high: float) -> float:
    """The mean of a unit normal, cut to a range, that has this share below 0."""
    from scipy.optimize import brentq  # Slow to import.

    def excess(truth: float) -> float:
        start, middle, end = special.ndtr(np.array([low, 0, high]) - truth)
        return (middle - start) / (end - start) - share

    if excess(-_MOST_LUCK) < 0:
        return -_MOST_LUCK
    return _MOST_LUCK if excess(_MOST_LUCK) > 0 else brentq(excess, -_MOST_LUCK, _MOST_LUCK)
