"""Split conformal intervals, whose widths follow how far the trees err near each row.

The widths come from the training rows alone, and the held-out rows only scale them. So the held-out
scores and a new row's are exchangeable, however good or bad the widths are.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import Design
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.ensemble import Ensemble
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import number

Floats = NDArray[np.float64]
_MOST_TREES, _MOST_ROWS = 256, 20_000
_PRIOR_ROWS = 10  # of the whole tree's mean error, in each leaf
# For normal noise of varying size, the mean width at 90% is least near 0.6. Spreads are estimates,
# which lowers that.
_POWER = 0.5


class Calibration(NamedTuple):
    errors: Floats  # as `training_errors` gives them
    scores: Floats  # of the held-out rows, in rising order
    weights: Floats
    missing: str  # the strategy under which they were predicted

    @classmethod
    def of(
        cls, trees: Ensemble, errors: Floats, missing: str, X: Any, y: Floats, design: Design
    ) -> Self:
        y = trees.domain.leaf.steadying()[0](y)
        centres, spreads = _centres_and_spreads(trees, errors, X, missing)
        scores = np.abs(y - centres) / spreads
        order, weights = np.argsort(scores), design.effective_weights
        if design.groups is not None:
            weights = weights / _design_effect(scores, design)
        return cls(errors, scores[order], weights[order], missing)

    def has_seen(self, trees: Ensemble, X: Any, y: Floats, design: Design) -> bool:
        """Whether these are its own rows, on which it is bound to cover."""
        if len(y) != len(self.scores):
            return False
        return np.allclose(self.of(trees, self.errors, self.missing, X, y, design)[1], self.scores)

    def reaches(self, level: float) -> bool:
        """Whether there are enough rows for that level."""
        return self._place(level) < len(self.scores)

    def interval(self, trees: Ensemble, X: Any, level: float) -> Floats:
        """`[rows, 2]`."""
        level = number(level, "The interval's level", above=0, below=1)
        if not self.reaches(level):
            raise ValueError(
                f"A level of {level:g} needs {math.ceil(level / (1 - level) - 1e-9):,} held-out "
                f"rows, and there were {self.weights.sum():,.0f}. Calibrate on more, or lower it."
            )
        centres, spreads = _centres_and_spreads(trees, self.errors, X, self.missing)
        reach = self.scores[self._place(level)] * (1 + 1e-9)  # so that rounding loses no tie
        return trees.domain.leaf.steadying()[1](
            centres[:, None] + np.outer(spreads, [-reach, reach])
        )

    def _place(self, level: float) -> int:
        below = np.cumsum(self.weights)
        return int(np.searchsorted(below, level * (below[-1] + 1) - 1e-9))


def _design_effect(scores: Floats, design: Design) -> float:
    """How many times fewer rows the groups are worth, for telling a large score from a small."""
    ranks = np.searchsorted(np.sort(scores), scores)
    grouped, apart = design.mean(ranks)[1], replace(design, groups=None).mean(ranks)[1]
    return max(1.0, (grouped / apart) ** 2) if apart else 1.0


def can_calibrate(domain: Domain) -> bool:
    return domain.classes is None and not domain.leaf.is_censored


def training_errors(trees: Ensemble, problem: Problem) -> Floats:
    """`[2, tree, leaf]`, for a few of the trees: the rows' weight, and their absolute errors."""
    trees, data, forward = _few(trees), problem.data, trees.domain.leaf.steadying()[0]
    rows = slice(None, None, -(-data.n_rows // _MOST_ROWS))
    features = None if problem.features is None else problem.features[..., rows]
    codes, weights, size = data.codes[:, rows], data.weights[rows], trees.sums.shape[-1]
    errors = np.abs(forward(data.y[rows]) - forward(trees.each_of_codes(codes, features)[0]))
    by_tree = [
        [np.bincount(leaves, values, size) for values in (weights, weights * own)]
        for leaves, own in zip(trees.leaves_of_codes(codes), errors, strict=True)
    ]
    return np.swapaxes(by_tree, 0, 1)


def _centres_and_spreads(
    trees: Ensemble, errors: Floats, X: Any, missing: str
) -> tuple[Floats, Floats]:
    few, leaf, (codes, features) = _few(trees), trees.domain.leaf, trees.domain.encode(X)
    forward, layout = leaf.steadying()[0], few.layout
    rows, totals = layout.pooled(errors)
    overall = np.repeat(errors[1].sum(axis=1) / errors[0].sum(axis=1), layout.width)
    deviations = math.sqrt(math.pi / 2) * (totals + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)

    def at_node(parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return np.stack([forward(leaf.predict(parameters[:-1], features)[0]), parameters[-1]])

    table = np.vstack([few.parameters_by_node(missing), deviations])
    chunks = few.evaluate(at_node, table, codes, features, missing)
    spreads = np.concatenate(
        [np.hypot(own.std(axis=0), noise.mean(axis=0)) for own, noise in chunks]
    )
    centres = forward(trees.average_of_codes(codes, features, missing)[:, 0])
    return centres, np.where(spreads > 0, spreads, 1.0)[: len(centres)] ** _POWER


def _few(trees: Ensemble) -> Ensemble:
    return trees.resampled(min(len(trees), _MOST_TREES))
