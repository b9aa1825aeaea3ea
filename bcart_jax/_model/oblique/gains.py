"""How much of the target a direction explains, for many directions at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEAST_SIDE = 5
_CURVE_DEGREE = 5


class Sample(NamedTuple):
    """The rows that reach one node of a pilot tree."""

    values: np.ndarray  # [column, rows]
    targets: np.ndarray  # [output, rows]: the response, or an indicator for each class
    weights: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.values[:, rows], self.targets[:, rows], self.weights[rows])

    def residuals(self) -> np.ndarray:
        """The targets less their means, times the weights, for a total sum of squares of 1."""
        centred = self.targets - np.average(self.targets, 1, self.weights, keepdims=True)
        return centred * self.weights / np.sqrt((centred**2 @ self.weights).sum())


# From projections `[direction, rows]` to the share of the variance that each explains.
Gain = Callable[[Sample, np.ndarray], np.ndarray]


def cut_gains(sample: Sample, projections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`[direction, rows - 1]`: the gain of a cut after each row, and the rows' sorted values."""
    order = np.argsort(projections, axis=1)
    ordered = np.take_along_axis(projections, order, axis=1)
    left = sample.weights[order].cumsum(axis=1)[:, :-1]
    right = sample.weights.sum() - left
    squares = sum(output[order].cumsum(axis=1)[:, :-1] ** 2 for output in sample.residuals())
    allowed = (np.minimum(left, right) >= LEAST_SIDE) & (ordered[:, 1:] > ordered[:, :-1])
    return allowed * squares * (1 / left + 1 / np.maximum(right, LEAST_SIDE)), ordered[:, :-1]


def step_gain(sample: Sample, projections: np.ndarray) -> np.ndarray:
    """By the best single cut. It finds a slanted edge."""
    return cut_gains(sample, projections)[0].max(axis=1)


def curve_gain(sample: Sample, projections: np.ndarray) -> np.ndarray:
    """By a smooth curve along the direction. It finds a slanted ramp, ridge or band."""
    shares = sample.weights / sample.weights.sum()
    centred = projections - (projections @ shares)[:, None]
    spread = np.sqrt(centred**2 @ shares)[:, None] + 1e-12
    basis = np.polynomial.chebyshev.chebvander(np.tanh(centred / (2 * spread)), _CURVE_DEGREE)
    gram = (basis.mT * sample.weights) @ basis + 1e-6 * np.eye(_CURVE_DEGREE + 1)
    moments = basis.mT @ sample.residuals().T
    return (moments * np.linalg.solve(gram, moments)).sum(axis=(1, 2))
