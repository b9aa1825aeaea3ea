"""A sweep of local moves as one call of the C++ or CUDA kernel (`cpp/sampler/sweep`).

It makes the draws of the moves in JAX, which define it and serve every other leaf model.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._native import RowState, cuda
from bcart_jax._native.calls import call_in_place, for_all_chains, form_attributes, table_operands
from bcart_jax._native.monotone import constraint_operands
from bcart_jax._sampler.kernels.base import Replicas, Target
from bcart_jax._sampler.kernels.metropolis import Chain
from bcart_jax._sampler.moves.rule_proposal import RuleProposal
from bcart_jax._sampler.moves.surrogate import ColumnPairs
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.rules import Rule


def has_compiled_moves(target: Target) -> bool:
    return target.rows.whole_sweeps and target.model.leaf.compiled_likelihood is not None


def compiled_steps(
    target: Target,
    state: Replicas,
    first: Array,
    end: Array,
    schedule: Sequence[int],
    learned: RuleProposal,
    pairs: ColumnPairs,
    jumps: Sequence[Any] = (),
) -> Replicas:
    """With the arrays of a graph move as `jumps`, it makes that move instead."""
    chains = state.chains
    fixed = jnp.int64(first), jnp.int64(end), state.betas, state.streams
    scores = chains.log_prior, chains.log_likelihood, state.lacked_room
    changing = *jax.tree.leaves(chains.tree), chains.rows.sums, *scores, *chains.rows.grouping
    sweep = for_all_chains(partial(_sweep, len(jumps)))
    positions, tests, subsets, n_leaves, sums, prior, likelihood, lacked_room, *grouping = sweep(
        (target, np.array(schedule, np.int32)),
        jax.tree.leaves((jumps, pairs, learned)),
        [*fixed, *changing],
    )
    tree = Tree(positions, Rule(tests, subsets), n_leaves)
    chains = Chain(tree, RowState(sums, n_leaves, tuple(grouping)), prior, likelihood)
    return state._replace(chains=chains, lacked_room=lacked_room)


def shared_operands(target: Target, schedule: Any) -> list[Any]:
    """Those that all blocks have in common."""
    model, rows = target
    assert model.leaf.compiled_likelihood is not None
    constants = jnp.array(model.leaf.compiled_likelihood[1], jnp.float64)
    of_model = *model.rules, *model.shape, model.units, constants
    return [*table_operands(rows), *of_model, schedule, *constraint_operands(model)]


def _sweep(
    n_jumps: int, shared: Any, tables: Sequence[Array], operands: Sequence[Array]
) -> list[Array]:
    (model, rows), changing = shared[0], operands[4:]
    arrays = [*tables[:n_jumps], *shared_operands(*shared), *tables[n_jumps:], *operands]
    if rows.form == "cuda":
        name, (scratch, attributes) = "bcart_cuda_sweep", cuda.sweep_scratch(rows, *changing[:5])
    else:
        name = "bcart_jump" if n_jumps else "bcart_sweep"
        scratch, attributes = [], form_attributes(rows)
    attributes["leaf_kind"] = np.int32(model.leaf.compiled_likelihood[0])
    return call_in_place(name, arrays, len(changing), scratch, **attributes)
