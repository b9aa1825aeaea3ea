"""The posterior without sampling, by a recursion over the sets of rows that a node can hold."""

from typing import NamedTuple

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.exact import limits
from bcart_jax._sampler.exact.graph import build_graph
from bcart_jax._sampler.exact.modes import modal_trees
from bcart_jax._sampler.exact.recursion import LANES, fill, walk
from bcart_jax._sampler.exact.scores import Scores, leaf_scores
from bcart_jax._sampler.exact.slots import Slots, estimate_terms, lay_out
from bcart_jax._sampler.exact.totals import add_up
from bcart_jax._tree.arrays import Tree

__all__ = ["ExactAnswer", "solve"]


class ExactAnswer(NamedTuple):
    """Sizes run from 1 to the most leaves that an allowed tree has."""

    log_evidence: float
    leaves: np.ndarray  # float64[size]
    root: np.ndarray  # float64[columns + 1]; the last is for no split
    modal: Tree  # [size]
    best_fit: Tree  # [size]
    draws: Tree  # [draw], independent


def solve(problem: Problem, seed: int, n_draws: int) -> ExactAnswer:
    """Raises ValueError, before the long work, for a problem that is too large."""
    graph = build_graph(problem)
    slots = lay_out(problem, graph)
    scores = leaf_scores(problem, graph)
    n_terms = estimate_terms(slots)
    work = n_terms * (limits.OVERHEAD_IN_LANES + (4 * LANES if scores.shared else 0))
    cause = f"trees of up to {len(slots.roots)} leaves give about {n_terms:.0e} terms to add"
    limits.check_size(work, limits.MOST_WORK, cause)

    best_fit, most_gain = _best_fits(slots, scores)
    modal = modal_trees(slots, scores, most_gain)
    rng = np.random.default_rng(seed)
    log_evidence, leaves, root, draws = add_up(problem, slots, scores, most_gain, n_draws, rng)
    return ExactAnswer(log_evidence, leaves, root, modal, best_fit, draws)


def _best_fits(slots: Slots, scores: Scores) -> tuple[Tree, float]:
    """Each size's tree of least loss, and the most that any tree gains."""
    lanes = [-scores.loss, scores.gain] if scores.shared else [-scores.loss]
    filled = fill(slots, np.stack(lanes, axis=1), add=False, with_prior=False)
    sizes = np.arange(1, len(slots.roots) + 1)
    trees, _ = walk(filled, sizes, np.zeros_like(sizes))
    return trees, float(filled.values[slots.roots, -1].max()) if scores.shared else 0.0
