"""How far predictions lie from outcomes, and what a group of outcomes says of its own value."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import kl_div

Floats = NDArray[np.float64]
_LEAST_SHARE = 1e-3  # of the mean outcome. A prediction of 0 would make the deviance infinite.


def rmse(residuals: Floats, weights: Floats) -> Floats:
    """A term for each row, whose mean is the RMSE and whose spread gives its standard error."""
    size = np.abs(residuals).max()
    if not size:
        return residuals
    squares = (residuals / size) ** 2
    root = math.sqrt(np.average(squares, weights=weights))
    return size * (root + squares / root) / 2


def deviance(y: Floats, mean: Floats, power: float, exposure: Floats | float = 1.0) -> Floats:
    """By row, where `y / exposure` has a variance in proportion to its mean^power / exposure."""
    if power == 0:
        return (y - mean) ** 2
    if power == 1:
        return 2 * kl_div(y, mean)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = y / mean
        if power == 2:
            half = ratio - 1 - np.log(ratio)
        else:
            half = (ratio ** (2 - power) - (2 - power) * ratio + 1 - power) / (1 - power)
            half *= mean ** (2 - power) / (2 - power)
    return np.where(y == mean, 0.0, 2 * half * exposure ** (power - 1))


def above_zero(predicted: Floats, y: Floats, weights: Floats) -> Floats:
    return np.where(predicted > 0, predicted, _LEAST_SHARE * np.average(y, weights=weights))


def ratio(y: Floats, weights: Floats, exposure: Floats | float = 1.0) -> tuple[float, Floats]:
    """The mean for a unit of exposure, and its change for a unit of each row's weight."""
    total = (weights * exposure).sum() or math.nan
    value = float(weights @ y / total)
    return value, (y - value * exposure) / total


def kaplan_meier(times: Floats, seen: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The times from 0 on, and the share that outlives each."""
    distinct, place = np.unique(times, return_inverse=True)
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    shares = np.cumprod(1 - np.bincount(place, weights * seen) / at_risk)
    return np.append(0, distinct), np.append(1, shares)


def restricted_mean(
    times: Floats, seen: Floats, weights: Floats, horizon: float
) -> tuple[float, Floats]:
    """As `ratio`, for the area under the Kaplan-Meier curve. The variance is then Greenwood's."""
    steps, shares = kaplan_meier(times, seen, weights)
    beyond = (shares * np.diff(steps.clip(max=horizon), append=horizon))[::-1].cumsum()[::-1]
    place = np.searchsorted(steps[1:], times)
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    events = np.bincount(place, weights * seen)
    lost = beyond[1:] / (at_risk - events).clip(1e-12 * at_risk)
    return beyond[0], np.cumsum(lost * events / at_risk)[place] - seen * lost[place]
