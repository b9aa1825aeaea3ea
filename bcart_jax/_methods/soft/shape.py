"""The fixed shape of a soft tree, and where its gates start."""

from collections.abc import Mapping

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import bins_going_left
from bcart_jax._methods.soft.design import Design
from bcart_jax._tree.arrays import to_splits

Gates = Mapping[int, np.ndarray]  # by heap position: an intercept and a slope for each feature


def full_gates(depth: int, width: int) -> Gates:
    """Every split down to a depth, with no direction yet."""
    return {position: np.zeros(width) for position in range(1, 2**depth)}


def gates_like(tree: FittedTree, data: TrainingData, design: Design, matrix: np.ndarray) -> Gates:
    """A gentle gate in place of each rule. `data` holds the codes that the tree reads."""
    positions = [feature.position for feature in design.features]
    reads = data.schema.members[:, positions]
    reached, gates = {1: np.arange(data.n_rows)}, {}
    for position, rule in sorted(to_splits(tree.tree).items()):
        rows, column = reached.pop(position), int(rule.column)
        sides = bins_going_left(data.schema.columns[column], rule)
        left = sides.take(data.codes[column, rows], mode="clip")
        reached |= {2 * position: rows[left], 2 * position + 1: rows[~left]}
        used = np.flatnonzero(np.append(True, reads[column]))
        gates[position] = np.zeros(len(matrix))
        gates[position][used] = _gate(matrix[np.ix_(used, rows)], left, data.weights[rows])
    return gates


def _gate(features: np.ndarray, left: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The least-squares direction, of unit length, moved to send the same weight to the left."""
    weighted = features.astype(np.float64) * weights
    gate = np.linalg.lstsq(weighted @ features.T, weighted @ left)[0]
    gate /= np.linalg.norm(gate[1:]) or 1.0
    right_share = np.average(~left, weights=weights)
    gate[0] -= np.quantile(gate @ features, right_share, weights=weights, method="inverted_cdf")
    return gate
