"""The rows' weights, checked."""

from typing import Any

import numpy as np

_TOTALS = 1e-100, 1e100  # Beyond these, the squares of weighted sums leave the range of a float.


def read_weights(weights: Any, rows: int) -> np.ndarray:
    """A float64 copy, with one finite weight of 0 or more for each row."""
    if weights is None:
        return np.ones(rows)
    try:
        values = np.asarray(weights).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers, with none missing: {error}") from error
    if values.ndim == 0:
        values = np.full(rows, values)
    if values.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {values.shape}, but X has {rows} rows. Give one weight a row."
        )
    bad = ~np.isfinite(values) | (values < 0)
    if bad.any():
        raise ValueError(
            f"sample_weight is negative, missing or infinite {which_rows(bad)}. A weight says "
            "how many its row stands for, so it must be 0 or more."
        )
    if rows and not values.any():
        raise ValueError("Every sample_weight is zero, which leaves no row to fit.")
    with np.errstate(over="ignore"):
        total = values.sum()
    if rows and not _TOTALS[0] <= total <= _TOTALS[1]:
        raise ValueError(
            f"sample_weight sums to {total:.3g}, and the limits are {_TOTALS[0]:g} and "
            f"{_TOTALS[1]:g}. Scale the weights to sum to the number of observations."
        )
    return values


def which_rows(bad: np.ndarray) -> str:
    """The count and the first of the marked rows, for a message."""
    count, first = int(bad.sum()), int(bad.argmax())
    return f"in {count} row{'s' * (count > 1)}, first in data row {first + 1} (index {first})"
