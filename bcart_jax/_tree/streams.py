"""Counter-based random numbers: a draw depends on the chain's stream and the step, nothing else.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). JAX's own Threefry would cost more than
the rest of a step on a small table.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Randoms(NamedTuple):
    """One step's independent random `uint32` words, named by what they usually decide."""

    direction: Array  # between a move and its reverse
    node: Array
    side: Array
    column: Array
    rule: Array
    accept: Array
    component: Array  # of a mixture: the prior, or what was learned
    coins: Array  # [subset words]


_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SCALARS = len(Randoms._fields) - 1


def mix(state: Any) -> Any:
    """Scramble `uint64` arrays, in NumPy or JAX."""
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))


def fold(key: Any, counter: Any) -> Any:
    return mix(key + (counter.astype("uint64") + np.uint64(1)) * _GOLDEN)


def unit_interval(word: Array) -> Array:
    return (word.astype(jnp.float64) + 0.5) * 2.0**-32


def uniform(key: Array) -> Array:
    return unit_interval((key >> np.uint64(32)).astype("uint32"))


def chain_streams(seed: int, restarts: np.ndarray, n_rungs: int) -> np.ndarray:
    """`uint64[restart, rung]` for the restarts with these numbers."""
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return fold(fold(key, restarts)[:, None], np.arange(n_rungs))


def step_randoms(stream: Array, step: Array, subset_words: int) -> Randoms:
    key = fold(stream, step)

    def words(counters: np.ndarray) -> Array:
        with np.errstate(over="ignore"):
            return (fold(key, counters) >> np.uint64(32)).astype("uint32")

    scalars = (words(np.array(counter)) for counter in range(_SCALARS))
    return Randoms(*scalars, words(_SCALARS + np.arange(subset_words)))  # type: ignore[call-arg]
