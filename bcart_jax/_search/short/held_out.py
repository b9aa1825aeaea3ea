"""The loss of each size on rows that its search did not see, by cross-validation."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.space import Space


def held_out_loss(
    space: Space, folds: Mapping[int, Mapping[int, Converted]], size: int
) -> tuple[float, float]:
    """The total over the table's rows, as in a tree's `loss`, and its standard error.

    `folds` holds each training sample's trees by size.
    """
    losses, weights, repeats = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for sample, by_size in folds.items():
        held = space.samples[0] - space.samples[sample]
        rows = np.flatnonzero(held)
        if len(rows):
            losses.append(_row_losses(space, by_size[max(k for k in by_size if k <= size)], rows))
            weights.append(space.repeats.weights[rows])
            repeats.append(held[rows])
    loss, weight, count = map(np.concatenate, (losses, weights, repeats))
    if count.sum() < 2:
        return math.nan, math.nan
    mean, scale = np.average(loss, weights=weight * count), space.problem.data.total_weight
    spread = _length(np.sqrt(count) * weight * (loss - mean)) / (weight @ count)
    return float(mean * scale), float(spread * scale)


def _length(vector: NDArray[np.float64]) -> float:
    """Scaled first, since the squares of large losses would overflow."""
    largest = np.abs(vector).max()
    return float(largest * np.linalg.norm(vector / largest) if 0 < largest < math.inf else largest)


def _row_losses(space: Space, fitted: Converted, rows: NDArray[np.intp]) -> NDArray[np.float64]:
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
