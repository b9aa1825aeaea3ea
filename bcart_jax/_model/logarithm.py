"""Logarithms for the leaves' scores, which take one for each slot of each chain at each step.

On a CPU, XLA calls the C library for each element. These are arithmetic alone, so they vectorise.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_FRACTION_BITS = 52
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_STIRLING = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360


def vector_log(x: Array) -> Array:
    """The log of positive, finite `float64` values, to within a few units in the last place."""
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _ROOT_HALF) >> _FRACTION_BITS
    near_one = lax.bitcast_convert_type(bits - (exponent << _FRACTION_BITS), jnp.float64)
    # log((1 + s) / (1 - s)) = 2 (s + s^3 / 3 + s^5 / 5 + ...), and here |s| < 0.172.
    s = (near_one - 1) / (near_one + 1)
    series = _polynomial([2 / power for power in range(1, 20, 2)], s * s)
    return exponent.astype(jnp.int32) * math.log(2) + s * series


def vector_log_gamma(x: Array | float) -> Array:
    """The log gamma function of positive `float64` values, by Stirling's series at x + 8."""
    x = jnp.asarray(x, jnp.float64)
    shifted = x + 8
    series = _polynomial(_STIRLING, 1 / (shifted * shifted))
    rising = math.prod((x + step for step in range(1, 8)), start=x)
    leading = (shifted - 0.5) * vector_log(shifted) - shifted + math.log(2 * math.pi) / 2
    return leading + series / shifted - vector_log(rising)


def _polynomial(coefficients: Sequence[float], x: Array) -> Array:
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total
