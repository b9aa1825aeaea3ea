"""Randomness that follows from a row's content, and so not from its place in the table."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from bcart_jax._data import MAX_ROWS, Design, TrainingData
from bcart_jax._tree.streams import chain_streams, mix

_MULTIPLIER = np.uint64(0x100000001B3)


def row_keys(codes: Iterable[np.ndarray]) -> np.ndarray:
    """`uint64[rows]`: a hash of each row's codes."""
    columns = iter(codes)
    keys = next(columns).astype(np.uint64) + _MULTIPLIER
    for column in columns:
        keys *= _MULTIPLIER
        keys += column
    return mix(keys)


def tree_stream(seed: int, index: int) -> np.uint64:
    """The seed of one tree's random choices."""
    return chain_streams(seed, np.array([index]), 1)[0, 0]


def rows_of(data: TrainingData, rows: np.ndarray) -> TrainingData:
    taken = replace(data, codes=data.codes.take(rows, axis=1), weights=data.weights[rows], X=None)
    return replace(taken, y=data.y[rows], design=data.design.take(rows))


def in_standard_order(data: TrainingData) -> TrainingData:
    """The rows in an order of their own, with whole weights as repeats where those fit.

    Folds and bootstrap samples of the result are the same for a shuffled table, and the same for
    weights as for repeated rows.
    """
    rows = np.lexsort((data.weights, data.y, row_keys(data.codes)))
    are_repeats = data.design.clusters is None and not np.any(data.weights % 1)
    if not are_repeats or data.total_weight > MAX_ROWS:
        return rows_of(data, rows)
    repeated = rows_of(data, rows.repeat(data.weights[rows].astype(int)))
    once = np.ones(len(repeated.y))
    return replace(repeated, weights=once, design=Design.of_repeats(once))
