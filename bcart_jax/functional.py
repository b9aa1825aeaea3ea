"""The estimators' kernels as pure functions, for `jax.jit`, `jax.vmap` and `jax.lax.scan`.

Sums are 64-bit, so call every `init`, `step` and `run` inside `with jax.enable_x64():`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int64

from bcart_jax._data import MAX_ROWS, n_rows, prepare
from bcart_jax._data.limits import check_training_size
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import Problem, make_problem
from bcart_jax._model.settings import one_of, whole_number
from bcart_jax._native import load_rows
from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.kernels import base
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Ladders, Replicas
from bcart_jax._sampler.kernels.independence import Independence
from bcart_jax._sampler.kernels.local_moves import MIX, LocalMoves
from bcart_jax._sampler.kernels.metropolis import Chain, StepInfo, start_chain
from bcart_jax._sampler.moves.surrogate import column_pairs
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.run.starts import smallest_trees
from bcart_jax._sampler.tree_proposal import learn_tree_proposal
from bcart_jax._tree.arrays import Tree, padding_for, stack, take, with_padding
from bcart_jax._tree.streams import step_randoms

__all__ = [
    "MOVES",
    "Target",
    "compose",
    "independence_move",
    "init",
    "make_target",
    "read_tree",
    "run",
    "step",
    "warm_up",
]

MOVES = tuple(MIX)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Target:
    """A posterior over trees, as a pytree. Make one with `make_target`."""

    _target: base.Target
    _moves: LocalMoves  # before any warm-up
    _problem: Problem = field(metadata={"static": True})


class _LadderState(NamedTuple):
    replicas: Replicas
    steps: Int64[Array, ""]


class _Algorithm(NamedTuple):
    init: Callable[[Array], _LadderState]
    step: Callable[[_LadderState], tuple[_LadderState, Chain]]


def make_target(
    X: Any, y: Any, task: str, *, sample_weight: Any = None, max_leaves: int = 32, **model: Any
) -> Target:
    """`task` is "regression" or "classification". Every tree is padded to `max_leaves`.

    `model` takes the estimators' `prior`, `leaf`, `splits`, `min_samples_leaf` and `max_depth`.
    """
    check_training_size(n_rows(X), 0, MAX_ROWS)
    problem = make_problem(prepare(X, y, task, sample_weight), max_leaves=max_leaves, **model)
    target = base.Target(problem.model, load_rows(problem, jax.default_backend()))
    moves = LocalMoves(None, column_pairs(problem.model.rules, problem.data))
    with jax.enable_x64():
        return jax.device_put(Target(target, moves, problem))


def warm_up(
    target: Target, steps: int, *, sampler: str = "tempered", seed: int = 0
) -> tuple[list[Kernel], Ladders]:
    """A sampler's kernels and one ladder, as one restart leaves them after adapting for `steps`.

    Call it outside `jit`. The kernels are pytrees, and no longer change.
    """
    steps = whole_number(steps, "steps", 1)
    settings = Settings(one_of(sampler, SAMPLERS, "sampler"), 1, steps, seed=seed)
    runner = Runner(target._problem, settings)
    group = runner.advance_to(runner.start(), steps).groups[0]
    ladder = take(group.ladders, 0)
    ladder = ladder._replace(trees=with_padding(ladder.trees, _padding(target)))
    over = replace(group, settled=True, warm_up=0)  # so that no kernel anneals any more
    return [each.kernel(over) for each in runner.adaptations if each.is_on(over)], ladder


def independence_move(target: Target, trees: Tree) -> Kernel:
    """The kernel that proposes whole trees like these, which may have any leading axes."""
    trees = jax.device_get(trees)
    flat = take(trees, np.unravel_index(np.arange(trees.n_leaves.size), trees.n_leaves.shape))
    return Independence(learn_tree_proposal(target._problem, flat))


def compose(target: Target, kernels: Sequence[Kernel], ladder: Ladders) -> _Algorithm:
    """`init(key)` starts at the ladder. `step(state)` makes a sweep, and gives the cold chain."""
    with jax.enable_x64():
        kernels, ladder = jax.device_put((kernels, ladder))

    def init_ladder(key: Array) -> _LadderState:
        _check_x64()
        streams = jax.random.bits(key, ladder.streams.shape, jnp.uint64)
        replicas = kernels[0].init(target._target, ladder._replace(streams=streams))
        return _LadderState(replicas, jnp.int64(0))

    def step_ladder(state: _LadderState) -> tuple[_LadderState, Chain]:
        _check_x64()
        end = state.steps + SWEEP
        replicas = base.sweep(kernels, target._target, state.replicas, state.steps, end)
        return _LadderState(replicas, end), take(replicas.chains, replicas.slots[0])

    return _Algorithm(init_ladder, step_ladder)


def init(target: Target) -> Chain:
    """The one-leaf tree, as a state with `tree`, `log_prior` and `log_likelihood`."""
    _check_x64()
    tree = smallest_trees(target._problem, (), _padding(target))
    return start_chain(*target._target, jax.tree.map(jnp.asarray, tree))


def step(
    target: Target, state: Chain, key: Array, move: Any, beta: Any = 1.0
) -> tuple[Chain, StepInfo]:
    """One Metropolis-Hastings step on prior x likelihood^beta, and whether it was `accepted`.

    `move` is an index into `MOVES`. Under `vmap`, give all chains the same one: only it then runs.
    """
    _check_x64()
    stream = jax.random.bits(key, dtype=jnp.uint64)
    randoms = step_randoms(stream, jnp.int64(0), target._target.model.rules.words)
    return target._moves.make_move(target._target, state, beta, randoms, move)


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


def _padding(target: Target) -> int:
    return padding_for(target._problem.max_leaves)


def _check_x64() -> None:
    if jax.dtypes.canonicalize_dtype(jnp.int64) != jnp.int64:
        raise RuntimeError("A tree's sums need 64 bits. Call this in `with jax.enable_x64():`.")
