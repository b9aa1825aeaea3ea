"""Rivals: trees that divide the rows in another way than the best one, and how each differs."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy
from numpy.typing import NDArray

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.routing import overlap
from bcart_jax._fitted.tree import together
from bcart_jax._model.problem import Problem
from bcart_jax._summaries.support import match_splits
from bcart_jax._summaries.twins import find_twins
from bcart_jax._tree.arrays import resize_axis

_NEGLIGIBLE = 0.02  # of the rows
_ROWS_A_LEAF = 384  # of the best tree, that are looked at to tell trees apart
_NAMED_SPLITS = 2
_FEW_LEAVES = 10
_ROUTED_TOGETHER = 128  # trees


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
    problem: Problem,
    trees: Sequence[FittedTree],
    most: float = math.inf,
    rows: NDArray[np.intp] | None = None,
    weights: NDArray[np.float64] | None = None,
) -> list[list[int]]:
    """Each tree's index, in the group of the first earlier leader that divides the rows alike.

    Two trees do if their leaves pair off, each holding most of the other's rows, or if hardly any
    rows must change leaf to make one's leaves the other's. It stops at `most` groups. `rows` in a
    random order, with their `weights`, may stand for the problem's.
    """
    data = problem.data
    if rows is None or weights is None:
        rows = np.random.default_rng(0).permutation(data.n_rows)
        weights = data.weights[rows]
    kept, weights = _thinned(trees[0].as_ensemble.leaves_of_codes(data.codes)[0][rows], weights)
    codes = data.codes[:, rows[kept]]
    groups: list[tuple[NDArray[np.int32], list[int]]] = []
    for start in range(0, len(trees), _ROUTED_TOGETHER):
        leaves = together(trees[start : start + _ROUTED_TOGETHER]).leaves_of_codes(codes)
        waiting, turn = np.arange(len(leaves)), 0
        while len(waiting):
            if turn == len(groups) >= most:
                return [group for _, group in groups]
            if turn == len(groups):
                groups.append((leaves[waiting[0]], [start + int(waiting[0])]))
                waiting = waiting[1:]
            (leader, group), turn = groups[turn], turn + 1
            alike = _are_alike(overlap(leader, leaves[waiting], weights))
            group += (start + waiting[alike]).tolist()
            waiting = waiting[~alike]
    return [group for _, group in groups]


def differences(
    problem: Problem, best: FittedTree, others: Iterable[FittedTree]
) -> list[Difference]:
    others, data = list(others), problem.data
    if not others:
        return []
    own, found = best.as_ensemble.leaves_of_codes(data.codes)[0], []
    twins = find_twins(problem, best, among=_columns(others))
    for other in others:
        shared = overlap(own, other.as_ensemble.leaves_of_codes(data.codes)[0], data.weights)
        shared = resize_axis(resize_axis(shared, other.n_leaves).T, best.n_leaves).T
        theirs = find_twins(problem, other, among=_columns([best]))
        added = _unmatched(other, theirs, best, shared.T)
        found.append(Difference(added, _unmatched(best, twins, other, shared), share_moved(shared)))
    return found


def _columns(trees: Iterable[FittedTree]) -> set[int]:
    return {at for each in trees for at in each.tree.rules.column[: each.n_leaves - 1].tolist()}


def _thinned(
    leaves: NDArray[np.int32], weights: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The first rows of each leaf, with weights that add up to those of all its rows."""
    firsts = [np.flatnonzero(leaves == leaf)[:_ROWS_A_LEAF] for leaf in range(leaves.max() + 1)]
    kept = np.concatenate(firsts)
    whole, part = (np.bincount(leaves[rows], weights[rows]) for rows in (slice(None), kept))
    return kept, weights[kept] * whole[leaves[kept]] / part[leaves[kept]]


def _are_alike(shared: NDArray[np.float64]) -> NDArray[np.bool_]:
    own, theirs = shared.sum(axis=2, keepdims=True), shared.sum(axis=1, keepdims=True)
    n_leaves = np.maximum(*((sizes > 0).sum(axis=(1, 2)) for sizes in (own, theirs)))
    alike = (2 * shared > np.maximum(own, theirs)).sum(axis=(1, 2)) == n_leaves
    most_kept = np.minimum(*(shared.max(axis=axis).sum(axis=1) for axis in (1, 2)))
    for at in np.flatnonzero(~alike & (most_kept >= (1 - _NEGLIGIBLE) * own.sum(axis=(1, 2)))):
        alike[at] = share_moved(shared[at]) <= _NEGLIGIBLE
    return alike


def share_moved(shared: NDArray[np.float64]) -> float:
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


def _unmatched(
    tree: FittedTree, twins: NDArray[np.bool_], other: FittedTree, shared: NDArray[np.float64]
) -> dict[int, str]:
    """The splits of `tree` that `other` does not make, the largest first."""
    found = match_splits(other.as_ensemble, shared[None], tree, twins).found[:, 0]
    lacking = tree.tree.positions[: len(found)][~found].tolist()
    nodes = sorted((node for node in tree.nodes if node.position in lacking), key=lambda n: -n.rows)
    return {node.id: str(tree.nodes[node.children[0]].condition) for node in nodes}


def _some(rules: dict[int, str]) -> str:
    named = ", ".join(f"[{rule}]" for rule in list(rules.values())[:_NAMED_SPLITS])
    return named + f", {len(rules) - _NAMED_SPLITS} more" * (len(rules) > _NAMED_SPLITS)
