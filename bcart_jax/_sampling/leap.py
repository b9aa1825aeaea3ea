"""Leaps: a ladder's coldest chains may each exchange their tree for one grown from the grammar.

The chains' trees and some fresh ones form a pool. Each chain in turn takes one that no other holds,
in proportion to its weight over its chance under the grammar. That is a Gibbs step on which of the
pool's trees are the chains' own (iterated importance resampling), so it is exact for any grammar.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._grammar import Grammar, grow_or_follow
from bcart_jax._model.problem import Model
from bcart_jax._moves.streams import fold, uniform
from bcart_jax._rows import Rows
from bcart_jax._sampling.step import Chain, start_chain
from bcart_jax._tree.arrays import Tree, take

_LEAPING_RUNGS = 3  # Hotter trees are too unlike the draws that the grammar learns from.
_POOL = 32
_POOLED_TREES_PER_CHAIN = 2  # at one time, which bounds the memory


class Ladders(NamedTuple):
    """A block's ladders side by side. The arrays have an entry for each rung of each."""

    n_rungs: Any
    slots: Any  # which of the block's chains stands there
    betas: Any
    keys: Any


def leap_ladders(
    model: Model, rows: Rows, grammar: Grammar, chains: Chain, ladders: Ladders, is_due: Array
) -> Chain:
    """The ladders take turns in groups of a fixed size, so that one program serves any length."""
    n_rungs, slots, betas, keys = ladders
    n_chains = len(slots)
    group = max(1, _POOLED_TREES_PER_CHAIN * n_chains // _POOL)

    def leap_group(turn: Array, chains: Chain) -> Chain:
        places = (turn * group + jnp.arange(group))[:, None] * n_rungs + jnp.arange(_LEAPING_RUNGS)
        real = places % n_chains
        leapt = jax.vmap(leap, (None, None, None, 0, 0, 0))(
            model, rows, grammar, take(chains.tree, slots[real]), betas[real], keys[real[:, 0]]
        )
        targets = jnp.where(places < n_chains, slots[real], places)
        return jax.tree.map(
            lambda old, new: old.at[targets].set(new, mode="drop", unique_indices=True),
            chains,
            leapt,
        )

    return lax.fori_loop(0, is_due * -(-n_chains // (group * n_rungs)), leap_group, chains)


def leap(
    model: Model, rows: Rows, grammar: Grammar, trees: Tree, betas: Array, key: Array
) -> Chain:
    """One ladder's coldest chains after the leap, from their trees and betas."""
    n_held, member = len(betas), np.arange(_POOL)
    is_fresh = jnp.asarray(member >= n_held)
    starts = jax.tree.map(lambda part: part.at[member].get(mode="fill", fill_value=0), trees)
    starts = starts._replace(n_leaves=jnp.maximum(starts.n_leaves, 1))
    walk = jax.vmap(grow_or_follow, (None, None, 0, 0, 0))
    pool, log_chances = walk(model.rules, grammar, starts, is_fresh, fold(key, member))
    chains = jax.vmap(start_chain, (None, None, 0))(model, rows, pool)

    # A held tree that the grammar cannot grow gets an infinite weight, and so stays.
    usable = (chains.rows.sums[:, 0, 0] > 0) & (~is_fresh | (log_chances > -jnp.inf))
    log_weights = chains.log_prior + betas[:, None] * chains.log_likelihood - log_chances
    gumbels = -jnp.log(-jnp.log(uniform(fold(~key, np.arange(n_held * _POOL).reshape(n_held, -1)))))
    held = jnp.arange(n_held)
    for rung, scores in enumerate(jnp.where(usable, log_weights + gumbels, -jnp.inf)):
        taken = (member == held.at[rung].set(-1)[:, None]).any(axis=0)
        held = held.at[rung].set(jnp.where(taken, -jnp.inf, scores).argmax())
    return take(chains, held)
