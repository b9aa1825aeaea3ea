"""A leaf's effect and its interval, given that the search chose this tree.

A leaf is shown only if its estimate is far enough from the others'. Moving its rows' scores up and
down, until the search would choose another tree, gives the range in which the estimate had to fall.
Within that range it is a truncated normal (Lee, Sun, Sun and Taylor, 2016).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from bcart_jax._effects.cross_fitting import Floats

LEVEL = 0.9
_REACH, _HALVINGS = 5.0, 6  # A border further off, in standard errors, changes nothing.
# Close to a border such an interval is endless, though luck hardly moves any leaf this far.
_MOST_LUCK = 4.0


class Estimate(NamedTuple):
    value: float
    lower: float
    upper: float


class Mean(NamedTuple):
    """Of some rows' scores. `error` is widened as Student's t is."""

    value: float
    error: float

    @classmethod
    def of(cls, scores: Floats, is_treated: NDArray[np.bool_], large_square: float) -> "Mean":
        """One large square is added, or a leaf with no rare event in it would seem certain."""
        squares, rows = (scores - scores.mean()) ** 2, np.bincount(is_treated, minlength=2)
        by_arm = np.bincount(is_treated, squares, 2) + large_square / 2
        freedom = 1 / ((by_arm / by_arm.sum()) ** 2 @ (1 / (rows - 1))) if by_arm.any() else 1
        widening = special.stdtrit(freedom, 0.5 + LEVEL / 2) / special.ndtri(0.5 + LEVEL / 2)
        return cls(float(scores.mean()), float(widening * math.sqrt(by_arm.sum()) / len(scores)))

    def estimate(self, low: float = -math.inf, high: float = math.inf) -> Estimate:
        """Given that it had to fall between these numbers of errors from where it did."""
        tails = 0.5 + LEVEL / 2, 0.5 - LEVEL / 2
        lower, upper = (_truth_with_share_below(tail, low, high) for tail in tails)
        # The mean that the truncation adds, if the truth is where the estimate is.
        density = np.exp(-np.square([low, high]) / 2) / math.sqrt(2 * math.pi)
        value = (density[1] - density[0]) / (special.ndtr(high) - special.ndtr(low))
        shifts = value, min(lower, value), max(upper, value)
        return Estimate(*(float(self.value + self.error * shift) for shift in shifts))

    def whatever_the_choice(self) -> Estimate:
        reach = _MOST_LUCK * self.error
        return Estimate(self.value, self.value - reach, self.value + reach)


def large_square(scores: Floats) -> float:
    """Half of the sum of squares comes from rows with larger ones."""
    squares = np.sort((scores - scores.mean()) ** 2)
    return float(squares[np.searchsorted(squares.cumsum(), squares.sum() / 2)])


def border(is_chosen: Callable[[float], bool], direction: int) -> float:
    """How many errors an estimate can move that way, with the tree still chosen."""
    inside, outside = 0.0, direction * _REACH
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
