"""The greedy grower: always split the leaf that gains most, until a limit stops it."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import joblib
import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import one_of
from bcart_jax._native.library import call
from bcart_jax._search.greedy.state import Grower, Grown, Limits, Sample
from bcart_jax._tree.arrays import from_splits, padding_for, resize_axis
from bcart_jax._tree.padding import pad_codes

Result = TypeVar("Result")

# The weights' total times the target's largest size must fit an int64.
_WEIGHT_BITS = 30
_TARGET_BITS = 32


def make_grower(
    problem: Problem, criterion: str | None = None, max_features: int | None = None
) -> Grower:
    """`criterion` is "rss" for numbers, and "deviance" (the default) or "gini" for classes."""
    data, space = problem.data, problem.model.rules
    criteria = ("rss",) if data.classes is None else ("deviance", "gini")
    criterion = criteria[0] if criterion is None else one_of(criterion, criteria, "criterion")
    codes = pad_codes(data.codes)
    limits = problem.min_count, problem.max_depth, problem.most_leaves, max_features or len(codes)
    return Grower(
        codes,
        space.n_bins,
        space.categorical,
        space.has_missing,
        Limits(*np.array(limits, np.int64)),
        prices=np.where(np.isfinite(space.log_prior), 0.0, np.inf),
        spread=np.float64(0),
        deviance=criterion == "deviance",
        n_classes=0 if data.classes is None else len(data.classes),
        padding=padding_for(problem.most_leaves),
        words=space.words,
    )


def whole_sample(problem: Problem) -> Sample:
    """Every training row at its own weight."""
    data = problem.data
    target = data.y / target_scale(problem) if data.classes is None else data.y
    return Sample(target, data.weights, problem.statistics[:, 0], np.uint64(0))


def target_scale(problem: Problem) -> float:
    """A power of two that a numeric target is divided by, so that its squares stay in range."""
    if problem.data.classes is not None:
        return 1.0
    return math.ldexp(0.5, math.frexp(np.abs(problem.data.y).max())[1])


def grow_one(grower: Grower, sample: Sample) -> Grown:
    """From unpadded rows. They are summed as whole numbers, so their order does not matter."""
    target, weights, counts = (resize_axis(rows, grower.codes.shape[1]) for rows in sample[:3])
    in_sample = counts > 0
    weights = np.where(in_sample, weights, 0.0)
    gain_unit = weight_unit = _unit(weights.sum(), _WEIGHT_BITS)
    if not grower.n_classes:
        target = np.where(in_sample, target - target.min(where=in_sample, initial=np.inf), 0.0)
        target_unit = _unit(target.max(), _TARGET_BITS)
        target, gain_unit = np.rint(target / target_unit), weight_unit * target_unit**2
    rows = target, np.rint(weights / weight_unit).clip(1), counts
    whole = Sample._make([*(own.astype(np.int64) for own in rows), np.uint64(sample.stream)])
    tree, gains, leaves = _grow(replace(grower, prices=grower.prices / gain_unit), whole)
    return Grown(tree, gains * gain_unit, leaves[: len(sample.counts)])


def _unit(size: float, bits: int) -> float:
    """The power of two in which `size` takes so many bits."""
    return math.ldexp(1.0, math.frexp(size)[1] - bits)


def _grow(grower: Grower, sample: Sample) -> Grown:
    tree, gains = from_splits({}, grower.padding, grower.words), np.zeros(grower.padding)
    leaves = np.zeros(len(sample.counts), np.uint16)
    limits = grower.limits._replace(max_leaves=min(grower.limits.max_leaves, grower.padding))
    sizes = *grower.codes.shape, grower.words, grower.n_classes, grower.deviance, *limits
    table = grower.codes, grower.n_bins, grower.categorical, grower.has_missing
    given = map(np.ascontiguousarray, (*table, grower.prices, grower.spread, *sample))
    found = tree.positions, *tree.rules, gains, leaves
    n_leaves = call("bcart_grow", np.array(sizes, np.int64), *given, *found)
    return Grown(tree._replace(n_leaves=np.int32(n_leaves)), gains, leaves)


def in_threads(work: Callable[[int], Result], n_items: int) -> Iterator[Result]:
    """`work(0)`, `work(1)`, ... on all cores."""
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        yield from pool.map(work, range(n_items))
