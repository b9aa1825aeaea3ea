"""The greedy grower: always split the leaf that gains most, until a limit stops it."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax import Array

from bcart_jax._host import on_host
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import one_of
from bcart_jax._search.greedy import kernel
from bcart_jax._search.greedy.state import Grower, Grown, Limits, Sample
from bcart_jax._tree.arrays import padding_for, resize_axis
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


@jax.jit
def grow(grower: Grower, sample: Sample) -> Grown:
    """One tree: a pure function of padded rows, which can be mapped. It needs 64-bit mode."""
    in_sample = sample.counts > 0
    weights = jnp.where(in_sample, sample.weights, 0.0)
    weight_unit = _unit(weights.sum(), _WEIGHT_BITS)
    target, gain_unit = sample.target, weight_unit
    if not grower.n_classes:
        low = target.min(where=in_sample, initial=jnp.inf)
        target = jnp.where(in_sample, target - low, 0.0)
        target_unit = _unit(target.max(), _TARGET_BITS)
        target, gain_unit = jnp.rint(target / target_unit), weight_unit * target_unit**2
    weights = jnp.maximum(jnp.rint(weights / weight_unit), 1)
    whole = sample._replace(target=target.astype(jnp.int64), weights=weights.astype(jnp.int64))
    grown = kernel.grow(replace(grower, prices=grower.prices / gain_unit), whole)
    return grown._replace(gains=grown.gains * gain_unit)


def _unit(size: Array, bits: int) -> Array:
    """The power of two in which `size` takes so many bits. Whole-number sums ignore row order."""
    return jnp.ldexp(1.0, jnp.frexp(size)[1] - bits)


def grow_one(grower: Grower, sample: Sample) -> Grown:
    """`grow` on the CPU, from unpadded NumPy rows to NumPy arrays."""
    target, weights, counts = (resize_axis(rows, grower.codes.shape[1]) for rows in sample[:3])
    with on_host():
        grown = jax.device_get(grow(grower, Sample(target, weights, counts, sample.stream)))
    return grown._replace(leaves=grown.leaves[: len(sample.counts)])


def in_threads(work: Callable[[int], Result], n_items: int) -> Iterator[Result]:
    """`work(0)`, `work(1)`, ... on all cores. The first runs alone, so that it compiles once."""
    if n_items:
        yield work(0)
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        yield from pool.map(work, range(1, n_items))
