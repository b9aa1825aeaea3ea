"""Starts a run, and moves it forward one chunk at a time."""

import functools
import time
from collections.abc import Sequence
from dataclasses import replace

import jax

from bcart_jax._host import on_threads
from bcart_jax._model.problem import Problem
from bcart_jax._native.devices import local_device
from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_segment, segment_end
from bcart_jax._sampler.kernels.base import Kernel
from bcart_jax._sampler.run.blocks import Job
from bcart_jax._sampler.run.engine import Engine
from bcart_jax._sampler.run.run import Run
from bcart_jax._sampler.run.settings import Settings
from bcart_jax._sampler.run.starts import start_groups

_SLOWER_ADAPTING = 1.4  # The steps that grow a graph are on its largest trees.


class Runner:
    def __init__(self, problem: Problem, settings: Settings) -> None:
        kinds = SAMPLERS[settings.sampler].adaptations
        if settings.steps is None and settings.max_time is None:
            settings = replace(settings, steps=max(kind.usual_steps or 0 for kind in kinds) or None)
        self.problem, self.settings, self.engine = problem, settings, Engine(problem, settings)
        is_on_cpp = self.engine.platform == "cpu" and self.engine.back_end != "XLA"
        self.adaptations = [kind(problem, settings.steps, is_on_cpp) for kind in kinds]
        self._adapting_seconds = 0.0  # before the last segment
        self._kernels: dict[int, tuple[Group, tuple[Kernel, ...]]] = {}

    def start(self) -> Run:
        problem, settings = self.problem, self.settings
        restarts = int(settings.restarts or plan.default_restarts(problem, self.engine.platform))
        may_grow = not SAMPLERS[settings.sampler].is_search
        groups = tuple(map(self.started, start_groups(problem, settings.seed, restarts, may_grow)))
        return Run(settings.sampler, int(settings.seed), groups)

    def started(self, group: Group) -> Group:
        return functools.reduce(lambda group, each: each.start(group), self.adaptations, group)

    def adapted(self, group: Group) -> Group:
        due = self.adaptations if ends_segment(group.step) else []
        return functools.reduce(lambda group, each: each.adapt(group), due, group)

    def kernels(self, group: Group) -> tuple[Kernel, ...]:
        """Those of one segment are made once."""
        maker, kernels = self._kernels.get(group.seed, (None, ()))
        is_same = maker and maker.learned is group.learned
        if not (maker and is_same and segment_end(maker.step) == segment_end(group.step)):
            kernels = tuple(each.kernel(group) for each in self.adaptations if each.is_on(group))
            self._kernels[group.seed] = group, kernels
        return kernels

    def steps_of_all(self, run: Run) -> int:
        """The local steps that a run makes while each of its chains makes one of its own."""
        extra = sum(each.extra_steps(group) for each in self.adaptations for group in run.groups)
        return run.n_chains + round(extra)

    def steps_to_adapt(self, run: Run) -> int:
        return sum(each.steps_to_adapt(own) for each in self.adaptations for own in run.groups)

    def seconds_to_adapt(self, run: Run) -> float:
        """At most, before the next chunk. A segment may be twice as long as the last."""
        if not ends_segment(run.step):
            return 0.0
        steps = self.steps_to_adapt(run)
        by_steps = _SLOWER_ADAPTING * steps * run.sampling_seconds / max(run.all_steps, 1)
        return by_steps or 2 * self._adapting_seconds

    def adds_a_kernel(self, run: Run) -> bool:
        """Whether the next chunk needs a larger program than the last did."""
        before = max((len(kernels) for _, kernels in self._kernels.values()), default=0)
        if not (before and ends_segment(run.step)):
            return False
        groups = map(self.adapted, run.groups)
        return any(before < sum(each.is_on(group) for each in self.adaptations) for group in groups)

    def advance(self, run: Run, most_steps: int) -> Run:
        """The run one chunk later. A chunk ends early at the end of a segment."""
        started, compiled_before = time.perf_counter(), self.engine.compile_seconds
        groups, kernels = zip(*self._prepared(run.groups), strict=True)
        run = replace(run, groups=groups)
        if ends_segment(run.step):
            self._adapting_seconds = time.perf_counter() - started
        jobs = [Job(own, group.ladders) for own, group in zip(kernels, run.groups, strict=True)]
        last_step = min(run.step + most_steps, segment_end(run.step))
        outcomes, step = self.engine.advance(jobs, run.step, last_step)
        groups = tuple(
            group.after(outcome, step, self._is_annealing(group), self.problem)
            for group, outcome in zip(run.groups, outcomes, strict=True)
        )
        compiling = self.engine.compile_seconds - compiled_before
        return replace(
            run,
            groups=groups,
            all_steps=run.all_steps + (step - run.step) * self.steps_of_all(run),
            compile_seconds=run.compile_seconds + compiling,
            sampling_seconds=run.sampling_seconds + time.perf_counter() - started - compiling,
        )

    def advance_to(self, run: Run, step: int) -> Run:
        while run.step < step:
            run = self.advance(run, step - run.step)
        return run

    def _is_annealing(self, group: Group) -> bool:
        return any(each.is_annealing(group) for each in self.adaptations)

    def _prepared(self, groups: Sequence[Group]) -> list[tuple[Group, tuple[Kernel, ...]]]:
        """Adapted, with their kernels: side by side before a segment, where that may take long."""
        device = local_device(self.settings.device)

        def on_own_device(group: Group) -> tuple[Group, tuple[Kernel, ...]]:
            with jax.default_device(device):
                group = self.adapted(group)
                return group, self.kernels(group)

        return on_threads(on_own_device, groups, None if ends_segment(groups[0].step) else 1)
