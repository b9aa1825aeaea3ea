"""Thousands of trees as tables that a person can read."""

from bcart_jax._posterior.summaries.columns import importance, interactions
from bcart_jax._posterior.summaries.restarts import agreement, partitions
from bcart_jax._posterior.summaries.rows import partial_dependence, same_leaf
from bcart_jax._posterior.summaries.support import split_support

__all__ = [
    "agreement",
    "importance",
    "interactions",
    "partial_dependence",
    "partitions",
    "same_leaf",
    "split_support",
]
