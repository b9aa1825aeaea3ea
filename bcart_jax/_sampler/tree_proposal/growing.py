"""One walk down a tree serves both to grow it and to give the chance of a tree already grown."""

import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._model.logarithm import vector_log
from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._sampler.tree_proposal.row_sample import (
    Cursor,
    at_root,
    contexts_of,
    moved_on,
    split_at,
)
from bcart_jax._sampler.tree_proposal.tables import (
    LEAF,
    TreeProposal,
    as_choice,
    chance_of,
    draw_choice,
    mixture_for,
)
from bcart_jax._tree.arrays import MAX_DEPTH, Tree
from bcart_jax._tree.edits import insert_slot, select
from bcart_jax._tree.streams import step_randoms

_Walk = tuple[Tree, Cursor, Array]


def grow_or_follow(
    space: RuleSpace, proposal: TreeProposal, start: Tree, grows: Array, stream: Array
) -> tuple[Tree, Array]:
    """A tree grown from the one-leaf `start`, or else `start` itself, and its log chance.

    That is minus infinity for a tree with too many leaves, and for growth that had to be cut short.
    """

    def visit(_: Array, walk: _Walk) -> _Walk:
        tree, cursor, log_chance = walk
        node, mixture = cursor.node, mixture_for(proposal, contexts_of(cursor.rows))
        drawn = draw_choice(space, proposal, mixture, step_randoms(stream, node, space.words))
        choice = select(grows, drawn, as_choice(*split_at(tree, node)))
        log_chance += jnp.where(
            node > 0, vector_log(chance_of(space, proposal, mixture, choice)), 0
        )
        splits = (node > 0) & (choice.test != LEAF)
        overflows = grows & ((tree.n_leaves >= proposal.most_leaves) | (node >= 1 << MAX_DEPTH))
        grown = insert_slot(tree, cursor.leaves_passed, node, choice)
        return (
            select(grows & splits & ~overflows, grown, tree),
            moved_on(proposal.sample, cursor, splits & ~overflows, choice),
            jnp.where(splits & overflows, -jnp.inf, log_chance),
        )

    walk = start, at_root(proposal.sample), jnp.float64(0)
    tree, _, log_chance = lax.fori_loop(0, 2 * proposal.most_leaves - 1, visit, walk)
    return tree, jnp.where(tree.n_leaves <= proposal.most_leaves, log_chance, -jnp.inf)
