"""One chain, and one Metropolis-Hastings step of it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float64

from bcart_jax import _native as row_pass
from bcart_jax._model.problem import Model, log_likelihood, log_prior
from bcart_jax._native import PackedRows, RowState
from bcart_jax._native.monotone import is_monotone
from bcart_jax._sampler.moves.proposal import Proposal
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.edits import select
from bcart_jax._tree.streams import unit_interval


class Chain(NamedTuple):
    tree: Tree
    rows: RowState
    log_prior: Float64[Array, "*chain"]
    log_likelihood: Float64[Array, "*chain"]


class StepInfo(NamedTuple):
    accepted: Bool[Array, "*chain"]
    log_ratio: Float64[Array, "*chain"]  # of acceptance; minus infinity if it is not allowed
    lacked_room: Bool[Array, "*chain"]  # so the step must be redone with a larger padding


def start_chain(model: Model, rows: PackedRows, tree: Tree) -> Chain:
    state = row_pass.start(rows, tree)
    prior = log_prior(model, tree)
    if model.constraints:
        is_allowed = _is_monotone(model, rows, tree, state.sums, state.sums[0, 0] > 0)
        prior = jnp.where(is_allowed, prior, -jnp.inf)
    return Chain(tree, state, prior, log_likelihood(model, state.sums))


def _is_monotone(model: Model, rows: PackedRows, tree: Tree, sums: Array, wanted: Array) -> Array:
    """It counts as a part of the prior, and so holds at every beta."""
    return is_monotone(model, tree, sums, wanted, on_kernel=rows.is_on_cpp)


def accept_or_reject(
    model: Model, rows: PackedRows, chain: Chain, proposal: Proposal, beta: Array, word: Array
) -> tuple[Chain, StepInfo]:
    """Targets prior x likelihood^beta."""
    tree = proposal.tree
    prior = log_prior(model, tree)
    within_limits = (proposal.node > 0) & (prior > -jnp.inf)
    has_room = tree.n_leaves <= tree.padding
    node = jnp.where(within_limits & has_room, proposal.node, 0)
    sums = row_pass.propose(rows, chain.rows, tree, node)
    likelihood = log_likelihood(model, sums)
    log_ratio = prior - chain.log_prior + beta * (likelihood - chain.log_likelihood)
    log_ratio = jnp.where(sums[0, 0] > 0, log_ratio + proposal.log_hastings, -jnp.inf)
    accepted = _is_monotone(model, rows, tree, sums, jnp.log(unit_interval(word)) < log_ratio)

    state = row_pass.commit(rows, chain.rows, tree, jnp.where(accepted, node, 0), sums)
    tree, prior, likelihood = select(
        accepted, (tree, prior, likelihood), (chain.tree, chain.log_prior, chain.log_likelihood)
    )
    info = StepInfo(accepted, log_ratio, within_limits & ~has_room)
    return Chain(tree, state, prior, likelihood), info
