"""Moves: pure functions of one chain's tree and random numbers."""

from collections.abc import Callable
from functools import partial

from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._moves.change import rule, shift, variable
from bcart_jax._moves.proposal import Move, Proposal, Randoms, coin
from bcart_jax._moves.resize import birth, death, insert, remove
from bcart_jax._moves.restructure import rotate, swap
from bcart_jax._moves.rule_proposal import Learned
from bcart_jax._moves.surrogate import ColumnPairs, surrogate
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.edits import select


def either(move: Move, reverse: Move) -> Move:
    """A move or its reverse, by the chain's own coin."""

    def pair(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
        forward = coin(randoms.direction) == 1
        return select(forward, move(space, tree, randoms), reverse(space, tree, randoms))

    return pair


def local_moves(learned: Learned = None, pairs: ColumnPairs | None = None) -> dict[str, Move]:
    """Each of these leaves the posterior invariant on its own."""

    def informed(move: Callable[..., Proposal]) -> Move:
        return partial(move, learned=learned)

    return {
        "birth_death": either(informed(birth), informed(death)),
        "variable": informed(variable),
        "rule": rule,
        "shift": shift,
        "swap": swap,
        "rotate": rotate,
        "insert_remove": either(informed(insert), informed(remove)),
        **({} if pairs is None else {"surrogate": partial(surrogate, pairs=pairs)}),
    }


MOVES = local_moves()
