"""What the grower takes and gives."""

from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Bool, Float64, Int32, Int64, Real, UInt16, UInt64

from bcart_jax._arrays import AnyArray
from bcart_jax._tree.arrays import Tree


class Limits(NamedTuple):
    min_count: Int64[AnyArray, ""]  # the least sum of `Sample.counts` in a leaf
    max_depth: Int64[AnyArray, ""]
    max_leaves: Int64[AnyArray, ""]
    max_features: Int64[AnyArray, ""]  # a split looks at more columns only if none can split


@dataclass(frozen=True)
class Grower:
    """A padded table, and how to grow trees on it."""

    codes: UInt16[AnyArray, "columns rows"]
    n_bins: Int32[AnyArray, "columns"]  # 0 for padding
    categorical: Bool[AnyArray, "columns"]
    has_missing: Bool[AnyArray, "columns"]
    limits: Limits
    prices: Float64[AnyArray, "columns"]  # the least gain that earns a split on each column
    spread: Float64[AnyArray, ""]  # a column is drawn with chance ~ (gain - price)^(1 / spread)
    deviance: bool  # else squared error, or Gini for classes
    n_classes: int  # 0 for a regression
    padding: int
    words: int


class Sample(NamedTuple):
    """The rows as one tree sees them. A row with a count of 0 takes no part."""

    target: Real[AnyArray, "rows"]  # numbers, or class indices
    weights: Real[AnyArray, "rows"]  # in the criterion
    counts: Int64[AnyArray, "rows"]  # towards the least leaf size, in the problem's weight units
    stream: UInt64[AnyArray, ""]  # seeds each split's random columns; 0 takes them in order


class Grown(NamedTuple):
    tree: Tree
    gains: Float64[AnyArray, "padding"]  # how much each split lowers the RSS, deviance or Gini
    leaves: UInt16[AnyArray, "rows"]  # where every row lands, whatever its count
