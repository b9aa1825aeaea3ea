"""What a run remembers of the trees that it visits."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._sampling.chunk import SWEEP, Outcome, Trace
from bcart_jax._sampling.ladder import REJECTION_UNIT
from bcart_jax._tree.arrays import Tree, concatenate, resize_axis, take


class Segment(NamedTuple):
    """A stretch of steps on one ladder. Counts are of every sweep, and draws are thinned."""

    start: int
    end: int
    betas: Any  # [rung]
    annealing: bool
    leaves: Any  # [restart, leaf count]
    roots: Any  # [restart, column], and last the trees with no split
    round_trips: Any  # [restart]
    rejections: Any  # [restart, rung]
    log_stones: Any  # [restart, rung]
    draws: Tree  # [restart, draw]
    log_weights: Any  # [restart, draw]
    draw_steps: Any  # [draw]

    @property
    def n_sweeps(self) -> int:
        return self.end // SWEEP - self.start // SWEEP

    @property
    def rejection_rates(self) -> np.ndarray:
        """Of trades between each rung and the next, over all restarts."""
        return self.rejections[:, :-1].mean(axis=0) * REJECTION_UNIT / max(self.n_sweeps, 1)


def segment_of(
    outcome: Outcome, start: int, end: int, betas: Any, annealing: bool, stride: int, n_columns: int
) -> Segment:
    """One chunk's records, with a draw at every multiple of `stride` steps."""
    trees = outcome.trace.trees
    steps = SWEEP * np.arange(start // SWEEP + 1, end // SWEEP + 1)
    kept = steps % stride == 0
    leaves, roots = count_trees(trees, n_columns)
    return Segment(
        start,
        end,
        betas,
        annealing,
        leaves,
        roots,
        round_trips=outcome.rungs.round_trips[:, 0],
        rejections=outcome.rungs.rejections,
        log_stones=outcome.rungs.log_stones,
        draws=take(trees, np.s_[:, kept]),
        log_weights=outcome.trace.log_weight[:, kept],
        draw_steps=steps[kept],
    )


def joined(first: Segment, second: Segment) -> Segment:
    """Two stretches as one. Across a change of ladder, only the second's trades count."""
    ladder = second
    if np.array_equal(first.betas, second.betas):
        ladder = second._replace(
            rejections=first.rejections + second.rejections,
            log_stones=np.logaddexp(first.log_stones, second.log_stones),
        )
    sizes = max(first.leaves.shape[1], second.leaves.shape[1])
    return ladder._replace(
        start=first.start,
        end=second.end,
        leaves=resize_axis(first.leaves, sizes) + resize_axis(second.leaves, sizes),
        roots=first.roots + second.roots,
        round_trips=first.round_trips + second.round_trips,
        draws=concatenate([first.draws, second.draws], axis=1),
        log_weights=np.concatenate([first.log_weights, second.log_weights], axis=1),
        draw_steps=np.concatenate([first.draw_steps, second.draw_steps]),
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


class Champions(NamedTuple):
    """Each restart's highest-scoring tree of each size, as a flat list."""

    trees: Tree
    restarts: Any
    scores: Any

    @classmethod
    def none(cls, trees: Tree) -> "Champions":
        return cls(take(trees, np.s_[:0, 0]), np.zeros(0, int), np.zeros(0))

    def challenged(self, trees: Tree, scores: np.ndarray) -> "Champions":
        """By `[restart, sweep]` trees. Rounding keeps a tie with the earlier tree on any run."""
        scores, sizes = scores.round(7), max(trees.padding, self.trees.padding) + 1
        to_beat = np.full((len(scores), sizes), -np.inf)
        to_beat[self.restarts, self.trees.n_leaves] = self.scores
        better = np.nonzero(scores > np.take_along_axis(to_beat, trees.n_leaves, 1))
        if not len(better[0]):
            return self
        everyone = Champions(
            concatenate([self.trees, take(trees, better)]),
            np.concatenate([self.restarts, better[0]]),
            np.concatenate([self.scores, scores[better]]),
        )
        contests = everyone.restarts * sizes + everyone.trees.n_leaves
        order = np.lexsort((-everyone.scores, contests))
        return take(everyone, order[np.unique(contests[order], return_index=True)[1]])


def fit_scores(trace: Trace) -> np.ndarray:
    """Higher for a lower loss, on a scale that does not depend on the target's units."""
    return -np.log(np.maximum(trace.loss, np.finfo(float).tiny))
