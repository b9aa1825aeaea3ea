"""The evidence from the ladder: stepping stones, times the prior mass of the allowed trees."""

import math
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logsumexp

from bcart_jax._host import on_host
from bcart_jax._model.problem import Model, log_prior
from bcart_jax._sampler.diagnostics.errors import standard_error
from bcart_jax._sampler.groups.records import joined_by_ladder
from bcart_jax._sampler.groups.rounds import FIRST_ROUND
from bcart_jax._sampler.run import Run
from bcart_jax._sampler.run.blocks import Job
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.run.starts import smallest_trees
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.streams import mix

_PRIOR_STEPS, _PRIOR_ERROR = 1 << 21, 0.04  # of all chains at each stage, and about what they give
_KEPT_SHARE = 0.1
# Errors come from a few groups and have long tails, and a small gap misleads nobody.
_ALARMING_ERRORS, _HARMLESS_GAP = 4, 0.05


class Estimate(NamedTuple):
    """Of a logarithm."""

    value: float
    error: float

    def times(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, math.hypot(self.error, other.error))

    def exceeds(self, other: "Estimate") -> bool:
        room = _ALARMING_ERRORS * math.hypot(self.error, other.error) + _HARMLESS_GAP
        return self.value - other.value > room


def contradiction(ladder: Estimate | None, matched: Estimate | None, log_seen: float) -> str | None:
    """Both estimates are of the weight of all trees, and `log_seen` is a part of it."""
    for total in filter(None, (ladder, matched)):
        if Estimate(log_seen, 0.0).exceeds(total):
            return (
                f"The trees visited have a log weight of {log_seen:.2f}, more than the "
                f"{total.value:.2f} estimated for all trees: the draws neglect some heavy ones."
            )
    if ladder and matched and (ladder.exceeds(matched) or matched.exceeds(ladder)):
        return (
            f"Two estimates of the log evidence disagree: {ladder.value:.2f} from the ladders, "
            f"and {matched.value:.2f} from the trees that the groups share."
        )
    return None


def stepping_stones(run: Run) -> Estimate | None:
    """The evidence over the prior mass of the allowed trees. None unless ladders span the way."""
    if run.kept is None or run.n_rungs == 1 or run.restarts < 2:
        return None
    logs, influences = [], []
    for group in run.groups:
        steady = joined_by_ladder(run.kept_segments(group))
        if steady.betas[-1] > 0:
            return None
        by_restart = steady.log_stones[:, 1:] - math.log(steady.n_sweeps)
        stones = steady.log_stones_by_rung
        logs += [stones.sum()] * group.restarts
        influences += [*np.expm1(by_restart - stones).sum(axis=1)]
    value = logsumexp(logs) - math.log(run.restarts)
    return Estimate(float(value), float(standard_error(np.add(logs, influences))))


def allowed_mass(runner: Runner, run: Run, other_error: float = 0.0) -> Estimate:
    """Lowers a cap on the leaves by stages, down to the smallest tree, whose prior is known.

    At each stage, chains on the prior alone measure the share that the next cap keeps. They run
    shorter if the result is to be added to an estimate that has a large error of its own.
    """
    needed = _PRIOR_STEPS * max(1 / 8, (_PRIOR_ERROR / max(other_error, _PRIOR_ERROR)) ** 2)
    n_steps = max(FIRST_ROUND, min(int(needed) // run.n_chains, run.step // 2))
    model, cap = runner.problem.model, runner.problem.most_leaves
    by_leaves, smallest = model.shape.by_leaves, float(model.shape.by_leaves[1])
    if top := runner.problem.top:
        with on_host():
            smallest = float(log_prior(*jax.device_put((model, top))))
    mass = Estimate(smallest, 0.0)
    while cap > runner.problem.fewest_leaves:
        capped = np.where(np.arange(len(by_leaves)) <= cap, by_leaves, -np.inf)
        smaller = model._replace(shape=model.shape._replace(by_leaves=capped))
        counts = _prior_sizes(runner, run, smaller, cap, n_steps).cumsum(axis=1)
        at_most = counts / counts[:, -1:]
        cap = min(cap - 1, int(np.argmax(at_most.mean(axis=0) >= _KEPT_SHARE)))
        share = max(at_most[:, cap].mean(), 1 / counts[:, -1].sum())
        mass = mass.times(Estimate(-math.log(share), standard_error(at_most[:, cap]) / share))
    return mass


def _prior_sizes(runner: Runner, run: Run, model: Model, stage: int, n_steps: int) -> np.ndarray:
    """`[restart, leaf count]`, from ladders shaped like the run's, so that nothing compiles."""
    jobs = []
    for group in run.groups:
        streams = mix(group.ladders.streams + np.uint64(stage))
        trees = smallest_trees(runner.problem, streams.shape, group.trees.padding)
        ladders = group.ladders._replace(trees=trees, betas=0.0 * streams, streams=streams)
        jobs.append(Job(runner.kernels(runner.started(replace(group, step=0))), ladders))
    step, counts = 0, np.zeros((run.restarts, stage + 1), int)
    for end in n_steps // 4, n_steps:  # The first quarter is warm-up.
        counts[:] = 0
        while step < end:
            outcomes, step = runner.engine.advance(jobs, step, end, model)
            jobs = list(map(Job.after, jobs, outcomes))
            counts += resize_axis(
                np.concatenate([own.records.leaves for own in outcomes]), stage + 1
            )
    return counts
