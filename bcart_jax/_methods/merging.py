"""CHAID's merging of each column's levels into groups that differ, for many columns at once."""

from collections.abc import Callable

import numpy as np

from bcart_jax._methods.significance import Outcome


def merge_levels(
    test: Callable[[np.ndarray], Outcome],
    sums: np.ndarray,
    ordered: np.ndarray,
    log_alpha: np.ndarray,
    least_weight: float,
    most_groups: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's group, named by its first level, and the groups' sums.

    `sums` is `[column, level, statistic]`. An ordered column's levels come first, with no gaps,
    and the last place is for missing values. The most alike pair that may merge does so: first
    while a group is too light, and then while there are more than two and the pair's p-value is
    above the column's alpha.
    """
    sums, (n_columns, n_levels) = sums.copy(), sums.shape[:2]
    levels = np.arange(n_levels)
    groups = np.tile(levels, (n_columns, 1))
    alive = sums[..., 0] > 0
    floats = levels == n_levels - 1
    neighbours = (abs(levels - levels[:, None]) == 1) | floats | floats[:, None]
    may_merge = (neighbours | ~ordered[:, None, None]) & alive[:, None] & alive[:, :, None]
    may_merge[:, levels, levels] = False
    log_p = np.full(may_merge.shape, -np.inf)

    def compare(column: np.ndarray, first: np.ndarray, second: np.ndarray) -> None:
        pairs = np.stack([sums[column, first], sums[column, second]], axis=1)
        log_p[column, first, second] = log_p[column, second, first] = test(pairs).log_p

    compare(*np.nonzero(np.triu(may_merge)))
    while True:
        light = alive & (sums[..., 0] < least_weight)
        any_light, n_groups = light.sum(axis=1) > 0, alive.sum(axis=1)
        likeness = np.where(light | ~any_light[:, None], log_p.max(axis=2), -np.inf)
        alike = (n_groups > 2) & (likeness.max(axis=1) > log_alpha)
        column = np.flatnonzero((n_groups > 1) & (any_light | alike | (n_groups > most_groups)))
        if not len(column):
            return groups, sums
        one = likeness[column].argmax(axis=1)
        kept, lost = np.sort([one, log_p[column, one].argmax(axis=1)], axis=0)
        groups[column] = np.where(groups[column] == lost[:, None], kept[:, None], groups[column])
        sums[column, kept] += sums[column, lost]
        sums[column, lost], alive[column, lost] = 0, False
        log_p[column, lost] = log_p[column, :, lost] = -np.inf
        inherited = may_merge[column, lost] & ~floats[lost, None]
        partners = (may_merge[column, kept] | inherited) & alive[column] & (levels != kept[:, None])
        may_merge[column, kept] = may_merge[column, :, kept] = partners
        which, partner = np.nonzero(partners)
        compare(column[which], kept[which], partner)
