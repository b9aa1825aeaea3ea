"""Intervals for the values or the coefficients of one tree's leaves."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.ensemble import equal_tails, midpoints
from bcart_jax._fitted.events import LEVEL
from bcart_jax._model.settings import number

if TYPE_CHECKING:
    from bcart_jax._fitted.tree import FittedTree

_DRAWS = 4000
SCORES = ndtri(0.5 + LEVEL / 2) * np.arange(-10, 11) / 4  # of a normal, at which bounds are kept
_ROWS_AT_AN_END, _SHARE_AT_AN_END = 5, 0.01


class LeafValues(NamedTuple):
    """By leaf, from the left."""

    outputs: NDArray[np.intp]  # the class whose probability the value is; 0 in a regression
    values: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]
    observed: NDArray[np.float64] | None = None  # in the leaf's rows, with no prior
    errors: NDArray[np.float64] | None = None  # of those, with no allowance for the search


class Bounds(NamedTuple):
    """Where the leaves' values lie in the population, allowing for the design and the search."""

    values: NDArray[np.float64]  # [output, leaf]
    quantiles: NDArray[np.float64]  # [score, output, leaf]
    outputs: NDArray[np.intp]  # the class that each leaf shows
    correlation: float  # between any two leaves' errors, since they may share groups

    @classmethod
    def of_ends(cls, domain: Domain, found: LeafValues) -> "Bounds | None":
        """For draws, where a file keeps only the 90% intervals. They are taken as normal."""
        leaf, ends = domain.leaf, np.array([found.lower, found.upper])
        if np.isnan(ends).any():
            return None
        places = (SCORES / ndtri(0.5 + LEVEL / 2) + 1)[:, None] / 2
        lower, upper = leaf.modelled(ends)
        quantiles = leaf.unmodelled(lower + places * (upper - lower)).clip(*leaf.value_range)
        quantiles = quantiles.clip(0) if ends.min() >= 0 else quantiles
        quantiles = quantiles[:, None].repeat(found.outputs.max() + 1, axis=1)
        return cls(found.values[None], quantiles, found.outputs, 0.0)

    def interval(self, level: float) -> NDArray[np.float64]:
        """`[2, output, leaf]`. It holds the value."""
        score = ndtri(0.5 + number(level, "The interval's level", above=0, below=1) / 2)
        lower, upper = (_at(self.quantiles, np.full((1, 1, 1), end))[0] for end in (-score, score))
        return np.array([np.minimum(lower, self.values), np.maximum(upper, self.values)])

    def adjusted(self, domain: Domain, drawn: NDArray[np.float64]) -> NDArray[np.float64]:
        """Posterior draws `[parameter, draw, leaf]`, with values from these bounds instead."""
        leaf, n_leaves, count = domain.leaf, len(self.outputs), drawn.shape[1]
        shown = leaf.predict(drawn[..., :n_leaves], None) if leaf.has_one_value else None
        if shown is None or not np.array_equal(shown, drawn[: len(shown), :, :n_leaves]):
            return drawn  # The value is no parameter, so it cannot be moved.
        scores = np.tile(ndtri(midpoints(count)), (n_leaves, 1))
        scores = np.random.default_rng(1).permuted(scores, axis=1).T
        shared, together = scores.mean(axis=1, keepdims=True), min(self.correlation, 1)
        scores = (scores - shared) * math.sqrt(1 - together)
        scores += shared * math.sqrt(max(1 + (n_leaves - 1) * together, 0))
        places, drawn = np.arange(n_leaves), drawn.copy()
        values = _at(self.quantiles[:, self.outputs, places], scores).T
        at = self.outputs, slice(None), places
        if domain.classes is not None:  # The other classes share what is left.
            drawn[..., :n_leaves] = drawn[..., :n_leaves].clip(1e-100)
            drawn[at] = 0
            drawn[..., :n_leaves] *= (1 - values.T) / drawn[..., :n_leaves].sum(axis=0)
        drawn[at] = values
        return drawn


def _at(quantiles: NDArray[np.float64], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Along the first axis, between the scores that are kept."""
    places = np.interp(scores, SCORES, np.arange(len(SCORES)))
    below = places.astype(np.intp).clip(max=len(SCORES) - 2)
    low, high = (np.take_along_axis(quantiles, each, 0) for each in (below, below + 1))
    return low + (places - below) * (high - low)


def outcome_range(y: np.ndarray) -> tuple[float, float]:
    """What these outcomes seem unable to pass: 0, 1, or an end at which many of them lie."""
    low, high, many = (
        float(y.min()),
        float(y.max()),
        max(_ROWS_AT_AN_END, _SHARE_AT_AN_END * len(y)),
    )
    least = 0.0 if low >= 0 else -math.inf
    most = 1.0 if low >= 0 and high <= 1 else math.inf
    return low if (y == low).sum() >= many else least, high if (y == high).sum() >= many else most


def leaf_intervals(tree: "FittedTree", level: float) -> pd.DataFrame:
    leaf: Any = tree.domain.leaf
    sums = tree.sums[:, None, : tree.n_leaves]
    means = leaf.parameters(sums)
    names, estimates = _terms(tree.domain, means)
    if tree.bounds and leaf.has_one_value:
        estimates, bounds = tree.bounds.values[:, None], tree.bounds.interval(level).T
    else:
        if getattr(leaf, "plug_in", False):  # which would draw its own estimates every time
            leaf = dataclasses.replace(leaf, plug_in=False)
        drawn = leaf.draw_parameters(sums.repeat(_DRAWS, axis=1), np.random.default_rng(0))
        drawn = drawn[: len(means)]  # without the size of the noise
        bounds = equal_tails(_terms(tree.domain, drawn)[1].transpose(2, 0, 1), level)
    ids = [node.id for node in tree.nodes if node.is_leaf]
    return pd.DataFrame(
        np.column_stack([estimates[:, 0].T.ravel(), bounds.reshape(-1, 2)]),
        pd.MultiIndex.from_product([ids, names], names=["node", "term"]),
        ["estimate", "lower", "upper"],
    )


def _terms(domain: Domain, parameters: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """What a leaf's text shows, as `[term, draw, leaf]`, with the names."""
    leaf = domain.leaf
    if leaf.has_one_value:
        name = "rate" if leaf.value_name == "rate" else domain.target_name
        names = [name] if domain.classes is None else domain.classes.tolist()
        return names, leaf.predict(parameters, None)
    first = leaf.formula(parameters[:, 0, 0])
    if first is None:
        raise ValueError(f"{leaf.kind} leaves have no coefficients. Use predict_interval.")

    def coefficients(own: np.ndarray) -> list[float]:
        formula = leaf.formula(own) or first
        return [formula.intercept, *formula.slopes.values()]

    return ["intercept", *first.slopes], np.apply_along_axis(coefficients, 0, parameters)
