"""The algorithm of Denison, Mallick and Smith (1998): a search, which does not draw the posterior.

Its factors for births and deaths are not Hastings factors, and its four moves rarely change a root.
"""

import jax.numpy as jnp
from jax import Array
from jaxtyping import Int64

from bcart_jax._arrays import AnyArray
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Model, log_prior
from bcart_jax._model.rule_prior import lookup
from bcart_jax._sampler.kernels.base import ChainKernel, Ladders, Replicas, Target
from bcart_jax._sampler.kernels.metropolis import Chain, StepInfo, accept_or_reject
from bcart_jax._sampler.moves import change, resize
from bcart_jax._tree.arrays import count, twigs
from bcart_jax._tree.edits import select
from bcart_jax._tree.streams import Randoms, unit_interval

_EARLY_LEAVES = 6
_MOST_RESIZING = 0.75  # the highest chance of a birth or a death


def resizing_chances(model: Model) -> tuple[Array, Array]:
    """The chances of proposing a birth and a death, by leaf count."""
    log_prior_of_size = model.shape.by_leaves
    # There is one shape of one leaf and one of two, so these differ by the Poisson term alone.
    rate = 2 * jnp.exp(log_prior_of_size[2] - log_prior_of_size[1])
    size, is_allowed = jnp.arange(len(log_prior_of_size)), log_prior_of_size > -jnp.inf
    can_die = is_allowed & (size > 1)
    birth = jnp.where(can_die & jnp.roll(is_allowed, -1), 2 * jnp.minimum(1, rate / (size + 1)), 0)
    death = jnp.where(can_die, jnp.minimum(1, size / rate), 0)
    scale = _MOST_RESIZING / (birth + death).max()
    return jnp.where(size == 1, 1.0, scale * birth), jnp.where(size == 1, 0.0, scale * death)


class Dms1998(ChainKernel):
    """Each chain picks its own move, and is scored by plug-in leaves whatever the target's are."""

    plug_in: LeafModel
    capped_until: Int64[AnyArray, ""]  # the step before which trees stay small

    def init(self, target: Target, ladders: Ladders) -> Replicas:
        return super().init(Target(target.model._replace(leaf=self.plug_in), target.rows), ladders)

    def step_chain(
        self, target: Target, chain: Chain, beta: Array, randoms: Randoms, step: Array
    ) -> tuple[Chain, StepInfo]:
        model, rows, tree = target.model._replace(leaf=self.plug_in), target.rows, chain.tree
        birth, death = (lookup(chances, tree.n_leaves) for chances in resizing_chances(model))
        uniform = unit_interval(randoms.direction)
        proposal = change.rule(model.rules, tree, randoms)
        for threshold, other in (
            ((1 + birth + death) / 2, change.variable),
            (birth + death, resize.death),
            (birth, resize.birth),
        ):
            proposal = select(uniform < threshold, other(model.rules, tree, randoms), proposal)

        # A birth's factor is (twigs + 1) / leaves in the smaller tree, and a death's the inverse.
        growth = proposal.tree.n_leaves - tree.n_leaves
        smaller = select(growth > 0, tree, proposal.tree)
        factor = (count(twigs(smaller)) + 1.0).astype(jnp.float64) / jnp.maximum(
            smaller.n_leaves, 1
        )
        log_prior_ratio = log_prior(model, proposal.tree) - chain.log_prior
        too_early = (step < self.capped_until) & (proposal.tree.n_leaves > _EARLY_LEAVES)
        proposal = proposal._replace(
            log_hastings=growth * jnp.log(factor)
            - log_prior_ratio,  # the prior plays no other part
            node=jnp.where(too_early, 0, proposal.node),
        )
        return accept_or_reject(model, rows, chain, proposal, jnp.float64(1), randoms.accept)
