"""What every move takes and returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._model.rule_prior import RuleSpace
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.streams import Randoms


class Proposal(NamedTuple):
    tree: Tree
    log_hastings: Array
    node: Array  # the position under which all changes lie; 0 for an impossible move


Move = Callable[[RuleSpace, Tree, Randoms], Proposal]


def propose(possible: Array, tree: Tree, node: Array, log_hastings: Any = 0.0) -> Proposal:
    return Proposal(tree, jnp.asarray(log_hastings, jnp.float64), jnp.where(possible, node, 0))


def coin(word: Array) -> Array:
    """0 or 1, as a `uint32`."""
    return word >> 31


def scramble(words: Any) -> Any:
    """A 32-bit mixing function (MurmurHash3's finaliser), to stretch one random word into many."""
    words = (words ^ (words >> 16)) * np.uint32(0x85EBCA6B)
    words = (words ^ (words >> 13)) * np.uint32(0xC2B2AE35)
    return words ^ (words >> 16)
