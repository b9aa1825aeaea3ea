"""How predictions are scored on rows that a fit has not seen."""

import numpy as np

# One tree's pure leaves would otherwise make the log-loss infinite.
LEAST_PROBABILITY = 1e-3


def log_loss(probabilities: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A term for each row."""
    return -np.log(probabilities[np.arange(len(y)), y].clip(LEAST_PROBABILITY))
