"""A search's table and its jobs as arrays of fixed size, for XLA and the CUDA kernel."""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float64, Int32, Int64
from numpy.typing import NDArray

from bcart_jax._model.leaves import CategoricalLeaf, LeafModel
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._search.short.jobs import EVERY_COLUMN, HEADER
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.padding import column_bucket, row_bucket

# A packed job is a line for its header and one for each node, as in cpp/native/cuda/jobs.h.
SAMPLE, DEPTH, COLUMN, ZOOM = 2, 3, 4, 5  # in the header, after the rate
LEAVES, END, RULE = 2, 3, 4  # in a node, after its two children
IDLE = -1  # in place of a sample: the job only fills up a batch, and has no rows
OUTSIDE = 0  # the node that takes the rows which leave the path


class SampledRows(NamedTuple):
    codes: Int32[Array, "columns rows"]
    n_codes: Int32[Array, " columns"]  # which is also the code of a missing value
    categorical: Bool[Array, " columns"]
    samples: Int32[Array, "samples rows"]
    # The leaf's statistics, then any outcome by which to order levels.
    statistics: Int64[Array, "rows statistics"]


class Table(NamedTuple):
    rows: SampledRows
    leaf: LeafModel
    has_missing: Bool[Array, " columns"]
    shifts: Int32[Array, " columns"]
    log_priors: Float64[Array, " columns"]
    log_densities: Float64[Array, " columns"]
    units: Float64[Array, " leaf_statistics"]
    min_count: Int64[Array, ""]
    costs: Float64[Array, "classes classes"] | None
    directions: Int32[Array, " columns"] | None

    @classmethod
    def of(cls, space: Space) -> Self:
        repeats, constraints = space.repeats, space.problem.model.constraints
        n_rows, n_columns = row_bucket(len(repeats.rows)), column_bucket(len(repeats.codes))
        rows = SampledRows._make(
            [
                resize_axis(resize_axis(repeats.codes, n_rows), n_columns, 0),
                resize_axis(space.ranks.n_codes, n_columns),
                resize_axis(space.categorical, n_columns),
                resize_axis(space.samples, n_rows),
                resize_axis(_statistics(space), n_rows, 0),
            ]
        )
        by_column = space.has_missing, space.shifts, space.log_priors, space.log_densities
        return cls._make(
            [
                rows,
                space.leaf,
                *(resize_axis(each, n_columns) for each in by_column),
                repeats.units,
                np.int64(space.min_count),
                space.costs,
                constraints.directions if constraints else None,
            ]
        )


def _statistics(space: Space) -> NDArray[np.int64]:
    repeats, data = space.repeats, space.problem.data
    if isinstance(space.leaf, CategoricalLeaf):
        return repeats.statistics
    y = space.leaf.modelled(data.y)
    mean, spread = mean_and_spread(y, data.weights)
    outcome = (y[repeats.rows] - mean) / spread * repeats.statistics[:, 0]
    outcome *= 2.0**50 / max(1.0, repeats.counts @ np.abs(outcome))
    return np.column_stack([repeats.statistics, outcome.astype(np.int64)])


class Job(NamedTuple):
    """Its nodes are `OUTSIDE`, the path's steps, and then the tree's in preorder."""

    packed: Int32[Array, "lines words"]
    rate: Float64[Array, ""]
    sample: Int32[Array, ""]
    column: Int32[Array, ""]
    zoom: Int32[Array, ""]
    root: Int32[Array, ""]
    children: Int32[Array, "nodes 2"]  # a leaf is its own child
    leaves: Int32[Array, " nodes"]  # how many of the tree's leaves come before it
    ends: Int32[Array, " nodes"]  # one past the last node under it
    rules: Int32[Array, "nodes fields"]

    @classmethod
    def of(cls, packed: Array) -> Self:
        header, nodes = packed[0], packed[1:]
        return cls(
            packed,
            lax.bitcast_convert_type(header[:SAMPLE], jnp.float64),
            *(header[SAMPLE], header[COLUMN], header[ZOOM], header[DEPTH] + 1),
            *(nodes[:, :LEAVES], nodes[:, LEAVES], nodes[:, END], nodes[:, RULE:]),
        )


def pack_job(job: bytes, n_nodes: int, rule_size: int) -> NDArray[np.int32]:
    """One array, since each array that is sent to a card costs as much as a small job."""
    words, place = np.frombuffer(job, np.int32).tolist(), HEADER.size // 4
    no_rule, root = [0] * rule_size, words[DEPTH] + 1
    nodes = [[OUTSIDE, OUTSIDE, 0, 0, *no_rule]]
    for node in range(1, root):
        *rule, side = words[place : place + rule_size + 1]
        nodes.append([*((OUTSIDE, node + 1) if side else (node + 1, OUTSIDE)), 0, 0, *rule])
        place += rule_size + 1

    def read(place: int, n_leaves: int) -> tuple[int, int]:
        node = len(nodes)
        nodes.append(own := [node, node, n_leaves, node + 1, *no_rule])
        # The root of a refit may have no column yet.
        if words[place] < 0 and (node > root or words[COLUMN] < EVERY_COLUMN):
            return place + 1, n_leaves + 1
        own[RULE:] = words[place : place + rule_size]
        after_left = read(place + rule_size, n_leaves)
        own[:LEAVES] = node + 1, len(nodes)
        after = read(*after_left)
        own[END] = len(nodes)
        return after

    read(place, 0)
    packed = np.zeros((1 + n_nodes, RULE + rule_size), np.int32)
    packed[0, : ZOOM + 1], packed[1 : 1 + len(nodes)] = words[: ZOOM + 1], nodes
    return packed
