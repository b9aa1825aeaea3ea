"""A split changes to a surrogate: a cut on a correlated column, which divides the rows much alike.

Each column's cuts tile a line of ticks, by the share of the rows below them. The move draws a tick
of the old cut, nudges it, and takes the new column's cut at that tick. Where the two columns run in
opposite directions, it counts the ticks from the other end, and the split's subtrees change sides.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float64, Int32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING, TrainingData
from bcart_jax._model.rule_prior import RuleSpace, cut_rule, lookup, uniform_index
from bcart_jax._sampler.moves.change import uniform_split
from bcart_jax._sampler.moves.proposal import Proposal, propose
from bcart_jax._tree.arrays import Tree, first_leaf, last_leaf, slots, split_position
from bcart_jax._tree.edits import exchange_runs, move_subtrees, select, with_rule
from bcart_jax._tree.streams import Randoms

_TICKS = 1024
_MOST_NUDGE = 48
_ENTRIES = 32
_SHARPNESS = 1.0
_MOST_ROWS = 20_000


class ColumnPairs(NamedTuple):
    """Flat tables, one stretch for each column."""

    partners: Int32[AnyArray, "column*entry"]  # a uniform entry is the column proposed
    opposed: Bool[AnyArray, "column*entry"]  # whether the two are negatively correlated
    log_odds: Float64[AnyArray, "column*entry"]  # of proposing the way back, over the way there
    cut_at: Int32[AnyArray, "column*tick"]
    spans: Int32[AnyArray, "column*tick"]  # by cut: its first tick times 65536, plus its ticks


def surrogate(space: RuleSpace, tree: Tree, randoms: Randoms, pairs: ColumnPairs) -> Proposal:
    slot, old = uniform_split(tree, randoms)
    entry = old.column * _ENTRIES + uniform_index(randoms.column, _ENTRIES)
    column, opposed = lookup(pairs.partners, entry), lookup(pairs.opposed, entry)
    first, n_old = _span(pairs, old.column, old.cut)
    nudge = uniform_index(randoms.side, 2 * _MOST_NUDGE + 1) - _MOST_NUDGE
    tick = first + uniform_index(randoms.rule, n_old) + nudge
    tick = jnp.where(opposed, _TICKS - 1 - tick, tick)
    cut = lookup(pairs.cut_at, column * _TICKS + tick)
    # Missing values take a side by a coin, which halves the chance of each rule.
    sides, old_sides = (1 + lookup(space.has_missing, c) for c in (column, old.column))
    new = cut_rule(space, column, cut * sides + uniform_index(randoms.direction, sides))
    ways = (n_old * sides).astype(float) / (_span(pairs, column, cut)[1] * old_sides)
    log_hastings = lookup(pairs.log_odds, entry) + jnp.log(ways)

    node = split_position(tree, slot)
    changed = with_rule(tree, slots(tree) == slot, new)
    changed = select(opposed, _mirrored(changed, node, slot), changed)
    possible = (n_old > 0) & (tick >= 0) & (tick < _TICKS) & (log_hastings > -jnp.inf)
    return propose(possible, changed, node, log_hastings)


def _span(pairs: ColumnPairs, column: Array, cut: Array) -> tuple[Array, Array]:
    span = lookup(pairs.spans, column * _TICKS + jnp.minimum(cut, _TICKS - 1))
    return span >> 16, span & 0xFFFF


def _mirrored(tree: Tree, node: Array, slot: Array) -> Tree:
    crossed = exchange_runs(tree, (first_leaf(tree, node), slot), (slot + 1, last_leaf(tree, node)))
    return move_subtrees(crossed, (2 * node, 2 * node + 1), (2 * node + 1, 2 * node))


def column_pairs(space: RuleSpace, data: TrainingData) -> ColumnPairs:
    width = len(space.n_bins)
    cut_at, spans = np.zeros((2, width, _TICKS), np.int32)
    usable = ~space.categorical & (space.n_bins > 1) & (space.n_bins < _TICKS)
    usable &= np.isin(np.arange(width), space.column_of_share[: space.n_shares])
    rows = slice(None, None, -(-data.n_rows // _MOST_ROWS))
    ranks = np.zeros((width, len(data.weights[rows])))
    for column in np.flatnonzero(usable):
        codes = data.codes[column]
        present = codes != MISSING
        shares = np.bincount(codes[present], data.weights[present], space.n_bins[column])
        below = np.cumsum(shares) / shares.sum()
        ticks = (np.arange(_TICKS) + 0.5) / _TICKS
        cut_at[column] = np.searchsorted(((below[:-2] + below[1:-1]) / 2).round(9), ticks)
        counts = np.bincount(cut_at[column], minlength=_TICKS)
        spans[column] = (np.cumsum(counts) - counts) << 16 | counts
        centred = below - shares / shares.sum() / 2 - 0.5
        ranks[column] = np.where(present[rows], centred.take(codes[rows], mode="clip"), 0)
    tables = *_partners(ranks * np.sqrt(data.weights[rows]), usable), cut_at, spans
    return ColumnPairs(*(table.ravel() for table in tables))


def _partners(ranks: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, ...]:
    """A column proposes the others by how closely their ranks follow its own."""
    ranks = ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300)
    correlation = (ranks @ ranks.T).round(6)
    affinity = (correlation**2 / (1.02 - correlation**2)) ** _SHARPNESS * np.outer(usable, usable)
    np.fill_diagonal(affinity, 0)
    # Only mutual near neighbours can be proposed both ways.
    affinity *= affinity >= np.sort(affinity)[:, -min(_ENTRIES // 2, len(ranks))][:, None]
    affinity = np.minimum(affinity, affinity.T)
    bounds = np.cumsum(affinity, axis=1) / np.maximum(affinity.sum(axis=1, keepdims=True), 1e-300)
    points = (np.arange(_ENTRIES) + 0.5) / _ENTRIES
    partners = np.array([np.searchsorted(row, points) for row in bounds]).clip(max=len(ranks) - 1)
    columns = np.arange(len(ranks))[:, None]
    chances = np.zeros_like(affinity)
    np.add.at(chances, (columns, partners), affinity[columns, partners] > 0)
    with np.errstate(divide="ignore"):
        log_odds = np.log(chances[partners, columns] / np.maximum(chances[columns, partners], 1))
    log_odds[chances[columns, partners] == 0] = -np.inf
    return partners.astype(np.int32), correlation[columns, partners] < 0, log_odds
