"""Harrell's concordance of predicted times with censored ones."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def concordance(times: Floats, seen: Floats, predicted: Floats, weights: Floats) -> float:
    """Of the pairs whose order is known, the share predicted in that order. A tie counts half.

    A row that is censored at the time of an event has outlived it. With no such pair, 0.5.
    """
    order = np.lexsort((1 - seen, times))
    times, seen, weights = times[order], seen[order], weights[order]
    ends = np.cumsum(np.append(0, (np.diff(times) != 0) | (np.diff(seen) != 0)))
    ranks = np.unique(predicted[order], return_inverse=True)[1]

    def pairs(groups: NDArray[np.intp], earlier: Floats, later: Floats) -> float:
        """The weight of the pairs, within each group, of an event and a row that ends later."""
        by_group = np.argsort(groups, kind="stable")
        keys = groups[by_group] * len(ends) + ends[by_group]
        passed = np.append(0, later[by_group].cumsum())
        last = np.searchsorted(keys, (groups[by_group] + 1) * len(ends))
        after = passed[last] - passed[np.searchsorted(keys, keys, side="right")]
        return float((seen * earlier)[by_group] @ after)

    # Two different ranks are ordered by the highest bit in which they differ.
    agreeing = pairs(ranks, weights, weights) / 2
    for bit in range(int(ranks.max()).bit_length()):
        is_set = ranks >> bit & 1
        agreeing += pairs(ranks >> bit + 1, weights * (1 - is_set), weights * is_set)
    comparable = pairs(np.zeros_like(ranks), weights, weights)
    return agreeing / comparable if comparable else 0.5
