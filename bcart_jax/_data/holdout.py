"""Which rows to keep out of a fit. Each function gives the share of each row's weight."""

import numpy as np

from bcart_jax._data.copies import binned_keys
from bcart_jax._data.design import Floats
from bcart_jax._data.training import TrainingData

_MOST_DRAWS = 9e8  # of NumPy's hypergeometric sampler


def at_random(data: TrainingData, share: float, rng: np.random.Generator) -> Floats:
    """Of whole groups, or else of each class's observations, and within each stratum.

    The choice goes by the rows' content, so a table of counts is divided as its expanded rows are.
    """
    design = data.design
    units = np.arange(data.n_rows, dtype=np.int32) if design.clusters is None else design.clusters
    rows = np.unique(units, return_index=True)[1]  # one for each unit
    draws = design.draws
    draws = np.rint(draws * min(1, _MOST_DRAWS / draws.sum())).clip(1).astype(np.int64)
    strata = np.zeros(len(rows), np.int64) if design.strata is None else design.strata[rows]
    keys = np.arange(len(rows), dtype=np.uint64)
    if design.groups is None:
        keys = binned_keys(data.codes, data.y)[rows]
        if data.classes is not None:
            strata = data.y[rows] * np.int64(strata.max() + 1) + strata
    order = np.lexsort((rng.spawn(1)[0].random(len(rows)), keys, strata))
    held, due = np.zeros(len(rows)), 0.0
    for own in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        total = int(draws[own].sum())
        due += share * total  # What rounding leaves over goes to the next stratum.
        count = min(total - 1, max(0, round(due)))
        due -= count
        is_first = np.append(True, keys[own][1:] != keys[own][:-1])
        starts, line = np.flatnonzero(is_first), is_first.cumsum() - 1
        by_line = rng.multivariate_hypergeometric(np.add.reduceat(draws[own], starts), count)
        before = draws[own].cumsum() - draws[own]
        held[own] = (by_line[line] - before + before[starts][line]).clip(0, draws[own])
    return (held / draws)[units]


def latest(times: np.ndarray, rows: Floats, share: float) -> Floats:
    """As near to that share of the `rows` as keeps equal times together."""
    distinct, places = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        return np.zeros(len(times))
    earlier = np.bincount(places, rows).cumsum()[:-1] / rows.sum()
    return (places > np.abs(1 - earlier - share).argmin()).astype(np.float64)
