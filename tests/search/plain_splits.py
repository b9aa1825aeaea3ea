"""A node's best split, from its histograms.

A histogram is `int64[bin, sum]`, with the missing rows in the bin after the column's last. Its sums
are the count, the weight, and then the weighted target or each class's weight.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from bcart_jax._search.greedy.state import Grower
from bcart_jax._tree.arrays import take
from bcart_jax._tree.edits import select
from bcart_jax._tree.rules import WORD_BITS, Rule, make_rule
from bcart_jax._tree.streams import fold, unit_interval

# As in cpp/search/greedy/grow_split.h.
GAIN_BITS = 32  # Gains are rounded to this mantissa, so that rounding errors break no tie.
MOST_ORDERINGS = 8  # Levels are ordered by the share of each of a node's commonest classes.
MOST_BINS = 257  # with room for the missing values


def best_split(
    grower: Grower, histograms: Array, stream: Array, position: Array
) -> tuple[Array, Rule]:
    """The gain, or minus infinity if no split is allowed, and the rule. The first of a tie wins."""
    columns = jnp.arange(len(histograms))
    best = jax.vmap(partial(_best_cut, grower))(columns, histograms)
    if grower.words:
        by_level = histograms[:, : grower.words * WORD_BITS]
        subsets = jax.vmap(partial(_best_subset, grower))(columns, by_level)
        best = select(grower.categorical, subsets, best)
    gains, rules = best
    gains = jnp.where(gains >= grower.prices, gains, -jnp.inf)
    column = _choose_column(grower, gains - grower.prices, stream, position)
    return take((gains, rules), column)


def _choose_column(grower: Grower, profits: Array, stream: Array, position: Array) -> Array:
    columns = jnp.arange(len(profits), dtype=jnp.uint64)
    draws = jnp.where(stream == 0, columns, fold(fold(stream, position), columns))
    order = jnp.lexsort((draws, grower.n_bins == 0))
    exponentials = -jnp.log(unit_interval(draws.astype(jnp.uint32)))
    scores = (profits * exponentials**-grower.spread)[order]
    n_seen = jnp.maximum(grower.limits.max_features, jnp.argmax(scores >= 0) + 1)
    return order[jnp.argmax(jnp.where(jnp.arange(len(order)) < n_seen, scores, -jnp.inf))]


def _means(sums: Array) -> Array:
    # XLA would turn a shared divisor into a reciprocal, and then equal shares could differ.
    return sums[..., 2:] / jnp.where(sums[..., 2:] == 0, 1, sums[..., 1:2])


def _gains(grower: Grower, left: Array, total: Array) -> Array:
    """Of each candidate `left[..., sum]`, in forms that are exactly 0 where the sides are alike."""
    right = total - left
    allowed = jnp.minimum(left[..., 0], right[..., 0]) >= grower.limits.min_count
    left, right, total = (sums.astype(jnp.float64) for sums in (left, right, total))
    left_mean, right_mean = _means(left), _means(right)
    if grower.deviance:
        terms = (
            side[..., 2:] * jnp.log(mean / jnp.where(mean > 0, _means(total), 1) + (mean == 0))
            for side, mean in ((left, left_mean), (right, right_mean))
        )
        gains = 2 * jnp.add(*terms).sum(axis=-1).clip(0)
    else:
        gains = ((left_mean - right_mean) ** 2).sum(axis=-1) * left[..., 1] * right[..., 1]
        gains /= total[1]
    return jnp.where(allowed, lax.reduce_precision(gains, 11, GAIN_BITS), -jnp.inf)


def _best_cut(grower: Grower, column: Array, histogram: Array) -> tuple[Array, Rule]:
    n_bins, bins = grower.n_bins[column], jnp.arange(len(histogram))
    missing, total = histogram[n_bins], histogram.sum(axis=0)
    present = (histogram[:, 0] > 0) & (bins < n_bins)
    below = jnp.cumsum(histogram, axis=0)
    gains = jnp.where(present, _gains(grower, jnp.stack([below, below + missing]), total), -jnp.inf)
    side, last = jnp.divmod(jnp.argmax(gains), len(bins))
    later = present & (bins > last)
    cut = jnp.where(later.any(), (last + jnp.argmax(later) - 1) // 2, n_bins - 1)
    missing_left = jnp.where(missing[0] > 0, side, 2 * below[last, 0] >= total[0])
    return gains.max(), make_rule(column, cut, missing_left, jnp.zeros(grower.words, jnp.uint32))


def _best_subset(grower: Grower, column: Array, histogram: Array) -> tuple[Array, Rule]:
    """Cuts the levels in the order of their means, which is exact for numbers and two classes."""
    n_bins, levels = grower.n_bins[column], jnp.arange(len(histogram))
    present, total = histogram[:, 0] > 0, histogram.sum(axis=0)
    n_orderings = 1 if grower.n_classes <= 2 else MOST_ORDERINGS
    means = _means(histogram.astype(jnp.float64)).T[jnp.argsort(-total[2:])[:n_orderings]]
    orders = jnp.argsort(jnp.where(present, means, jnp.inf))
    below = jnp.cumsum(histogram[orders], axis=1)
    gains = _gains(grower, below, total)
    ordering, last = jnp.divmod(jnp.argmax(gains), len(levels))
    chosen = jnp.zeros(len(levels), bool).at[orders[ordering]].set(levels <= last)
    chosen = jnp.where(present, chosen, 2 * below[ordering, last, 0] >= total[0])
    left = chosen == chosen[0]
    bits = (left & (levels < n_bins + grower.has_missing[column])).reshape(-1, WORD_BITS)
    subset = (bits << jnp.arange(WORD_BITS, dtype=jnp.uint32)).sum(axis=1, dtype=jnp.uint32)
    return gains.max(), make_rule(column, 0, left[n_bins], subset)
