"""Dispersed trees of about the right size, for the sampler to start from on large tables."""

import math
from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._search.greedy.grower import grow_one, in_threads, make_grower, whole_sample
from bcart_jax._search.greedy.pruning import prune, range_sums, spans, split_strengths
from bcart_jax._search.greedy.rows import row_keys, rows_of, tree_stream
from bcart_jax._search.greedy.state import Grown, Sample
from bcart_jax._tree.arrays import (
    MAX_DEPTH,
    MAX_LEAVES,
    Tree,
    padding_for,
    stack,
    take,
    with_padding,
)
from bcart_jax._tree.rules import make_rule
from bcart_jax._tree.streams import fold

_MOST_CELLS = 2_000_000
_SPREAD = 1 / 3
_LEAST_UNEXPLAINED = 1e-8


def random_trees(problem: Problem, n_trees: int, seed: int, noise: float | None = None) -> Tree:
    """A NumPy batch of allowed trees, each of which depends only on the seed and its index.

    A split must gain more log likelihood than it costs, in its rule's prior and in BIC's penalty
    for the new leaf. Among the columns whose best split does, one is drawn with a probability in
    proportion to the cube of that profit. In a regression it must do so both at the whole table's
    noise variance and at its own node's. The order of the rows does not matter.

    `noise` is the problem's `noise_variance`, if that is known already.
    """
    noise, (problem, sample) = noise or noise_variance(problem), _subsample(problem, seed)
    grower, prices = make_grower(problem), split_prices(problem)
    is_regression = not grower.n_classes
    grower = replace(grower, prices=prices * noise, spread=np.float64(_SPREAD))

    def draw(index: int) -> Tree:
        grown = grow_one(grower, sample._replace(stream=tree_stream(seed, index)))
        return (_without_chance_splits(grown, sample, prices) if is_regression else grown).tree

    trees = stack(list(in_threads(draw, n_trees)))
    rules = trees.rules
    # In the rule prior, only a column with missing values has rules that send them left.
    missing_left = rules.missing_left & grower.has_missing[rules.column]
    trees = trees._replace(rules=make_rule(rules.column, rules.cut, missing_left, rules.subset))
    return with_padding(trees, padding_for(trees.n_leaves.max()))


def fine_cells(problem: Problem) -> np.ndarray:
    """Each row's leaf in a greedy tree as large as any may be."""
    finest = replace(problem, max_leaves=MAX_LEAVES, max_depth=MAX_DEPTH)
    return grow_one(make_grower(finest), whole_sample(finest)).leaves


def split_prices(problem: Problem) -> np.ndarray:
    """The deviance that a split on each column must save to pay for its rule and its new leaf."""
    n_parameters = max(len(problem.data.classes) - 1, 1) if problem.data.classes is not None else 1
    return n_parameters * math.log1p(problem.data.total_weight) - 2 * problem.model.rules.log_prior


def _subsample(problem: Problem, seed: int) -> tuple[Problem, Sample]:
    """Equal rows stay or go together, so that repeats act as weights do."""
    data, sample = problem.data, whole_sample(problem)
    most_rows = _MOST_CELLS // len(data.codes)
    if data.n_rows <= most_rows:
        return problem, sample
    keys = fold(row_keys(data.codes) ^ tree_stream(seed, 0), (data.y + 0.0).view(np.uint64))
    rows = np.flatnonzero(keys <= np.unique(keys)[:most_rows][-1])
    fewer = replace(problem, data=rows_of(data, rows), statistics=problem.statistics[rows])
    return fewer, Sample._make([*take(sample[:3], rows), sample.stream])


def _leaf_weights_and_rss(grown: Grown, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    weights = np.bincount(grown.leaves, sample.weights)
    means = np.bincount(grown.leaves, sample.weights * sample.target) / weights
    squares = sample.weights * (sample.target - means[grown.leaves]) ** 2
    return weights, np.bincount(grown.leaves, squares)


def _without_chance_splits(grown: Grown, sample: Sample, prices: np.ndarray) -> Grown:
    """Prune each branch in which no split pays its price at the variance of its own node.

    Where the noise is larger than elsewhere, the best of many columns beats the pooled variance.
    """
    first, end = spans(grown.tree)
    gains, columns = grown.gains[: len(first)], grown.tree.rules.column[: len(first)]
    weights, rss = _leaf_weights_and_rss(grown, sample)
    node_weights = range_sums(weights, first, end)
    node_rss = range_sums(rss, first, end) + range_sums(gains, first, end - 1)
    # The likelihood ratio test, weight * log(rss / (rss - gain)) > price, with no division by 0.
    pays = gains > node_rss * -np.expm1(-prices[columns] / node_weights)
    return prune(grown, range_sums(pays, first, end - 1) > 0)


def noise_variance(problem: Problem) -> float:
    """The largest variance that remains when a greedy tree is pruned at a split's price times it.

    Smaller ones can be self-consistent too, but spurious: given enough columns, a tree fits the
    noise, and the little variance that it leaves then makes every split look worth its price.
    """
    if problem.data.classes is not None or problem.most_leaves == 1:
        return 1.0
    problem, sample = _subsample(problem, 0)
    prices = split_prices(problem)
    greedy = _without_chance_splits(grow_one(make_grower(problem), sample), sample, prices)
    strengths, price = split_strengths(greedy), prices.min()
    gains, weight = greedy.gains[: len(strengths)], sample.weights.sum()
    unexplained = _leaf_weights_and_rss(greedy, sample)[1].sum()
    total = unexplained + gains.sum() or 1.0
    rss = total
    while (lower := unexplained + gains[strengths <= price * rss / weight].sum()) < rss:
        rss = lower
    return max(rss, _LEAST_UNEXPLAINED * total) / weight
