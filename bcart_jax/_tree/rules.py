"""A splitting rule on binned columns, and which rows it sends left."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bcart_jax._data import MISSING

WORD_BITS = 32
# The kernel unpacks the same layout, in cpp/tree.h.
_MISSING_BIT = 16
_COLUMN_SHIFT = 17


class Rule(NamedTuple):
    """One rule, or a table of them along leading axes, in NumPy or JAX arrays."""

    test: Any  # uint32: the column, the side for missing values and the cut's index
    subset: Any  # uint32[words]: one bit for each level that goes left; zero on ordered columns

    @property
    def column(self) -> Any:
        return (self.test >> _COLUMN_SHIFT).astype("int32")

    @property
    def cut(self) -> Any:
        return (self.test & 0xFFFF).astype("int32")

    @property
    def missing_left(self) -> Any:
        return (self.test >> _MISSING_BIT) & 1 == 1


def make_rule(column: Any, cut: Any, missing_left: Any, subset: Any) -> Rule:
    """Pack a rule. `column` is a NumPy or JAX integer, and decides the kind of the result."""
    test = (column << _COLUMN_SHIFT) + missing_left * (1 << _MISSING_BIT) + cut
    return Rule(test.astype("uint32"), subset)


def subset_words(most_levels: int) -> int:
    """Words in a subset, with a spare bit for missing values; none without categorical columns."""
    return most_levels // WORD_BITS + 1 if most_levels else 0


def same_rule(first: Rule, second: Rule) -> Array:
    return (first.test == second.test) & jnp.all(first.subset == second.subset, axis=-1)


def holds_level(subset: Array, level: Array) -> Array:
    level = level.astype(jnp.uint32)
    word = subset[0] if subset.shape[0] == 1 else subset.at[level // WORD_BITS].get(mode="clip")
    return (word >> (level % WORD_BITS)) & 1 == 1


def pack_levels(levels: Array) -> Array:
    """The subset that holds the levels flagged in `bool[words * 32]`."""
    bits = levels.reshape(len(levels) // WORD_BITS, WORD_BITS).astype(jnp.uint32)
    return (bits << jnp.arange(WORD_BITS, dtype=jnp.uint32)).sum(axis=1, dtype=jnp.uint32)


def goes_left(rule: Rule, codes: Array) -> Array:
    """Apply one rule to the codes of its own column."""
    left = codes <= rule.cut.astype(codes.dtype)
    if rule.subset.shape[0]:
        left = jnp.where(jnp.any(rule.subset != 0), holds_level(rule.subset, codes), left)
    return jnp.where(codes == MISSING, rule.missing_left, left)


def rule_at(rules: Rule, slot: Array) -> Rule:
    return jax.tree.map(lambda table: table.at[slot].get(mode="clip"), rules)
