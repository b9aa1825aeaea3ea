"""Moves: pure functions of one chain's tree and random numbers."""

from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._moves.change import rule, shift, variable
from bcart_jax._moves.kindred import kindred
from bcart_jax._moves.proposal import Move, Proposal, Randoms, coin
from bcart_jax._moves.resize import birth, death, insert, remove
from bcart_jax._moves.restructure import rotate, swap
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.edits import select


def either(move: Move, reverse: Move) -> Move:
    """A move or its reverse, by the chain's own coin."""

    def pair(space: RuleSpace, tree: Tree, randoms: Randoms) -> Proposal:
        forward = coin(randoms.direction) == 1
        return select(forward, move(space, tree, randoms), reverse(space, tree, randoms))

    return pair


# Each of these leaves the posterior invariant on its own.
MOVES: dict[str, Move] = {
    "birth_death": either(birth, death),
    "variable": variable,
    "rule": rule,
    "shift": shift,
    "swap": swap,
    "rotate": rotate,
    "insert_remove": either(insert, remove),
}
# These also need the tables that a sampler adds to the rule space.
INFORMED_MOVES: dict[str, Move] = MOVES | {"kindred": kindred}
