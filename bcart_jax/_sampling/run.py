"""A run between two chunks: all that is needed to go on, or to summarise it.

Rounds double in length, and each has four segments. Tuning happens only between those, from counts
pooled over restarts, so a longer run extends a shorter one.
"""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from bcart_jax._moves.favourites import Favourites
from bcart_jax._sampling.chunk import SWEEP
from bcart_jax._sampling.records import Champions, Segment, joined
from bcart_jax._tree.arrays import Tree, take

FIRST_ROUND = 32 * SWEEP
_SEGMENTS_PER_ROUND = 4


@dataclass(frozen=True, eq=False)
class Run:
    sampler: str
    seed: int
    trees: Tree  # [restart, rung]
    from_prior: Any  # [restart, rung]
    betas: Any  # [rung]
    schedule: Any
    favourites: Favourites
    draws_per_round: int  # of one restart; a power of two
    heaviest: Champions
    best_fitting: Champions
    step: int = 0  # of each chain
    all_steps: int = 0  # of all chains together
    tuned_at: int = 0
    settled: bool = False  # warm-up is over: no more tuning or annealing
    segments: tuple[Segment, ...] = ()
    compile_seconds: float = 0.0
    sampling_seconds: float = 0.0
    leaps: bool = False  # The coldest chains have begun to leap.

    @property
    def restarts(self) -> int:
        return len(self.from_prior)

    @property
    def n_rungs(self) -> int:
        return len(self.betas)

    def stride(self, step: int) -> int:
        """Steps between kept draws, in the round that holds a step."""
        start, end = round_of(step)
        return max(SWEEP, (end - start) // self.draws_per_round)

    @property
    def kept_segments(self) -> list[Segment]:
        """Those after warm-up, which takes a quarter to a half of the run."""
        usable = [part for part in self.segments if part.n_sweeps and not part.annealing]
        warm_up = np.clip(self.tuned_at, self.step / 4, self.step / 2)
        return [part for part in usable if (part.start + part.end) / 2 >= warm_up] or usable[-1:]

    @functools.cached_property
    def kept(self) -> Segment | None:
        """The kept segments as one, with evenly spaced draws. None if there is no draw yet."""
        if not self.kept_segments:
            return None
        whole = functools.reduce(joined, self.kept_segments)
        even = whole.draw_steps % self.stride(whole.end - 1) == 0
        if not even.any():
            return None
        return whole._replace(
            draws=take(whole.draws, np.s_[:, even]),
            log_weights=whole.log_weights[:, even],
            draw_steps=whole.draw_steps[even],
        )


def round_of(step: int) -> tuple[int, int]:
    """The first step of the round that holds a step, and of the next round."""
    if step < FIRST_ROUND:
        return 0, FIRST_ROUND
    start = 1 << (step.bit_length() - 1)
    return start, 2 * start


def segment_end(step: int) -> int:
    start, end = round_of(step)
    length = (end - start) // _SEGMENTS_PER_ROUND
    return (step // length + 1) * length


def ends_segment(step: int) -> bool:
    return step > 0 and segment_end(step - 1) == step
