"""CHAID's tests of whether groups of rows differ, and their adjustment for multiplicity.

`sums[..., group, statistic]` holds the weight, and then each class's weight, or else the weighted
sums of the standardised target and of its square. Empty groups are ignored.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln, stirling2

_UNDERFLOW = 1e-290
_ROUNDING = 1e-12  # a share of the target's variance that cannot be told from 0


class Outcome(NamedTuple):
    statistic: np.ndarray
    degrees: np.ndarray  # of freedom; for F, the numerator's
    log_p: np.ndarray


def chi_square_test(sums: np.ndarray) -> Outcome:
    """Pearson's, without a continuity correction."""
    counts = sums[..., 1:]
    by_group, by_class = sums[..., :1], counts.sum(axis=-2, keepdims=True)
    expected = by_group * by_class / by_class.sum(axis=-1, keepdims=True)
    statistic = ((counts - expected) ** 2 / np.where(expected > 0, expected, 1)).sum(axis=(-2, -1))
    degrees = ((by_group > 0).sum(axis=(-2, -1)) - 1) * ((by_class > 0).sum(axis=(-2, -1)) - 1)
    a, x = degrees / 2, statistic / 2
    with np.errstate(all="ignore"):
        far_tail = a * np.log(x) - x - gammaln(a) - np.log(x - a + 1)
        return Outcome(statistic, degrees, _log_p(gammaincc(a, x), far_tail, degrees > 0))


def f_test(sums: np.ndarray) -> Outcome:
    """Of one-way analysis of variance."""
    weight, total, squares = np.moveaxis(sums, -1, 0)
    n_rows, n_groups = weight.sum(axis=-1), (weight > 0).sum(axis=-1)
    means = total / np.where(weight > 0, weight, 1)
    between = (weight * (means - (total.sum(axis=-1) / n_rows)[..., None]) ** 2).sum(axis=-1)
    within = np.maximum((squares - total * means).sum(axis=-1), _ROUNDING * n_rows)
    a, b, x = (n_rows - n_groups) / 2, (n_groups - 1) / 2, within / (within + between)
    with np.errstate(all="ignore"):
        far_tail = a * np.log(x) + b * np.log1p(-x) - betaln(a, b) - np.log(a)
        far_tail -= np.log1p(-x * (a + b) / (a + 1))
        log_p = _log_p(betainc(a, b, x), far_tail, (a > 0) & (b > 0))
        return Outcome(between / b / (within / a), n_groups - 1, log_p)


def _log_p(p: np.ndarray, far_tail: np.ndarray, testable: np.ndarray) -> np.ndarray:
    """On large tables p underflows, and its expansion must still rank the columns."""
    return np.where(testable, np.where(p > _UNDERFLOW, np.log(p), far_tail), 0.0)


@functools.cache
def log_groupings(n_levels: int, n_groups: int, ordered: bool, floating: bool) -> float:
    """Kass's Bonferroni multiplier: the ways to merge so many levels into so many groups.

    Ordered levels merge only with neighbours, except that a `floating` last one joins any.
    """
    if not ordered:
        return math.log(stirling2(n_levels, n_groups, exact=True))
    if not floating:
        return math.log(math.comb(n_levels - 1, n_groups - 1))
    alone, joined = (math.comb(n_levels - 2, n_groups - taken) for taken in (2, 1))
    return math.log(alone + n_groups * joined)
