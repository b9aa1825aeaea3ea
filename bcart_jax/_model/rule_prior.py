"""The rules that a table offers, and the prior over them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float64, Int32, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import Column
from bcart_jax._tree.arrays import resize_axis
from bcart_jax._tree.padding import column_bucket
from bcart_jax._tree.rules import WORD_BITS, Rule, holds_level, make_rule, subset_words

# Up to this many free levels a subset is numbered. Beyond, its bits are coins: the full set, which
# is no rule and is rejected for its empty leaf, then comes up less than once in 100,000 draws.
_NUMBERED_LEVELS = 16


class RuleSpace(NamedTuple):
    """One entry for each column. Missing values count as a categorical column's last level."""

    n_bins: Int32[AnyArray, "column"]
    has_missing: Bool[AnyArray, "column"]
    categorical: Bool[AnyArray, "column"]
    n_numbered: Int32[AnyArray, "column"]  # its rules, or 0 where subsets are too many to number
    level_masks: UInt32[AnyArray, "column words"]  # a bit for each level
    log_prior: Float64[AnyArray, "column"]  # of any one rule on the column
    # A uniform one of the first `n_shares` entries is a column from the prior.
    column_of_share: Int32[AnyArray, "share"]
    n_shares: Int32[AnyArray, ""]

    @property
    def words(self) -> int:
        return self.level_masks.shape[-1]


def count_rules(column: Column) -> int:
    if column.categorical:
        return 2 ** (column.n_bins + column.has_missing - 1) - 1
    return 2 * column.n_bins - 1 if column.has_missing else column.n_bins - 1


def rule_space(columns: Sequence[Column], shares: Sequence[int] | None = None) -> RuleSpace:
    """`shares` are the columns' relative prior weights, equal by default."""
    n_rules = [count_rules(column) for column in columns]
    held = np.array([rules > 0 for rules in n_rules]) * np.asarray(1 if shares is None else shares)
    owners = np.repeat(np.arange(len(columns), dtype=np.int32), held)
    log_prior = [
        math.log(share / len(owners)) - math.log(rules) if share else -math.inf
        for share, rules in zip(held, n_rules, strict=True)
    ]
    levels = np.array([(c.n_bins + c.has_missing) * c.categorical for c in columns])
    words = subset_words(max(c.n_bins * c.categorical for c in columns))
    level_flags = np.arange(words * WORD_BITS) < levels[:, None]
    numbered = [
        n * (m <= _NUMBERED_LEVELS + 1) for n, m in zip(n_rules, levels.tolist(), strict=True)
    ]

    def padded(values: Any, dtype: Any) -> np.ndarray:
        return resize_axis(np.asarray(values, dtype), column_bucket(len(columns)), 0)

    return RuleSpace(
        n_bins=padded([column.n_bins for column in columns], np.int32),
        has_missing=padded([column.has_missing for column in columns], bool),
        categorical=padded([column.categorical for column in columns], bool),
        n_numbered=padded(numbered, np.int32),
        level_masks=padded(np.packbits(level_flags, 1, "little").view(np.uint32), np.uint32),
        log_prior=padded(log_prior, np.float64),
        column_of_share=resize_axis(owners, column_bucket(max(len(owners), len(columns)))),
        n_shares=np.int32(len(owners)),
    )


def lookup(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="clip", wrap_negative_indices=False)


def uniform_index(word: Array, size: Any) -> Array:
    """A uniform one of 0, ..., size - 1 from 32 random bits; 0 if there is none."""
    return ((word.astype(jnp.int64) * jnp.maximum(size, 0)) >> 32).astype(jnp.int32)


def draw_column(space: RuleSpace, word: Array) -> Array:
    return lookup(space.column_of_share, uniform_index(word, space.n_shares))


def draw_rule(space: RuleSpace, column: Array, word: Array, coins: Array) -> Rule:
    """A uniform rule on a column, from one random word and a subset's worth of random bits."""
    n_numbered = lookup(space.n_numbered, column)
    number = uniform_index(word, n_numbered)
    rule = cut_rule(space, column, number)
    if not space.words:
        return rule
    first_word = (jnp.arange(space.words) == 0).astype(jnp.uint32)
    bits = jnp.where(n_numbered > 0, first_word * (2 * number.astype(jnp.uint32)), coins)
    subset = (bits | first_word) & lookup(space.level_masks, column)
    test = jnp.where(
        lookup(space.categorical, column), subset_rule(space, column, subset).test, rule.test
    )
    return Rule(test, subset)


def cut_rule(space: RuleSpace, column: Array, number: Array) -> Rule:
    """An ordered column's rule by its number. With missing values, each cut has two."""
    doubled = lookup(space.has_missing, column).astype(jnp.int32)
    return make_rule(
        column, number >> doubled, number & doubled, jnp.zeros(space.words, jnp.uint32)
    )


def cut_number(space: RuleSpace, rule: Rule) -> Array:
    doubled = lookup(space.has_missing, rule.column).astype(jnp.int32)
    return (rule.cut << doubled) + (rule.missing_left & doubled)


def subset_rule(space: RuleSpace, column: Array, subset: Array) -> Rule:
    missing_left = holds_level(subset, lookup(space.n_bins, column)).astype(jnp.int32)
    return make_rule(column, 0, missing_left, subset)


def log_rule_prior(space: RuleSpace, rule: Rule) -> Array:
    return lookup(space.log_prior, rule.column)
