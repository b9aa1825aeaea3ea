"""What cross-validation finds: the loss of each size, and the errors of the tree that is shown."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bcart_jax._fitted.calibration import Calibration
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.samples import Floats
from bcart_jax._search.short.space import Space

Folds = Mapping[int, Mapping[int, Converted]]  # each training sample's trees, by size
COLUMNS = "held_out_loss", "error", "behind", "behind_error"
_KEPT_LOSSES = 1 << 24


def held_out_losses(space: Space, folds: Folds, n_sizes: int) -> Floats:
    """`[size, column]`: the total, as in a tree's `loss`, and how far it is behind the least.

    Each has its standard error. The second is taken row by row, so its error is far smaller.
    """
    repeats, seen, held = space.repeats, np.zeros(space.table.n_rows), []
    for sample in folds:
        own = np.flatnonzero(shares := _held(space, sample)).astype(np.int32)
        held.append((own, shares := shares[own]))
        seen[own] += shares
    if np.sum(seen * repeats.counts) < 2:
        return np.full((n_sizes, len(COLUMNS)), math.nan)
    design, rows = replace(repeats.design, weights=repeats.weights * repeats.counts), None
    if not seen.all():
        design = design.take(rows := np.flatnonzero(seen))
    held = [(own, _once_if_alike(shares / seen[own])) for own, shares in held]
    del seen

    @functools.lru_cache(_KEPT_LOSSES // space.table.n_rows)
    def plain(size: int) -> Floats:
        losses = np.zeros(len(repeats.rows))
        for by_size, (own, shares) in zip(folds.values(), held, strict=True):
            if len(own):
                losses[own] += shares * row_losses(space, _nearest(by_size, size), own)
        return losses if rows is None else losses[rows]

    def losses(size: int) -> Floats:
        """Fixed splits may have been chosen on the held-out rows too, so they gain nothing."""
        if (fixed := min(size, space.problem.fewest_leaves)) == 1:
            return plain(size)
        if design.weights @ (plain(1) - plain(fixed)) <= 0:
            return plain(size)
        return plain(1) + (plain(size) - plain(fixed))

    sizes = range(1, n_sizes + 1)
    totals = np.array([design.mean(losses(size)) for size in sizes])
    least = losses(int(totals[:, 0].argmin()) + 1)
    behind = np.array([design.mean(losses(size) - least) for size in sizes])
    return np.hstack([totals, behind]) * space.problem.data.total_weight


def calibration_from(
    space: Space, problem: Problem, folds: Folds, size: int, errors: Floats
) -> Calibration | None:
    """From the folds' trees of that size. `problem` has their cuts."""
    repeats = space.repeats
    trees = (
        (_nearest(by_size, size).tree.as_ensemble, _held(space, sample))
        for sample, by_size in folds.items()
    )
    return Calibration.of_folds(errors, trees, problem, repeats.rows, repeats.design)


def _held(space: Space, sample: int) -> Floats:
    """The share of each distinct row."""
    return 1 - space.samples.compact(sample) / space.samples[0]


def _once_if_alike(shares: Floats) -> Floats:
    return shares[:1].copy() if (shares == shares[:1]).all() else shares


def _nearest(by_size: Mapping[int, Converted], size: int) -> Converted:
    return by_size[max(own for own in by_size if own <= size)]


def row_losses(space: Space, fitted: Converted, rows: NDArray[np.integer]) -> Floats:
    problem, leaf, own = space.problem, space.leaf, space.repeats.rows[rows]
    features = None if problem.features is None else problem.features[:, own]
    parameters = leaf.complete_parameters(fitted.tree.sums[:, None, : fitted.tree.n_leaves])
    parameters, y = parameters[:, :, fitted.leaves[rows]], problem.data.y[own]
    if space.by_error:
        decision = problem.data.decision
        labels = decision.choose(leaf.predict(parameters, features)[:, 0].T)
        return (labels != y).astype(float) if decision.costs is None else decision.costs[y, labels]
    losses, classes = leaf.row_loss(parameters, features, y)[0], problem.data.classes
    if classes is None:
        return losses
    # A plug-in leaf gives 0 to a class that it has not seen.
    return losses.clip(max=2 * math.log(problem.data.total_weight + len(classes)))
