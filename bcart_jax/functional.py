"""One chain as pure functions, for use under `jax.jit`, `jax.vmap` and `jax.lax.scan`.

Sums are 64-bit, so call `init`, `step` and `run` inside `with jax.enable_x64():`.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._data import prepare
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Model, Problem, make_problem
from bcart_jax._moves import MOVES as _MOVES
from bcart_jax._moves.streams import step_randoms
from bcart_jax._posterior.identity import identify
from bcart_jax._rows import Rows, load_rows
from bcart_jax._sampling.step import Chain, StepInfo, accept_or_reject, start_chain
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, stack, take

__all__ = ["MOVES", "Target", "init", "make_target", "read_tree", "run", "step"]

MOVES = tuple(_MOVES)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A posterior over trees, as a pytree. Make one with `make_target`."""

    _model: Model
    _rows: Rows
    _problem: Problem = field(metadata={"static": True})


def make_target(
    X: Any, y: Any, task: str, *, sample_weight: Any = None, max_leaves: int = 32, **model: Any
) -> Target:
    """`task` is "regression" or "classification". Every tree is padded to `max_leaves`.

    `model` takes the estimators' `prior`, `leaf`, `splits`, `min_samples_leaf` and `max_depth`.
    """
    problem = make_problem(prepare(X, y, task, sample_weight), max_leaves=max_leaves, **model)
    with jax.enable_x64():
        weigher, rows = jax.device_put((problem.model, load_rows(problem, jax.default_backend())))
    return Target(weigher, rows, problem)


def init(target: Target) -> Chain:
    """The one-leaf tree, as a state with `tree`, `log_prior` and `log_likelihood`."""
    _check_x64()
    tree = from_splits({}, padding_for(target._problem.max_leaves), target._model.rules.words)
    return start_chain(target._model, target._rows, jax.tree.map(jnp.asarray, tree))


def step(
    target: Target, state: Chain, key: Array, move: Any, beta: Any = 1.0
) -> tuple[Chain, StepInfo]:
    """One Metropolis-Hastings step on prior x likelihood^beta, and whether it was `accepted`.

    `move` is an index into `MOVES`. Under `vmap`, give all chains the same one: only it then runs.
    """
    _check_x64()
    model = target._model
    stream = jax.random.bits(key, dtype=jnp.uint64)
    randoms = step_randoms(stream, jnp.int64(0), model.rules.words)
    proposal = lax.switch(move, list(_MOVES.values()), model.rules, state.tree, randoms)
    return accept_or_reject(model, target._rows, state, proposal, beta, randoms.accept)


def run(
    target: Target, state: Chain, key: Array, n_sweeps: int, beta: Any = 1.0
) -> tuple[Chain, Tree]:
    """The last state, and the tree after each sweep. A sweep makes each move once."""
    _check_x64()

    def sweep(state: Chain, keys: Array) -> tuple[Chain, Tree]:
        def make_move(move: Array, state: Chain) -> Chain:
            return step(target, state, keys[move], move, beta)[0]

        state = lax.fori_loop(0, len(MOVES), make_move, state)
        return state, state.tree

    return lax.scan(sweep, state, jax.random.split(key, (n_sweeps, len(MOVES))))


def read_tree(target: Target, tree: Tree) -> FittedTree:
    """One tree, in the form that prints, predicts and exports. Call it outside `jit`."""
    found = take(identify(target._problem, stack([jax.device_get(tree)])), 0)
    domain = Domain.of(target._problem)
    return FittedTree(domain, found.shown, found.sums, log_weight=float(found.log_weight))


def _check_x64() -> None:
    if jax.dtypes.canonicalize_dtype(jnp.int64) != jnp.int64:
        raise RuntimeError("A tree's sums need 64 bits. Call this in `with jax.enable_x64():`.")
