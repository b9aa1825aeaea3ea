"""Simulated annealing, for warm-up alone: single chains cool until beta is 1."""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Float64, Int64

from bcart_jax._arrays import AnyArray
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Replicas, Target


class Annealing(Kernel):
    """It sets beta for a whole sweep, so it is listed before the kernel that moves the trees."""

    cold_at: Int64[AnyArray, ""]  # a step
    rate: Float64[AnyArray, ""]  # the rise of log beta in one step

    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        beta = jnp.exp(self.rate * jnp.minimum((step // SWEEP + 1) * SWEEP - self.cold_at, 0))
        return state._replace(betas=jnp.full_like(state.betas, beta))

    def steps(self, target: Target, state: Replicas, first: Array, end: Array) -> Replicas:
        return self.step(target, state, first)
