"""The groups before their first step."""

from dataclasses import replace

import numpy as np

from bcart_jax._host import on_threads
from bcart_jax._model.problem import Problem
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.records import BestTrees
from bcart_jax._search.greedy import noise_variance, random_trees
from bcart_jax._tree.arrays import Tree, from_splits, padding_for, stack, take, with_padding
from bcart_jax._tree.padding import power_of_two

_FEWEST_DRAWS_PER_ROUND = 16
_SMALL_TABLE = 1000  # rows
_MOST_GROWN = 16  # in a group. More restarts take the same trees in turn.


def start_groups(problem: Problem, seed: int, restarts: int, may_grow: bool) -> list[Group]:
    """Of single chains. Large tables start from random grown trees."""
    sizes = [len(own) for own in plan.restarts_by_group(restarts)]
    leaf, modelled, noise = problem.model.leaf, None, None
    growable = may_grow and leaf.is_growable and problem.model.constraints is None
    if growable and plan.table_rows(problem) > _SMALL_TABLE:
        modelled = replace(problem, data=replace(problem.data, y=leaf.modelled(problem.data.y)))
        noise = noise_variance(modelled)

    def start(index: int) -> Group:
        size, own_seed = sizes[index], plan.group_seeds(seed, len(sizes))[index]
        padding = plan.first_padding(problem)
        trees = smallest_trees(problem, (size, 1), padding)
        if modelled:
            grown = random_trees(modelled, min(size, _MOST_GROWN), own_seed, noise)
            # Chains seldom end more than a fifth larger than they start.
            largest = min(problem.most_leaves, 6 * grown.n_leaves.max() // 5)
            padding = max(padding, padding_for(largest))
            trees = take(with_padding(grown, padding), np.arange(size)[:, None] % _MOST_GROWN)
        draws = max(_FEWEST_DRAWS_PER_ROUND, plan.kept_draws(problem, padding) // restarts)
        none, from_prior = BestTrees.none(trees), np.zeros((size, 1), bool)
        return Group(own_seed, trees, from_prior, np.ones(1), {}, power_of_two(draws), none, none)

    return on_threads(start, range(len(sizes)))


def smallest_trees(problem: Problem, shape: tuple[int, ...], padding: int) -> Tree:
    """Of one leaf or, if the user fixed some splits, of those alone."""
    smallest = problem.top or from_splits({}, padding, problem.model.rules.words)
    return take(stack([with_padding(smallest, padding)]), np.zeros(shape, int))
