"""What a split must show to earn its place. `cpp/search/short/evidence.h` weighs the evidence."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammainccinv

from bcart_jax._model.leaves.families import Ratio, SearchForm
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Floats, Repeats

# The chance that some split of a node of noise passes its hurdle. The prior must favour it too.
_FALSE_RATE = 0.06
_FALSE_RATE_OF_CLASSES = 0.04  # Their prior seldom stops a split, and few rows flatter a deviance.
# A split that falls short, and so only opens the way to others, could have been any of many.
OPENING_COST = 2.0
_MOST_CONTRASTS = 32
_MOST_LOG_TESTS = 500.0


class Contrasts(NamedTuple):
    """In what a split's sides may differ: each is an amount and a base for each row."""

    pairs: list[tuple[Floats, Floats]]
    is_multinomial: bool = False  # if they are all the classes of independent rows

    def moments(self) -> Iterator[Floats]:
        for amount, base in self.pairs:
            if self.is_multinomial:
                yield from (amount, *[base] * 4)
                continue
            amount = amount / (np.abs(amount).max() or 1)  # Its squares could overflow.
            base = base / (base.max() or 1)
            yield from (amount, base, amount * amount, amount * base, base * base)


def contrasts_of(problem: Problem, repeats: Repeats, form: SearchForm | None) -> Contrasts:
    leaf, data, weights = problem.model.leaf, problem.data, repeats.weights
    is_independent = repeats.design.kind == "repeats" and repeats.design.groups is None
    if is_independent and (counts := leaf.class_counts(repeats.statistics)) is not None:
        ones = np.ones(len(weights))  # Neither a class's weight nor a copy is evidence.
        return Contrasts([(np.rint(own / weights), ones) for own in counts], True)
    if form is not None:
        ratios = [form.value, *form.other_contrasts]
    elif problem.features is None:
        ratios = [Ratio(weights, list(repeats.statistics[1:]))]
    else:
        # Leaves that hold a regression differ in their residuals' mean, or in a slope.
        features, y = problem.features[:, repeats.rows], data.y[repeats.rows]
        parameters = leaf.parameters((repeats.statistics @ repeats.counts)[:, None, None])
        fitted = leaf.predict(parameters.repeat(len(y), axis=-1), features)[-1, 0]
        observed = y if data.classes is None else y == len(data.classes) - 1
        residuals = weights * (observed - fitted)
        scaled = [(own - own.mean()) / np.ptp(own) * 2 for own in features if np.ptp(own) > 0]
        curves = [np.polynomial.legendre.legvander(own, leaf.curve_degree).T for own in scaled]
        slopes = [residuals * term for own in curves for term in own[1:]]
        ratios = [Ratio(weights, [residuals, *slopes])]
    pairs = [(amount, ratio.base) for ratio in ratios for amount in ratio.amounts]
    return Contrasts(pairs[:_MOST_CONTRASTS])


def hurdles_of(problem: Problem, ranks: Ranks, repeats: Repeats, contrasts: Contrasts) -> Floats:
    """By column: half of the chi-squared that allows for all the splits that a node could make."""
    tests = log_tests(problem, ranks, repeats, contrasts)
    degrees = max(len(contrasts.pairs) - 1, 1) if contrasts.is_multinomial else 1
    counted = tests.clip(max=_MOST_LOG_TESTS)
    rate = _FALSE_RATE_OF_CLASSES if contrasts.is_multinomial else _FALSE_RATE
    return gammainccinv(degrees / 2, rate * np.exp(-counted)) + tests - counted


def log_tests(problem: Problem, ranks: Ranks, repeats: Repeats, contrasts: Contrasts) -> Floats:
    """By column: of how many independent tests a node makes, if all columns are like that one."""
    rules, n_codes = problem.model.rules, ranks.n_codes
    categorical, has_missing, log_priors = (
        each[: len(n_codes)] for each in (rules.categorical, rules.has_missing, rules.log_prior)
    )
    # Neighbouring cuts are nearly one test, so their number counts for little past this.
    most = 9 * math.log(max(repeats.counts.sum() / max(problem.min_samples_leaf, 1), 3))
    cuts = np.maximum(n_codes - 1 + has_missing, 1)
    tests = np.log(cuts / (1 + (cuts - 1) / most) * (1 + has_missing * (cuts > 1) / 2))
    tests = np.where(categorical, cuts * math.log(2) + np.log1p(-(0.5**cuts)), tests)
    tests += math.log(max(int(np.count_nonzero(log_priors > -np.inf)), 1))
    return tests + (0 if contrasts.is_multinomial else math.log(max(len(contrasts.pairs), 1)))
