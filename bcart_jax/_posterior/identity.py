"""When two trees are the same to the user: made of splits that divide the rows alike."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import Array, lax

from bcart_jax._data import MISSING
from bcart_jax._model.problem import Model, Problem, in_units, log_likelihood, log_prior, loss
from bcart_jax._model.rule_prior import RuleSpace, lookup
from bcart_jax._moves.streams import fold, mix
from bcart_jax._rows.xla import sums_by_group
from bcart_jax._tree.arrays import Tree, first_leaf, last_leaf, resize_axis, slots, take
from bcart_jax._tree.padding import pad_codes, power_of_two
from bcart_jax._tree.route import leaf_of_rows
from bcart_jax._tree.rules import WORD_BITS, Rule, make_rule

_ROWS_PER_BATCH = 1 << 16


class Identity(NamedTuple):
    """Of one tree, or of a batch of them."""

    drawn: Tree  # as given, but a missing value unseen in training follows the larger child
    shown: Tree  # the middle cut of each gap, and all that a node lacks follows the larger child
    sums: Any  # float64[statistic, leaf]
    log_prior: Any
    log_likelihood: Any
    log_weight: Any  # of all trees that are the same as this one
    loss: Any
    tree_key: Any  # uint64
    partition_key: Any


def identify(problem: Problem, trees: Tree) -> Identity:
    """For a NumPy batch of allowed trees."""
    codes = pad_codes(problem.data.codes)
    # A set of rows is known by the sum of its rows' random tags.
    tags = fold(np.zeros(1, np.uint64), np.arange(problem.data.n_rows)).view(np.int64)
    statistics = resize_axis(np.column_stack([problem.statistics, tags]), codes.shape[1], 0)
    size = power_of_two(max(1, _ROWS_PER_BATCH // codes.shape[1]))
    n_trees = len(trees.n_leaves)
    with jax.enable_x64():
        shared = jax.device_put((problem.model, codes, statistics))

    def identify_from(start: int) -> Identity:
        batch = take(trees, np.arange(start, start + size).clip(max=n_trees - 1))
        with jax.enable_x64():
            return jax.tree.map(np.asarray, _identify_batch(*shared, batch))

    first = identify_from(0)  # Compiles once, before the threads start.
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        rest = list(pool.map(identify_from, range(size, n_trees, size)))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:n_trees], first, *rest)


def _identify(model: Model, codes: Array, statistics: Array, tree: Tree) -> Identity:
    leaf = leaf_of_rows(tree, codes)
    tagged = sums_by_group(statistics, leaf, tree.padding)
    sums, tags = tagged[:-1], tagged[-1].astype(jnp.uint64)
    leaf = jnp.where(statistics[:, 0] > 0, leaf, tree.padding).astype(jnp.uint16)

    def visit(split: tuple[Array, Array, Rule]) -> tuple[Rule, Rule, Array, Array]:
        slot, position, rule = split
        first, last = first_leaf(tree, position), last_leaf(tree, position)

        def sides(index: Array) -> tuple[Array, Array]:
            start, middle, end = (bound.astype(index.dtype) for bound in (first, slot, last))
            return (index >= start) & (index <= middle), (index > middle) & (index <= end)

        left_rows, right_rows = (jnp.where(side, sums[0], 0).sum() for side in sides(slots(tree)))
        left_tag, right_tag = (jnp.where(side, tags, 0).sum() for side in sides(slots(tree)))
        key = mix(mix(left_tag) + mix(right_tag) + rule.column.astype(jnp.uint64))
        column = lax.dynamic_index_in_dim(codes, rule.column, keepdims=False)
        found = *_tidy(model.rules, rule, column, *sides(leaf), left_rows >= right_rows), key
        return jax.tree.map(lambda value: jnp.where(position > 0, value, 0), found)

    drawn, shown, log_counts, keys = lax.map(visit, (slots(tree), tree.positions, tree.rules))
    prior, likelihood = log_prior(model, tree), log_likelihood(model, sums)
    return Identity(
        drawn=tree._replace(rules=drawn),
        shown=tree._replace(rules=shown),
        sums=in_units(model, sums),
        log_prior=prior,
        log_likelihood=likelihood,
        log_weight=prior + likelihood + log_counts.sum(),
        loss=loss(model, sums),
        tree_key=keys.sum(),
        partition_key=mix(tags).sum(),
    )


_identify_batch = jax.jit(jax.vmap(_identify, (None, None, None, 0)))


def _tidy(
    space: RuleSpace, rule: Rule, codes: Array, left: Array, right: Array, left_is_larger: Array
) -> tuple[Rule, Rule, Array]:
    """The rule as drawn and as shown, and the log of how many rules make the same split."""
    has_missing = lookup(space.has_missing, rule.column)
    missing = codes == MISSING
    meets_missing = jnp.any(missing & (left | right))
    cut, log_count = _gap(space, rule, codes, left & ~missing, right & ~missing)
    log_count += jnp.log(2.0) * (has_missing & ~meets_missing)
    subset = rule.subset
    if space.words:
        categorical = lookup(space.categorical, rule.column)
        absent = _absent_levels(space, rule, codes, left | right)
        subset = jnp.where(left_is_larger, subset | absent, subset & ~absent)
        cut = jnp.where(categorical, 0, cut)
        log_count = jnp.where(
            categorical, jnp.log(2.0) * lax.population_count(absent).sum(), log_count
        )

    def with_side(cut: Array, subset: Array, learnt: Array) -> Rule:
        missing_left = jnp.where(learnt, rule.missing_left, left_is_larger)
        return make_rule(rule.column, cut, missing_left.astype(jnp.int32), subset)

    drawn = with_side(rule.cut, rule.subset, has_missing)
    return drawn, with_side(cut, subset, meets_missing), log_count


def _gap(
    space: RuleSpace, rule: Rule, codes: Array, left: Array, right: Array
) -> tuple[Array, Array]:
    """The middle one of the cuts that divide the present values alike, and their log count."""
    n_bins = lookup(space.n_bins, rule.column)

    def extremes(side: Array) -> tuple[Array, Array]:
        lowest = jnp.where(side, codes, MISSING).min().astype(jnp.int32)
        return lowest, jnp.where(side, codes, 0).max().astype(jnp.int32)

    (left_low, left_high), (right_low, right_high) = extremes(left), extremes(right)
    # If one side holds only missing values, any cut outside the present ones makes that split.
    outside = n_bins - jnp.maximum(left_high, right_high) + jnp.minimum(left_low, right_low)
    two_sided = (left_low < MISSING) & (right_low < MISSING)
    middle = jnp.where(right_low < MISSING, (left_high + right_low - 1) // 2, n_bins - 1)
    return middle, jnp.log(jnp.where(two_sided, right_low - left_high, outside).astype(float))


def _absent_levels(space: RuleSpace, rule: Rule, codes: Array, in_node: Array) -> Array:
    levels = jnp.minimum(codes, lookup(space.n_bins, rule.column)).astype(jnp.uint32)
    in_word = in_node & (levels // WORD_BITS == jnp.arange(space.words, dtype=jnp.uint32)[:, None])
    bits = jnp.where(in_word, jnp.uint32(1) << (levels % WORD_BITS), 0)
    return lookup(space.level_masks, rule.column) & ~jnp.bitwise_or.reduce(bits, axis=1)
