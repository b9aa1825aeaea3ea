"""The sampler's log likelihood ratios, against float64 sums over the rows."""

import jax
import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._native import load_rows
from bcart_jax._sampler.kernels.metropolis import Chain, accept_or_reject, start_chain
from bcart_jax._sampler.moves import MOVES
from bcart_jax._search.greedy import random_trees
from bcart_jax._tree.arrays import Tree, take, with_padding
from bcart_jax._tree.route import leaf_of_rows
from bcart_jax._tree.streams import chain_streams, step_randoms
from scripts.benchmark import cases

NAMES = ["friedman_1000000"]
_LEAVES = 128


def measure(name: str, short: bool) -> cases.Rows:
    problem = cases.load(name).problem(max_leaves=_LEAVES)
    tree = take(with_padding(random_trees(problem, 1, seed=0), _LEAVES), 0)
    stream = chain_streams(0, np.arange(1), 1)[0, 0]
    with jax.enable_x64():
        model, rows, codes = jax.device_put((problem.model, load_rows(problem), problem.data.codes))
        start, route = jax.jit(start_chain)(model, rows, tree), jax.jit(leaf_of_rows)

        @jax.jit
        def forced_step(model: object, rows: object, start: Chain, step: jax.Array) -> Chain:
            randoms = step_randoms(stream, step, model.rules.words)
            moves = list(MOVES.values())
            proposal = jax.lax.switch(step % len(moves), moves, model.rules, start.tree, randoms)
            certain = proposal._replace(log_hastings=1e30)
            return accept_or_reject(model, rows, start, certain, 1.0, randoms.accept)[0]

        def error(chain: Chain) -> float:
            tree: Tree = chain.tree
            return float(chain.log_likelihood) - _in_float64(problem, np.array(route(tree, codes)))

        moved = (forced_step(model, rows, start, step) for step in range(70 if short else 280))
        errors = [error(chain) for chain in moved if chain.log_likelihood != start.log_likelihood]
        worst = np.abs(np.subtract(errors, error(start))).max()
    yield {"Table": name, "Proposals": len(errors), "Largest error": f"{worst:.1e}"}


def _in_float64(problem: Problem, leaves: np.ndarray) -> float:
    """The shared-variance normal likelihood, up to a constant."""
    leaf = problem.model.leaf
    y = problem.data.y - leaf.mean
    sizes, sums = np.bincount(leaves), np.bincount(leaves, y)
    within = np.sum((y - (sums / sizes)[leaves]) ** 2)
    residual = within + np.sum(sums**2 / sizes * leaf.shrinkage / (sizes + leaf.shrinkage))
    occam = np.log(leaf.shrinkage / (leaf.shrinkage + sizes)).sum() / 2
    return occam - (leaf.shape + len(y) / 2) * np.log(leaf.rate * leaf.scale**2 + residual / 2)
