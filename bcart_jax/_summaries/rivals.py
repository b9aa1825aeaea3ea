"""Rivals: trees that divide the rows in another way than the best one, and how each differs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import NDArray

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.tree import together
from bcart_jax._model.problem import Problem
from bcart_jax._summaries.support import match_splits
from bcart_jax._summaries.twins import find_twins

_NEGLIGIBLE = 0.02  # of the rows
_MOST_ROWS = 1 << 16  # that are looked at to tell trees apart
_NAMED_SPLITS = 2
_FEW_LEAVES = 10
_ROUTED_TOGETHER = 32  # trees


@dataclass(frozen=True)
class Difference:
    """Of a tree from the best one. `str` gives it in a line."""

    added: dict[int, str]  # by node id: the rules of its splits that the best lacks
    dropped: dict[int, str]  # by the best one's node id: the rules of those that it lacks
    moved: float  # the share of the rows that must change leaf to make one grouping the other

    def __str__(self) -> str:
        added, dropped = _some(self.added), _some(self.dropped)
        change = "; ".join(
            filter(None, [added and f"adds {added}", dropped and f"drops {dropped}"])
        )
        share = f"{self.moved:.0%}" if self.moved >= 0.01 else "under 1%"
        return f"{change or 'has other cuts, or another order'}; {share} of the rows change leaf"


def distinct_rivals(problem: Problem, trees: Sequence[FittedTree], most: int) -> list[FittedTree]:
    """The heaviest trees of a posterior that differ from the first, and from each other.

    Each one's probability is the first's times the ratio of their weights. That ratio is exact,
    whereas two shares of few draws can be in the wrong order.
    """
    best, *others = trees
    ranked = [best, *sorted(others, key=lambda tree: -(tree.log_weight or 0.0))]
    rivals = []
    for first, *_ in group_alike(problem, ranked, 1 + most)[1:]:
        ratio = math.exp(min(0.0, (ranked[first].log_weight or 0.0) - (best.log_weight or 0.0)))
        scaled = (None if each is None else each * ratio for each in (best.probability, best.error))
        rivals.append(replace(ranked[first], probability=next(scaled), error=next(scaled)))
    return rivals


def group_alike(
    problem: Problem, trees: Sequence[FittedTree], most: float = math.inf
) -> list[list[int]]:
    """Each tree's index, in the group of the first earlier leader that divides the rows alike.

    Two trees do if their leaves pair off, each holding most of the other's rows, or if hardly any
    rows must change leaf to make one's leaves the other's. It stops at `most` groups.
    """
    step = -(-problem.data.n_rows // _MOST_ROWS)
    codes, weights = problem.data.codes[:, ::step], problem.data.weights[::step]
    groups: list[tuple[NDArray[np.int32], list[int]]] = []
    batches = (trees[at : at + _ROUTED_TOGETHER] for at in range(0, len(trees), _ROUTED_TOGETHER))
    leaves = (own for batch in batches for own in together(batch).leaves_of_codes(codes))
    for index, own in enumerate(leaves):
        alike = (group for leader, group in groups if _are_alike(overlap(leader, own, weights)))
        if (group := next(alike, None)) is not None:
            group.append(index)
        elif len(groups) < most:
            groups.append((own, [index]))
        else:
            break
    return [group for _, group in groups]


def difference(problem: Problem, best: FittedTree, other: FittedTree) -> Difference:
    data = problem.data
    first, second = (tree.as_ensemble.leaves_of_codes(data.codes)[0] for tree in (best, other))
    moved = _share_moved(overlap(first, second, data.weights))
    return Difference(_unmatched(problem, other, best), _unmatched(problem, best, other), moved)


def overlap(
    first: NDArray[np.integer], second: NDArray[np.integer], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`[first's leaf, second's leaf]`: the weight that they share, from each row's two leaves."""
    height, width = first.max() + 1, second.max() + 1
    shared = np.bincount(first * width + second, weights, height * width)
    return shared.reshape(height, width).astype(float)


def _are_alike(shared: NDArray[np.float64]) -> bool:
    paired = 2 * shared > np.maximum(shared.sum(axis=0), shared.sum(axis=1)[:, None])
    if paired.sum() == max(shared.shape):
        return True
    most_kept = min(shared.max(axis=0).sum(), shared.max(axis=1).sum())
    return 1 - most_kept / shared.sum() <= _NEGLIGIBLE and _share_moved(shared) <= _NEGLIGIBLE


def _share_moved(shared: NDArray[np.float64]) -> float:
    """Under the best pairing of the two trees' leaves."""
    shared = shared[shared.any(axis=1)][:, shared.any(axis=0)]
    shared = shared if len(shared) <= shared.shape[1] else shared.T
    return max(0.0, 1 - _most_paired(shared) / shared.sum())


def _most_paired(shared: NDArray[np.float64]) -> float:
    """The solver takes longer to import than small trees take to try every set of leaves."""
    if len(shared) > _FEW_LEAVES:
        return shared[scipy.optimize.linear_sum_assignment(shared, maximize=True)].sum()
    sets, bits = np.arange(1 << len(shared)), 1 << np.arange(len(shared))[:, None]
    best = np.zeros(len(sets))
    for column in shared.T:
        best = np.maximum(best, ((best[sets ^ bits] + column[:, None]) * (sets & bits > 0)).max(0))
    return best[-1]


def _unmatched(problem: Problem, tree: FittedTree, other: FittedTree) -> dict[int, str]:
    """The splits of `tree` that `other` does not make, the largest first."""
    found = match_splits(problem, other.as_ensemble, tree, find_twins(problem, tree)).found[:, 0]
    lacking = tree.tree.positions[: len(found)][~found].tolist()
    nodes = sorted((node for node in tree.nodes if node.position in lacking), key=lambda n: -n.rows)
    return {node.id: str(tree.nodes[node.children[0]].condition) for node in nodes}


def _some(rules: dict[int, str]) -> str:
    named = ", ".join(f"[{rule}]" for rule in list(rules.values())[:_NAMED_SPLITS])
    return named + f", {len(rules) - _NAMED_SPLITS} more" * (len(rules) > _NAMED_SPLITS)
