"""A card's kernel makes sweeps and grows trees only if a few, on this table, match the CPU's."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax

from bcart_jax._model.problem import Problem
from bcart_jax._native import PackedRows, compiler_options, load_rows
from bcart_jax._notices import notify
from bcart_jax._sampler.kernels.base import SWEEP, Ladders, Target
from bcart_jax._sampler.kernels.compiled_moves import has_compiled_moves
from bcart_jax._sampler.kernels.local_moves import LocalMoves
from bcart_jax._sampler.moves.rule_proposal import count_rules_in, rule_proposal
from bcart_jax._sampler.moves.surrogate import column_pairs
from bcart_jax._sampler.run.starts import smallest_trees
from bcart_jax._sampler.tree_proposal import grow_or_follow_in_kernel, learn_tree_proposal
from bcart_jax._tree.arrays import from_splits, stack
from bcart_jax._tree.streams import chain_streams

_CHAINS = 8
_SWEEPS = 8


def with_checked_sweeps(problem: Problem, rows: PackedRows, device: Any) -> PackedRows:
    whole = replace(rows, whole_sweeps=True)
    if rows.form != "cuda" or not has_compiled_moves(Target(problem.model, whole)):
        return rows
    space, trees = problem.model.rules, smallest_trees(problem, (_CHAINS,), 16)
    moves = LocalMoves(
        rule_proposal(space, *count_rules_in(trees)), column_pairs(space, problem.data)
    )
    streams = chain_streams(0, np.arange(1), _CHAINS)[0]
    stumps = stack([from_splits({}, 16, space.words)] * _CHAINS)
    ladders = Ladders(trees, streams == 0, np.linspace(1, 0, _CHAINS), streams, trees.n_leaves)

    def results(rows: PackedRows, device: Any) -> list[Any]:
        with jax.enable_x64(), jax.default_device(device):
            program = jax.jit(_swept, compiler_options=dict(compiler_options(rows)))
            swept = jax.device_get(program(moves, Target(problem.model, rows), ladders, _SWEEPS))
            walk = jax.vmap(partial(grow_or_follow_in_kernel, rows), (None, None, 0, None, 0))
            proposal = learn_tree_proposal(problem, swept[0])
            grown = jax.jit(walk)(space, proposal, stumps, np.True_, streams)
            return jax.tree.leaves((swept, jax.device_get(grown)))

    def match(found: np.ndarray, expected: np.ndarray) -> bool:
        return (np.allclose if found.dtype.kind == "f" else np.array_equal)(found, expected)

    expected, fault = results(load_rows(problem), "cpu"), "do not match the CPU's"
    try:
        if all(map(match, results(whole, device), expected)):
            return whole
    except RuntimeError as error:
        fault = f"fail ({error})"
    notify(f"The CUDA kernel's sweeps {fault}, so XLA makes the moves.")
    return rows


def _swept(moves: LocalMoves, target: Target, ladders: Ladders, n_sweeps: int) -> tuple[Any, ...]:
    def sweep(index: Any, state: Any) -> Any:
        return moves.steps(target, state, index * SWEEP, (index + 1) * SWEEP)

    chains = lax.fori_loop(0, n_sweeps, sweep, moves.init(target, ladders)).chains
    return chains.tree, chains.log_prior + chains.log_likelihood, chains.rows.sums
