"""A greedy tree's cost-complexity sequence, and how well each of its trees predicts."""

from typing import NamedTuple

import numpy as np

from bcart_jax._methods.base import leaf_sums
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import whole_number
from bcart_jax._search.greedy.grower import grow_one, in_threads, whole_sample
from bcart_jax._search.greedy.pruning import critical_costs, prune, spans, split_strengths
from bcart_jax._search.greedy.state import Grower, Grown
from bcart_jax._summaries.losses import LEAST_PROBABILITY

_MOST_FOLDS = 1000


class PruningPath(NamedTuple):
    """The steps run from the largest tree to the single leaf."""

    grown: Grown
    strengths: np.ndarray  # [split]
    costs: np.ndarray  # [step]: the least cost of a leaf at which that tree is best

    @classmethod
    def of(cls, grown: Grown) -> "PruningPath":
        strengths = split_strengths(grown)
        return cls(grown, strengths, critical_costs(strengths))

    @property
    def sizes(self) -> np.ndarray:
        return 1 + (self.strengths > self.costs[:, None]).sum(axis=1)

    @property
    def typical_costs(self) -> np.ndarray:
        """The geometric middle of each step's range, which has no end for the single leaf."""
        return np.append(np.sqrt(self.costs[:-1]) * np.sqrt(self.costs[1:]), np.inf)

    def within(self, n_leaves: int) -> Grown:
        """The largest of the trees that has at most so many leaves."""
        return prune(self.grown, self.strengths > self.costs[self.sizes <= n_leaves][0])


def cross_validate(
    problem: Problem, grower: Grower, path: PruningPath, n_folds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each step's held-out loss a row, and its standard error over the folds.

    That is the log-loss, or the squared error of the standardised target.
    """
    data, leaf, sample = problem.data, problem.model.leaf, whole_sample(problem)
    units = np.arange(data.n_rows) if data.design.clusters is None else data.design.clusters
    n_units = int(units.max()) + 1
    n_folds = min(whole_number(n_folds, "folds", 2, _MOST_FOLDS), n_units)
    if n_folds == 1:
        return np.zeros(1), np.zeros(1)
    folds = np.random.default_rng(seed).permutation(n_units)[units] % n_folds
    statistics = leaf.row_statistics(data)

    def held_out_loss(fold: int) -> np.ndarray:
        held_out = data.weights * (folds == fold)
        grown = grow_one(grower, sample._replace(counts=sample.counts * (folds != fold)))
        sums = [
            leaf_sums(grown.leaves, grown.tree.n_leaves, weights, statistics)
            for weights in (data.weights - held_out, held_out)
        ]
        total, falls = _losses(leaf, grown, np.stack(sums))
        if data.classes is None:
            total += held_out @ statistics[:, 0] ** 2
        costs = path.typical_costs * (1 - held_out.sum() / data.total_weight)
        return (total - (split_strengths(grown) > costs[:, None]) @ falls) / held_out.sum()

    losses = np.array(list(in_threads(held_out_loss, n_folds)))
    mean = np.bincount(folds, data.weights) @ losses / data.total_weight
    return mean, losses.std(axis=0, ddof=1) / np.sqrt(n_folds)


def best_step(losses: np.ndarray, errors: np.ndarray | None = None) -> int:
    """The smallest tree with the least loss or, given errors, within one error of it."""
    slack = 0 if errors is None else errors[losses.argmin()]
    return int(np.flatnonzero(losses <= losses.min() + slack)[-1])


def _losses(leaf: LeafModel, grown: Grown, sums: np.ndarray) -> tuple[float, np.ndarray]:
    """The root's held-out loss, and each split's fall in it, from `[2, statistic, leaf]`."""
    before = np.pad(sums.cumsum(axis=-1), ((0, 0), (0, 0), (1, 0)))

    def loss(first: np.ndarray, end: np.ndarray) -> np.ndarray:
        trained, held_out = before[..., end] - before[..., first]
        if (counts := leaf.class_counts(held_out)) is not None:
            logs = np.log(leaf.parameters(trained).clip(LEAST_PROBABILITY))
            return -(counts * logs).sum(axis=0)
        mean = trained[1] / trained[0]
        return mean * (mean * held_out[0] - 2 * held_out[1])

    first, end = spans(grown.tree)
    middle = np.arange(len(first)) + 1
    root = loss(np.array([0]), np.array([-1]))[0]
    return root, loss(first, end) - loss(first, middle) - loss(middle, end)
