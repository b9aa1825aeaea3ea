"""The independence move: a ladder's coldest chains may each take a whole new tree.

The chains' trees and some fresh ones from the tree proposal form a pool. Each chain in turn takes
one that no other holds, in proportion to its weight over its chance under the proposal. That is a
Gibbs step on which of the pool's trees are the chains' own (iterated sampling importance
resampling), so it is exact for any proposal.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Replicas, Target
from bcart_jax._sampler.kernels.metropolis import Chain, start_chain
from bcart_jax._sampler.tree_proposal import TreeProposal, grow_or_follow, grow_or_follow_in_kernel
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.streams import fold, mix, uniform

# Hotter trees are too unlike the draws that the proposal learns from, and are on their round trips.
_COLD_RUNGS, _LEAST_BETA = 3, 0.3
_POOL = 32
# At one time, which bounds the memory. A card takes more, since each turn costs it many launches.
_POOLED_TREES_PER_CHAIN, _POOLED_ON_A_CARD = 2, 4


class Independence(Kernel):
    period = 16 * SWEEP

    proposal: TreeProposal

    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        """The ladders take turns in batches of one size, so that one program serves any length."""
        n_chains, n_rungs = len(state.slots), state.n_rungs
        if n_chains < _COLD_RUNGS:
            raise ValueError('The independence move needs a ladder. Use the sampler "tempered".')
        pooled = _POOLED_ON_A_CARD if target.rows.form == "cuda" else _POOLED_TREES_PER_CHAIN
        size = max(1, pooled * n_chains // _POOL)
        resample_all = jax.vmap(resample, (None, None, 0, 0, 0))

        def take_turn(turn: Array, held: tuple[Chain, Array]) -> tuple[Chain, Array]:
            places = (turn * size + jnp.arange(size))[:, None] * n_rungs + jnp.arange(_COLD_RUNGS)
            slots = state.slots[places % n_chains]
            keys = fold(mix(state.streams[slots[:, 0]]), step)
            trees, from_prior = take((held[0].tree, held[1]), slots)
            chains, members = resample_all(target, self.proposal, trees, state.betas[slots], keys)
            # A fresh tree has not come from the prior, so its chain makes no round trip.
            from_prior = jnp.take_along_axis(from_prior, members, 1, mode="fill", fill_value=False)
            slots = jnp.where(places < n_chains, slots, places)
            return jax.tree.map(
                lambda old, new: old.at[slots].set(new, mode="drop", unique_indices=True),
                held,
                (chains, from_prior),
            )

        turns, held = -(-n_chains // (size * n_rungs)), (state.chains, state.from_prior)
        chains, from_prior = lax.fori_loop(0, turns, take_turn, held)
        return state._replace(chains=chains, from_prior=from_prior)


def resample(
    target: Target, proposal: TreeProposal, trees: Tree, betas: Array, key: Array
) -> tuple[Chain, Array]:
    """One ladder's coldest chains afterwards, and their places in the pool: the old trees first."""
    model, rows = target
    n_held, member = len(betas), np.arange(_POOL)
    is_fresh = jnp.asarray(member >= n_held)
    starts = jax.tree.map(lambda part: part.at[member].get(mode="fill", fill_value=0), trees)
    starts = starts._replace(n_leaves=jnp.maximum(starts.n_leaves, 1))
    in_kernel = partial(grow_or_follow_in_kernel, rows)
    walk = jax.vmap(in_kernel if rows.whole_sweeps else grow_or_follow, (None, None, 0, 0, 0))
    pool, log_chances = walk(model.rules, proposal, starts, is_fresh, fold(key, member))
    chains = jax.vmap(start_chain, (None, None, 0))(model, rows, pool)

    # A held tree that the proposal cannot grow gets an infinite weight, and so stays.
    usable = (chains.rows.sums[:, 0, 0] > 0) & (~is_fresh | (log_chances > -jnp.inf))
    log_weights = chains.log_prior + betas[:, None] * chains.log_likelihood - log_chances
    gumbels = -jnp.log(-jnp.log(uniform(fold(~key, np.arange(n_held * _POOL).reshape(n_held, -1)))))
    held = jnp.arange(n_held)
    for rung, scores in enumerate(jnp.where(usable, log_weights + gumbels, -jnp.inf)):
        taken = (member == held.at[rung].set(-1)[:, None]).any(axis=0)
        chosen = jnp.where(taken, -jnp.inf, scores).argmax()
        held = held.at[rung].set(jnp.where(betas[rung] >= _LEAST_BETA, chosen, rung))
    return take(chains, held), held
