"""Moves that score cuts from histograms. They are exact, but too dear to be in the sampler."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.problem import Model, in_units
from bcart_jax._model.rule_prior import cut_rule, draw_column, lookup
from bcart_jax._native import PackedRows
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.kernels.local_moves import MIX, LocalMoves
from bcart_jax._sampler.kernels.metropolis import Chain, StepInfo, accept_or_reject
from bcart_jax._sampler.moves.change import uniform_split
from bcart_jax._sampler.moves.proposal import Proposal, propose, scramble
from bcart_jax._tree.arrays import (
    Tree,
    count,
    is_under,
    leaf_positions,
    slot_of,
    slots,
    split_position,
)
from bcart_jax._tree.edits import select, with_rule
from bcart_jax._tree.route import leaf_of_rows
from bcart_jax._tree.rules import rule_at
from bcart_jax._tree.streams import Randoms, unit_interval

_BINS = 256
_LAST = jnp.iinfo(jnp.uint32).max


def refit(
    most_splits: int, model: Model, rows: PackedRows, chain: Chain, beta: Array, randoms: Randoms
) -> Proposal:
    """Gives each split of a small subtree, from the top down, a new column and a cut by weight."""
    space, old = model.rules, chain.tree
    top = split_position(old, uniform_split(old, randoms)[0])
    waiting = is_under(old.positions, top)
    possible, new, log_hastings = count(waiting) <= most_splits, old, 0.0
    for turn in range(most_splits):
        node = jnp.where(waiting, old.positions, _LAST).min()
        slot, active = slot_of(old, node), waiting.any()
        was = rule_at(old.rules, slot)
        column = draw_column(space, scramble(randoms.column + turn))
        forward = _cut_chances(model, rows, chain, new, top, node, column, beta)
        backward = _cut_chances(model, rows, chain, old, top, node, was.column, beta)
        cut = count(jnp.cumsum(jnp.exp(forward)) < unit_interval(scramble(randoms.rule + turn)))
        # Columns come from the prior, where each of these has the same chance.
        factor = lookup(backward, was.cut) - lookup(forward, cut)
        possible &= ~active | jnp.isfinite(factor)
        log_hastings += jnp.where(active, factor, 0)
        new = select(active, with_rule(new, slots(new) == slot, cut_rule(space, column, cut)), new)
        waiting &= old.positions != node
    return propose(possible, new, top, log_hastings)


def _cut_chances(
    model: Model,
    rows: PackedRows,
    chain: Chain,
    tree: Tree,
    top: Array,
    node: Array,
    column: Array,
    beta: Array,
) -> Array:
    """Log chances of the cuts, as if the node's children and the rest of `top` were leaves."""
    space, leaves = model.rules, leaf_positions(tree)
    inside = is_under(leaves, node)[leaf_of_rows(tree, rows.codes)]
    codes = jnp.where(inside, rows.codes[column].astype(jnp.int32), _BINS)
    left = jnp.cumsum(jax.ops.segment_sum(rows.statistics, codes, _BINS), axis=0).T
    whole, in_top = left[:, -1:], is_under(leaves, top)
    rest = (chain.rows.sums * in_top).sum(axis=1, keepdims=True) - whole

    def terms(sums: Array) -> Array:
        return jnp.where(sums[0] > 0, jnp.stack(model.leaf.terms(in_units(model, sums))), 0)

    others = terms(jnp.hstack([chain.rows.sums * ~in_top, rest])).sum(axis=1, keepdims=True)
    scores = beta * model.leaf.log_likelihood(tuple(others + terms(left) + terms(whole - left)))
    allowed = jnp.minimum(left[0], whole[0] - left[0]) >= rows.limits[1]
    allowed &= ~lookup(space.categorical | space.has_missing | (space.n_bins > _BINS), column)
    return jax.nn.log_softmax(jnp.where(allowed, scores, -jnp.inf))


TRIAL_MOVES = {"histogram": partial(refit, 1), "subtree": partial(refit, 3)}
ALL_MOVES = [*MIX, *TRIAL_MOVES]


class TrialMoves(LocalMoves):
    """`move` is an index into `ALL_MOVES`."""

    def make_move(
        self, target: Target, chain: Chain, beta: Array, randoms: Randoms, move: Array
    ) -> tuple[Chain, StepInfo]:
        usual = self.moves(target, chain)
        blind = [partial(each, target.model.rules, chain.tree, randoms) for each in usual]
        trials = [partial(each, *target, chain, beta, randoms) for each in TRIAL_MOVES.values()]
        proposal = lax.switch(move, blind + trials)
        return accept_or_reject(*target, chain, proposal, beta, randoms.accept)
