"""The search's jobs in XLA: for a GPU, an install without a compiler, and every leaf model."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float64, Int32, Int64
from numpy.typing import NDArray

from bcart_jax._model.leaves import CategoricalLeaf, LeafModel
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._short.drafts import SUBSET_START
from bcart_jax._short.jobs import DENSE, DENSE_BITS, EVERY_COLUMN, HEADER, RANKED, Refit
from bcart_jax._short.space import Space
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.padding import column_bucket, power_of_two, row_bucket
from bcart_jax._tree.rules import WORD_BITS, pack_levels

_BATCH_CELLS = {"cpu": 1 << 16, "gpu": 1 << 26}  # of jobs x rows x statistics
_MOST_JOBS = {"cpu": 8, "gpu": 512}
_OUTSIDE = 0  # the node that takes the rows which leave the path


class _Table(NamedTuple):
    leaf: LeafModel
    codes: Int32[Array, "columns rows"]
    n_codes: Int32[Array, " columns"]
    categorical: Bool[Array, " columns"]
    has_missing: Bool[Array, " columns"]
    shifts: Int32[Array, " columns"]
    log_priors: Float64[Array, " columns"]
    log_densities: Float64[Array, " columns"]
    samples: Int32[Array, "samples rows"]
    # The leaf's statistics, then any outcome by which to order levels.
    statistics: Int64[Array, "rows statistics"]
    units: Float64[Array, " leaf_statistics"]
    min_count: Int64[Array, ""]
    costs: Float64[Array, "classes classes"] | None
    directions: Int32[Array, " columns"] | None


class _Form(NamedTuple):
    """What decides the compiled code."""

    n_bins: int
    zoom_bits: int
    by_error: bool
    n_leaves: int = 0
    extra_bits: int = 0


class _Job(NamedTuple):
    """The path's steps and then the tree's nodes, in preorder, after the node `_OUTSIDE`."""

    rate: Any
    sample: Any
    column: Any
    zoom: Any
    root: Any
    rules: Any  # [node, field]
    children: Any  # [node, side]; a leaf is its own child
    leaves: Any  # [node]: how many of the tree's leaves come before it
    ends: Any  # [node]: one past the last node under it


class Xla:
    def __init__(self, space: Space, device: jax.Device) -> None:
        repeats, data = space.repeats, space.problem.data
        n_rows, n_columns = row_bucket(len(repeats.rows)), column_bucket(len(repeats.codes))
        statistics = repeats.statistics
        if not isinstance(space.leaf, CategoricalLeaf):
            y = space.leaf.modelled(data.y)
            mean, spread = mean_and_spread(y, data.weights)
            outcome = (y[repeats.rows] - mean) / spread * statistics[:, 0]
            outcome *= 2.0**50 / max(1.0, repeats.counts @ np.abs(outcome))
            statistics = np.column_stack([statistics, outcome.astype(np.int64)])
        constraints = space.problem.model.constraints
        by_column = space.ranks.n_codes, space.categorical, space.has_missing, space.shifts
        arrays = [
            resize_axis(resize_axis(repeats.codes, n_rows), n_columns, 0),
            *(resize_axis(each, n_columns) for each in by_column),
            *(resize_axis(each, n_columns) for each in (space.log_priors, space.log_densities)),
            resize_axis(space.samples, n_rows),
            resize_axis(statistics, n_rows, 0),
            repeats.units,
            np.int64(space.min_count),
            space.costs,
            constraints.directions if constraints else None,
        ]
        with jax.enable_x64():
            self._table = _Table._make(jax.device_put([space.leaf, *arrays], device))
        n_bins = min(space.n_bins, max(16, power_of_two(space.ranks.n_codes.max())))
        self._form = _Form(n_bins, space.zoom_bits, space.by_error)
        self._rule_size = SUBSET_START + space.words
        self._most_leaves = max(8, power_of_two(space.problem.most_leaves))
        self._columns = space.usable_columns
        self._categorical = space.categorical.tolist()
        kind = "cpu" if device.platform == "cpu" else "gpu"
        batch = power_of_two(_BATCH_CELLS[kind] // (n_rows * statistics.shape[1]))
        self._batch = min(batch, _MOST_JOBS[kind])

    def evaluate(self, jobs: Sequence[bytes]) -> list[list[float]]:
        parsed = [self._parse(job) for job in jobs]
        (terms,) = self._map(functools.partial(_evaluate, self._form), parsed)
        return [own[job.root :].ravel().tolist() for own, job in zip(terms, parsed, strict=True)]

    def refit(self, jobs: Sequence[bytes]) -> list[Refit]:
        """Each column of each job is one item, and items of one kind share a program."""
        kinds: dict[tuple[int, int, bool], list[tuple[int, _Job]]] = {}
        for index, job in enumerate(map(self._parse, jobs)):
            n_leaves = 2 if job.ends[job.root] - job.root == 3 else self._most_leaves + 1
            extra_bits = DENSE_BITS * (job.zoom == DENSE)
            for column in self._columns if job.column == EVERY_COLUMN else [job.column]:
                items = kinds.setdefault((n_leaves, extra_bits, self._categorical[column]), [])
                items.append((index, job._replace(column=column)))
        found: list[list[tuple[float, int, bytes]]] = [[] for _ in jobs]
        for (n_leaves, extra_bits, categorical), items in kinds.items():
            form = self._form._replace(n_leaves=n_leaves, extra_bits=extra_bits)
            work = functools.partial(_refit, form, categorical)
            gains, rules = self._map(work, [job for _, job in items])
            for (index, job), gain, rule in zip(items, gains.tolist(), rules, strict=True):
                if gain > -math.inf:
                    found[index].append((-gain, job.column, rule.tobytes()))
        return [_best_of(sorted(by_column)) for by_column in found]

    def _map(self, work: Callable[..., Any], jobs: list[_Job]) -> list[NDArray[Any]]:
        padded = jobs + jobs[-1:] * (-len(jobs) % self._batch)
        fields = [np.array(field) for field in zip(*padded, strict=True)]
        with jax.enable_x64():
            parts = [
                work(self._table, _Job(*(field[start : start + self._batch] for field in fields)))
                for start in range(0, len(padded), self._batch)
            ]
            return [np.concatenate(part)[: len(jobs)] for part in zip(*parts, strict=True)]

    def _parse(self, job: bytes) -> _Job:
        rate, sample, depth, column, zoom = HEADER.unpack_from(job)
        words, size = np.frombuffer(job, np.int32, offset=HEADER.size).tolist(), self._rule_size
        n_nodes, root = 4 * self._most_leaves, depth + 1
        rules = np.zeros((n_nodes, size), np.int32)
        children = np.repeat(np.arange(n_nodes, dtype=np.int32)[:, None], 2, axis=1)
        leaves, ends = np.zeros((2, n_nodes), np.int32)
        for step in range(depth):
            *rules[step + 1], side = words[step * (size + 1) : (step + 1) * (size + 1)]
            children[step + 1] = (_OUTSIDE, step + 2) if side else (step + 2, _OUTSIDE)

        def read(node: int, place: int, n_leaves: int) -> tuple[int, int, int]:
            leaves[node] = n_leaves
            after = node + 1, place + 1, n_leaves + 1
            if words[place] >= 0 or (node == root and column >= EVERY_COLUMN):
                rules[node] = words[place : place + size]
                right = read(node + 1, place + size, n_leaves)
                children[node], after = (node + 1, right[0]), read(*right)
            ends[node] = after[0]
            return after

        read(root, depth * (size + 1), 0)
        return _Job(rate, sample, column, zoom, root, rules, children, leaves, ends)


def _best_of(ranked: list[tuple[float, int, bytes]]) -> Refit:
    columns = (*(column for _, column, _ in ranked), *[-1] * RANKED)[:RANKED]
    return Refit(-ranked[0][0], ranked[0][2], columns) if ranked else Refit(-math.inf, b"", columns)


def _holds(subset: Array, level: Array) -> Array:
    word = jnp.take_along_axis(subset, level[..., None] // WORD_BITS, -1, mode="clip")[..., 0]
    return word >> level % WORD_BITS & 1 == 1


def _step(table: _Table, job: _Job, at: Array) -> tuple[Array, Array]:
    """Each row's code at its node, and its side there."""
    rule = job.rules[at]
    column = rule[:, 0].clip(0)
    code = table.codes[column, jnp.arange(len(at))]
    left = (code <= rule[:, 1]) | (code == table.n_codes[column]) & (rule[:, 2] == 1)
    if rule.shape[1] > SUBSET_START:
        left = jnp.where(table.categorical[column], _holds(rule[:, SUBSET_START:], code), left)
    return code, 1 - left.astype(jnp.int32)


def _walk(
    table: _Table, job: _Job, at: Array, note: Callable[..., Any] | None = None, notes: Any = ()
) -> tuple[Array, Any]:
    """The node at which each row comes to rest, and the `notes` taken on the way."""

    def descend(state: tuple[Array, Any]) -> tuple[Array, Any]:
        at, notes = state
        code, side = _step(table, job, at)
        return job.children[at, side], note(notes, at, side, code) if note else notes

    def is_moving(state: tuple[Array, Any]) -> Array:
        return jnp.any(job.children[state[0], 0] != state[0])

    return lax.while_loop(is_moving, descend, (at, notes))


def _terms(form: _Form, table: _Table, sums: Array) -> tuple[Array, Array]:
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


def _prediction(table: _Table, sums: Array) -> Array:
    if table.directions is None:
        return jnp.zeros(sums.shape[:-1])
    values: Any = jnp.moveaxis(sums[..., : len(table.units)] * table.units, -1, 0)
    return table.leaf.parameters(values)[-1]


def _log_cuts(table: _Table, column: Array, gap: Array) -> Array:
    return jnp.maximum(jnp.log(jnp.maximum(gap, 1.0)) + table.log_densities[column], 0.0)


@functools.partial(jax.jit, static_argnums=0)
@functools.partial(jax.vmap, in_axes=(None, None, 0))
def _evaluate(form: _Form, table: _Table, job: _Job) -> tuple[Array]:
    counts, (n_nodes, size) = table.samples[job.sample], job.rules.shape
    columns = job.rules[:, 0]
    missing, n_levels = table.n_codes[columns], max(1, (size - SUBSET_START) * WORD_BITS)

    def note(notes: tuple[Array, ...], at: Array, side: Array, code: Array) -> tuple[Array, ...]:
        low, high, seen = notes
        is_missing = code == missing[at]
        level = jnp.where(table.categorical[columns[at]], code, jnp.where(is_missing, 0, n_levels))
        return (
            low.at[at, side].min(code),
            high.at[at, side].max(jnp.where(is_missing, -1, code)),
            seen.at[at, level].set(True, mode="drop"),
        )

    low = jnp.stack([missing, missing], axis=1)
    notes = low, jnp.full_like(low, -1), jnp.zeros((n_nodes, n_levels), bool)
    at, (low, high, seen) = _walk(table, job, (counts > 0).astype(jnp.int32), note, notes)
    by_node = jax.ops.segment_sum(table.statistics * counts[:, None], at, n_nodes)
    before = jnp.pad(jnp.cumsum(by_node, axis=0), ((1, 0), (0, 0)))
    sums = jnp.where(job.ends[:, None] > 0, before[job.ends] - before[:-1], 0)

    outside = missing - high.max(axis=1) + low.min(axis=1)
    gap = jnp.where(high.min(axis=1) >= 0, low[:, 1] - high[:, 0], outside)
    categorical = table.categorical[columns]
    unseen = table.has_missing[columns] + categorical * missing - seen.sum(axis=1)
    prior = table.log_priors[columns] + math.log(2) * unseen
    prior += jnp.where(categorical, 0.0, _log_cuts(table, columns, gap))
    return (jnp.stack([*_terms(form, table, sums), prior, _prediction(table, sums)], axis=1),)


@functools.partial(jax.jit, static_argnums=(0, 1))
@functools.partial(jax.vmap, in_axes=(None, None, None, 0))
def _refit(form: _Form, categorical: bool, table: _Table, job: _Job) -> tuple[Array, Array]:
    counts, (left, right) = table.samples[job.sample], job.children[job.root]
    stopped = job._replace(children=job.children.at[job.root].set(job.root.astype(jnp.int32)))
    inside = _walk(table, stopped, (counts > 0).astype(jnp.int32))[0] == job.root
    statistics = table.statistics * (counts * inside)[:, None]

    def fill(bins: Array, n_bins: int) -> Array:
        """`[bin, leaf, statistic]`: a row counts in the leaf that it would reach on each side."""
        if form.n_leaves == 2:
            return jnp.repeat(jax.ops.segment_sum(statistics, bins, n_bins)[:, None], 2, axis=1)
        cells = jnp.zeros((n_bins, form.n_leaves, statistics.shape[1]), jnp.int64)
        for side in (left, right):
            ends = _walk(table, job, jnp.where(inside, side, _OUTSIDE))[0]
            cells = cells.at[bins, job.leaves[ends]].add(statistics)
        return cells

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
    best, rule = search(form, table, job, fill, value)
    score, gain = _terms(form, table, statistics.sum(axis=0))
    best += table.log_priors[job.column]
    return jnp.where(best > -jnp.inf, best - score - job.rate * gain, best), rule.astype(jnp.int32)


def _best_cut(
    form: _Form, table: _Table, job: _Job, fill: Callable[..., Array], value: Callable[..., Array]
) -> tuple[Array, Array]:
    column, present, n_bins = job.column, job.rules[job.root], form.n_bins << form.extra_bits
    code, missing = table.codes[column], table.n_codes[column]
    finer = form.extra_bits or job.zoom * form.zoom_bits
    shift = jnp.maximum(table.shifts[column] - finer, 0)
    # The present cut is a border between bins, so that it is among the candidates.
    border = jnp.where(present[0] == column, present[1] + 1, 0)
    low = jnp.where(job.zoom > 0, border - (n_bins // 2 << shift), -(-border % (1 << shift)))
    bins = jnp.where(code == missing, n_bins, ((code - low) >> shift).clip(0, n_bins - 1))
    cells = fill(bins, n_bins + 1)
    held, meets_missing = cells[:-1, :, 0].any(axis=1), cells[-1, :, 0].any()
    below = jnp.cumsum(cells[:-1], axis=0)
    wanted = jnp.stack([held, held & meets_missing])
    places = jnp.arange(n_bins)
    later = lax.cummin(jnp.append(jnp.where(held, places, n_bins)[1:], n_bins), reverse=True)
    values = value(jnp.stack([below, below + cells[-1]]), cells.sum(axis=0), wanted, later < n_bins)

    gaps = jnp.where(later < n_bins, later, missing + jnp.argmax(held)) - places
    values += jnp.where(table.shifts[column] == 0, _log_cuts(table, column, gaps), 0.0)
    side, last = jnp.divmod(jnp.argmax(values), n_bins)
    cut = jnp.where(later[last] < n_bins, low + ((last + 1) << shift) - 1, missing - 1)
    rule = jnp.pad(jnp.stack([column, cut, side]), (0, len(present) - SUBSET_START))
    return values.max() + math.log(2) * (table.has_missing[column] & ~meets_missing), rule


def _best_subset(
    form: _Form, table: _Table, job: _Job, fill: Callable[..., Array], value: Callable[..., Array]
) -> tuple[Array, Array]:
    column, present = job.column, job.rules[job.root]
    levels = jnp.arange((len(present) - SUBSET_START) * WORD_BITS)
    cells = fill(table.codes[column], len(levels))
    total, by_level = cells.sum(axis=0), cells.sum(axis=1).astype(jnp.float64)
    held, weights = by_level[:, 0] > 0, jnp.maximum(by_level[:, 0], 1)

    # Each level's means, projected on those of the level that stands out most.
    outcomes = by_level[:, len(table.units) if by_level.shape[1] > len(table.units) else 1 :]
    means = outcomes / weights[:, None] - outcomes.sum(axis=0) / by_level[:, 0].sum()
    by_means = means @ means[jnp.argmax(by_level[:, 0] * (means**2).sum(axis=1))]
    # What each row of a level gains on the right, with the others where the present rule puts them.
    is_left = _holds(present[None, SUBSET_START:], levels)
    moved, to_left = (cells * is_left[:, None, None]).sum(axis=0), jnp.where(is_left, -1, 1)
    flipped = jnp.concatenate([moved[None], moved + to_left[:, None, None] * cells])
    values = value(flipped, total, jnp.append(True, held) & (present[0] == column))
    keys = jnp.where(values[0] > -jnp.inf, to_left * (values[0] - values[1:]) / weights, by_means)

    order = jnp.lexsort((keys, ~held))
    values = value(jnp.cumsum(cells[order], axis=0), total, held[order])
    chosen = jnp.zeros(len(levels), bool).at[order].set(levels <= jnp.argmax(values))
    subset = lax.bitcast_convert_type(pack_levels(chosen), jnp.int32)
    unseen = table.n_codes[column] + table.has_missing[column] - held.sum()
    return values.max() + math.log(2) * unseen, jnp.append(jnp.array([column, 0, 0]), subset)
