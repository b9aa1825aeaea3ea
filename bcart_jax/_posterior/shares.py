"""Probabilities pooled over restarts, with Monte Carlo errors taken between restarts."""

import math

import numpy as np
import pandas as pd

from bcart_jax._data import Schema
from bcart_jax._tree.arrays import Tree

NO_SPLIT = "(no split)"


def standard_error(by_restart: np.ndarray) -> np.ndarray:
    """Of the mean over the first axis; NaN for one restart."""
    if len(by_restart) < 2:
        return np.full(by_restart.shape[1:], np.nan)
    return by_restart.std(axis=0, ddof=1) / math.sqrt(len(by_restart))


def total_variation_error(errors: pd.Series) -> float:
    """The expected distance of a distribution from the truth, given each share's error."""
    return float(errors.to_numpy().sum() / math.sqrt(2 * math.pi))


def _pooled(shares: np.ndarray, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"probability": shares.mean(0), "error": standard_error(shares)}, index)


def leaves_table(counts: np.ndarray) -> pd.DataFrame:
    """From `[restart, leaf count]`, for the sizes that occur."""
    sizes = np.flatnonzero(counts.any(axis=0))
    return _pooled(counts[:, sizes] / counts[0].sum(), pd.Index(sizes, name="leaves"))


def root_table(schema: Schema, counts: np.ndarray) -> pd.DataFrame:
    """From `[restart, column + 1]`. An oblique root is shared equally among its columns."""
    members = schema.members
    own = counts[:, :-1] @ (members / members.sum(axis=1, keepdims=True))
    shares = np.column_stack([own, counts[:, -1]]) / counts[0].sum()
    return _pooled(shares, pd.Index([*_names(schema), NO_SPLIT], name="column"))


def column_use(schema: Schema, trees: Tree) -> np.ndarray:
    """`bool[..., column]`: whether each tree splits on each of the table's columns."""
    used = np.zeros((*trees.n_leaves.shape, len(schema.columns) + 1), bool)
    np.put_along_axis(used, np.where(trees.positions > 0, trees.rules.column, -1), True, axis=-1)
    if len(schema.own_columns) == len(schema.columns):
        return used[..., :-1]
    return used[..., :-1].astype(np.float32) @ schema.members.astype(np.float32) > 0


def inclusion_table(schema: Schema, draws: Tree) -> pd.DataFrame:
    return _pooled(column_use(schema, draws).mean(axis=1), pd.Index(_names(schema), name="column"))


def _names(schema: Schema) -> list[str]:
    return [column.name for column in schema.own_columns]
