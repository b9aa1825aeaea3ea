"""Censored times as numbers whose mean, in any group, is its restricted mean survival time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._formatting import rounded_within

_STILL_FOLLOWED = 0.1  # of each arm, at the default horizon


class Censoring(NamedTuple):
    """By row: whether it was censored before the horizon, and what its arm's rate expects."""

    seen: NDArray[np.float64]
    expected: NDArray[np.float64]


def choose_horizon(
    times: NDArray[np.float64],
    seen: NDArray[np.bool_],
    arm_of_row: NDArray[np.uint8],
    given: float | None,
) -> float:
    arms = [arm_of_row == arm for arm in range(arm_of_row.max() + 1)]
    if given is None:
        latest = min(np.quantile(times[arm], 1 - _STILL_FOLLOWED, method="lower") for arm in arms)
        return min(float(latest), rounded_within(0.99 * latest, 0.01 * latest, 1))
    for arm in arms:
        last = times[arm].max()
        if given > last and not seen[arm & (times == last)].all():
            raise ValueError(
                f"The horizon {given:g} is past the end of one arm's follow-up, {last:g}. Lower it."
            )
    return given


def pseudo_values(
    times: NDArray[np.float64],
    seen: NDArray[np.bool_],
    arm_of_row: NDArray[np.uint8],
    horizon: float,
) -> tuple[NDArray[np.float64], Censoring]:
    """Each arm's mean is the area under its Kaplan-Meier curve, up to the horizon."""
    censored, times = ~seen & (times < horizon), np.minimum(times, horizon)
    values, expected = np.empty((2, len(times)))
    for arm in (arm_of_row == arm for arm in range(arm_of_row.max() + 1)):
        values[arm], expected[arm] = _of_one_arm(times[arm], censored[arm])
    return values, Censoring(censored.astype(float), expected)


def _of_one_arm(
    times: NDArray[np.float64], censored: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Times weighted by the inverse chance of being followed so long, and augmented."""
    _, place = np.unique(times, return_inverse=True)

    def later(by_row: NDArray[np.float64]) -> NDArray[np.float64]:
        """The total over the rows past each distinct time."""
        return np.append(np.bincount(place, by_row)[:0:-1].cumsum()[::-1], 0)

    # At a tie the event comes first, so that row was not at risk of being censored then.
    lost = np.bincount(place, censored)
    hazard = lost / np.maximum(later(np.ones(len(times))) + lost, 1)
    followed, steps_at_risk = np.append(1, np.cumprod(1 - hazard)), place + censored
    weights = ~censored / followed[place]
    to_come = later(weights * times) / np.maximum(later(weights), 1) / followed[1:]
    handed_back = np.append(0, np.cumsum(to_come * hazard))[steps_at_risk]
    values = weights * times + censored * to_come[place] - handed_back
    return values, np.append(0, np.cumsum(hazard))[steps_at_risk]
