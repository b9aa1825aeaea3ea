"""What a group remembers of the trees that it visits."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float64, Int32, Int64, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._sampler.kernels.base import SWEEP, Tallies
from bcart_jax._sampler.kernels.parallel_tempering import REJECTION_UNIT
from bcart_jax._tree.arrays import Tree, concatenate, resize_axis, take, with_padding
from bcart_jax._tree.rules import Rule

_MOST_HEAVY = 1024  # trees that a group keeps for their weight alone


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

    def as_words(self) -> list[UInt32[Array, "draw word"]]:
        """In JAX. Side by side in one array, they are quicker to allocate and to read."""
        positions, (tests, subsets), n_leaves = self.trees
        parts = self.log_weight[:, None], n_leaves[:, None], positions, tests
        # Beside no subsets, XLA would spell out braces for every slot.
        parts += (lax.collapse(subsets, 1),) if subsets.size else ()
        return [part.view(np.uint32) for part in parts]

    @classmethod
    def from_words(cls, rows: UInt32[np.ndarray, "*draw word"], padding: int) -> "Trace":
        shape, ends = rows.shape[:-1], (0, 2, 3, 3 + padding, 3 + 2 * padding, None)
        weights, n_leaves, positions, tests, subsets = (
            rows[..., start:end].copy() for start, end in itertools.pairwise(ends)
        )
        rules = Rule(tests, subsets.reshape(*shape, padding, subsets.shape[-1] // padding))
        trees = Tree(positions, rules, n_leaves.view(np.int32).reshape(shape))
        return cls(trees, weights.view(float).reshape(shape))


class Outcome(NamedTuple):
    """Of one chunk of steps."""

    ends: Ends  # [restart, rung]
    records: Records
    read: Callable[[np.ndarray, np.ndarray], Trace]  # at rising restarts, and at their sweeps


class Sample(NamedTuple):
    """Of the cold chains. Counts are of every sweep, and draws are thinned."""

    leaves: Int64[np.ndarray, "restart leaf_count"]
    roots: Int64[np.ndarray, "restart column+1"]  # last, the trees with no split
    round_trips: Int64[np.ndarray, "restart"]
    draws: Tree
    log_weights: Float64[np.ndarray, "restart draw"]
    draw_steps: Int64[np.ndarray, "draw"]

    def thinned(self, stride: int) -> "Sample":
        if (kept := self.draw_steps % stride == 0).all():
            return self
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
    def log_stones_by_rung(self) -> np.ndarray:
        """Each rung's evidence over the next hotter one's, from all the group's restarts."""
        stones = np.logaddexp.reduce(self.log_stones[:, 1:], axis=0)
        return stones - np.log(len(self.log_stones) * self.n_sweeps)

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
    draws = outcome.read(np.arange(len(leaves))[:, None], steps // SWEEP - start // SWEEP - 1)
    roots = np.column_stack([roots[:, :n_columns], leaves[:, 1]])
    sample = Sample(leaves.astype(int), roots.astype(int), trips[:, 0], *draws, steps)
    return Segment(start, end, betas, annealing, rejections, stones, sample)


def joined(*segments: Segment) -> Segment:
    """Successive stretches as one. Only the swaps since the last change of ladder count."""
    last, ladder = segments[-1], segments[-1].betas.tobytes()
    steady = [*itertools.takewhile(lambda own: own.betas.tobytes() == ladder, segments[::-1])][::-1]
    samples = [own.sample for own in segments]
    leaves, roots, trips, draws, log_weights, steps = zip(*samples, strict=True)
    sample = Sample(
        functools.reduce(np.add, _of_one_width(leaves)),
        functools.reduce(np.add, roots),
        functools.reduce(np.add, trips),
        concatenate(draws, axis=1),
        np.concatenate(log_weights, axis=1),
        np.concatenate(steps),
    )
    return last._replace(
        start=segments[0].start,
        rejections=functools.reduce(np.add, [own.rejections for own in steady]),
        log_stones=functools.reduce(np.logaddexp, [own.log_stones for own in steady]),
        sample=sample,
    )


def _of_one_width(counts: Sequence[np.ndarray]) -> list[np.ndarray]:
    width = max(own.shape[1] for own in counts)
    return [own if own.shape[1] == width else resize_axis(own, width) for own in counts]


def side_by_side(samples: Sequence[Sample]) -> Sample:
    """The restarts of several groups, over the same steps."""
    leaves, roots, trips, draws, log_weights, steps = zip(*samples, strict=True)
    return Sample(
        np.concatenate(_of_one_width(leaves)),
        np.concatenate(roots),
        np.concatenate(trips),
        concatenate(draws),
        np.concatenate(log_weights),
        steps[0],
    )


def counts_of(by_group: Sequence[Sequence[Sample]]) -> Sample:
    """As `side_by_side` of each group's joined samples, but without the draws, which are long."""

    def total(samples: Sequence[Sample]) -> Sample:
        leaves, roots, trips, draws, log_weights, steps = zip(*samples, strict=True)
        counts = (functools.reduce(np.add, own) for own in (_of_one_width(leaves), roots, trips))
        return Sample._make(
            [*counts, *take((draws[0], log_weights[0]), np.s_[:, :0]), steps[0][:0]]
        )

    return side_by_side([total(own) for own in by_group])


def joined_by_ladder(segments: Sequence[Segment]) -> Segment:
    """The longest stretch that ran on one ladder."""
    stretches = itertools.groupby(segments, key=lambda segment: segment.betas.tobytes())
    wholes = [joined(*stretch) for _, stretch in stretches]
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
    """Of each restart's highest-scoring tree of each size, those that pooling may want."""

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

    def updated(self, outcome: Outcome, by: int, room: int) -> "BestTrees":
        """`by` is 0 for the weight and 1 for the fit. A tie goes to the earlier tree."""
        found, sweeps = outcome.records.best_scores[:, by], outcome.records.best_sweeps[:, by]
        padding = max(found.shape[1] - 1, self.trees.padding)
        scores = np.full((len(found), padding + 1), -np.inf)
        scores[:, : found.shape[1]] = found
        cells = self.restarts * (padding + 1) + self.trees.n_leaves
        standing = (self.scores >= scores.take(cells)).nonzero()[0]
        places = np.full(scores.size, -1)
        scores.put(cells[standing], self.scores[standing])
        places[cells[standing]] = standing
        cells = _worth_keeping(scores, by, room).ravel().nonzero()[0]
        places, (restarts, sizes) = places[cells], np.divmod(cells, padding + 1)
        if not len(new := (places < 0).nonzero()[0]):
            return self
        better = outcome.read(restarts[new], sweeps[restarts[new], sizes[new]]).trees
        better, old = (
            each if each.padding == padding else with_padding(each, padding)
            for each in (better, self.trees if len(self.scores) else better)
        )
        trees = take(old, places)  # Long trees are costly to copy, so the new ones go in after.
        for array, values in zip(jax.tree.leaves(trees), jax.tree.leaves(better), strict=True):
            array[new] = values
        return BestTrees(trees, restarts, scores.take(cells))


def _worth_keeping(scores: Float64[np.ndarray, "restart size"], by: int, room: int) -> np.ndarray:
    """What pooling may choose from, if it has room for so many trees of each kind.

    By fit, the best of each of the largest sizes. By weight, the heaviest of each size's best, each
    restart's best, and the heaviest of all. These bars only rise, so chunks may end anywhere.
    """
    seen, kept = scores > -np.inf, np.zeros(scores.shape, bool)
    if not by:
        if np.count_nonzero(seen) <= (most := min(room, _MOST_HEAVY)):
            return seen
        kept = scores >= np.partition(scores[seen], -most)[-most]
        kept[np.arange(len(scores)), scores.argmax(axis=1)] = True
    sizes = np.flatnonzero(seen.any(axis=0))
    if len(sizes) > room and not by:
        sizes = sizes[scores.max(axis=0)[sizes].argsort(kind="stable")]
    kept[scores.argmax(axis=0)[sizes[-room:]], sizes[-room:]] = True
    return kept & seen
