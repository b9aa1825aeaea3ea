"""Ladders of chains on prior x likelihood^beta. Rung 0 is the cold one, with beta 1."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import erfinv

from bcart_jax._moves.streams import fold, uniform
from bcart_jax._sampling.plan import FEWEST_RUNGS, USUAL_RUNGS
from bcart_jax._tree.padding import power_of_two

# Chances of rejection are added up as integers, so that no sum depends on how a run was chunked.
REJECTION_UNIT = 2.0**-20
# Trades come far more often than trees change, so a ladder can afford to reject many.
_RUNGS_PER_BARRIER = 1.1
_WORST_REJECTION = 0.75
_UNEVEN_REJECTION = 0.12


class Rungs(NamedTuple):
    """A block's ladders side by side: one entry for each rung of each ladder."""

    slot: Any  # which of the block's chains stands here; trades move no tree
    from_prior: Any  # that chain has been at the hot end since it was last at the cold one
    round_trips: Any
    rejections: Any  # of trades with the next hotter rung
    log_stones: Any  # the log of the sum of likelihood^(the next colder beta - this one)


def trade(
    rungs: Rungs, n_rungs: Array, betas: Array, log_likelihoods: Array, streams: Array, sweep: Array
) -> Rungs:
    """Even or odd neighbours, by the sweep's parity, offer to trade places."""
    place = jnp.arange(len(betas), dtype=jnp.int32)
    rung = place & (n_rungs - 1)
    scores = log_likelihoods[rungs.slot]
    log_ratio = (betas - jnp.roll(betas, -1)) * (jnp.roll(scores, -1) - scores)
    chance = jnp.where(rung < n_rungs - 1, jnp.exp(jnp.minimum(log_ratio, 0.0)), 0.0)
    warms = ((rung ^ sweep) & 1 == 0) & (uniform(fold(~streams, sweep)) < chance)
    source = place + warms - jnp.roll(warms, 1)
    from_prior = rungs.from_prior[source] | (rung == n_rungs - 1)
    return Rungs(
        slot=rungs.slot[source],
        from_prior=from_prior & (rung > 0),
        round_trips=rungs.round_trips + (from_prior & (rung == 0)),
        rejections=rungs.rejections + ((1 - chance) / REJECTION_UNIT).astype(jnp.int64),
        log_stones=jnp.logaddexp(rungs.log_stones, (jnp.roll(betas, 1) - betas) * scores),
    )


def first_ladder(n_rows: float, most_rungs: int) -> np.ndarray:
    """Even in log beta, down to where the whole table weighs about as much as a few rows."""
    spread = np.log1p(n_rows / 4)
    rising = np.expm1(spread * np.linspace(1, 0, min(USUAL_RUNGS, most_rungs)))
    return rising / rising[0]


def respaced(betas: np.ndarray, rejection: np.ndarray, most_rungs: int) -> np.ndarray:
    """The ladder that evens out rejected trades, with as many rungs as their sum calls for.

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


def is_even(rejection: np.ndarray) -> bool:
    return bool(np.abs(rejection - rejection.mean()).max() < _UNEVEN_REJECTION)
