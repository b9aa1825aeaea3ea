"""Dispersed trees of about the right size, for the sampler to start from on large tables."""

import math
from dataclasses import replace

import numpy as np

from bcart_jax._growing.grower import grow_one, in_threads, make_grower, whole_sample
from bcart_jax._growing.pruning import critical_costs, split_strengths
from bcart_jax._growing.rows import row_keys, rows_of, tree_stream
from bcart_jax._growing.state import Grower, Sample
from bcart_jax._model.problem import Problem
from bcart_jax._moves.streams import fold
from bcart_jax._tree.arrays import Tree, padding_for, stack, with_padding
from bcart_jax._tree.rules import make_rule

_MOST_CELLS = 2_000_000
_SPREAD = 1 / 3
_LEAST_UNEXPLAINED = 1e-8


def random_trees(problem: Problem, n_trees: int, seed: int) -> Tree:
    """A NumPy batch of allowed trees, each of which depends only on the seed and its index.

    A split must gain more log likelihood than it costs, in its rule's prior and in BIC's penalty
    for the new leaf. Among the columns whose best split does, one is drawn with a probability in
    proportion to the cube of that profit. The order of the rows does not matter.
    """
    problem = _subsample(problem, seed)
    grower, sample = make_grower(problem), whole_sample(problem)
    prices = split_prices(problem)
    if not grower.n_classes and problem.most_leaves > 1:
        prices *= _noise_variance(grower, sample, prices.min())
    grower = replace(grower, prices=prices, spread=np.float64(_SPREAD))

    def draw(index: int) -> Tree:
        return grow_one(grower, sample._replace(stream=tree_stream(seed, index))).tree

    trees = stack(list(in_threads(draw, n_trees)))
    rules = trees.rules
    # In the rule prior, only a column with missing values has rules that send them left.
    missing_left = rules.missing_left & grower.has_missing[rules.column]
    trees = trees._replace(rules=make_rule(rules.column, rules.cut, missing_left, rules.subset))
    return with_padding(trees, padding_for(trees.n_leaves.max()))


def split_prices(problem: Problem) -> np.ndarray:
    """The deviance that a split on each column must save to pay for its rule and its new leaf."""
    n_parameters = max(len(problem.data.classes) - 1, 1) if problem.data.classes is not None else 1
    return n_parameters * math.log1p(problem.data.total_weight) - 2 * problem.model.rules.log_prior


def _subsample(problem: Problem, seed: int) -> Problem:
    """Equal rows stay or go together, so that repeats act as weights do."""
    data = problem.data
    most_rows = _MOST_CELLS // len(data.codes)
    if data.n_rows <= most_rows:
        return problem
    keys = fold(row_keys(data.codes) ^ tree_stream(seed, 0), (data.y + 0.0).view(np.uint64))
    rows = np.flatnonzero(keys <= np.unique(keys)[:most_rows][-1])
    return replace(problem, data=rows_of(data, rows), statistics=problem.statistics[rows])


def _noise_variance(grower: Grower, sample: Sample, price: float) -> float:
    """The residual variance of the pruned greedy tree that scores best at this price a split."""
    weight = sample.weights.sum()
    mean = np.average(sample.target, weights=sample.weights)
    total = sample.weights @ (sample.target - mean) ** 2 or 1.0
    grown = grow_one(grower, sample)
    strengths = split_strengths(grown)
    kept = strengths > critical_costs(strengths)[:, None]
    rss = np.maximum(total - kept @ grown.gains[: len(strengths)], _LEAST_UNEXPLAINED * total)
    return rss[np.argmin(weight * np.log(rss) + price * kept.sum(axis=1))] / weight
