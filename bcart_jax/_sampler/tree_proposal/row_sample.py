"""A walk down a tree that knows each node's rows as a bitset, and the contexts hashed from them."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING, TrainingData
from bcart_jax._model.rule_prior import lookup
from bcart_jax._sampler.moves.proposal import scramble
from bcart_jax._tree.arrays import MAX_DEPTH, Tree, depth, resize_axis, slot_of
from bcart_jax._tree.padding import column_bucket, power_of_two, row_bucket
from bcart_jax._tree.rules import Rule, holds_level, rule_at

_MOST_ROWS = 2048
# A context sees all sampled rows, a quarter or a sixteenth. The last sees only how many there are.
_SEEN = np.array([0xFFFF_FFFF, 0x1111_1111, 0x0001_0001], np.uint32)
N_LEVELS = len(_SEEN) + 1


class RowSample(NamedTuple):
    """The table's distinct rows, shuffled. A long table gives only some."""

    everyone: UInt32[AnyArray, "words"]
    # The rows up to a cut or in a level, and after each column's bins its missing rows.
    by_bin: UInt32[AnyArray, "bin words"]
    first_bins: Int32[AnyArray, "column+1"]
    levels: Int32[AnyArray, "level"]  # 0, 1, ... for the categorical column that has the most


def sample_rows(data: TrainingData, seed: int) -> RowSample:
    distinct = np.unique(data.codes[:, :: -(-data.n_rows // _MOST_ROWS)], axis=1)
    shuffled, columns = (
        np.random.default_rng(seed).permutation(distinct, axis=1),
        data.schema.columns,
    )

    def packed(flags: np.ndarray) -> np.ndarray:
        padded = resize_axis(flags, row_bucket(distinct.shape[1]))
        return np.packbits(padded, axis=-1, bitorder="little").view(np.uint32)

    by_bin = []
    for codes, column in zip(shuffled, columns, strict=True):
        bins = np.arange(column.n_bins)[:, None]
        flags = codes == bins if column.categorical else codes <= bins
        by_bin.append(packed(np.vstack([flags, codes == MISSING])))
    first_bins = np.cumsum([0, *map(len, by_bin)], dtype=np.int32)
    return RowSample(
        packed(np.ones(distinct.shape[1], bool)),
        resize_axis(np.concatenate(by_bin), power_of_two(first_bins[-1]), 0),
        resize_axis(first_bins, column_bucket(len(columns)) + 1),
        np.arange(max(column.n_bins * column.categorical for column in columns), dtype=np.int32),
    )


def sent_left(sample: RowSample, rule: Rule) -> UInt32[AnyArray, "*batch words"]:
    """By one rule in JAX, or by a batch in NumPy."""
    xp = rule.test.__array_namespace__()

    def rows_of(bins: AnyArray, wanted: AnyArray) -> AnyArray:
        return xp.take(sample.by_bin, bins, 0, mode="clip") * wanted[..., None]

    first, end = (xp.take(sample.first_bins, rule.column + step, mode="clip") for step in (0, 1))
    left = xp.take(sample.by_bin, first + rule.cut, 0, mode="clip")
    left |= rows_of(end - 1, rule.missing_left)
    if not len(sample.levels):
        return left
    bins = first[..., None] + sample.levels
    held = holds_level(rule.subset, xp.broadcast_to(sample.levels, bins.shape))
    return left | xp.bitwise_or.reduce(rows_of(bins, held), axis=-2)


def contexts_of(rows: UInt32[AnyArray, "*batch words"]) -> UInt32[AnyArray, "*batch level"]:
    xp = rows.__array_namespace__()
    salts = np.arange(1, rows.shape[-1] + 1, dtype=np.uint32) * np.uint32(0x9E3779B9)
    hashes = scramble((rows[..., None, :] & _SEEN[:, None]) + salts).sum(axis=-1, dtype=np.uint32)
    count = xp.bitwise_count(rows).sum(axis=-1, keepdims=True, dtype=np.uint32)
    leading_zeros = (32 - xp.frexp(count.astype(np.float32))[1]).astype(np.uint32)
    return xp.concatenate([hashes, leading_zeros], axis=-1)


class Cursor(NamedTuple):
    """Visits a node, then its left subtree, then its right one."""

    node: UInt32[Array, ""]  # 0 after the last leaf
    leaves_passed: Int32[Array, ""]
    rows: UInt32[Array, "words"]
    waiting: UInt32[Array, "depth words"]  # the right child of the split at each depth above


def at_root(sample: RowSample) -> Cursor:
    waiting = jnp.zeros((MAX_DEPTH + 1, len(sample.everyone)), jnp.uint32)
    return Cursor(jnp.uint32(1), jnp.int32(0), sample.everyone, waiting)


def moved_on(sample: RowSample, cursor: Cursor, splits: Array, rule: Rule) -> Cursor:
    node, left = cursor.node, cursor.rows & sent_left(sample, rule)
    waiting = cursor.waiting.at[depth(node)].set(cursor.rows ^ left, mode="clip")
    # After a leaf comes the sibling of its nearest ancestor that is a left child.
    beyond = (node + 1) >> lax.population_count(node & ~(node + 1))
    return Cursor(
        jnp.where(splits, 2 * node, jnp.where(beyond == 1, 0, beyond)),
        cursor.leaves_passed + ~splits,
        jnp.where(splits, left, lookup(waiting, depth(beyond) - 1)),
        waiting,
    )


def split_at(tree: Tree, node: Array) -> tuple[Array, Rule]:
    """Whether the node is a split, and its rule if so."""
    slot = slot_of(tree, node)
    return (slot >= 0) & (node > 0), rule_at(tree.rules, slot)
