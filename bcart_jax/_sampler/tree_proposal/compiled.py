"""`grow_or_follow` in the C++ or CUDA kernel, which stops each walk at its own last leaf."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._native import PackedRows
from bcart_jax._native.calls import call_in_place, for_all_chains
from bcart_jax._sampler.tree_proposal.tables import TreeProposal
from bcart_jax._tree.arrays import Tree

_WARP, _MOST_BLOCKS = 32, 512
_WALK_BYTES = 8704  # as in cpp/native/cuda/growth.h


def grow_or_follow_in_kernel(
    rows: PackedRows,
    space: RuleSpace,
    proposal: TreeProposal,
    start: Tree,
    grows: Array,
    stream: Array,
) -> tuple[Tree, Array]:
    tables = jax.tree.leaves(proposal._replace(most_leaves=jnp.int64(proposal.most_leaves)))
    changing, structure = jax.tree.flatten((start, jnp.float64(0)))
    call = for_all_chains(partial(_call, rows.form, np.int32(rows.instruction_set)))
    return jax.tree.unflatten(structure, call(space, tables, [grows, stream, *changing]))


def _call(
    form: str,
    instruction_set: np.int32,
    space: RuleSpace,
    tables: Sequence[Array],
    operands: Sequence[Array],
) -> list[Array]:
    arrays, n_changed = [*space, *tables, *operands], len(operands) - 2
    if form == "cuda":
        threads, blocks = _WARP, min(-(-operands[0].size // _WARP), _MOST_BLOCKS)
        walks = jax.ShapeDtypeStruct((blocks * threads, _WALK_BYTES), np.uint8)
        launch = {"threads": np.int32(threads), "n_parts": np.int32(blocks)}
        return call_in_place("bcart_cuda_growth", arrays, n_changed, [walks], **launch)
    return call_in_place("bcart_grow_or_follow", arrays, n_changed, instruction_set=instruction_set)
