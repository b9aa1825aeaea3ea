"""Each set's score as a leaf, from the leaf model's own terms.

A variance that all leaves share is not a sum over leaves, but it is one at each precision t:

    likelihood = constant x integral over log t of t^shape exp(sum of (score + t gain) - t base)
"""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import gammainccinv, gammaincinv

from bcart_jax._host import on_host
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.exact.graph import Graph, chunks, unpack
from bcart_jax._sampler.exact.limits import MOST_SCORING, check_size
from bcart_jax._tree.arrays import resize_axis

_SETS_PER_CALL = 4096
_TAIL = 1e-10


class SharedVariance(NamedTuple):
    shape: float
    base: float

    def log_kernel(self, precision: Any) -> Any:
        return self.shape * np.log(precision) - precision * self.base

    def best_precision(self, gain: Any) -> Any:
        """Where the integrand peaks, for a tree with this total gain."""
        return self.shape / np.maximum(self.base - gain, self.base * np.finfo(float).eps)

    def grid(self, most_gain: float) -> tuple[np.ndarray, np.ndarray]:
        """Precisions that cover every tree's integrand, and the log of each one's weight."""
        low = gammaincinv(self.shape, _TAIL) / self.base
        high = gammainccinv(self.shape, _TAIL) / self.shape * self.best_precision(most_gain)
        # The trapezoid rule's error is then below 1e-8, whatever the shape.
        step = 1 / math.sqrt(self.shape + 12)
        precision = np.exp(np.arange(math.log(low), math.log(high) + step, step))
        scale = self.shape * math.log(self.base) - math.lgamma(self.shape) + math.log(step)
        return precision, self.log_kernel(precision) + scale


class Scores(NamedTuple):
    score: np.ndarray  # [set]
    gain: np.ndarray  # [set]; zero without a shared variance
    loss: np.ndarray  # [set]
    log_constant: float
    shared: SharedVariance | None

    def at(self, precisions: np.ndarray) -> np.ndarray:
        """`[set, lane]`."""
        return self.score[:, None] + self.gain[:, None] * precisions


@jax.jit
def _evaluate(leaf: LeafModel, sums: Array) -> tuple[tuple[Array, ...], Array]:
    terms = leaf.terms(sums)
    return (leaf.loss(sums), *terms), leaf.log_likelihood((0.0,) * len(terms))  # type: ignore[arg-type]


def leaf_scores(problem: Problem, graph: Graph) -> Scores:
    leaf, n_sets, parts = problem.model.leaf, len(graph.keys), []
    cause = f"it has {n_sets:,} sets of rows, and each takes long to score as a {leaf.kind} leaf"
    check_size(n_sets * leaf.step_cost, MOST_SCORING, cause)
    for start in range(0, n_sets, _SETS_PER_CALL):
        members = chunks(graph.table, graph.members[start : start + _SETS_PER_CALL])
        sums = np.hstack([graph.table.sums @ unpack(graph.table, some).T for some in members])
        with on_host():
            values, log_constant = _evaluate(leaf, resize_axis(sums, _SETS_PER_CALL))
        parts.append(np.array(values)[:, : sums.shape[1]])
    loss, score, *explained = np.hstack(parts)
    if leaf.shared_precision is None:
        return Scores(score, np.zeros_like(score), loss, float(log_constant), None)
    shared = SharedVariance(*leaf.shared_precision)
    return Scores(score, explained[0] / 2, loss, float(log_constant), shared)
