"""The unit of inference. Its next state follows from its own state alone."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float64

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.records import (
    BestTrees,
    Outcome,
    Sample,
    Segment,
    joined,
    segment_of,
)
from bcart_jax._sampler.groups.rounds import ends_segment, round_of, segment_end
from bcart_jax._sampler.kernels.base import SWEEP, Ladders
from bcart_jax._tree.arrays import Tree, concatenate, take
from bcart_jax._tree.streams import chain_streams


@functools.lru_cache(8)
def _streams(seed: int, restarts: int, n_rungs: int) -> np.ndarray:
    return chain_streams(seed, np.arange(restarts), n_rungs)


@dataclass(frozen=True, eq=False)
class Group:
    seed: int
    trees: Tree  # [restart, rung]
    from_prior: Bool[np.ndarray, "restart rung"]
    betas: Float64[np.ndarray, "rung"]
    learned: Mapping[str, np.ndarray]  # by its adaptations, each under keys of its own
    draws_per_round: int  # of one restart; a power of two
    heaviest: BestTrees
    best_fitting: BestTrees
    step: int = 0  # of each chain
    warm_up: int = 0  # the last step at which its kernels changed much
    settled: bool = False  # no more tuning of the ladder or the rules, and no more annealing
    segments: tuple[Segment, ...] = ()

    @property
    def restarts(self) -> int:
        return len(self.from_prior)

    @property
    def n_rungs(self) -> int:
        return len(self.betas)

    @property
    def ladders(self) -> Ladders:
        """`[restart, rung]`"""
        streams = _streams(self.seed, self.restarts, self.n_rungs)
        betas, n_rungs = np.broadcast_to(self.betas, streams.shape), np.int32(self.n_rungs)
        return Ladders(self.trees, self.from_prior, betas, streams, np.full(betas.shape, n_rungs))

    @property
    def recent(self) -> Segment:
        """At the end of a round: its second half, which is the nearer to equilibrium."""
        return joined(*self.segments[-2:])

    @property
    def last_trips(self) -> int:
        """At the end of a round: the round trips that all restarts made in it."""
        return sum(own.sample.round_trips.sum() for own in self.segments if 2 * own.end > self.step)

    @property
    def past(self) -> list[Sample]:
        """Of the finished segments that stay in memory throughout the present one."""
        end = segment_end(self.step)
        return [own.sample for own in self.segments if segment_end(own.start) < end < 4 * own.end]

    def past_draws(self, most: int) -> Tree:
        draws = concatenate([sample.draws for sample in self.past], axis=1)
        chosen = np.arange(0, draws.n_leaves.size, -(-draws.n_leaves.size // most))
        return take(draws, np.unravel_index(chosen, draws.n_leaves.shape))

    def stride(self, step: int) -> int:
        """Steps between kept draws, in the round that holds a step."""
        start, end = round_of(step)
        return max(SWEEP, (end - start) // self.draws_per_round)

    def after(self, outcome: Outcome, step: int, annealing: bool, problem: Problem) -> "Group":
        """With the records of a chunk that reached `step`."""
        stride, room = self.stride(self.step), plan.pooled_best_trees(problem)
        n_columns = len(problem.data.schema.columns)
        latest = segment_of(outcome, self.step, step, self.betas, annealing, stride, n_columns)
        # No segment that ends in the run's first quarter can be kept.
        earlier = [segment for segment in self.segments if 4 * segment.end > self.step]
        if earlier and not ends_segment(self.step):
            latest = joined(earlier.pop(), latest)
        return replace(
            self,
            trees=outcome.ends.trees,
            from_prior=outcome.ends.from_prior,
            step=step,
            segments=(*earlier, latest),
            heaviest=self.heaviest.updated(outcome, 0, room),
            best_fitting=self.best_fitting.updated(outcome, 1, room),
        )
