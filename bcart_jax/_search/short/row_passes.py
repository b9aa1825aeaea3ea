"""The two passes over the rows that the search's jobs need. These, in XLA, define them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int32, Int64

from bcart_jax._search.short.arrays import IDLE, OUTSIDE, Job, SampledRows
from bcart_jax._search.short.drafts import SUBSET_START
from bcart_jax._tree.rules import WORD_BITS


class Visits(NamedTuple):
    """What the rows did at each node of a job's tree."""

    sums: Int64[Array, "nodes statistics"]  # of those that came to rest there
    low: Int32[Array, "nodes 2"]  # the least code on each side, or else that of a missing value
    high: Int32[Array, "nodes 2"]  # the greatest that is not missing, or else -1
    # How many levels were met. On an ordered column, whether a missing value was.
    n_seen: Int32[Array, " nodes"]


class Bins(NamedTuple):
    """Of the job's column: each holds `2 ** shift` codes, and the outer two hold all beyond them.

    One more holds an ordered column's missing values.
    """

    low: Int32[Array, ""]
    shift: Int32[Array, ""]


class RowPasses(NamedTuple):
    name: str
    visit: Callable[[SampledRows, Job], Visits]
    histogram: Callable[[SampledRows, Job, Bins, int, int], Array]


def _visit(rows: SampledRows, job: Job) -> Visits:
    counts, (n_nodes, size) = _counts(rows, job), job.rules.shape
    columns = job.rules[:, 0]
    missing, n_levels = rows.n_codes[columns], max(1, (size - SUBSET_START) * WORD_BITS)

    def note(notes: tuple[Array, ...], at: Array, side: Array, code: Array) -> tuple[Array, ...]:
        low, high, seen = notes
        is_missing = code == missing[at]
        level = jnp.where(rows.categorical[columns[at]], code, jnp.where(is_missing, 0, n_levels))
        split = jnp.where(job.ends[at] > at + 1, at, n_nodes)
        return (
            low.at[split, side].min(code, mode="drop"),
            high.at[split, side].max(jnp.where(is_missing, -1, code), mode="drop"),
            seen.at[split, level].set(True, mode="drop"),
        )

    low = jnp.stack([missing, missing], axis=1)
    notes = low, jnp.full_like(low, -1), jnp.zeros((n_nodes, n_levels), bool)
    at, (low, high, seen) = _walk(rows, job, (counts > 0).astype(jnp.int32), note, notes)
    sums = jax.ops.segment_sum(rows.statistics * counts[:, None], at, n_nodes)
    return Visits(sums.at[OUTSIDE].set(0), low, high, seen.sum(axis=1, dtype=jnp.int32))


def _histogram(rows: SampledRows, job: Job, bins: Bins, n_bins: int, n_leaves: int) -> Array:
    """`[bin, leaf, statistic]`: a row counts in the leaf that it would reach on each side.

    With `n_leaves` of 1, the root's sides are leaves, and one cell stands for both.
    """
    counts, code = _counts(rows, job), rows.codes[job.column]
    stopped = job._replace(children=job.children.at[job.root].set(job.root))
    inside = _walk(rows, stopped, (counts > 0).astype(jnp.int32))[0] == job.root
    statistics = rows.statistics * (counts * inside)[:, None]
    is_missing = (code == rows.n_codes[job.column]) & ~rows.categorical[job.column]
    own = jnp.where(is_missing, n_bins, ((code - bins.low) >> bins.shift).clip(0, n_bins - 1))
    if n_leaves == 1:
        return jax.ops.segment_sum(statistics, own, n_bins + 1)[:, None]
    cells = jnp.zeros((n_bins + 1, n_leaves, statistics.shape[1]), jnp.int64)
    for side in job.children[job.root]:
        ends = _walk(rows, job, jnp.where(inside, side, OUTSIDE))[0]
        cells = cells.at[own, job.leaves[ends]].add(statistics)
    return cells


XLA_PASSES = RowPasses("XLA", _visit, _histogram)


def holds(subset: Array, level: Array) -> Array:
    word = jnp.take_along_axis(subset, level[..., None] // WORD_BITS, -1, mode="clip")[..., 0]
    return word >> level % WORD_BITS & 1 == 1


def _counts(rows: SampledRows, job: Job) -> Array:
    return jnp.where(job.sample == IDLE, 0, rows.samples[job.sample])


def _step(rows: SampledRows, job: Job, at: Array) -> tuple[Array, Array]:
    """Each row's code at its node, and its side there."""
    rule = job.rules[at]
    column = rule[:, 0].clip(0)
    code = rows.codes[column, jnp.arange(len(at))]
    left = (code <= rule[:, 1]) | (code == rows.n_codes[column]) & (rule[:, 2] == 1)
    if rule.shape[1] > SUBSET_START:
        left = jnp.where(rows.categorical[column], holds(rule[:, SUBSET_START:], code), left)
    return code, 1 - left.astype(jnp.int32)


def _walk(
    rows: SampledRows, job: Job, at: Array, note: Callable[..., Any] | None = None, notes: Any = ()
) -> tuple[Array, Any]:
    """The node at which each row comes to rest, and the `notes` taken on the way."""

    def descend(state: tuple[Array, Any]) -> tuple[Array, Any]:
        at, notes = state
        code, side = _step(rows, job, at)
        return job.children[at, side], note(notes, at, side, code) if note else notes

    def is_moving(state: tuple[Array, Any]) -> Array:
        return jnp.any(job.children[state[0], 0] != state[0])

    return lax.while_loop(is_moving, descend, (at, notes))
