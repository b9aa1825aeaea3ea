"""A splitting rule on binned columns, and which rows it sends left."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Bool, Int32, Integer, UInt32

from bcart_jax._arrays import AnyArray
from bcart_jax._data import MISSING

WORD_BITS = 32
# The kernel unpacks the same layout, in cpp/tree/tree.h.
_MISSING_BIT = 16
_COLUMN_SHIFT = 17


class Rule(NamedTuple):
    """One rule, or a table of them along leading axes, in NumPy or JAX arrays."""

    test: UInt32[AnyArray, "*batch"]  # the column, the side for missing values and the cut's index
    subset: UInt32[AnyArray, "*batch words"]  # a bit for each level going left; 0 if ordered

    @property
    def column(self) -> Int32[AnyArray, "*batch"]:
        return (self.test >> _COLUMN_SHIFT).astype("int32")

    @property
    def cut(self) -> Int32[AnyArray, "*batch"]:
        return (self.test & 0xFFFF).astype("int32")

    @property
    def missing_left(self) -> Bool[AnyArray, "*batch"]:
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


def holds_level(subset: AnyArray, level: AnyArray) -> AnyArray:
    """One subset takes levels of any shape, and a batch takes them as `[*batch, level]`."""
    level, n_words = level.astype("uint32"), subset.shape[-1]
    if subset.ndim == 1 and isinstance(subset, Array):
        word = subset[0] if n_words == 1 else subset.at[level // WORD_BITS].get(mode="clip")
    else:
        index = (level // WORD_BITS).clip(max=n_words - 1)
        xp = jnp if isinstance(subset, Array) or isinstance(level, Array) else np
        word = xp.take_along_axis(subset, index, -1) if subset.ndim > 1 else xp.take(subset, index)
    return (word >> (level % WORD_BITS)) & 1 == 1


def distinct_rules(rules: Rule, groups: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """In a NumPy batch: the first of each distinct group and rule, and which of those each is."""
    kind = np.zeros(len(rules.test), np.int64) if groups is None else groups
    for word in rules.test, *rules.subset.T:
        kind, distinct = pd.factorize(kind << 32 | word, sort=True)
    firsts = np.full(len(distinct), len(kind))
    np.minimum.at(firsts, kind, np.arange(len(kind)))
    return firsts, kind


def goes_left(
    rule: Rule, codes: Integer[AnyArray, "*#batch rows"]
) -> Bool[AnyArray, "*batch rows"]:
    """Apply a rule, or each of a batch, to the codes of its own column, in NumPy or in JAX."""
    by_row = (..., None) if rule.test.ndim else ()
    codes = codes if codes.dtype == np.uint16 else codes.astype(np.uint16)
    missing_left = rule.missing_left[by_row]
    # MISSING is the largest code, so adding 1 wraps it round to the smallest: one comparison.
    shift = missing_left.astype(np.uint16)
    left = codes + shift <= rule.cut[by_row].astype(np.uint16) + shift
    if not rule.subset.shape[-1]:
        return left
    where = jnp.where if isinstance(left, Array) else np.where
    in_subset = where(codes == MISSING, missing_left, holds_level(rule.subset, codes))
    return where((rule.subset != 0).any(axis=-1)[by_row], in_subset, left)


def bin_codes(n_bins: int) -> np.ndarray:
    """The code of each of so many bins, and last that of a missing value."""
    return np.append(np.arange(n_bins), MISSING).astype(np.uint16)


def rule_at(rules: Rule, slot: Array) -> Rule:
    return jax.tree.map(lambda table: table.at[slot].get(mode="clip"), rules)
