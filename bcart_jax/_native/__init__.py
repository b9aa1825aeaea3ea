"""The row pass: each leaf's sums for a proposed tree. Call `start`, then `propose` and `commit`."""

import hashlib
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import one_of
from bcart_jax._native import cuda, kernel, xla
from bcart_jax._native.library import INSTRUCTION_SETS, Options, library_for
from bcart_jax._native.state import PackedRows, RowState
from bcart_jax._tree.arrays import Tree, resize_axis
from bcart_jax._tree.padding import pad_codes

__all__ = [
    "PackedRows",
    "RowState",
    "back_end_name",
    "chain_bytes",
    "commit",
    "compiler_options",
    "load_rows",
    "propose",
    "start",
]


def load_rows(
    problem: Problem, platform: str = "cpu", back_end: str = "auto", cells: np.ndarray | None = None
) -> PackedRows:
    """The problem's rows, as NumPy arrays, in the fastest form for the platform.

    Rows are quicker to read if those of a leaf stand together. So they are sorted by `cells`, or
    else by their outcomes.
    """
    library = library_for(platform, one_of(back_end, ("auto", "kernel", "xla"), "back end"))
    data, space = problem.data, problem.model.rules
    order = np.argsort(data.y if cells is None else cells, kind="stable")
    codes = pad_codes(data.codes[:, order])
    statistics = resize_axis(problem.statistics[order], codes.shape[1], 0)
    fewest_rows = -(-problem.min_count // statistics[:, 0].max())
    limits = np.array([data.n_rows, problem.min_count, fewest_rows], np.int64)
    limits = np.append(limits, _digest(codes, statistics, space.categorical, limits))
    rows = PackedRows(codes, statistics, space.categorical, limits, (), "xla", 0)
    if library is None:
        return rows
    if library.is_cuda:
        return cuda.with_bands(rows, space.n_bins[: len(data.codes)])
    instruction_set = library.functions.bcart_instruction_set()
    rows = replace(rows, form="grouped", instruction_set=instruction_set, whole_sweeps=True)
    if not kernel.bitsets_suit(statistics, space):
        return rows
    return replace(
        rows, form="bitset", bitsets=kernel.make_bitsets(codes, statistics, space.n_bins)
    )


def _digest(*arrays: np.ndarray) -> np.ndarray:
    digests = b"".join(hashlib.sha256(np.ascontiguousarray(each).data).digest() for each in arrays)
    return np.frombuffer(hashlib.sha256(digests).digest(), np.int64, 1)


def back_end_name(rows: PackedRows) -> str:
    names = {"xla": "XLA", "cuda": "CUDA kernel"}
    return names.get(rows.form, f"C++ kernel ({INSTRUCTION_SETS[rows.instruction_set]})")


def compiler_options(rows: PackedRows) -> Options:
    """For a program that passes over these rows in a loop."""
    library = library_for("gpu") if rows.form == "cuda" else None
    return library.options if library else ()


def chain_bytes(rows: PackedRows, padding: int) -> int:
    """The memory that one running chain needs, beside the rows that all chains share."""
    n_rows, n_statistics = rows.statistics.shape
    per_row = {"bitset": 0, "cuda": 0, "grouped": 8, "xla": 16 + 8 * n_statistics}[rows.form]
    return n_rows * per_row + 64 * padding * n_statistics


def start(rows: PackedRows, tree: Tree) -> RowState:
    """The state for an allowed tree."""
    totals = jnp.pad(rows.statistics.sum(axis=0)[:, None], ((0, 0), (0, tree.padding - 1)))
    one_leaf = RowState(totals, jnp.int32(1), kernel.one_leaf_grouping(rows, tree.padding))
    root = jnp.uint32(1)
    return commit(rows, one_leaf, tree, root, propose(rows, one_leaf, tree, root))


def propose(rows: PackedRows, state: RowState, tree: Tree, node: Array) -> Array:
    """`int64[statistic, leaf]` for a tree that differs from the state's only under `node`.

    All are zero if `node` is 0, or if a leaf has less than the least weight.
    """
    if rows.form == "xla":
        return xla.propose(rows, tree, node)
    return (cuda if rows.form == "cuda" else kernel).propose(rows, state, tree, node)


def commit(rows: PackedRows, state: RowState, tree: Tree, node: Array, sums: Array) -> RowState:
    """The state after a proposal. A `node` of 0 stands for a rejection."""
    grouping = kernel.regroup(rows, state, tree, node) if state.grouping else ()
    sums = jnp.where(node > 0, sums, state.sums)
    return RowState(sums, jnp.where(node > 0, tree.n_leaves, state.n_leaves), grouping)
