"""How fast the sampler's loop and whole fits run."""

import os
import time
from collections.abc import Generator, Sequence
from dataclasses import replace

import numpy as np

from bcart_jax import ShortTreeRegressor
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.plan import GROUPS
from bcart_jax._sampler.kernels.base import SWEEP
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.blocks import Job
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._tree.arrays import take
from scripts.benchmark import cases, peers
from scripts.benchmark.stepping import fit_with_early_independence
from scripts.gpu.jobs import Result

_STEPS = 256, 2048  # the fewest and the most that are timed


class Loop:
    """Local moves and swaps, with their transfers to and from the host but with no adaptation."""

    def __init__(self, problem: Problem, device: str, back_end: str, chains: int) -> None:
        runner = Runner(problem, Settings(restarts=GROUPS, device=device, back_end=back_end))
        groups = [_widened(group, chains // GROUPS) for group in runner.start().groups]
        self.jobs = [Job(runner.kernels(group), group.ladders) for group in groups]
        self.engine, self.step = runner.engine, 0
        self.chains = sum(job.ladders.betas.size for job in self.jobs)

    def advance(self, steps: int) -> float:
        """Returns the steps a second of all chains."""
        first, engine = self.step, self.engine
        started = time.perf_counter() - engine.compile_seconds
        while self.step < first + steps:
            outcomes, self.step = engine.advance(self.jobs, self.step, first + steps)
            self.jobs = list(map(Job.after, self.jobs, outcomes))
        return steps * self.chains / (time.perf_counter() - engine.compile_seconds - started)


def _widened(group: Group, chains: int) -> Group:
    """Its one restart is repeated, so every device and size starts from the same trees."""
    copies = np.zeros(max(1, chains // group.n_rungs), int)
    return replace(group, trees=take(group.trees, copies), from_prior=group.from_prior[copies])


def time_loop(
    name: str, device: str, back_end: str, chains: int, seconds: float = 2.0
) -> Generator[None, None, Result]:
    """A CPU gets one core."""
    problem, cores = cases.load(name).problem(), sorted(os.sched_getaffinity(0))
    if device == "cpu":
        os.sched_setaffinity(0, [cores[os.getpid() % len(cores)]])
    try:
        loop = Loop(problem, device, back_end, chains)
        loop.advance(SWEEP)
    finally:
        os.sched_setaffinity(0, cores)
    yield
    # A chunk starts with a pass over all rows, so a short one would understate the speed.
    steps = int(np.clip(loop.advance(4 * SWEEP) * seconds / loop.chains, *_STEPS)) // SWEEP * SWEEP
    speed = loop.advance(steps)
    return {
        "rows": problem.data.n_rows,
        "device": device,
        "back_end": loop.engine.back_end,
        "chains": loop.chains,
        "steps_a_second": round(speed),
        "compile_seconds": round(loop.engine.compile_seconds, 1),
    }


def time_fit(name: str, device: str, max_time: float) -> Generator[None, None, Result]:
    """A whole fit at the default settings, once its usual programs are compiled."""
    case = cases.load(name)
    fit_with_early_independence(case.problem(), Settings(steps=1024, device=device))
    yield
    started = time.perf_counter()
    model = case.fit(device=device, max_time=max_time)
    effort = model.posterior_.effort
    return {
        "fit": name,
        "converged": model.converged_,
        **{key: getattr(effort, key) for key in ("device", "restarts", "rungs", "steps")},
        "seconds": round(time.perf_counter() - started, 1),
        "sampling_seconds": round(effort.sampling_seconds, 1),
        "compile_seconds": round(effort.compile_seconds, 1),
    }


def time_short_tree(name: str, device: str, max_time: float) -> Generator[None, None, Result]:
    """With its stability, and with whatever it compiles."""
    case = cases.load(name)
    yield
    started = time.perf_counter()
    model = ShortTreeRegressor(device=device, max_time=max_time, random_state=0).fit(case.X, case.y)
    return {
        "short_tree": name,
        "device": device,
        **{key: getattr(model._fitted, key) for key in ("back_end", "resamples", "is_cut_short")},
        "seconds": round(time.perf_counter() - started, 1),
    }


def time_bartz(name: str, chains: int, steps: int) -> Generator[None, None, Result]:
    """One tree of up to 32 leaves, on the device that JAX prefers."""
    case = cases.load(name)
    yield
    found = peers.run("bartz", case, chains, steps, 6)
    speed = round(found["steps"] / found["seconds"])
    return {"rows": len(case.y), "back_end": "bartz", "chains": chains, "steps_a_second": speed}


def speed_table(results: Sequence[Result]) -> list[str]:
    """Each timing as a multiple of one core's on the same rows."""
    timings = [result for result in results if "steps_a_second" in result]
    one_core = {t["rows"]: t["steps_a_second"] for t in timings if "C++" in t["back_end"]}
    line = "| {rows:,} | {back_end} | {chains:,} | {steps_a_second:,} | {ratio:.3g} |"
    return ["| Rows | Back end | Chains | Steps a second | Times one core |", "|---" * 5 + "|"] + [
        line.format(**timing, ratio=timing["steps_a_second"] / one_core.get(timing["rows"], np.nan))
        for timing in sorted(timings, key=lambda t: (t["rows"], t["back_end"], t["chains"]))
    ]
