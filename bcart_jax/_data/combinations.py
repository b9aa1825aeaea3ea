"""Columns that are linear combinations of number columns, for oblique rules."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bcart_jax._data.column import Column, Terms
from bcart_jax._data.cuts import learn_edges
from bcart_jax._data.vectors import Vector

# Sums that agree to this many binary digits differ only by rounding, so no cut parts them.
_RESOLVED_BITS = 44


def expression(terms: Terms, name_of: Callable[[int], str], times: str = "*") -> str:
    """The sum as text, with every digit of its coefficients: `a - 0.25*b`."""
    text = ""
    for position, coefficient in terms:
        size = repr(abs(coefficient)).removesuffix(".0")
        factor = "" if size == "1" else size + times
        text += f" {'-' if coefficient < 0 else '+'} {factor}{name_of(position)}"
    return text.strip().removeprefix("+ ")


def combine(terms: Terms, values: Mapping[int, np.ndarray]) -> Vector:
    """Add the terms from left to right in float64, as anyone would who ran the printed rule."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.asarray(sum(coefficient * values[position] for position, coefficient in terms))
    missing = np.logical_or.reduce([np.isnan(values[position]) for position, _ in terms])
    # Infinities that cancel fail every `<=`.
    return Vector("", "number", np.where(np.isnan(total), np.inf, total), missing)


def learn_combination(
    terms: Terms, names: Sequence[str], values: Mapping[int, np.ndarray], weights: np.ndarray
) -> Column:
    """A column whose cuts are found like those of any other number."""
    vector = combine(terms, values)
    size = sum(abs(factor) * np.nanmax(np.abs(values[position])) for position, factor in terms)
    grain = np.ldexp(1.0, np.frexp(size)[1] - _RESOLVED_BITS)
    rounded = Vector("", "number", np.round(vector.values / grain) * grain, vector.missing)
    edges = learn_edges(rounded, None if (weights == 1).all() else weights)
    name = expression(terms, names.__getitem__)
    return Column(name, "combination", bool(vector.missing.any()), edges, terms=terms)
