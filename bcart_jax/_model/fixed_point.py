"""Row statistics as integers, so that sums are exact whatever their order or back end."""

import math

import numpy as np

from bcart_jax._notices import notify

_SUM_BITS = 61
_WEIGHT_BITS = 36
_FACTOR_BITS = 22
_NOTABLE_SHARE = 0.1


def to_fixed_point(statistics: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`int64[rows, 1 + statistics]`, the weight and the weighted statistics, and each one's unit.

    Weights and statistics are rounded apart and multiplied exactly, so a weight of 2 gives the
    very sums of a repeated row. Units are powers of two, and 1 for whole numbers.
    """
    whole_weights, weight_unit = _rounded(weights, np.ones(len(weights)), _WEIGHT_BITS)
    _warn_of_lost_weights(weights, whole_weights * weight_unit)
    table = np.empty((len(weights), 1 + statistics.shape[1]), np.int64)
    table[:, 0], units = whole_weights, [weight_unit]
    for index, statistic in enumerate(statistics.T, start=1):
        whole, unit = _rounded(statistic, whole_weights, _SUM_BITS)
        table[:, index] = whole * whole_weights
        units.append(unit * weight_unit)
    return table, np.array(units)


def rounded_for_products(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Standardised `[variable, rows]`, rounded so that `to_fixed_point` keeps their products exact.

    A leaf's sums of those products then form a positive semi-definite matrix.
    """
    whole_weights, _ = _rounded(weights, np.ones(len(weights)), _WEIGHT_BITS)
    largest_sum = float((values**2 @ whole_weights).max())
    unit = 2.0 ** -min(_FACTOR_BITS, math.floor((_SUM_BITS - 2 - math.log2(largest_sum)) / 2))
    return np.rint(values / unit) * unit


def _warn_of_lost_weights(weights: np.ndarray, rounded: np.ndarray) -> None:
    """A few weights that are negligible in themselves may be rounded away in silence."""
    lost = np.abs(rounded - weights) > _NOTABLE_SHARE * weights
    if lost.mean() >= _NOTABLE_SHARE or weights[lost].sum() >= 1:
        notify(
            f"The weights differ too much to be summed together: beside a total of "
            f"{weights.sum():.3g}, those of {lost.sum():,} rows are rounded coarsely or to 0. "
            f"Check the largest weight, {weights.max():.3g}."
        )


def _rounded(values: np.ndarray, weights: np.ndarray, bits: int) -> tuple[np.ndarray, float]:
    """Integers whose weighted absolute sum is within `bits` bits."""
    total = float((np.abs(values) * weights).sum())
    if total < 2.0**bits and np.all(values % 1 == 0):
        return values.astype(np.int64), 1.0
    # The margin keeps clear of an exact power of two, where rounding in the sum would decide.
    unit = 2.0 ** (math.ceil(math.log2(total) + 0.01) - bits)
    return np.rint(values / unit).astype(np.int64), unit
