"""A group before its first step."""

from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.records import BestTrees
from bcart_jax._search.greedy import random_trees
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, stack, take, with_padding
from bcart_jax._tree.padding import power_of_two

_FEWEST_DRAWS_PER_ROUND = 16
_SMALL_TABLE = 1000  # rows
_MOST_GROWN = 16  # in a group. More restarts take the same trees in turn.


def start_group(problem: Problem, seed: int, size: int, restarts: int, may_grow: bool) -> Group:
    """`size` single chains, of a run's `restarts`. Large tables start from random grown trees."""
    padding = plan.first_padding(problem)
    trees = smallest_trees(problem, (size, 1), padding)
    growable = problem.model.leaf.is_growable and problem.model.constraints is None
    if may_grow and growable and plan.table_rows(problem) > _SMALL_TABLE:
        data = replace(problem.data, y=problem.model.leaf.modelled(problem.data.y))
        grown = random_trees(replace(problem, data=data), min(size, _MOST_GROWN), seed)
        # Chains seldom end more than a fifth larger than they start.
        padding = max(padding, padding_for(min(problem.most_leaves, 6 * grown.n_leaves.max() // 5)))
        trees = take(with_padding(grown, padding), np.arange(size)[:, None] % _MOST_GROWN)
    draws = power_of_two(
        max(_FEWEST_DRAWS_PER_ROUND, plan.kept_draws(problem, padding) // restarts)
    )
    none = BestTrees.none(trees)
    return Group(seed, trees, np.zeros((size, 1), bool), np.ones(1), {}, draws, none, none)


def smallest_trees(problem: Problem, shape: tuple[int, ...], padding: int) -> Tree:
    """Of one leaf or, if the user fixed some splits, of those alone."""
    smallest = problem.top or from_splits({}, padding, problem.model.rules.words)
    return take(stack([with_padding(smallest, padding)]), np.zeros(shape, int))
