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
_BLOCK = 1 << 14  # gaps at a time, so that the work on them stays in the cache


def kept_gaps(distinct: np.ndarray, below: NDArray[np.float64], total: float) -> NDArray[np.intp]:
    """Quantiles alone would hide a rare group. They take the cuts that tails and wide gaps leave.

    `below` is the weight below each gap, of the `total`.
    """
    special = np.append(_tails(len(below)), _wide_gaps(distinct))

    def chosen(n_quantiles: int) -> NDArray[np.intp]:
        gaps = np.sort(np.append(special, _nearest(below, total, n_quantiles)))
        return gaps[np.append(True, gaps[1:] > gaps[:-1])]

    # Many quantiles can fall on one common value, so the number that fits is searched for.
    counts = range(1, _MOST_QUANTILES + 1)
    return chosen(bisect_right(counts, MAX_LEARNT_CUTS, key=lambda count: len(chosen(count))))


def _nearest(below: NDArray[np.float64], total: float, n_quantiles: int) -> NDArray[np.intp]:
    shares = np.arange(1, n_quantiles + 1) / (n_quantiles + 1)
    after = below[1:-1].searchsorted(shares * total) + 1
    # Rounded, so that the order in which fractional weights were summed breaks no tie.
    borders = ((below[after] / total + below[after - 1] / total) / 2).round(9)
    return after - (borders >= shares)


def _tails(n_gaps: int) -> NDArray[np.intp]:
    """The gaps after the 1st, 2nd, 3rd, 4th, 6th, 7th, 10th ... value from each end."""
    steps = np.arange(np.log(n_gaps * _TAIL_SHARE) / np.log(_TAIL_GROWTH))
    ranks = np.rint(_TAIL_GROWTH**steps).astype(np.intp)
    return np.append(ranks - 1, n_gaps - ranks)


def _wide_gaps(distinct: np.ndarray) -> NDArray[np.intp]:
    """The widest of them: half of the cuts at most."""
    if distinct.dtype.kind in "iu":  # Differences first: a float would merge large neighbours.
        distinct = (distinct - distinct[0]).view(np.uint64)
    inner = distinct[[0, 1, -2, -1]].astype(np.float64) / 2  # Only the ends can be infinite.
    wide_anywhere = _WIDE_SHARE * np.ptp(inner[np.isfinite(inner)])
    margin, places, sizes = max(_WIDE_BY_NEIGHBOURS), [], []
    for start in range(0, len(distinct) - 1, _BLOCK):
        first = max(start - margin, 0)
        # Halved, so that no difference overflows.
        points = distinct[first : start + _BLOCK + margin + 1].astype(np.float64) / 2
        widths = np.diff(points)
        is_wide = widths > wide_anywhere
        for count, ratio in _WIDE_BY_NEIGHBOURS.items():
            with np.errstate(over="ignore"):
                least = ratio * ((points[count:] - points[:-count]) / count)
            is_wide[count:] |= widths[count:] > least[:-1]
            is_wide[:-count] |= widths[:-count] > least[1:]
        own = np.flatnonzero(is_wide[start - first :][:_BLOCK])
        places.append(own + start)
        sizes.append(widths[own + start - first])
    widest = np.argsort(-np.concatenate(sizes), kind="stable")[: MAX_LEARNT_CUTS // 2]
    return np.concatenate(places)[widest]
