"""A model's error against a known truth."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import root_mean_squared_error

Truth = Callable[[np.ndarray], np.ndarray]  # the mean, from `[column, rows]` on the unit cube


def timed_fit(model: Any, X: Any, y: Any) -> float:
    """Fit the model, and give the CPU seconds, compilation included."""
    started = time.process_time()
    model.fit(X, y)
    return time.process_time() - started


def error_against_truth(
    model: Any, n_columns: int, noise: float, truth: Truth
) -> tuple[float, float]:
    """The RMSE on new rows after a fit to 400 noisy ones, and the fit's CPU seconds."""
    rng = np.random.default_rng(0)
    X, new = rng.random((400, n_columns)), rng.random((2000, n_columns))
    seconds = timed_fit(model, X, truth(X.T) + noise * rng.normal(size=len(X)))
    return root_mean_squared_error(truth(new.T), model.predict(new)), seconds
