"""A run between two chunks: all that is needed to go on, or to summarise it."""

import functools
from dataclasses import dataclass

from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.records import (
    BestTrees,
    Sample,
    Segment,
    counts_of,
    joined,
    side_by_side,
)


@dataclass(frozen=True, eq=False)
class Run:
    """Its groups keep in step, and share nothing else."""

    sampler: str
    seed: int
    groups: tuple[Group, ...]
    all_steps: int = 0  # of all chains together
    compile_seconds: float = 0.0
    sampling_seconds: float = 0.0

    @property
    def step(self) -> int:
        return self.groups[0].step

    @property
    def restarts(self) -> int:
        return sum(group.restarts for group in self.groups)

    @property
    def n_chains(self) -> int:
        return sum(group.from_prior.size for group in self.groups)

    @property
    def n_rungs(self) -> int:
        """Of the longest ladder."""
        return max(group.n_rungs for group in self.groups)

    @property
    def is_search(self) -> bool:
        return SAMPLERS[self.sampler].is_search

    @property
    def warm_up(self) -> int:
        """The slowest group's."""
        return max(group.warm_up for group in self.groups)

    @property
    def flaw(self) -> tuple[str, str] | None:
        """Why its groups cannot be compared as yet, and the remedy."""
        return None

    def best_trees(self) -> tuple[BestTrees, BestTrees]:
        """By weight and by fit, with the restarts numbered through the run."""
        firsts = [restarts[0] for restarts in plan.restarts_by_group(self.restarts)]

        def pooled(parts: list[BestTrees]) -> BestTrees:
            pairs = zip(parts, firsts, strict=True)
            return BestTrees.together([own._replace(restarts=own.restarts + i) for own, i in pairs])

        heaviest = pooled([group.heaviest for group in self.groups])
        return heaviest, pooled([group.best_fitting for group in self.groups])

    def kept_segments(self, group: Group) -> list[Segment]:
        """Those after warm-up, which takes a quarter to a half of the run.

        Once any group has started its chains anew, no earlier draw counts.
        """
        first = max((own.segments[0].start for own in self.groups if own.segments), default=0)
        usable = [
            part
            for part in group.segments
            if part.n_sweeps and not part.annealing and part.start >= first
        ]
        warm_up = min(max(self.warm_up, self.step / 4), self.step / 2)
        return [part for part in usable if (part.start + part.end) / 2 >= warm_up] or usable[-1:]

    @property
    def kept_counts(self) -> Sample | None:
        """`kept`, with no draws."""
        kept = [[part.sample for part in self.kept_segments(group)] for group in self.groups]
        return counts_of(kept) if kept[0] else None

    @functools.cached_property
    def kept(self) -> Sample | None:
        """Every restart's kept segments, with evenly spaced draws. None if there is no draw yet."""
        if not self.kept_segments(self.groups[0]):
            return None
        wholes = [joined(*self.kept_segments(group)) for group in self.groups]
        # A group that started from larger trees keeps fewer draws.
        stride = max(group.stride(wholes[0].end - 1) for group in self.groups)
        sample = side_by_side([whole.sample.thinned(stride) for whole in wholes])
        return sample if len(sample.draw_steps) else None
