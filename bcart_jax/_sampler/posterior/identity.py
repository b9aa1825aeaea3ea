"""When two trees are the same to the user: made of splits that divide the rows alike."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float64, UInt64

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING
from bcart_jax._host import on_host, on_threads
from bcart_jax._model.problem import Model, Problem, in_units, log_likelihood, log_prior, loss
from bcart_jax._model.rule_prior import RuleSpace, lookup
from bcart_jax._programs import QUICKLY, program_for
from bcart_jax._sampler.posterior.census import Occupancy, census
from bcart_jax._sampler.posterior.constrained import under_constraints
from bcart_jax._tree.arrays import Tree, slots, take
from bcart_jax._tree.rules import Rule, make_rule
from bcart_jax._tree.streams import fold, mix

_SLOTS_AT_ONCE, _FEWEST_AT_ONCE = 4096, 16


class Identity(NamedTuple):
    """Of one tree, or of a batch of them."""

    drawn: Tree  # as given, but a missing value unseen in training follows the larger child
    shown: Tree  # the middle cut of each gap, and all that a node lacks follows the larger child
    sums: Float64[AnyArray, "*batch statistics leaves"]
    log_prior: Float64[AnyArray, "*batch"]
    log_likelihood: Float64[AnyArray, "*batch"]
    log_weight: Float64[AnyArray, "*batch"]  # of all trees that are the same as this one
    loss: Float64[AnyArray, "*batch"]
    tree_key: UInt64[AnyArray, "*batch"]
    partition_key: UInt64[AnyArray, "*batch"]


def identify(problem: Problem, trees: Tree) -> Identity:
    """For a NumPy batch of allowed trees."""
    (program, size), n_trees = identifier(problem, trees), len(trees.n_leaves)
    codes, statistics = _tagged_rows(problem, problem.statistics[:, 0] > 0)

    def identify_from(start: int) -> Identity:
        own = take(trees, np.s_[start : start + size])
        counted = own, *census(problem.model.rules, codes, statistics, own)
        batch = take(counted, np.arange(size).clip(max=len(own.n_leaves) - 1))
        with on_host():
            return jax.tree.map(np.asarray, program(*batch))

    batches = on_threads(identify_from, range(0, n_trees, size))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:n_trees], *batches)


def identifier(problem: Problem, trees: Tree) -> tuple[Callable[..., Identity], int]:
    """The program for trees of this padding and their census, and how many it takes at once."""
    size = max(_FEWEST_AT_ONCE, _SLOTS_AT_ONCE // trees.padding)
    with on_host():
        model = jax.device_put(jax.tree.map(np.asarray, problem.model))
    first = take(trees, np.zeros(size, int))
    counted = census(problem.model.rules, *_tagged_rows(problem, np.s_[:1]), first)
    program = program_for(_compile, (), (model, first, *counted), problem.model.leaf.is_portable)
    return functools.partial(program, model), size


def _tagged_rows(problem: Problem, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """Codes and statistics. A set of rows is known by the sum of its rows' random tags."""
    statistics = problem.statistics[rows]
    tags = fold(np.zeros(1, np.uint64), np.arange(len(statistics))).view(np.int64)
    return np.ascontiguousarray(problem.data.codes[:, rows]), np.column_stack([statistics, tags])


def _identify(model: Model, tree: Tree, tagged: Array, met: Occupancy) -> Identity:
    sums, tags = tagged[:-1], tagged[-1].astype(jnp.uint64)
    rows_before, tags_before = (jnp.pad(jnp.cumsum(row), (1, 0)) for row in (sums[0], tags))

    def visit(slot: Array, position: Array, rule: Rule, met: Occupancy) -> Any:
        bounds = jnp.stack([met.span[0], slot + 1, met.span[1] + 1])
        left_rows, right_rows = jnp.diff(rows_before[bounds])
        key = mix(mix(jnp.diff(tags_before[bounds])).sum() + rule.column.astype(jnp.uint64))
        found = *_tidy(model.rules, rule, met, left_rows >= right_rows), key
        return jax.tree.map(lambda value: jnp.where(position > 0, value, 0), found)

    drawn, shown, log_counts, keys = jax.vmap(visit)(slots(tree), tree.positions, tree.rules, met)
    log_count = log_counts.sum()
    if model.constraints:
        tidied = drawn, shown, log_counts
        drawn, shown, log_count = under_constraints(model, tree, sums, met, *tidied)
    prior, likelihood = log_prior(model, tree), log_likelihood(model, sums)
    return Identity(
        drawn=tree._replace(rules=drawn),
        shown=tree._replace(rules=shown),
        sums=in_units(model, sums),
        log_prior=prior,
        log_likelihood=likelihood,
        log_weight=prior + likelihood + log_count,
        loss=loss(model, sums),
        tree_key=keys.sum(),
        partition_key=mix(tags).sum(),
    )


def _compile(arguments: Any, suffix: str) -> Any:
    batch: Any = jax.vmap(_identify, (None, 0, 0, 0))
    batch.__name__ = f"identify{suffix}"
    with on_host():
        return jax.jit(batch).lower(*arguments).compile(QUICKLY)


def _tidy(
    space: RuleSpace, rule: Rule, met: Occupancy, left_is_larger: Array
) -> tuple[Rule, Rule, Array]:
    """The rule as drawn and as shown, and the log of how many rules make the same split."""
    has_missing = lookup(space.has_missing, rule.column)
    cut, log_count = _gap(space, rule, met)
    log_count += jnp.log(2.0) * (has_missing & ~met.meets_missing)
    subset = rule.subset
    if space.words:
        categorical = lookup(space.categorical, rule.column)
        absent = lookup(space.level_masks, rule.column) & ~met.levels
        subset = jnp.where(left_is_larger, subset | absent, subset & ~absent)
        cut = jnp.where(categorical, 0, cut)
        log_count = jnp.where(
            categorical, jnp.log(2.0) * lax.population_count(absent).sum(), log_count
        )

    def with_side(cut: Array, subset: Array, learnt: Array) -> Rule:
        missing_left = jnp.where(learnt, rule.missing_left, left_is_larger)
        return make_rule(rule.column, cut, missing_left.astype(jnp.int32), subset)

    drawn = with_side(rule.cut, rule.subset, has_missing)
    return drawn, with_side(cut, subset, met.meets_missing), log_count


def _gap(space: RuleSpace, rule: Rule, met: Occupancy) -> tuple[Array, Array]:
    """The middle one of the cuts that divide the present values alike, and their log count."""
    n_bins = lookup(space.n_bins, rule.column)
    (left_low, right_low), (left_high, right_high) = met.lowest, met.highest
    # If one side holds only missing values, any cut outside the present ones makes that split.
    outside = n_bins - jnp.maximum(left_high, right_high) + jnp.minimum(left_low, right_low)
    two_sided = (left_low < MISSING) & (right_low < MISSING)
    middle = jnp.where(right_low < MISSING, (left_high + right_low - 1) // 2, n_bins - 1)
    return middle, jnp.log(jnp.where(two_sided, right_low - left_high, outside).astype(float))
