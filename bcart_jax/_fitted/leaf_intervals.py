"""Intervals for the values or the coefficients of one tree's leaves, given that tree."""

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.ensemble import equal_tails

if TYPE_CHECKING:
    from bcart_jax._fitted.tree import FittedTree

_DRAWS = 4000


class LeafValues(NamedTuple):
    """By leaf, from the left."""

    outputs: NDArray[np.intp]  # the class whose probability the value is; 0 in a regression
    values: NDArray[np.float64]
    lower: NDArray[np.float64]
    upper: NDArray[np.float64]


def leaf_intervals(tree: "FittedTree", level: float) -> pd.DataFrame:
    leaf: Any = tree.domain.leaf
    sums = tree.sums[:, None, : tree.n_leaves]
    means = leaf.parameters(sums)
    names, estimates = _terms(tree.domain, means)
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
