"""A proposal of whole trees, learned from a group's draws. It gives each tree's exact chance.

From the root down, each node becomes a leaf or takes a rule, as nodes with like rows did in the
draws. Likeness is by rows and not by path, so trees with different roots share what is learned.
"""

from bcart_jax._sampler.tree_proposal.compiled import grow_or_follow_in_kernel
from bcart_jax._sampler.tree_proposal.growing import grow_or_follow
from bcart_jax._sampler.tree_proposal.learning import learn_tree_proposal
from bcart_jax._sampler.tree_proposal.tables import TreeProposal

__all__ = ["TreeProposal", "grow_or_follow", "grow_or_follow_in_kernel", "learn_tree_proposal"]
