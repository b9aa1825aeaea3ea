"""Survival curves of an ensemble with survival leaves."""

from typing import Any

import numpy as np

from bcart_jax._fitted.ensemble import Ensemble, equal_tails
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.leaves.survival import SurvivalLeaf

_TIMES_AT_ONCE = 16


def survival_leaf(leaf: LeafModel) -> SurvivalLeaf:
    if not isinstance(leaf, SurvivalLeaf):
        raise ValueError(
            f"{leaf.kind} leaves have no survival curve. Fit the times with the leaf "
            '{"kind": "survival", "event": COLUMN}.'
        )
    return leaf


def mean_curves(ensemble: Ensemble, codes: np.ndarray, times: Any, missing: str) -> np.ndarray:
    """`[rows, times]`."""
    leaf, sums = survival_leaf(ensemble.domain.leaf), ensemble.layout.pooled(ensemble.sums)
    held, blocks = sums[0] > 0, []
    for some in _in_blocks(times):
        table = np.zeros((len(some), len(held)))
        table[:, held] = leaf.mean_curves(sums[:, held], some)
        chunks = ensemble.at_rows(table, codes, missing)
        blocks.append(np.hstack([(at * ensemble.weights[:, None]).sum(1) for _, at in chunks]))
    return np.vstack(blocks).T[: codes.shape[1]]


def curve_bands(
    ensemble: Ensemble, codes: np.ndarray, times: Any, level: float, missing: str
) -> np.ndarray:
    """`[rows, times, 2]`: equal-tailed bounds at each time."""
    leaf, draws = survival_leaf(ensemble.domain.leaf), ensemble.resampled()
    rng, blocks = np.random.default_rng(0), []
    by_leaf = leaf.draw_parameters(draws.sums, rng, with_baseline_error=True)
    parameters = draws.at_every_node(by_leaf, rng)
    for some in _in_blocks(times):
        chunks = draws.at_rows(leaf.curves(parameters, some), codes, missing)
        blocks.append(np.vstack([equal_tails(at.transpose(2, 0, 1), level) for _, at in chunks]))
    return np.hstack(blocks)[: codes.shape[1]]


def read_times(times: Any) -> np.ndarray:
    values = np.atleast_1d(times)
    is_numbers = values.dtype.kind in "iuf" and values.ndim == 1 and values.size
    if not is_numbers or not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError(f"The times must be a list of finite numbers of 0 or more, not {times!r}.")
    return values.astype(float)


def _in_blocks(times: Any) -> list[np.ndarray]:
    values = read_times(times)
    return np.array_split(values, -(-len(values) // _TIMES_AT_ONCE))
