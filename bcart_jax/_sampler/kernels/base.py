"""What a kernel is, the state that all kernels share, and how they take turns."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, dataclass_transform

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float64, Int32, Int64, UInt64

from bcart_jax._arrays import AnyArray
from bcart_jax._model.problem import Model
from bcart_jax._model.pytrees import register_with_class, static
from bcart_jax._native import PackedRows
from bcart_jax._sampler.kernels.metropolis import Chain, StepInfo, start_chain
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.streams import Randoms, step_randoms

SWEEP = 8  # steps between swaps, and between records of the cold chain


class Target(NamedTuple):
    model: Model
    rows: PackedRows


class Ladders(NamedTuple):
    """Whole ladders side by side, each from cold to hot. One rung is a plain chain."""

    trees: Tree
    from_prior: Bool[AnyArray, "*chain"]  # it has been at beta 0 since it was last at beta 1
    betas: Float64[AnyArray, "*chain"]
    streams: UInt64[AnyArray, "*chain"]
    n_rungs: Int32[AnyArray, "*chain"]  # a power of two, the same for all


class Tallies(NamedTuple):
    """What parallel tempering counts at each rung of each ladder."""

    round_trips: Int64[AnyArray, "*place"]
    rejections: Int64[AnyArray, "*place"]  # of swaps with the next hotter rung
    log_stones: Float64[AnyArray, "*place"]  # of the sum of likelihood^(the colder beta - this)


class Replicas(NamedTuple):
    """Chains keep their slots, since their rows are costly to move. Swaps change their places."""

    chains: Chain
    from_prior: Bool[Array, "slot"]
    betas: Float64[Array, "slot"]
    streams: UInt64[Array, "slot"]
    lacked_room: Bool[Array, "slot"]
    slots: Int32[Array, "place"]  # which chain stands on each rung of each ladder
    n_rungs: Int32[Array, ""]
    tallies: Tallies


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
class Kernel(ABC):
    period: ClassVar[int] = 1  # It acts once in so many steps: 1, or a multiple of SWEEP.

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True, eq=False)(cls)
        register_with_class(cls)

    def init(self, target: Target, ladders: Ladders) -> Replicas:
        trees, from_prior, betas, streams, n_rungs = ladders
        chains = jax.vmap(start_chain, (None, None, 0))(*target, trees)
        slots, zeros = jnp.arange(len(betas), dtype=jnp.int32), jnp.zeros(len(betas), jnp.int64)
        tallies = Tallies(zeros, zeros, jnp.full(len(betas), -jnp.inf, jnp.float64))
        return Replicas(chains, from_prior, betas, streams, zeros > 0, slots, n_rungs[0], tallies)

    @abstractmethod
    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        """Its random numbers follow from the chains' streams and the number of the step."""

    def steps(self, target: Target, state: Replicas, first: Array, end: Array) -> Replicas:
        """Those from `first` to before `end`, within one sweep."""
        return lax.fori_loop(first, end, lambda step, state: self.step(target, state, step), state)


class ChainKernel(Kernel):
    """A kernel that moves each chain on its own."""

    @abstractmethod
    def step_chain(
        self, target: Target, chain: Chain, beta: Array, randoms: Randoms, step: Array
    ) -> tuple[Chain, StepInfo]: ...

    def step(self, target: Target, state: Replicas, step: Array) -> Replicas:
        def move(chain: Chain, beta: Array, stream: Array) -> tuple[Chain, StepInfo]:
            randoms = step_randoms(stream, step, target.model.rules.words)
            return self.step_chain(target, chain, beta, randoms, step)

        chains, info = jax.vmap(move)(state.chains, state.betas, state.streams)
        return state._replace(chains=chains, lacked_room=state.lacked_room | info.lacked_room)


def sweep(
    kernels: Sequence[Kernel], target: Target, state: Replicas, first: Array, end: Array
) -> Replicas:
    """The steps from `first` to before `end`, within one sweep. Each kernel acts when it is due."""
    for kernel in kernels:
        # A loop of no turn or one, unlike a `cond`, changes the state in place.
        start = first if kernel.period == 1 else end - (end % kernel.period == 0)
        state = kernel.steps(target, state, start, end)
    return state
