"""Tunes the temperatures of parallel tempering, until swaps are rejected evenly."""

from dataclasses import replace

import numpy as np
from scipy.special import erfinv

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._sampler.groups.rounds import ends_round
from bcart_jax._sampler.kernels.parallel_tempering import ParallelTempering
from bcart_jax._tree.arrays import take
from bcart_jax._tree.padding import power_of_two

# Swaps come far more often than trees change, so a ladder can afford to reject many.
_RUNGS_PER_BARRIER = 1.1
_WORST_REJECTION = 0.75
_UNEVEN_REJECTION = 0.12
_SETTLED_ROUND_TRIPS = 2  # for each restart, in half a round


class LadderAdaptation(Adaptation):
    def start(self, group: Group) -> Group:
        betas = first_ladder(plan.table_rows(self.problem), plan.most_rungs(self.problem))
        return on_ladder(group, betas)

    def adapt(self, group: Group) -> Group:
        if group.settled or group.n_rungs == 1 or not ends_round(group.step):
            return group
        recent = group.recent
        rejection = recent.rejection_rates
        betas = respaced(group.betas, rejection, plan.most_rungs(self.problem))
        settled = (
            len(betas) == group.n_rungs
            and betas[-1] == group.betas[-1] == 0
            and np.abs(rejection - rejection.mean()).max() < _UNEVEN_REJECTION
            and recent.sample.round_trips.mean() >= _SETTLED_ROUND_TRIPS
        )
        return replace(on_ladder(group, betas), warm_up=group.step, settled=bool(settled))

    def kernel(self, group: Group) -> ParallelTempering:
        return ParallelTempering()


def on_ladder(group: Group, betas: np.ndarray) -> Group:
    """A new rung copies the nearest old one's tree. A copy has made no trip from the prior."""
    if len(betas) == group.n_rungs:
        return replace(group, betas=betas)
    nearest = np.abs(betas[:, None] - group.betas).argmin(axis=1)
    trees, from_prior = take((group.trees, group.from_prior), np.s_[:, nearest])
    is_first = np.diff(nearest, prepend=-1) > 0
    return replace(group, trees=trees, from_prior=from_prior & is_first, betas=betas)


def first_ladder(n_rows: float, most_rungs: int) -> np.ndarray:
    """Even in log beta, down to where the whole table weighs about as much as a few rows."""
    spread = np.log1p(n_rows / 4)
    rising = np.expm1(spread * np.linspace(1, 0, min(USUAL_RUNGS, most_rungs)))
    return rising / rising[0]


def respaced(betas: np.ndarray, rejection: np.ndarray, most_rungs: int) -> np.ndarray:
    """The ladder that evens out rejected swaps, with as many rungs as their sum calls for.

    If even the most rungs cannot span it, the ladder keeps its cold end and stops short of 0.
    """
    if betas[-1] > 0:
        betas, rejection = np.append(betas, 0.0), np.append(rejection, _WORST_REJECTION)
    # A rate near 1 hides a wide gap: this is the gap's size where log likelihoods are normal.
    gaps = np.sqrt(np.pi) * erfinv(rejection.clip(1e-3, 0.98))
    barrier = np.append(0.0, np.cumsum(gaps))
    n_rungs = _rungs_for(barrier[-1], len(rejection) + 1, most_rungs)
    reach = min(barrier[-1], np.sqrt(np.pi) * erfinv(_WORST_REJECTION) * (n_rungs - 1))
    # Between rungs the barrier grows about evenly in log beta, until beta is all but 0.
    floor = betas[-2] / 2
    spaced = (
        np.exp(np.interp(np.linspace(0, reach, n_rungs), barrier, np.log(betas + floor))) - floor
    )
    spaced[0], spaced[-1] = 1.0, spaced[-1] if reach < barrier[-1] else 0.0
    return spaced


def _rungs_for(barrier: float, now: int, most: int) -> int:
    """A power of two, so that ladders fill a block. It stays put unless it is well off."""
    wanted = 1 + _RUNGS_PER_BARRIER * barrier
    now = power_of_two(now + 1) // 2
    step = 2 * now if wanted > 1.25 * now else now // 2 if wanted < 0.5 * now else now
    return int(np.clip(step, FEWEST_RUNGS, most))
