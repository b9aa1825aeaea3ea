"""Sums over all trees: the evidence, its shares by leaf count and root, and independent draws."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.exact.recursion import LANES, fill, spread_out, walk
from bcart_jax._sampler.exact.scores import Scores
from bcart_jax._sampler.exact.slots import Slots, in_chunks, terms_of
from bcart_jax._tree.arrays import Tree, concatenate, take

_NEGLIGIBLE = 20.0  # in log weight, below the heaviest precision


class Totals(NamedTuple):
    log_evidence: float
    leaves: np.ndarray
    root: np.ndarray
    draws: Tree


def add_up(
    problem: Problem,
    slots: Slots,
    scores: Scores,
    most_gain: float,
    n_draws: int,
    rng: np.random.Generator,
) -> Totals:
    """Works through the grid of precisions until the rest of it cannot matter."""
    grid, log_weights = scores.shared.grid(most_gain) if scores.shared else np.zeros((2, 1))
    log_sums, done = np.zeros(len(grid)), np.zeros(len(grid), bool)
    pending, totals = np.arange(len(grid)), None
    while len(pending):
        lanes = spread_out(pending, LANES)
        part, log_masses = _at(
            problem, slots, scores.at(grid[lanes]), log_weights[lanes], n_draws, rng
        )
        totals = part if totals is None else _mixed(totals, part, rng)
        log_sums[lanes], done[lanes] = log_masses - log_weights[lanes], True
        # The log of the sum over trees is convex in the precision, so its chords lie above it.
        at_most = np.interp(grid, grid[done], log_sums[done]) + log_weights
        pending = np.flatnonzero(~done & (at_most > at_most[done].max() - _NEGLIGIBLE))
    assert totals is not None
    return totals._replace(log_evidence=totals.log_evidence + scores.log_constant)


def _at(
    problem: Problem,
    slots: Slots,
    leaf_scores: np.ndarray,
    log_weights: np.ndarray,
    n_draws: int,
    rng: np.random.Generator,
) -> tuple[Totals, np.ndarray]:
    """The totals over some weighted lanes, and the log of each lane's part in the evidence."""
    filled = fill(slots, leaf_scores, add=True)
    outer = problem.model.shape.by_leaves[1 : len(slots.roots) + 1, None] + log_weights
    logs = filled.values[slots.roots] + outer
    log_evidence, shares = logsumexp(logs), softmax(logs)

    root = np.append(np.zeros(len(problem.data.codes)), shares[0].sum())
    for run in in_chunks(slots, slots.roots[1:]):
        terms = terms_of(slots, slots.roots[1:][run])
        by_term = filled.of_terms(terms) + np.repeat(outer[1:][run], terms.counts, axis=0)
        columns = slots.graph.splits.column[terms.split]
        np.add.at(root, columns, np.exp(by_term - log_evidence).sum(axis=1))

    size, lane = np.unravel_index(rng.choice(logs.size, n_draws, p=shares.ravel()), logs.shape)
    draws, _ = walk(filled, size + 1, lane, rng)
    return Totals(float(log_evidence), shares.sum(axis=1), root, draws), logsumexp(logs, axis=0)


def _mixed(first: Totals, second: Totals, rng: np.random.Generator) -> Totals:
    log_evidence = np.logaddexp(first.log_evidence, second.log_evidence)
    share, n_draws = np.exp(second.log_evidence - log_evidence), len(first.draws.n_leaves)
    chosen = np.arange(n_draws) + n_draws * (rng.random(n_draws) < share)
    return Totals(
        float(log_evidence),
        (1 - share) * first.leaves + share * second.leaves,
        (1 - share) * first.root + share * second.root,
        take(concatenate([first.draws, second.draws]), chosen),
    )
