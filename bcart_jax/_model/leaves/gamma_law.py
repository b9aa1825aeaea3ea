"""The gamma law, by its mean and its variance over the square of that."""

import functools

import numpy as np
import scipy
from scipy.special import gammaincinv, gammaln, ndtr, ndtri, xlogy

# The logarithms of the shapes, and the normal scores, at which quantiles are tabled.
_GRID = np.linspace(-10, 14, 193), np.linspace(-5.5, 5.5, 441)


def log_density(y: np.ndarray, mean: np.ndarray, relative: np.ndarray) -> np.ndarray:
    scale = mean * relative
    return xlogy(1 / relative - 1, y / scale) - y / scale - gammaln(1 / relative) - np.log(scale)


def quantile(probability: np.ndarray, mean: np.ndarray, relative: np.ndarray) -> np.ndarray:
    """From a table, since an interval takes a thousand for each row. Its chance errs by 2e-4."""
    points = np.broadcast_arrays(-np.log(relative), ndtri(probability))
    places = [
        ((point.ravel() - axis[0]) / (axis[1] - axis[0])).clip(0, len(axis) - 1)
        for point, axis in zip(points, _GRID, strict=True)
    ]
    found = scipy.ndimage.map_coordinates(_table(), places, order=1).reshape(points[0].shape)
    return mean * np.exp(found * _spread(relative))


def _spread(relative: np.ndarray) -> np.ndarray:
    """About that of the logarithm, so that what is left changes slowly with the shape."""
    return relative + np.sqrt(relative)


@functools.cache
def _table() -> np.ndarray:
    shape, chance = np.exp(_GRID[0])[:, None], ndtr(_GRID[1])
    exact = gammaincinv(shape, chance)
    near_zero = (np.log(chance) + gammaln(shape + 1)) / shape
    logs = np.log(exact, out=near_zero, where=exact > 1e-30)
    return (logs - np.log(shape)) / _spread(1 / shape)
