"""A grammar of trees, learned from a run's draws. It grows whole trees, each with its exact chance.

From the root down, each node becomes a leaf or takes a rule, as nodes with like rows did in the
draws. Likeness is by rows and not by path, so trees with different roots share what is learned.
"""

from bcart_jax._grammar.growing import grow_or_follow
from bcart_jax._grammar.learning import learn_grammar
from bcart_jax._grammar.tables import Grammar

__all__ = ["Grammar", "grow_or_follow", "learn_grammar"]
