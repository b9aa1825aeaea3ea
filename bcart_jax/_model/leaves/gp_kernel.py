"""The covariance of a Gaussian process leaf, its factors at every nugget, and its length scales."""

import math

import numpy as np
import scipy

NUGGETS = np.logspace(-6, 1.5, 16)
LEVEL_VARIANCE = 4.0  # of a leaf's constant level, in units of the process's variance


def kernel(first: np.ndarray, second: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    exponents = scipy.spatial.distance.cdist(first / lengths, second / lengths, "sqeuclidean")
    exponents *= -0.5
    np.exp(exponents.clip(-100, out=exponents), out=exponents)  # Underflow is slow.
    exponents += LEVEL_VARIANCE
    return exponents


def at_nuggets(covariance: np.ndarray, z: np.ndarray) -> np.ndarray:
    """`[3, nugget]`: log det C, z' C^-1 z and the RSS, for C = covariance + nugget.

    One rotation makes the covariance tridiagonal and turns z onto the last axis. After it, each
    nugget takes linear time.
    """
    size = len(z)
    bordered = np.zeros((size + 1, size + 1), order="F")
    bordered[:size, :size], bordered[:size, size] = covariance.T, z
    _, diagonal, beside, _, _ = scipy.linalg.lapack.dsytrd(
        bordered, lwork=16 * size, overwrite_a=True
    )
    # The nuggets' matrices are factored together, as the blocks of one.
    blocks = np.zeros((2, len(NUGGETS), size))
    blocks[0, :, :-1], blocks[1, :, -1] = beside[:-1], beside[-1]
    diagonals = (diagonal[:-1] + NUGGETS[:, None]).ravel()
    pivots, _, solved, _ = scipy.linalg.lapack.dptsv(
        diagonals, blocks[0].ravel()[:-1], blocks[1].reshape(-1, 1)
    )
    pivots, solved = pivots.reshape(-1, size), solved.reshape(-1, size)
    rss = NUGGETS**2 * np.vecdot(solved, solved)
    return np.array([np.log(pivots).sum(axis=1), beside[-1] * solved[:, -1], rss])


def fit_lengths(x: np.ndarray, z: np.ndarray, shape: float, rate: float) -> np.ndarray:
    """The most probable length scales for one process over all rows, under a wide prior."""
    size, typical = len(z), math.log(x.shape[1]) / 2

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, nugget, pull = x / np.exp(logs[1:]), math.exp(logs[0]), (logs[1:] - typical) / 4
        covariance = kernel(x, x, np.exp(logs[1:]))
        factor = scipy.linalg.cho_factor(covariance + nugget * np.eye(size))
        inverse = scipy.linalg.cho_solve(factor, np.eye(size))
        weights = inverse @ z
        power, spread = shape + size / 2, rate + z @ weights / 2
        value = np.log(np.diag(factor[0])).sum() + power * math.log(spread) + 2 * pull @ pull
        by_entry = (inverse - power / spread * np.outer(weights, weights)) / 2
        by_pair = by_entry * (covariance - LEVEL_VARIANCE)
        by_length = 2 * (
            by_pair.sum(axis=0) @ scaled**2 - (scaled * (by_pair @ scaled)).sum(axis=0)
        )
        return value, np.append(nugget * np.trace(by_entry), by_length + pull)

    bounds = [tuple(np.log(NUGGETS[[0, -1]]))] + [(-6, 6)] * x.shape[1]
    fits = [
        scipy.optimize.minimize(
            objective, np.r_[-2, [start] * x.shape[1]], jac=True, bounds=bounds, tol=1e-6
        )
        for start in (typical - 1.5, typical)
    ]
    return np.exp(min(fits, key=lambda fit: fit.fun).x[1:])
