"""Split R-hat and effective draws of `[restart, draw]` traces.

The definitions are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).
"""

import numpy as np
from scipy.special import ndtri


def r_hat_and_effective_draws(trace: np.ndarray, by_ranks: bool) -> tuple[float, float]:
    length = trace.shape[1] // 2
    halves = np.concatenate([trace[:, :length], trace[:, -length:]]).astype(float)
    halves = _normal_scores(halves) if by_ranks else halves
    spectra = np.fft.rfft(halves - halves.mean(axis=1, keepdims=True), 2 * length)
    covariances = np.fft.irfft((np.abs(spectra) ** 2).mean(axis=0))[:length] / length
    within, total = (
        covariances[0] * length / (length - 1),
        covariances[0] + halves.mean(1).var(ddof=1),
    )
    if not total:
        return 1.0, trace.size
    correlations = np.append(1, 1 - (within - covariances[1:]) / total)
    time = max(_correlation_time(correlations), 1 / np.log10(halves.size))
    return float(np.sqrt(total / within)) if within else np.inf, float(halves.size / time)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    _, which, ties = np.unique(values, return_inverse=True, return_counts=True)
    ranks = np.cumsum(ties) - (ties - 1) / 2
    return ndtri((ranks - 3 / 8) / (values.size + 1 / 4))[which].reshape(values.shape)


def _correlation_time(correlations: np.ndarray) -> float:
    """Geyer's estimate: sums of neighbouring lags count while they are positive, and never rise."""
    pairs = correlations[: (len(correlations) - 1) // 2 * 2].reshape(-1, 2).sum(axis=1)
    kept = np.append(pairs[:-1] > 0, False).argmin()
    return 2 * np.minimum.accumulate(pairs[:kept]).sum() - 1 + max(correlations[2 * kept], 0)
