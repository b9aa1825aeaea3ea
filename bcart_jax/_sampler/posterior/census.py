"""Each leaf's sums, and which values of its own column each split meets, from the C++ kernel."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int32, Int64, UInt16, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._native.library import call
from bcart_jax._tree.arrays import Tree


class Occupancy(NamedTuple):
    """For each slot, with zeros in the empty ones."""

    lowest: Int32[AnyArray, "*slots 2"]  # by side: its least code, or MISSING if it has no other
    highest: Int32[AnyArray, "*slots 2"]  # by side: its greatest but for MISSING, or else 0
    meets_missing: Bool[AnyArray, "*slots"]
    levels: UInt32[AnyArray, "*slots words"]  # the subset of the levels that reach it
    span: Int32[AnyArray, "*slots 2"]  # the first and the last leaf under it


def census(
    space: RuleSpace,
    codes: UInt16[np.ndarray, "columns rows"],
    statistics: Int64[np.ndarray, "rows statistics"],
    trees: Tree,
) -> tuple[Int64[np.ndarray, "tree statistics leaves"], Occupancy]:
    """Of a NumPy batch, in time that grows with the rows and the depth."""
    shape = n_trees, padding = trees.positions.shape
    sums = np.zeros((n_trees, statistics.shape[1], padding), np.int64)
    lowest, highest, span = np.zeros((3, *shape, 2), np.int32)
    levels = np.zeros((*shape, space.words), np.uint32)
    met = Occupancy(lowest, highest, np.zeros(shape, bool), levels, span)
    given = codes, statistics, space.categorical, space.n_bins, *jax.tree.leaves(trees)
    dtypes = "u2", "i8", "?", "i4", "u4", "u4", "u4", "i4"
    arrays = *map(np.ascontiguousarray, given, dtypes), sums, *met
    call("bcart_census", *shape, space.words, *statistics.shape, *arrays)
    return sums, met
