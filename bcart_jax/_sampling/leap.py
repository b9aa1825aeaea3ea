"""Leaps: a ladder's coldest chains may each exchange their tree for one grown from the grammar.

The chains' trees and some fresh ones form a pool. Each chain in turn takes one that no other holds,
in proportion to its weight over its chance under the grammar. That is a Gibbs step on which of the
pool's trees are the chains' own (iterated importance resampling), so it is exact for any grammar.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._grammar import Grammar, grow_or_follow
from bcart_jax._model.problem import Model
from bcart_jax._moves.streams import fold, uniform
from bcart_jax._rows import Rows
from bcart_jax._sampling.step import Chain, start_chain
from bcart_jax._tree.arrays import Tree, take

LEAPING_RUNGS = 3  # Hotter trees are too unlike the draws that the grammar learns from.
POOL = 32


def leap(
    model: Model, rows: Rows, grammar: Grammar, trees: Tree, betas: Array, key: Array
) -> Chain:
    """One ladder's coldest chains after the leap, from their trees and betas."""
    n_held, member = len(betas), np.arange(POOL)
    is_fresh = member >= n_held
    starts = jax.tree.map(
        lambda part: jnp.pad(part, [(0, POOL - n_held)] + [(0, 0)] * (part.ndim - 1)), trees
    )
    starts = starts._replace(n_leaves=jnp.maximum(starts.n_leaves, 1))
    walk = jax.vmap(grow_or_follow, (None, None, 0, 0, 0))
    pool, log_chances = walk(model.rules, grammar, starts, is_fresh, fold(key, member))
    chains = jax.vmap(start_chain, (None, None, 0))(model, rows, pool)
    # A held tree that the grammar cannot grow gets an infinite weight, and so stays.
    usable = (chains.rows.sums[:, 0, 0] > 0) & (~is_fresh | (log_chances > -jnp.inf))
    log_weights = chains.log_prior + betas[:, None] * chains.log_likelihood - log_chances
    noise = -jnp.log(-jnp.log(uniform(fold(~key, np.arange(n_held * POOL))))).reshape(n_held, POOL)
    held = jnp.arange(n_held)
    for rung, scores in enumerate(jnp.where(usable, log_weights + noise, -jnp.inf)):
        taken = (member == held.at[rung].set(-1)[:, None]).any(axis=0)
        held = held.at[rung].set(jnp.where(taken, -jnp.inf, scores).argmax())
    return take(chains, held)
