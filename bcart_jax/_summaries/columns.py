"""Which columns the trees use, alone and together."""

import jax
import numpy as np
import pandas as pd
import scipy
from jax import Array

from bcart_jax._data import Schema
from bcart_jax._fitted import Ensemble
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._host import on_host
from bcart_jax._model.leaves import LeafModel
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.padding import power_of_two


def importance(ensemble: Ensemble, level: float) -> pd.DataFrame:
    """Of equally weighted trees. An oblique split is shared equally among its columns."""
    schema, (tree, slot) = ensemble.domain.schema, ensemble.layout.splits
    members = schema.members
    parts = scipy.sparse.csr_array(members / members.sum(axis=1, keepdims=True))

    def by_tree(values: np.ndarray) -> np.ndarray:
        places = tree, ensemble.trees.rules.column[tree, slot]
        return (
            scipy.sparse.csr_array((values, places), (len(ensemble), len(members))) @ parts
        ).toarray()

    splits, falls = by_tree(np.ones(len(tree))), by_tree(_falls_in_loss(ensemble))
    shares = falls / (falls.sum(axis=1).mean() or 1.0)
    lower, upper = equal_tails(shares.T, level).T
    table = {
        "importance": shares.mean(axis=0),
        "lower": lower,
        "upper": upper,
        "inclusion": (splits > 0).mean(axis=0),
        "splits": splits.mean(axis=0),
    }
    return pd.DataFrame(table, column_index(schema))


def interactions(ensemble: Ensemble) -> pd.DataFrame:
    """The probability that one path from the root asks about both of two columns."""
    layout, members = ensemble.layout, ensemble.domain.schema.members
    columns = ensemble.trees.rules.column[layout.splits]
    on_path = np.zeros((len(columns), members.shape[1]), bool)
    parent = np.zeros(layout.positions.size, np.intp)
    for depth, level in enumerate(layout.levels):
        above = on_path[parent[level.nodes]] if depth else False
        on_path[level.splits] = members[columns[level.splits]] | above
        parent[level.left] = parent[level.right] = level.splits
    together = np.zeros((members.shape[1],) * 2)
    by_tree = np.split(on_path, np.cumsum(ensemble.trees.n_leaves - 1)[:-1])
    for paths, weight in zip(by_tree, ensemble.weights, strict=True):
        used = np.flatnonzero(paths.any(axis=0))
        together[np.ix_(used, used)] += weight * (paths[:, used].T @ paths[:, used])
    names = column_index(ensemble.domain.schema)
    return pd.DataFrame(together.clip(max=1), names, names)


def column_index(schema: Schema) -> pd.Index:
    return pd.Index([column.name for column in schema.own_columns], name="column")


def _falls_in_loss(ensemble: Ensemble) -> np.ndarray:
    """How far each split lowers the deviance or RSS of its own rows."""
    layout = ensemble.layout
    sums = layout.pooled(ensemble.sums)
    with on_host():
        padded = resize_axis(sums, power_of_two(sums.shape[1]))
        loss = np.asarray(_node_losses(ensemble.domain.leaf, padded))
    falls = np.zeros(len(layout.splits[0]))
    for level in layout.levels:
        falls[level.splits] = loss[level.nodes] - loss[level.left] - loss[level.right]
    return falls.clip(0)


@jax.jit
def _node_losses(leaf: LeafModel, sums: Array) -> Array:
    return leaf.loss(sums)
