"""How much the structure of an ensemble's trees varies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bcart_jax._fitted import Ensemble
from bcart_jax._sampler.diagnostics.shares import NO_SPLIT, column_use
from bcart_jax._sampler.groups.records import root_columns

COMPARED_ROWS = 2000


def variation(ensemble: Ensemble, partitions: Sequence[np.ndarray]) -> dict[str, Any]:
    """Plain values, from the trees and the leaves in which each puts the same rows."""
    trees, names = ensemble.trees, ensemble.domain.schema.names
    roots = np.bincount(root_columns(trees, len(names)), minlength=len(names) + 1)
    uses = column_use(ensemble.domain.schema, trees)
    leaves = np.array(partitions, np.int32)
    together = sum(map(_pairs, leaves[:-1] * trees.padding + leaves[1:]))
    possible = sum(map(_pairs, leaves[:-1]))
    return {
        "fewest_leaves": int(trees.n_leaves.min()),
        "most_leaves": int(trees.n_leaves.max()),
        "root": dict(zip((*names, NO_SPLIT), (roots / len(ensemble)).tolist(), strict=True)),
        "inclusion": dict(zip(names, uses.mean(axis=0).tolist(), strict=True)),
        "same_leaf": together / possible if possible else None,
    }


def _pairs(groups: np.ndarray) -> int:
    sizes = np.unique(groups, return_counts=True)[1]
    return int(sizes @ (sizes - 1))
