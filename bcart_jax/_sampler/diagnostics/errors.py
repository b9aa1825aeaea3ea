"""Monte Carlo errors of means over restarts, which are the first axis of every array here.

Only groups are independent, so errors compare groups. A few groups can agree by luck, so no error
is less than the scatter of all the restarts implies.
"""

import math

import numpy as np
from scipy.special import fdtri

from bcart_jax._sampler.groups.plan import restarts_by_group

# A bound is stated at 95%. These leave room for the many looks that a run takes before it stops at
# the first good one. tests/sampler/test_verdict.py simulates that.
_GROUP_LEVEL, _RESTART_LEVEL = 0.99, 0.995


def standard_error(by_restart: np.ndarray) -> np.ndarray:
    """NaN for one restart."""
    if len(by_restart) < 2:
        return np.full(by_restart.shape[1:], np.nan)
    return np.maximum(*_errors(by_restart))


def _errors(by_restart: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between groups, and between restarts."""
    restarts, centred = len(by_restart), by_restart - by_restart.mean(axis=0)
    totals = np.array([centred[own].sum(axis=0) for own in restarts_by_group(restarts)])
    by_group, by_each = (each.std(axis=0, ddof=1) * len(each) ** 0.5 for each in (totals, centred))
    return by_group / restarts, by_each / restarts


def expected_distance(shares: np.ndarray) -> float:
    """Of a pooled distribution from the truth, in total variation. From `[restart, outcome]`."""
    return float(standard_error(shares).sum() / math.sqrt(2 * math.pi))


def distance_bound(shares: np.ndarray) -> float:
    """That distance is less than this 95% of the time.

    By Cauchy-Schwarz it is at most half the sum of the errors, times the root of a weighted mean
    of squared t statistics. That mean is nearly F, with Box's degrees of freedom.
    """
    shares = shares[:, np.ptp(shares, axis=0) > 0]
    if not shares.size:
        return 0.0
    by_group, by_each = _errors(shares)
    spectrum = np.linalg.svdvals((shares - shares.mean(axis=0)) / np.sqrt(by_each)) ** 2
    freedom = spectrum.sum() ** 2 / (spectrum**2).sum()
    return max(
        float(errors.sum() / 2 * math.sqrt(fdtri(freedom, freedom * (units - 1), level)))
        for errors, units, level in (
            (by_group, len(restarts_by_group(len(shares))), _GROUP_LEVEL),
            (by_each, len(shares), _RESTART_LEVEL),
        )
    )
