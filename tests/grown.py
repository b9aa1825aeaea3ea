"""Fitted trees made without a sampler: from given splits, or grown at random."""

import numpy as np

from bcart_jax._data import prepare
from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._model.problem import in_units, make_problem
from tests.listing import Split, leaf_sums, pack


def problem_of(X, y, task="regression", weights=None, cuts=None, **settings):
    return make_problem(prepare(X, y, task, weights, cuts), min_samples_leaf=1, **settings)


def cut(column, index, missing_left=False):
    return Split(column, index, missing_left, 0)


def subset(column, levels, missing_left=False):
    return Split(column, 0, missing_left, sum(1 << level for level in levels))


def ensemble_of(problem, listed, weights=None):
    """From dicts of splits by position."""
    trees = pack(problem, listed)
    sums = in_units(problem.model, leaf_sums(problem, trees).swapaxes(0, 1))
    weights = np.full(len(listed), 1 / len(listed)) if weights is None else np.array(weights)
    return Ensemble(Domain.of(problem), trees, sums, weights)


def tree_of(problem, splits):
    return ensemble_of(problem, [splits]).tree(0)


def random_splits(problem, n_leaves, rng):
    """A tree with no empty leaf. Missing values go either way, seen in training or not."""
    columns, splits = problem.data.schema.columns, {}
    leaves = {1: np.arange(problem.data.n_rows)}
    while len(leaves) < n_leaves:
        position, index = int(rng.choice(list(leaves))), int(rng.integers(len(columns)))
        n_bins, missing_left = columns[index].n_bins, bool(rng.integers(2))
        split = cut(index, int(rng.integers(n_bins)), missing_left)
        if columns[index].categorical:
            split = subset(
                index, [0, *(i for i in range(1, n_bins) if rng.integers(2))], missing_left
            )
        rows = leaves[position]
        left = np.array([split.sends_left(c) for c in problem.data.codes[index, rows].tolist()])
        if left.any() and not left.all():
            splits[position] = split
            del leaves[position]
            leaves |= {2 * position: rows[left], 2 * position + 1: rows[~left]}
    return splits


def position_reached(splits, codes):
    """Of one row."""
    position = 1
    while split := splits.get(position):
        position = 2 * position + (not split.sends_left(int(codes[split.column])))
    return position
