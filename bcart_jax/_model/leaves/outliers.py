"""A warning for targets whose few extreme values would hide what the other rows show."""

import numpy as np
from numpy.typing import NDArray

from bcart_jax._notices import notify

_UNRESOLVED_SPREAD = 0.01
_FEW_ROWS, _FEW_SHARE = 4, 0.02
_FAR = 6  # standard deviations of the other rows


def warn_of_outliers(
    name: str,
    values: NDArray[np.float64],
    weights: NDArray[np.float64],
    scale: float,
    sets_prior: bool,
) -> None:
    """`values` are distinct, and `scale` is their standard deviation."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], weights=weights, method="inverted_cdf")
    if sets_prior and 0 < high - low < _UNRESOLVED_SPREAD * scale:
        sign = f"the middle 80% span {high - low:.3g}, but the standard deviation is {scale:.3g}"
    elif len(extreme := _dominant(values / scale - middle / scale, weights)):
        count = f"{weights[extreme].sum():g}"
        sign = (
            f"most of the sum of squares of {name!r} comes from {count} row{'s' * (count != '1')}, "
            f"as far out as {values[extreme[0]]:.6g}"
        )
    else:
        return
    notify(
        f"A few extreme targets set the scale: {sign}. Differences among the other rows cannot be "
        "resolved as they would be otherwise. Check the extreme values, or fit the target's "
        "logarithm."
    )


def _dominant(deviations: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.intp]:
    """The few values, if any, that stand apart and hold most of the sum of squares."""
    order = np.argsort(-np.abs(deviations), kind="stable")
    sizes, weights = np.abs(deviations[order]), weights[order]
    rows = weights.cumsum()[:-1]
    # For each count of extreme values, the sums over the other rows.
    others, varying, squares = (
        terms[::-1].cumsum()[::-1][1:]
        for terms in (weights, weights * (sizes > 0), weights * sizes**2)
    )
    found = (
        (rows <= max(_FEW_ROWS, _FEW_SHARE * weights.sum()))
        & (rows < varying)  # Where only a few rows differ from the rest, they are the signal.
        & (2 * squares < weights @ sizes**2)
        & (sizes[:-1] ** 2 * others > _FAR**2 * squares)
        & ((np.arange(len(rows)) == 0) | (sizes[:-1] > 2 * sizes[1:]))
    )
    return order[: found.argmax() + 1 if found.any() else 0]
