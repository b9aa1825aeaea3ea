"""Each kind of job as an XLA program for a batch: a pass over the rows, and then the scores."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.leaves import CategoricalLeaf
from bcart_jax._search.short.arrays import Job, Table
from bcart_jax._search.short.drafts import SUBSET_START
from bcart_jax._search.short.row_passes import Bins, RowPasses, holds
from bcart_jax._tree.rules import WORD_BITS, pack_levels


class Form(NamedTuple):
    """What decides the compiled code."""

    passes: RowPasses
    n_bins: int
    zoom_bits: int
    by_error: bool
    n_leaves: int = 0
    extra_bits: int = 0


class _Best(NamedTuple):
    value: Array
    rule: Array
    total: Array  # `[leaf, statistic]`, with every row sent down both sides


def _terms(form: Form, table: Table, sums: Array) -> tuple[Array, Array]:
    """The score and the gain of leaves with the integer `sums[..., statistic]`."""
    allowed = sums[..., 0] >= table.min_count
    # Leaves that score their rows on the host skip those that are all zero.
    own = jnp.where(allowed[..., None], sums[..., : len(table.units)], 0)
    values = jnp.moveaxis(own * table.units, -1, 0)
    score, *explained = table.leaf.terms(values)
    gain = explained[0] / 2 if explained else jnp.zeros_like(score)
    if form.by_error:
        assert isinstance(table.leaf, CategoricalLeaf)
        counts = table.leaf.class_counts(values)
        gain = counts.max(axis=0) - values[0]
        if table.costs is not None:  # What the rows cost under the label that the leaf will have.
            by_label = jnp.moveaxis(counts, 0, -1) @ table.costs
            prior = (not table.leaf.plug_in) * table.leaf.concentration * table.costs.sum(axis=0)
            label = (by_label + prior).argmin(axis=-1, keepdims=True)
            gain = -jnp.take_along_axis(by_label, label, -1)[..., 0]
    return jnp.where(allowed, score, -jnp.inf), jnp.where(allowed, gain, 0.0)


def _prediction(table: Table, sums: Array) -> Array:
    if table.directions is None:
        return jnp.zeros(sums.shape[:-1])
    values: Any = jnp.moveaxis(sums[..., : len(table.units)] * table.units, -1, 0)
    return table.leaf.parameters(values)[-1]


def _log_cuts(table: Table, column: Array, gap: Array) -> Array:
    return jnp.maximum(jnp.log(jnp.maximum(gap, 1.0)) + table.log_densities[column], 0.0)


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def evaluate(form: Form, table: Table, packed: Array) -> tuple[Array]:
    job = Job.of(packed)
    by_node, low, high, n_seen = form.passes.visit(table.rows, job)
    columns = job.rules[:, 0]
    missing = table.rows.n_codes[columns]
    before = jnp.pad(jnp.cumsum(by_node, axis=0), ((1, 0), (0, 0)))
    sums = jnp.where(job.ends[:, None] > 0, before[job.ends] - before[:-1], 0)

    outside = missing - high.max(axis=1) + low.min(axis=1)
    gap = jnp.where(high.min(axis=1) >= 0, low[:, 1] - high[:, 0], outside)
    categorical = table.rows.categorical[columns]
    unseen = table.has_missing[columns] + categorical * missing - n_seen
    prior = table.log_priors[columns] + math.log(2) * unseen
    prior += jnp.where(categorical, 0.0, _log_cuts(table, columns, gap))
    return (jnp.stack([*_terms(form, table, sums), prior, _prediction(table, sums)], axis=1),)


@functools.partial(jax.jit, static_argnums=(0, 1))
@functools.partial(jax.vmap, in_axes=(None, None, None, 0))
def refit(form: Form, categorical: bool, table: Table, packed: Array) -> tuple[Array, Array]:
    job = Job.of(packed)
    right = job.children[job.root, 1]
    places = jnp.arange(form.n_leaves)
    is_left, exists = places < job.leaves[right], 2 * places <= job.ends[job.root] - job.root

    def value(moved: Array, total: Array, wanted: Array, parts_values: Any = None) -> Array:
        """Of sending `moved[..., leaf, statistic]` left, with values on both sides or not."""
        sums = jnp.where(is_left[:, None], moved, total - moved)
        if table.directions is not None and parts_values is not None:
            low, high = (
                _prediction(table, (sums * s[:, None]).sum(-2)) for s in (is_left, ~is_left)
            )
            wanted &= ~parts_values | (table.directions[job.column] * (high - low) >= 0)
        score, gain = _terms(form, table, jnp.where(wanted[..., None, None], sums, 0))
        return jnp.where(exists, score + job.rate * gain, 0.0).sum(axis=-1)

    search = _best_subset if categorical else _best_cut
    best, rule, total = search(form, table, job, value)
    score, gain = _terms(form, table, (total * is_left[:, None]).sum(axis=0))
    best += table.log_priors[job.column]
    return jnp.where(best > -jnp.inf, best - score - job.rate * gain, best), rule.astype(jnp.int32)


def _cells(form: Form, table: Table, job: Job, bins: Bins, n_bins: int) -> Array:
    if form.n_leaves == 2:
        return form.passes.histogram(table.rows, job, bins, n_bins, 1).repeat(2, axis=1)
    return form.passes.histogram(table.rows, job, bins, n_bins, form.n_leaves)


def _best_cut(form: Form, table: Table, job: Job, value: Callable[..., Array]) -> _Best:
    column, present, n_bins = job.column, job.rules[job.root], form.n_bins << form.extra_bits
    missing = table.rows.n_codes[column]
    finer = form.extra_bits or job.zoom * form.zoom_bits
    shift = jnp.maximum(table.shifts[column] - finer, 0)
    # The present cut is a border between bins, so that it is among the candidates.
    border = jnp.where(present[0] == column, present[1] + 1, 0)
    low = jnp.where(job.zoom > 0, border - (n_bins // 2 << shift), -(-border % (1 << shift)))
    cells = _cells(form, table, job, Bins(low, shift), n_bins)
    held, meets_missing = cells[:-1, :, 0].any(axis=1), cells[-1, :, 0].any()
    below, total = jnp.cumsum(cells[:-1], axis=0), cells.sum(axis=0)
    wanted = jnp.stack([held, held & meets_missing])
    places = jnp.arange(n_bins)
    later = lax.cummin(jnp.append(jnp.where(held, places, n_bins)[1:], n_bins), reverse=True)
    values = value(jnp.stack([below, below + cells[-1]]), total, wanted, later < n_bins)

    gaps = jnp.where(later < n_bins, later, missing + jnp.argmax(held)) - places
    values += jnp.where(table.shifts[column] == 0, _log_cuts(table, column, gaps), 0.0)
    side, last = jnp.divmod(jnp.argmax(values), n_bins)
    cut = jnp.where(later[last] < n_bins, low + ((last + 1) << shift) - 1, missing - 1)
    rule = jnp.pad(jnp.stack([column, cut, side]), (0, len(present) - SUBSET_START))
    unseen = table.has_missing[column] & ~meets_missing
    return _Best(values.max() + math.log(2) * unseen, rule, total)


def _best_subset(form: Form, table: Table, job: Job, value: Callable[..., Array]) -> _Best:
    column, present = job.column, job.rules[job.root]
    levels = jnp.arange((len(present) - SUBSET_START) * WORD_BITS)
    cells = _cells(form, table, job, Bins(jnp.int32(0), jnp.int32(0)), len(levels))[:-1]
    total, by_level = cells.sum(axis=0), cells.sum(axis=1).astype(jnp.float64)
    held, weights = by_level[:, 0] > 0, jnp.maximum(by_level[:, 0], 1)

    # Each level's means, projected on those of the level that stands out most.
    outcomes = by_level[:, len(table.units) if by_level.shape[1] > len(table.units) else 1 :]
    means = outcomes / weights[:, None] - outcomes.sum(axis=0) / by_level[:, 0].sum()
    by_means = means @ means[jnp.argmax(by_level[:, 0] * (means**2).sum(axis=1))]
    # What each row of a level gains on the right, with the others where the present rule puts them.
    is_left = holds(present[None, SUBSET_START:], levels)
    moved, to_left = (cells * is_left[:, None, None]).sum(axis=0), jnp.where(is_left, -1, 1)
    flipped = jnp.concatenate([moved[None], moved + to_left[:, None, None] * cells])
    values = value(flipped, total, jnp.append(True, held) & (present[0] == column))
    keys = jnp.where(values[0] > -jnp.inf, to_left * (values[0] - values[1:]) / weights, by_means)

    order = jnp.lexsort((keys, ~held))
    values = value(jnp.cumsum(cells[order], axis=0), total, held[order])
    chosen = jnp.zeros(len(levels), bool).at[order].set(levels <= jnp.argmax(values))
    subset = lax.bitcast_convert_type(pack_levels(chosen), jnp.int32)
    unseen = table.rows.n_codes[column] + table.has_missing[column] - held.sum()
    rule = jnp.append(jnp.array([column, 0, 0]), subset)
    return _Best(values.max() + math.log(2) * unseen, rule, total)
