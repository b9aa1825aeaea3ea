"""The algorithm of Denison, Mallick and Smith (1998): a search, which does not draw the posterior.

Its factors for births and deaths are not Hastings factors, and its four moves rarely change a root.
"""

from dataclasses import replace

import jax.numpy as jnp
from jax import Array

from bcart_jax._model.leaves import CategoricalLeaf, NormalLeaf
from bcart_jax._model.problem import Model, Problem, log_prior
from bcart_jax._model.rule_prior import lookup
from bcart_jax._moves import change, resize
from bcart_jax._moves.proposal import unit_interval
from bcart_jax._moves.streams import step_randoms
from bcart_jax._rows import Rows
from bcart_jax._sampling.settings import Settings
from bcart_jax._sampling.step import Chain, StepInfo, accept_or_reject
from bcart_jax._tree.arrays import count, twigs
from bcart_jax._tree.edits import select

_STEPS = 50_000
_BURN_IN = 10_000
_EARLY_LEAVES = 6
_MOST_RESIZING = 0.75  # the highest chance of a birth or a death


def as_in_the_paper(problem: Problem, settings: Settings) -> tuple[Problem, Settings]:
    """The problem with the plug-in leaves that drive the search, and the paper's length of run."""
    leaf = problem.model.leaf
    if problem.prior["kind"] != "poisson" or not isinstance(leaf, NormalLeaf | CategoricalLeaf):
        raise ValueError(
            'The sampler "dms1998" needs the poisson prior and normal or categorical leaves, not '
            f'the {problem.prior["kind"]} prior and {leaf.kind} leaves. Use the sampler "tempered".'
        )
    plug_in = replace(leaf, plug_in=True)
    if isinstance(plug_in, NormalLeaf):
        plug_in = replace(plug_in, shrinkage=0.0)
    if settings.steps is None and settings.max_time is None:
        settings = replace(settings, steps=_STEPS)
    return replace(problem, model=problem.model._replace(leaf=plug_in)), settings


def burn_in(steps: int | None) -> int:
    """The paper's, or a quarter of a shorter run."""
    return min(_BURN_IN, (steps or _STEPS) // 4)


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


def search_step(
    model: Model, rows: Rows, chain: Chain, beta: Array, stream: Array, step: Array, move: Array
) -> tuple[Chain, StepInfo]:
    """Each chain picks its own move. `beta` is below 1 in the first half of burn-in."""
    tree, randoms = chain.tree, step_randoms(stream, step, model.rules.words)
    birth, death = (lookup(chances, tree.n_leaves) for chances in resizing_chances(model))
    uniform = unit_interval(randoms.direction)
    proposal = change.rule(model.rules, tree, randoms)
    for threshold, other in (
        ((1 + birth + death) / 2, change.variable),
        (birth + death, resize.death),
        (birth, resize.birth),
    ):
        proposal = select(uniform < threshold, other(model.rules, tree, randoms), proposal)

    # The birth's factor is (twigs + 1) / leaves in the smaller tree, and the death's its inverse.
    growth = proposal.tree.n_leaves - tree.n_leaves
    smaller = select(growth > 0, tree, proposal.tree)
    factor = (count(twigs(smaller)) + 1.0).astype(jnp.float64) / jnp.maximum(smaller.n_leaves, 1)
    log_prior_ratio = log_prior(model, proposal.tree) - chain.log_prior
    too_early = (beta < 1) & (proposal.tree.n_leaves > _EARLY_LEAVES)
    proposal = proposal._replace(
        log_hastings=growth * jnp.log(factor) - log_prior_ratio,  # the prior plays no other part
        node=jnp.where(too_early, 0, proposal.node),
    )
    return accept_or_reject(model, rows, chain, proposal, jnp.float64(1), randoms.accept)
