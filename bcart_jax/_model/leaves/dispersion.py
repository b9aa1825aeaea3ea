"""How widely counts or amounts scatter about their means, estimated before any tree is sought.

About the overall rate, real differences would count as noise. So a quick greedy tree first takes
out those that stand clear of their own sampling variance, which no single outlier does.
"""

import math
from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import TrainingData

Floats = NDArray[np.float64]
_MOST_DEPTH = 8
_LEAST_ROWS = 5
_LEAST_DISPERSION = 1e-6  # of the mean outcome


def estimate_dispersion(
    data: TrainingData, expected: Floats, power: float, reserved: Collection[int]
) -> float:
    """The variance of a row over its `expected` outcome, where the rate is the overall one.

    It is a ratio of sums, so that it gives the variance of a total however that of a row depends
    on its exposure. Pearson's mean of ratios is at the mercy of the least exposures.
    """
    size = float(np.average(expected, weights=data.weights))
    outcomes, expected = data.y / size, expected / size
    squares = exposure = 0.0
    for rows in _Pilot(data, outcomes, expected, reserved).leaves(np.arange(data.n_rows), 0):
        y, x, w = outcomes[rows], expected[rows], data.weights[rows]
        if rate := (w @ y) / (w @ x):
            squares += w @ (y - rate * x) ** 2 / rate**power
            exposure += w @ x - (w @ x**2) / (w @ x)
    found = squares / exposure if exposure > 1e-9 else 1.0
    # Rounded, so that the order of the rows leaves no trace.
    return float(f"{max(found, _LEAST_DISPERSION):.4g}") * float(f"{size:.10g}")


class _Pilot:
    def __init__(
        self, data: TrainingData, y: Floats, expected: Floats, reserved: Collection[int]
    ) -> None:
        self.data, self.y, self.expected = data, y, expected
        self.columns = {
            at: column
            for at, column in enumerate(data.schema.columns)
            if at not in reserved and column.n_bins + column.has_missing > 1
        }

    def leaves(self, rows: NDArray[np.intp], depth: int) -> Iterator[NDArray[np.intp]]:
        left = self._best_split(rows) if depth < _MOST_DEPTH else None
        if left is None:
            yield rows
        else:
            yield from self.leaves(rows[left], depth + 1)
            yield from self.leaves(rows[~left], depth + 1)

    def _best_split(self, rows: NDArray[np.intp]) -> NDArray[np.bool_] | None:
        y, x, w = self.y[rows], self.expected[rows], self.data.weights[rows]
        errors = y - x * (w @ y) / (w @ x)
        statistics = w, w * x, w * errors, w * errors**2
        best, found = 0.0, None
        for at, column in self.columns.items():
            codes = self.data.codes[at, rows].clip(max=column.n_bins).astype(np.intp)
            sums = np.array([np.bincount(codes, each) for each in statistics])
            order = np.flatnonzero(sums[0])
            if column.categorical:
                order = order[np.argsort(sums[2, order] / sums[1, order], kind="stable")]
            if len(order) < 2:
                continue
            rules = (len(order) - 1) * math.log(2) if column.categorical else math.log(len(order))
            profits = _gains(sums[:, order].cumsum(axis=1)) - rules - math.log(len(self.columns))
            if profits.max() > max(best, 1.0):
                best, found = profits.max(), (codes, order[: profits.argmax() + 1])
        return None if found is None else np.isin(*found)


def _gains(below: Floats) -> Floats:
    """For each cut: half the square of its left side's error, over that error's variance."""
    left, right = below[:, :-1], below[:, -1:] - below[:, :-1]
    share = left[1] / below[1, -1]
    sandwich = (1 - share) ** 2 * left[3] + share**2 * right[3]
    variance = np.maximum(sandwich, share * (1 - share) * below[3, -1]).clip(1e-20)
    return left[2] ** 2 / (2 * variance) * (np.minimum(left[0], right[0]) >= _LEAST_ROWS)
