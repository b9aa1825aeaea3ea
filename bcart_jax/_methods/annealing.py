"""Simulated annealing of many trees at once, by the sampler's moves and by crossing subtrees."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float64, Integer, UInt64

from bcart_jax._arrays import AnyArray
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Model
from bcart_jax._model.rule_prior import uniform_index
from bcart_jax._native import PackedRows
from bcart_jax._sampler.kernels.metropolis import Chain, accept_or_reject, start_chain
from bcart_jax._sampler.moves import MOVES
from bcart_jax._sampler.moves.proposal import Proposal, propose
from bcart_jax._tree.arrays import (
    MAX_DEPTH,
    Tree,
    count,
    depth,
    first_leaf,
    is_under,
    leaf_position,
    relocated,
    slots,
    split_position,
    take,
)
from bcart_jax._tree.edits import select
from bcart_jax._tree.streams import Randoms, step_randoms

CROSSOVER = len(MOVES)


class Fit(NamedTuple):
    """Stands in for a leaf model, so that the log likelihood is minus the loss in some unit."""

    leaf: LeafModel
    unit: Float64[AnyArray, ""]

    def terms(self, sums: Array) -> tuple[Array, ...]:
        return (self.leaf.loss(sums),)

    def log_likelihood(self, totals: tuple[Array, ...]) -> Array:
        return -self.leaf.total_loss(totals[0]) / self.unit


class Population(NamedTuple):
    """Each chain lowers its own cost: the loss, plus its penalty for each leaf."""

    trees: Tree
    streams: UInt64[AnyArray, "chains"]
    penalties: Float64[AnyArray, "chains"]
    most_leaves: Integer[AnyArray, "chains"]
    mates: Integer[AnyArray, "chains"]  # the chain from which each takes subtrees
    betas: Float64[AnyArray, "chains"]  # inverse temperatures


class Found(NamedTuple):
    trees: Tree
    costs: Float64[AnyArray, "chains"]


def cross(tree: Tree, mate: Tree, randoms: Randoms) -> Proposal:
    """Put the subtree under one of the mate's splits in the place of a uniform node."""
    slot, side = jnp.divmod(uniform_index(randoms.node, 2 * tree.n_leaves - 1), 2)
    node = jnp.where(side == 0, leaf_position(tree, slot), split_position(tree, slot))
    donor = split_position(mate, uniform_index(randoms.rule, mate.n_leaves - 1))
    given = is_under(mate.positions, donor)
    start, growth = first_leaf(tree, node), count(given) - count(is_under(tree.positions, node))
    place = slots(tree)

    def shifted(source: Tree, by: Array) -> Any:
        table = source.positions, source.rules
        return jax.tree.map(lambda a: a.at[place - by].get(mode="fill", fill_value=0), table)

    moved = mate._replace(positions=relocated(mate.positions, donor, node))
    graft = shifted(moved, start - first_leaf(mate, donor))
    table = select(place < start + count(given), graft, shifted(tree, growth))
    positions, rules = select(place < start, (tree.positions, tree.rules), table)
    deepest = depth(jnp.where(given, mate.positions, 0)).max() - depth(donor) + depth(node)
    child = Tree(positions, rules, tree.n_leaves + growth)
    return propose((donor > 0) & (deepest < MAX_DEPTH), child, node)


@jax.jit
def anneal(
    model: Model,
    rows: PackedRows,
    population: Population,
    schedule: Array,
    first: Array,
    end: Array,
) -> tuple[Found, Found]:
    """Make the steps from `first` to `end`. Gives each chain's last tree, and its best."""

    def found(chains: Chain) -> Found:
        costs = population.penalties * chains.tree.n_leaves - chains.log_likelihood
        return Found(chains.tree, costs)

    def decide(chain: Chain, proposal: Proposal, own: Population, word: Array) -> Chain:
        growth = proposal.tree.n_leaves - chain.tree.n_leaves
        proposal = proposal._replace(
            log_hastings=proposal.log_hastings - own.betas * own.penalties * growth,
            node=jnp.where(proposal.tree.n_leaves <= own.most_leaves, proposal.node, 0),
        )
        return accept_or_reject(model, rows, chain, proposal, own.betas, word)[0]

    def crossed(trees: Tree, randoms: Randoms) -> Proposal:
        return jax.vmap(cross)(trees, take(trees, population.mates), randoms)

    moves: list[Any] = [*(jax.vmap(partial(move, model.rules)) for move in MOVES.values()), crossed]

    def step(index: Array, state: tuple[Chain, Found]) -> tuple[Chain, Found]:
        chains, best = state
        draw = partial(step_randoms, step=index, subset_words=model.rules.words)
        randoms = jax.vmap(draw)(population.streams)
        proposals = lax.switch(schedule[index % len(schedule)], moves, chains.tree, randoms)
        chains = jax.vmap(decide)(chains, proposals, population, randoms.accept)
        return chains, select(found(chains).costs < best.costs, found(chains), best)

    chains = jax.vmap(partial(start_chain, model, rows))(population.trees)
    chains, best = lax.fori_loop(first, end, step, (chains, found(chains)))
    return found(chains), best
