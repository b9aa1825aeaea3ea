"""Metropolis-Hastings by local moves. All chains make the same kind, so `vmap` runs one branch."""

from collections.abc import Iterable, Mapping

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bcart_jax._model.pytrees import static
from bcart_jax._model.rule_prior import lookup
from bcart_jax._sampler.kernels.base import ChainKernel, Replicas, Target
from bcart_jax._sampler.kernels.compiled_moves import compiled_steps, has_compiled_moves
from bcart_jax._sampler.kernels.metropolis import Chain, StepInfo, accept_or_reject
from bcart_jax._sampler.moves import MOVES, local_moves
from bcart_jax._sampler.moves.proposal import Move
from bcart_jax._sampler.moves.rule_proposal import Learned
from bcart_jax._sampler.moves.surrogate import ColumnPairs
from bcart_jax._tree.streams import Randoms

_SCHEDULE_LENGTH = 64
# A move and its reverse get a share each.
MIX = {**dict.fromkeys(MOVES, 1.0), "birth_death": 2.0, "insert_remove": 2.0, "surrogate": 1.0}


def schedule_for(mix: Mapping[str, float], moves: Iterable[str] = MIX) -> tuple[int, ...]:
    """Indices into `moves`, in the given proportions and evenly spread."""
    shares = np.array([mix.get(name, 0.0) for name in moves]) / sum(mix.values())
    owed, schedule = np.zeros(len(shares)), []
    for _ in range(_SCHEDULE_LENGTH):
        owed += shares
        schedule.append(int(owed.argmax()))
        owed[schedule[-1]] -= 1
    return tuple(schedule)


class LocalMoves(ChainKernel):
    learned: Learned
    pairs: ColumnPairs
    schedule: tuple[int, ...] = static(default=schedule_for(MIX))  # repeated for ever

    def steps(self, target: Target, state: Replicas, first: Array, end: Array) -> Replicas:
        if type(self) is not LocalMoves or self.learned is None or not has_compiled_moves(target):
            return super().steps(target, state, first, end)
        return compiled_steps(target, state, first, end, self.schedule, self.learned, self.pairs)

    def step_chain(
        self, target: Target, chain: Chain, beta: Array, randoms: Randoms, step: Array
    ) -> tuple[Chain, StepInfo]:
        move = jnp.array(self.schedule, jnp.int32)[step % len(self.schedule)]
        return self.make_move(target, chain, beta, randoms, move)

    def make_move(
        self, target: Target, chain: Chain, beta: Array, randoms: Randoms, move: Array
    ) -> tuple[Chain, StepInfo]:
        proposal = lax.switch(
            move, self.moves(target, chain), target.model.rules, chain.tree, randoms
        )
        return accept_or_reject(*target, chain, proposal, beta, randoms.accept)

    def moves(self, target: Target, chain: Chain) -> list[Move]:
        is_full = lookup(target.model.shape.by_leaves, chain.tree.n_leaves + 1) == -jnp.inf
        return list(local_moves(self.learned, self.pairs, is_full).values())
