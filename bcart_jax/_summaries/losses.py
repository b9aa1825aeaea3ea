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


def log_loss(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A term for each row."""
    return -np.log(probabilities[np.arange(len(y)), y].clip(LEAST_PROBABILITY))
