"""Conformal intervals, whose widths follow how far the trees err near each row.

The widths come from the training rows alone, and the held-out rows only scale them. So the held-out
scores and a new row's are exchangeable, however good or bad the widths are. With no rows held out,
the scores are those of training rows under trees that did not see them.
"""

import math
from collections.abc import Iterable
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
_MOST_SCORES = 5_000  # of training rows, which pin a coverage to within 0.007
# Chains that have not mixed differ for reasons other than any one row. So each run of neighbouring
# draws keeps its share, and no draw counts for more than so many times its run's mean.
_RUNS, _DRAWS_IN_A_RUN, _MOST_SHARE = 8, 64, 3.5
_PRIOR_ROWS = 10  # of the whole tree's mean error, in each leaf
# For normal noise of varying size, the mean width at 90% is least near 0.6. Spreads are estimates,
# which lowers that.
_POWER = 0.5


class _Rows(NamedTuple):
    codes: np.ndarray
    features: np.ndarray | None
    y: Floats

    @classmethod
    def of(cls, problem: Problem, rows: NDArray[np.intp] | slice) -> Self:
        features = None if problem.features is None else problem.features[..., rows]
        return cls(problem.data.codes[:, rows], features, problem.data.y[rows])


class Calibration(NamedTuple):
    errors: Floats  # as `training_errors` gives them
    scores: Floats  # of the held-out rows, in rising order
    weights: Floats
    missing: str  # the strategy under which they were predicted

    @classmethod
    def of(
        cls, trees: Ensemble, errors: Floats, missing: str, X: Any, y: Floats, design: Design
    ) -> Self:
        scores = _scores(trees, errors, _Rows(*trees.domain.encode(X), y), missing)
        return cls._of_scores(errors, scores, design, missing)

    @classmethod
    def of_folds(
        cls,
        errors: Floats,
        folds: Iterable[tuple[Ensemble, Floats]],
        problem: Problem,
        rows: NDArray[np.intp],
        design: Design,
    ) -> Self | None:
        """Each fold is a tree, and the share that it did not see of each of these rows."""
        few = np.arange(0, len(rows), -(-len(rows) // _MOST_SCORES))
        weights, found = design.effective_weights[few], []
        for tree, held in folds:
            new, seen = few[held[few] > 0], weights * (1 - held[few])
            if len(new) and seen.any():
                own = _errors(tree, _Rows.of(problem, rows[few]), seen)
                found.append((_scores(tree, own, _Rows.of(problem, rows[new])), new, held[new]))
        if not found:
            return None
        scores, new, shares = map(np.concatenate, zip(*found, strict=True))
        return cls._of_scores(errors, scores, design.take(new, shares), "learned")

    @classmethod
    def of_posterior(cls, trees: Ensemble, problem: Problem, missing: str) -> Self:
        """Each training row is predicted by the posterior as it would be without that row."""
        errors, data = training_errors(trees, problem), problem.data
        few = np.arange(0, data.n_rows, -(-data.n_rows // _MOST_SCORES))
        rows, forward = _Rows.of(problem, few), trees.domain.leaf.steadying()[0]
        # All the copies of a row leave together, and one of its repeats leaves alone.
        leaving = data.weights / data.design.counts
        centres = forward(_left_out(trees, rows, leaving[few], missing))
        spreads = _centres_and_spreads(trees, errors, rows.codes, rows.features, missing)[1]
        scores = np.abs(forward(rows.y) - centres) / spreads
        return cls._of_scores(errors, scores, data.design.take(few), missing)

    @classmethod
    def _of_scores(cls, errors: Floats, scores: Floats, design: Design, missing: str) -> Self:
        order, weights = np.argsort(scores), design.effective_weights
        if design.groups is not None:
            weights = weights / _design_effect(scores, design)
        return cls(errors, scores[order], weights[order], missing)

    def for_edited(self, errors: Floats) -> Self:
        """For a tree with these errors. Its intervals widen if it fits worse, and never narrow."""
        ratio = errors[1].sum() / self.errors[1].sum() if self.errors[1].any() else 1.0
        factor = max(ratio, 1) / (ratio or 1) ** _POWER
        return self._replace(errors=errors, scores=self.scores * factor)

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
        codes, features = trees.domain.encode(X)
        centres, spreads = _centres_and_spreads(trees, self.errors, codes, features, self.missing)
        return self._around(trees.domain, centres, spreads, level)

    def by_leaf(self, tree: Ensemble, level: float) -> Floats:
        """`[leaf, 2]`, for one tree whose leaves are constant, at a level that it `reaches`."""
        leaf = tree.domain.leaf
        centres = leaf.steadying()[0](leaf.predict(tree.parameters_by_node()[:, ::2], None)[0])
        return self._around(tree.domain, centres, _spreads(_noise(tree, self.errors)[::2]), level)

    def _around(self, domain: Domain, centres: Floats, spreads: Floats, level: float) -> Floats:
        reach = self.scores[self._place(level)] * (1 + 1e-9)  # so that rounding loses no tie
        return domain.leaf.steadying()[1](centres[:, None] + np.outer(spreads, [-reach, reach]))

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
    rows = slice(None, None, -(-problem.data.n_rows // _MOST_ROWS))
    return _errors(_few(trees), _Rows.of(problem, rows), problem.data.weights[rows])


def _errors(trees: Ensemble, rows: _Rows, weights: Floats) -> Floats:
    (codes, features, y), forward = rows, trees.domain.leaf.steadying()[0]
    errors = np.abs(forward(y) - forward(trees.each_of_codes(codes, features)[0]))
    size = trees.sums.shape[-1]
    by_tree = [
        [np.bincount(leaves, values, size) for values in (weights, weights * own)]
        for leaves, own in zip(trees.leaves_of_codes(codes), errors, strict=True)
    ]
    return np.swapaxes(by_tree, 0, 1)


def _left_out(trees: Ensemble, rows: _Rows, weights: Floats, missing: str) -> Floats:
    """By importance sampling: a draw counts the more, the worse it fits the row."""
    draws, leaf, found = trees.resampled(_RUNS * _DRAWS_IN_A_RUN), trees.domain.leaf, []
    parameters = draws.draw_parameters(np.random.default_rng(0))
    for at, own in draws.at_rows(parameters, rows.codes, missing):
        features = None if rows.features is None else rows.features[..., at]
        surprise = -weights[at] * leaf.log_density(own, features, rows.y[at]).clip(-1e100)
        surprise = surprise.reshape(_RUNS, _DRAWS_IN_A_RUN, -1)
        shares = np.exp(surprise - surprise.max(axis=1, keepdims=True))
        for _ in range(5):
            shares = shares.clip(max=_MOST_SHARE * shares.mean(axis=1, keepdims=True))
        predicted = leaf.predict(own, features)[0].reshape(shares.shape)
        found.append(np.average(predicted, 1, shares).mean(axis=0))
    return np.concatenate(found)[: len(weights)]


def _scores(trees: Ensemble, errors: Floats, rows: _Rows, missing: str = "learned") -> Floats:
    centres, spreads = _centres_and_spreads(trees, errors, rows.codes, rows.features, missing)
    return np.abs(trees.domain.leaf.steadying()[0](rows.y) - centres) / spreads


def _centres_and_spreads(
    trees: Ensemble, errors: Floats, codes: np.ndarray, features: np.ndarray | None, missing: str
) -> tuple[Floats, Floats]:
    few, leaf = _few(trees), trees.domain.leaf
    forward = leaf.steadying()[0]

    def at_node(parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return np.stack([forward(leaf.predict(parameters[:-1], features)[0]), parameters[-1]])

    table = np.vstack([few.parameters_by_node(missing), _noise(few, errors)])
    chunks = few.evaluate(at_node, table, codes, features, missing)
    spreads = np.concatenate(
        [np.hypot(own.std(axis=0), noise.mean(axis=0)) for own, noise in chunks]
    )
    centres = forward(trees.average_of_codes(codes, features, missing)[:, 0])
    return centres, _spreads(spreads[: len(centres)])


def _noise(trees: Ensemble, errors: Floats) -> Floats:
    """By flat index: the standard deviation that each node's errors suggest."""
    rows, totals = trees.layout.pooled(errors)
    overall = np.repeat(errors[1].sum(axis=1) / errors[0].sum(axis=1), trees.layout.width)
    return math.sqrt(math.pi / 2) * (totals + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)


def _spreads(deviations: Floats) -> Floats:
    return np.where(deviations > 0, deviations, 1.0) ** _POWER


def _few(trees: Ensemble) -> Ensemble:
    return trees.resampled(min(len(trees), _MOST_TREES))
