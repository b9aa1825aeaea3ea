"""Probabilities pooled over restarts, with their Monte Carlo errors."""

import numpy as np
import pandas as pd

from bcart_jax._data import Schema
from bcart_jax._sampler.diagnostics.errors import standard_error
from bcart_jax._tree.arrays import Tree

NO_SPLIT = "(no split)"


def _pooled(shares: np.ndarray, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({"probability": shares.mean(0), "error": standard_error(shares)}, index)


def leaves_table(counts: np.ndarray) -> pd.DataFrame:
    """From `[restart, leaf count]`, for the sizes that occur."""
    sizes = np.flatnonzero(counts.any(axis=0))
    return _pooled(counts[:, sizes] / counts[0].sum(), pd.Index(sizes, name="leaves"))


def root_shares(schema: Schema, counts: np.ndarray) -> np.ndarray:
    """From `[restart, column + 1]`. An oblique root is shared equally among its columns."""
    if len(schema.own_columns) == len(schema.columns):
        return counts / counts[0].sum()
    members = schema.members
    own = counts[:, :-1] @ (members / members.sum(axis=1, keepdims=True))
    return np.column_stack([own, counts[:, -1]]) / counts[0].sum()


def root_table(schema: Schema, counts: np.ndarray) -> pd.DataFrame:
    return _pooled(
        root_shares(schema, counts), pd.Index([*_names(schema), NO_SPLIT], name="column")
    )


def column_use(schema: Schema, trees: Tree) -> np.ndarray:
    """`bool[..., column]`: whether each tree splits on each of the table's columns."""
    used = np.zeros((*trees.n_leaves.shape, len(schema.columns)), bool)
    splits = np.flatnonzero(trees.positions > 0)
    rules = trees.rules._replace(test=trees.rules.test.ravel()[splits])
    used.reshape(-1)[splits // trees.padding * len(schema.columns) + rules.column] = True
    if len(schema.own_columns) == len(schema.columns):
        return used
    return used.astype(np.float32) @ schema.members.astype(np.float32) > 0


def inclusion_table(schema: Schema, draws: Tree) -> pd.DataFrame:
    return _pooled(column_use(schema, draws).mean(axis=1), pd.Index(_names(schema), name="column"))


def _names(schema: Schema) -> list[str]:
    return [column.name for column in schema.own_columns]
