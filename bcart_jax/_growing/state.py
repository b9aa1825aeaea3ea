"""What the grower takes and gives, in either back end."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax

from bcart_jax._tree.arrays import Tree

# The kernel holds the same two constants, in cpp/grow_split.h.
GAIN_BITS = 32  # Gains are rounded to this mantissa, so that rounding errors break no tie.
MOST_ORDERINGS = 8  # Levels are ordered by the share of each of a node's commonest classes.


class Limits(NamedTuple):
    min_count: Any  # int64: the least sum of `Sample.counts` in a leaf
    max_depth: Any
    max_leaves: Any
    max_features: Any  # a split looks at this many columns, and at more only if none can split


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Grower:
    """A padded table, and how to grow trees on it."""

    codes: Any  # uint16[columns, rows]
    n_bins: Any  # int32[columns]; 0 for padding
    categorical: Any  # bool[columns]
    has_missing: Any  # bool[columns]
    limits: Limits
    prices: Any  # float64[columns]: the least gain that earns a split on each column
    spread: Any  # 0 takes the best column; s draws it with probability ~ (gain - price)^(1/s)
    deviance: bool = field(metadata={"static": True})  # else squared error, or Gini for classes
    n_classes: int = field(metadata={"static": True})  # 0 for a regression
    padding: int = field(metadata={"static": True})
    words: int = field(metadata={"static": True})
    most_bins: int = field(metadata={"static": True})  # with room for the missing values
    compiled: bool = field(metadata={"static": True})


class Sample(NamedTuple):
    """The rows as one tree sees them. A row with a count of 0 takes no part."""

    target: Any  # [rows]: numbers, or class indices
    weights: Any  # [rows]: in the criterion
    counts: Any  # int64[rows]: towards the least leaf size, in the units of the problem's weights
    stream: Any  # uint64: seeds each split's random columns; 0 takes the columns in order


class Grown(NamedTuple):
    tree: Tree
    gains: Any  # float64[padding]: how much each split lowers the RSS, deviance or Gini total
    leaves: Any  # uint16[rows]: where every row lands, whatever its count
