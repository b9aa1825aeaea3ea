"""What a group remembers of the trees that it visits."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64, Int32, Int64

from bcart_jax._arrays import AnyArray
from bcart_jax._sampler.kernels.base import SWEEP, Tallies
from bcart_jax._sampler.kernels.parallel_tempering import REJECTION_UNIT
from bcart_jax._tree.arrays import Tree, concatenate, resize_axis, take


class Ends(NamedTuple):
    """Every chain, as a chunk of steps leaves it."""

    trees: Tree
    from_prior: Bool[AnyArray, "*chain"]
    tallies: Tallies
    lacked_room: Bool[AnyArray, "*chain"]


class Records(NamedTuple):
    """Of each cold chain, over the ends of a chunk's sweeps. Their size is that of one sweep's."""

    leaves: Int32[AnyArray, "restart leaf_count"]
    roots: Int32[AnyArray, "restart padded_column"]
    best_scores: Float64[AnyArray, "restart 2 leaf_count"]  # by weight, and by fit
    best_sweeps: Int32[AnyArray, "restart 2 leaf_count"]


class Trace(NamedTuple):
    """Cold chains at the ends of sweeps. The host reads only the few that it keeps."""

    trees: Tree
    log_weight: Float64[AnyArray, "*draw"]


class Outcome(NamedTuple):
    """Of one chunk of steps."""

    ends: Ends  # [restart, rung]
    records: Records
    read: Callable[[np.ndarray, np.ndarray], Trace]  # at some restarts, in order, and their sweeps


class Sample(NamedTuple):
    """Of the cold chains. Counts are of every sweep, and draws are thinned."""

    leaves: Int64[np.ndarray, "restart leaf_count"]
    roots: Int64[np.ndarray, "restart column+1"]  # last, the trees with no split
    round_trips: Int64[np.ndarray, "restart"]
    draws: Tree
    log_weights: Float64[np.ndarray, "restart draw"]
    draw_steps: Int64[np.ndarray, "draw"]

    def thinned(self, stride: int) -> "Sample":
        kept = self.draw_steps % stride == 0
        draws, log_weights = take((self.draws, self.log_weights), np.s_[:, kept])
        return self._replace(draws=draws, log_weights=log_weights, draw_steps=self.draw_steps[kept])


class Segment(NamedTuple):
    """A stretch of steps on one ladder."""

    start: int
    end: int
    betas: Float64[np.ndarray, "rung"]
    annealing: bool
    rejections: Int64[np.ndarray, "restart rung"]
    log_stones: Float64[np.ndarray, "restart rung"]
    sample: Sample

    @property
    def n_sweeps(self) -> int:
        return self.end // SWEEP - self.start // SWEEP

    @property
    def rejection_rates(self) -> np.ndarray:
        """Of swaps between each rung and the next, over the group's restarts."""
        return self.rejections[:, :-1].mean(axis=0) * REJECTION_UNIT / max(self.n_sweeps, 1)


def segment_of(
    outcome: Outcome,
    start: int,
    end: int,
    betas: np.ndarray,
    annealing: bool,
    stride: int,
    n_columns: int,
) -> Segment:
    """One chunk's records, with a draw at every multiple of `stride` steps."""
    (trips, rejections, stones), (leaves, roots, *_) = outcome.ends.tallies, outcome.records
    steps = stride * np.arange(start // stride + 1, end // stride + 1)
    restart, draw = np.indices((len(leaves), len(steps)))
    read = outcome.read(restart.ravel(), steps[draw.ravel()] // SWEEP - start // SWEEP - 1)
    draws = take(read, restart * len(steps) + draw)
    roots = np.column_stack([roots[:, :n_columns], leaves[:, 1]])
    sample = Sample(leaves.astype(int), roots.astype(int), trips[:, 0], *draws, steps)
    return Segment(start, end, betas, annealing, rejections, stones, sample)


def joined(first: Segment, second: Segment) -> Segment:
    """Two stretches as one. Across a change of ladder, only the second's swaps count."""
    if np.array_equal(first.betas, second.betas):
        second = second._replace(
            rejections=first.rejections + second.rejections,
            log_stones=np.logaddexp(first.log_stones, second.log_stones),
        )
    old, new = first.sample, second.sample
    sizes = max(old.leaves.shape[1], new.leaves.shape[1])
    sample = Sample(
        resize_axis(old.leaves, sizes) + resize_axis(new.leaves, sizes),
        old.roots + new.roots,
        old.round_trips + new.round_trips,
        concatenate([old.draws, new.draws], axis=1),
        np.concatenate([old.log_weights, new.log_weights], axis=1),
        np.concatenate([old.draw_steps, new.draw_steps]),
    )
    return second._replace(start=first.start, sample=sample)


def side_by_side(samples: Sequence[Sample]) -> Sample:
    """The restarts of several groups, over the same steps."""
    leaves, roots, trips, draws, log_weights, steps = zip(*samples, strict=True)
    sizes = max(counts.shape[1] for counts in leaves)
    return Sample(
        np.concatenate([resize_axis(counts, sizes) for counts in leaves]),
        np.concatenate(roots),
        np.concatenate(trips),
        concatenate(draws),
        np.concatenate(log_weights),
        steps[0],
    )


def joined_by_ladder(segments: Sequence[Segment]) -> Segment:
    """The longest stretch that ran on one ladder."""
    stretches = itertools.groupby(segments, key=lambda segment: segment.betas.tobytes())
    wholes = [functools.reduce(joined, stretch) for _, stretch in stretches]
    return max(reversed(wholes), key=lambda whole: whole.n_sweeps)


def count_trees(trees: Tree, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Counts by restart of the leaf counts and the root columns of `[restart, draw]` trees."""
    roots = count_by_restart(root_columns(trees, n_columns), n_columns + 1)
    return count_by_restart(trees.n_leaves, trees.padding + 1), roots


def root_columns(trees: Tree, no_split: int) -> np.ndarray:
    slot = (trees.positions == 1).argmax(axis=-1)[..., None]
    roots = trees.rules._replace(test=np.take_along_axis(trees.rules.test, slot, -1)[..., 0])
    return np.where(trees.n_leaves > 1, roots.column, no_split)


def count_by_restart(values: np.ndarray, n_values: int) -> np.ndarray:
    """`[restart, value]` from `[restart, draw]`."""
    cells = values + n_values * np.arange(len(values))[:, None]
    return np.bincount(cells.ravel(), minlength=len(values) * n_values).reshape(-1, n_values)


class BestTrees(NamedTuple):
    """Each restart's highest-scoring tree of each size, as a flat list."""

    trees: Tree
    restarts: Int64[np.ndarray, "tree"]
    scores: Float64[np.ndarray, "tree"]

    @classmethod
    def none(cls, trees: Tree) -> "BestTrees":
        return cls(take(trees, np.s_[:0, 0]), np.zeros(0, int), np.zeros(0))

    @classmethod
    def together(cls, parts: Sequence["BestTrees"]) -> "BestTrees":
        trees, restarts, scores = zip(*parts, strict=True)
        return cls(concatenate(trees), np.concatenate(restarts), np.concatenate(scores))

    def updated(self, outcome: Outcome, by: int) -> "BestTrees":
        """`by` is 0 for the weight and 1 for the fit. A tie goes to the earlier tree."""
        scores, sweeps = outcome.records.best_scores[:, by], outcome.records.best_sweeps[:, by]
        places = np.full((len(scores), max(scores.shape[1], self.trees.padding + 1)), -1)
        places[self.restarts, self.trees.n_leaves] = np.arange(len(self.scores))
        better = np.nonzero(scores > np.append(self.scores, -np.inf)[places[:, : scores.shape[1]]])
        if not len(better[0]):
            return self
        found = BestTrees(outcome.read(better[0], sweeps[better]).trees, better[0], scores[better])
        places[better] = len(self.scores) + np.arange(len(found.scores))
        return take(self.together([self, found]), places[places >= 0])
