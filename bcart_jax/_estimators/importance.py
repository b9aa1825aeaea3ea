"""Each column's share in how well the trees fit."""

import jax
import numpy as np
from jax import Array

from bcart_jax._fitted import Ensemble
from bcart_jax._model.leaves import LeafModel
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.padding import power_of_two


def shares_of_fit(ensemble: Ensemble) -> np.ndarray:
    """The fall in loss at each column's splits, summing to 1; all zeros if no tree splits."""
    layout, schema = ensemble.layout, ensemble.domain.schema
    sums = layout.pooled(ensemble.sums)
    with jax.enable_x64():
        padded = resize_axis(sums, power_of_two(sums.shape[1]))
        loss = np.asarray(_node_losses(ensemble.domain.leaf, padded))
    columns, falls = ensemble.trees.rules.column[layout.splits], np.zeros(len(schema.columns))
    for level in layout.levels:
        fall = (loss[level.nodes] - loss[level.left] - loss[level.right]).clip(0)
        np.add.at(
            falls, columns[level.splits], fall * ensemble.weights[level.nodes // layout.width]
        )
    # An oblique split is shared equally among its columns.
    falls = falls / schema.members.sum(axis=1) @ schema.members
    return falls / (falls.sum() or 1.0)


@jax.jit
def _node_losses(leaf: LeafModel, sums: Array) -> Array:
    return leaf.loss(sums)
