"""A card runs whole sweeps in its kernel only if a few of them, on this table, match the CPU's."""

from dataclasses import replace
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
    ladders = Ladders(trees, streams == 0, np.linspace(1, 0, _CHAINS), streams, trees.n_leaves)

    def swept(rows: PackedRows, device: Any) -> Any:
        with jax.enable_x64(), jax.default_device(device):
            program = jax.jit(_swept, compiler_options=dict(compiler_options(rows)))
            return jax.device_get(program(moves, Target(problem.model, rows), ladders, _SWEEPS))

    expected, fault = swept(load_rows(problem), "cpu"), "do not match the CPU's"
    try:
        found = swept(whole, device)
        if np.allclose(found[0], expected[0]) and all(map(np.array_equal, found[1:], expected[1:])):
            return whole
    except RuntimeError as error:
        fault = f"fail ({error})"
    notify(f"The CUDA kernel's sweeps {fault}, so XLA makes the moves.")
    return rows


def _swept(moves: LocalMoves, target: Target, ladders: Ladders, n_sweeps: int) -> tuple[Any, ...]:
    def sweep(index: Any, state: Any) -> Any:
        return moves.steps(target, state, index * SWEEP, (index + 1) * SWEEP)

    chains = lax.fori_loop(0, n_sweeps, sweep, moves.init(target, ladders)).chains
    return chains.log_prior + chains.log_likelihood, chains.rows.sums, *jax.tree.leaves(chains.tree)
