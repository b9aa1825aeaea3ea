"""Moves: pure functions of one chain's tree and random numbers."""

from collections.abc import Callable
from functools import partial

from jax import Array

from bcart_jax._sampler.moves.change import rule, shift, variable
from bcart_jax._sampler.moves.proposal import Move, Proposal
from bcart_jax._sampler.moves.resize import birth, death, grow_or_shrink, insert, remove
from bcart_jax._sampler.moves.restructure import rotate, swap
from bcart_jax._sampler.moves.rule_proposal import Learned
from bcart_jax._sampler.moves.surrogate import ColumnPairs, surrogate


def local_moves(
    learned: Learned = None, pairs: ColumnPairs | None = None, is_full: Array | bool = False
) -> dict[str, Move]:
    """Each leaves the posterior invariant on its own. A full tree is at the cap on its leaves."""

    def informed(move: Callable[..., Proposal]) -> Move:
        return partial(move, learned=learned)

    return {
        "birth_death": partial(grow_or_shrink, informed(birth), informed(death), is_full),
        "variable": informed(variable),
        "rule": rule,
        "shift": shift,
        "swap": swap,
        "rotate": rotate,
        "insert_remove": partial(grow_or_shrink, informed(insert), informed(remove), is_full),
        **({} if pairs is None else {"surrogate": partial(surrogate, pairs=pairs)}),
    }


MOVES = local_moves()
