"""Randomness that follows from a row's content, and so not from its place in the table."""

from dataclasses import replace
from typing import Any

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampling.streams import chain_streams, mix

_MULTIPLIER = np.uint64(0x100000001B3)


def row_keys(codes: np.ndarray) -> np.ndarray:
    """`uint64[rows]`: a hash of each row's codes."""
    keys = np.ones(codes.shape[1], np.uint64)
    for column in codes:
        keys *= _MULTIPLIER
        keys += column
    return mix(keys)


def tree_stream(seed: int, index: int) -> np.uint64:
    """The seed of one tree's random choices."""
    return chain_streams(seed, np.array([index]), 1)[0, 0]


def with_rows(problem: Problem, rows: Any) -> Problem:
    """The same model on some of the rows, without the leaves' features."""
    data = problem.data
    codes = data.codes.take(rows, axis=1)
    data = replace(data, codes=codes, weights=data.weights[rows], y=data.y[rows])
    return replace(problem, data=data, statistics=problem.statistics[rows], features=None)
