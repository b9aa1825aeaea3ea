"""Which gaps between neighbouring values get a cut, in a column that has too many to cut all."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data.limits import MAX_LEARNT_CUTS

_TAIL_SHARE = 1 / 64  # of the distinct values, at each end
_TAIL_GROWTH = 4 / 3  # from one tail cut's rank to the next
# A gap is wide at so many times the mean of so many gaps beside it: by chance, 1 in a million is.
_WIDE_BY_NEIGHBOURS = {32: 20, 8: 50}
_WIDE_SHARE = 1 / 32  # It is also wide at this share of the column's range.
_MOST_QUANTILES = 4096


def at_quantiles(shares: NDArray[np.float64]) -> NDArray[np.intp]:
    """`shares` is the weight below each gap, as a share of all."""
    return _nearest(_borders(shares), MAX_LEARNT_CUTS)


def with_tails_and_wide_gaps(distinct: np.ndarray, shares: NDArray[np.float64]) -> NDArray[np.intp]:
    """Quantiles alone would hide a rare group. They take the cuts that the other two leave."""
    special, borders = np.union1d(_tails(len(shares)), _wide_gaps(distinct)), _borders(shares)

    def chosen(n_quantiles: int) -> NDArray[np.intp]:
        return np.union1d(special, _nearest(borders, n_quantiles))

    # Many quantiles can fall on one common value, so the number that fits is searched for.
    counts = range(1, _MOST_QUANTILES + 1)
    return chosen(bisect_right(counts, MAX_LEARNT_CUTS, key=lambda count: len(chosen(count))))


def _borders(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    # Rounded, so that the order in which fractional weights were summed breaks no tie.
    return np.round((shares[1:] + shares[:-1]) / 2, 9)


def _nearest(borders: NDArray[np.float64], n_quantiles: int) -> NDArray[np.intp]:
    return np.unique(np.searchsorted(borders, np.arange(1, n_quantiles + 1) / (n_quantiles + 1)))


def _tails(n_gaps: int) -> NDArray[np.intp]:
    """The gaps after the 1st, 2nd, 3rd, 4th, 6th, 7th, 10th ... value from each end."""
    steps = np.arange(np.log(n_gaps * _TAIL_SHARE) / np.log(_TAIL_GROWTH))
    ranks = np.rint(_TAIL_GROWTH**steps).astype(np.intp)
    return np.append(ranks - 1, n_gaps - ranks)


def _wide_gaps(distinct: np.ndarray) -> NDArray[np.intp]:
    """The widest of them: half of the cuts at most."""
    if distinct.dtype.kind in "iu":  # Differences first: a float would merge large neighbours.
        distinct = (distinct - distinct[0]).view(np.uint64)
    points = distinct.astype(np.float64) / 2  # Halved, so that no difference overflows.
    widths = np.diff(points)
    least = np.full(len(widths), _WIDE_SHARE * np.ptp(points[np.isfinite(points)]))
    for count, ratio in _WIDE_BY_NEIGHBOURS.items():
        means = np.pad((points[count:] - points[:-count]) / count, count, constant_values=np.inf)
        with np.errstate(over="ignore"):
            least = np.minimum(
                least, ratio * np.minimum(means[: len(widths)], means[-len(widths) :])
            )
    wide = np.flatnonzero(widths > least)
    return wide[np.argsort(-widths[wide], kind="stable")[: MAX_LEARNT_CUTS // 2]]
