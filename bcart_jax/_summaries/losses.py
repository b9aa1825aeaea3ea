"""How predictions are scored on rows that a fit has not seen."""

import math

import numpy as np

# One tree's pure leaves would otherwise make the log-loss infinite.
LEAST_PROBABILITY = 1e-3


def mean_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean over rows, and its standard error."""
    shares = weights / weights.sum()
    mean = shares @ values
    return mean, float(np.linalg.norm(shares * (values - mean))) / math.sqrt(1 - 1 / len(values))


def rmse(residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A term for each row, whose mean is the RMSE and whose spread gives its standard error."""
    size = np.abs(residuals).max()
    if not size:
        return residuals
    squares = (residuals / size) ** 2
    root = math.sqrt(np.average(squares, weights=weights))
    return size * (root + squares / root) / 2


def log_loss(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A term for each row."""
    return -np.log(probabilities[np.arange(len(y)), y].clip(LEAST_PROBABILITY))
