"""Priors on a tree's shape: a term for the leaf count, plus a term for each split's depth."""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float64
from scipy.special import gammaln, logsumexp

from bcart_jax._arrays import AnyArray
from bcart_jax._model.settings import kind_and_settings, number, one_of, with_defaults
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES

_DEFAULTS = {"poisson": {"rate": 10.0}, "depth": {"alpha": 0.95, "beta": 1.0}}


class ShapePrior(NamedTuple):
    """Log weights, which are minus infinity past `max_leaves` and `max_depth`."""

    by_leaves: Float64[AnyArray, "leaf_counts"]  # from 0 to MAX_LEAVES + 1
    by_split_depth: Float64[AnyArray, "depths"]  # from 0 to MAX_DEPTH + 1


def prior_settings(prior: Any) -> dict[str, Any]:
    """The user's prior with its kind and every default filled in."""
    kind, given = kind_and_settings(prior, "poisson", "prior")
    settings = with_defaults(
        given, _DEFAULTS[one_of(kind, _DEFAULTS, "prior")], f"The {kind} prior"
    )
    if kind == "poisson":
        return {"kind": kind, "rate": number(settings["rate"], "The prior's rate", above=0)}
    alpha = number(settings["alpha"], "The prior's alpha", above=0, below=1)
    beta = number(settings["beta"], "The prior's beta")
    if beta < 0:
        raise ValueError(f"The prior's beta must be 0 or more, not {beta:g}.")
    return {"kind": kind, "alpha": alpha, "beta": beta}


def shape_prior(settings: dict[str, Any], max_leaves: int, max_depth: int) -> ShapePrior:
    most = min(max_leaves, 2**max_depth)
    by_leaves, by_depth = np.full(MAX_LEAVES + 2, -np.inf), np.full(MAX_DEPTH + 2, -np.inf)
    if settings["kind"] == "poisson":
        sizes = np.arange(1, most + 1)
        log_size = sizes * math.log(settings["rate"]) - gammaln(sizes + 1)
        by_leaves[1 : most + 1] = log_size - logsumexp(log_size) - log_shape_counts(most, max_depth)
        by_depth[:max_depth] = 0.0
    else:
        log_splits = math.log(settings["alpha"]) - settings["beta"] * np.log1p(np.arange(max_depth))
        log_stays = np.append(np.log1p(-np.exp(log_splits)), 0.0)
        by_leaves[1 : most + 1] = log_stays[0]
        # A split replaces one leaf by two at the next depth.
        by_depth[:max_depth] = log_splits - log_stays[:-1] + 2 * log_stays[1:]
    return ShapePrior(by_leaves, by_depth)


def log_shape_counts(most_leaves: int, max_depth: int) -> np.ndarray:
    """The log of the number of shapes with 1, 2, ... leaves and none deeper than `max_depth`."""
    # Counts lie between 1 and 4^k. Over 1.99^k, all of them fit a float64 up to MAX_LEAVES.
    damping = 1.99
    counts = np.zeros(most_leaves + 1)
    for _ in range(max_depth + 1):
        counts = np.convolve(counts, counts)[: most_leaves + 1]
        counts[1] = 1 / damping
    return np.log(counts[1:]) + math.log(damping) * np.arange(1, most_leaves + 1)
