"""Whether the two sides of each split of any tree differ beyond chance, allowing for the search.

The test is that of `cpp/search/short/evidence.h`, but with the design's own variance. Its p-value
is multiplied by the number of splits that a search could have made there, whoever made this one.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, log_ndtr, ndtri, ndtri_exp, xlogy

from bcart_jax._data.design import Design, totals_by
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.layout import Layout
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.hurdles import Contrasts, contrasts_of, log_tests
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Floats, Repeats

SIGNIFICANCE = 0.05
# Of the choices at a split that shows nothing itself, and so may have been made for those below it.
_OPENING_SHARE = 0.8
_MOST_SCORE = 38.0  # past which a normal tail is 0
_TINY = 1e-300


class SplitTests(NamedTuple):
    """By slot."""

    p_values: Floats
    scores: Floats  # the sides' difference, in standard errors of a normal
    thresholds: Floats  # the score that a search of noise seldom passes there


class Differences:
    """For trees whose cuts are among those of the problem's columns."""

    def __init__(self, problem: Problem, ranks: Ranks, repeats: Repeats) -> None:
        form = problem.model.leaf.search_form(repeats.statistics)
        self._design, self._contrasts = repeats.design, contrasts_of(problem, repeats, form)
        self._log_tests = log_tests(problem, ranks, repeats, self._contrasts)

    def of(self, tree: FittedTree, leaves: NDArray[np.integer]) -> SplitTests:
        """`leaves` holds each distinct row's leaf, counted from the left."""
        layout, n_splits = tree.as_ensemble.layout, tree.n_leaves - 1
        if not n_splits:
            return SplitTests(*np.zeros((3, 0)))
        test = _by_deviance if self._contrasts.is_multinomial else _by_variance
        scores = test(_Sides(layout, leaves, self._design), self._contrasts).clip(0, _MOST_SCORE)
        tests, log_p = self._log_tests[tree.tree.rules.column[:n_splits]], log_ndtr(-scores)
        p_values, inherited = np.empty(n_splits), np.zeros(layout.width)
        for slots, nodes, left, right in layout.levels:
            tests[slots] += inherited[nodes]
            expected = 2 * np.exp((log_p[slots] + tests[slots]).clip(max=10))
            p_values[slots] = -np.expm1(-expected)
            opens = p_values[slots] > SIGNIFICANCE
            inherited[left] = inherited[right] = opens * _OPENING_SHARE * tests[slots]
        return SplitTests(p_values, scores, -ndtri_exp(math.log(SIGNIFICANCE / 2) - tests))


def sides_of(layout: Layout) -> NDArray[np.intp]:
    """`[side, slot]`: the children of one tree's splits."""
    sides = np.empty((2, layout.width // 2 - 1), np.intp)
    for level in layout.levels:
        sides[:, level.splits] = level.left, level.right
    return sides


class _Sides(NamedTuple):
    layout: Layout
    leaves: NDArray[np.integer]
    design: Design

    def sums(self, values: Floats) -> Floats:
        """`[side, slot]`, from the value of one repeat of each row."""
        by_leaf = totals_by(self.leaves, values, self.design.counts, size=self.layout.width // 2)
        return self.layout.pooled(by_leaf[None, None])[0, sides_of(self.layout)]

    def by_depth(self) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
        """The slots at a depth, and each row's `2 * slot + side`, or one past the last."""
        n_leaves = self.layout.width // 2
        under = self.layout.pooled(np.eye(n_leaves)[:, None]).T > 0
        for slots, _, left, right in self.layout.levels:
            places = np.full(n_leaves, 2 * n_leaves - 2)
            for side, children in enumerate((left, right)):
                split, leaf = np.nonzero(under[children])
                places[leaf] = 2 * slots[split] + side
            yield slots, places[self.leaves]


def _by_deviance(sides: _Sides, contrasts: Contrasts) -> Floats:
    """Classes of independent rows have no noise but the multinomial's."""
    counts = np.array([sides.sums(amount) for amount, _ in contrasts.pairs])

    def fit(counts: Floats) -> Floats:
        return xlogy(counts, counts / counts.sum(axis=0).clip(_TINY)).sum(axis=0)

    deviance = 2 * (fit(counts).sum(axis=0) - fit(counts.sum(axis=1)))
    return -ndtri(chdtrc(max(len(counts) - 1, 1), deviance.clip(0)) / 2)


def _by_variance(sides: _Sides, contrasts: Contrasts) -> Floats:
    """The clearest of the contrasts."""
    with np.errstate(all="ignore"):  # A side may have no base, or no noise.
        found = [_score(sides, Contrasts([pair])) for pair in contrasts.pairs]
    return np.nan_to_num(found, nan=0.0).max(axis=0)


def _score(sides: _Sides, contrast: Contrasts) -> Floats:
    """The lesser of two: with the node's noise pooled, and with each side's own."""
    moments = contrast.moments()
    amount, base = next(moments), next(moments)
    amounts, bases = sides.sums(amount), sides.sums(base)
    amount_squares, products, base_squares = map(sides.sums, moments)

    def squares_about(value: Floats) -> Floats:
        squares = amount_squares - 2 * value * products + value**2 * base_squares
        return np.maximum(squares, 1e-13 * amount_squares)

    values, pulls = amounts / bases, bases[::-1] / bases.sum(axis=0)
    value = amounts.sum(axis=0) / bases.sum(axis=0)
    excess, reach = amounts[0] - value * bases[0], pulls**2 * base_squares
    share = np.maximum(pulls.prod(axis=0), reach.sum(axis=0) / base_squares.sum(axis=0))
    pooled = share * squares_about(value).sum(axis=0)
    own, parts = (pulls**2 * squares_about(values)).sum(axis=0), 1 / (reach / bases**2).sum(axis=0)
    design = sides.design
    if design.groups is not None or design.strata is not None:
        # By `2 * slot + side`, with a last entry for the rows under no such split.
        centres, signs = (np.append(each.T, 0) for each in (values, pulls * [[1], [-1]]))
        for slots, places in sides.by_depth():
            scores = design.counts * signs[places] * (amount - centres[places] * base)
            variance, degrees = (each[slots] for each in design.variance(scores, places // 2))
            pooled[slots] *= np.fmax(variance / own[slots], 1)
            units = design.variance(scores, places).degrees[[2 * slots, 2 * slots + 1]] + 1
            most = np.minimum(1 / (pulls[:, slots] ** 2 / units).sum(axis=0), degrees + 1)
            own[slots], parts[slots] = variance, np.minimum(parts[slots], most)
    rows = bases.sum(axis=0) ** 2 / base_squares.sum(axis=0)
    by_pooled = -(rows - 2) * np.log1p(-(excess**2 / pooled / rows).clip(max=1 - 1e-15))
    by_own = (parts - 1.5) * np.log1p(excess**2 / (own * parts + _TINY))
    return np.sqrt(np.minimum(by_pooled, by_own).clip(0))
