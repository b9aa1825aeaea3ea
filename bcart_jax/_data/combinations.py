"""Columns that are linear combinations of number columns, for oblique rules."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bcart_jax._data.column import Column, Terms
from bcart_jax._data.cuts import learn_edges
from bcart_jax._data.vectors import Vector
from bcart_jax._formatting import as_variable

# Sums that agree to this many binary digits differ only by rounding, so no cut parts them.
_RESOLVED_BITS = 44


def combine(terms: Terms, values: Mapping[str, np.ndarray]) -> Vector:
    """Add the terms from left to right in float64, as anyone would who ran the printed rule."""
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.asarray(sum(coefficient * values[name] for name, coefficient in terms))
    missing = np.logical_or.reduce([np.isnan(values[name]) for name, _ in terms])
    # Infinities that cancel fail every `<=`.
    return Vector("", "number", np.where(np.isnan(total), np.inf, total), missing)


def rounded_sum(terms: Terms, values: Mapping[str, np.ndarray]) -> Vector:
    vector = combine(terms, values)
    size = sum(abs(coefficient) * np.nanmax(np.abs(values[name])) for name, coefficient in terms)
    grain = np.ldexp(1.0, np.frexp(size)[1] - _RESOLVED_BITS)
    return replace(vector, values=np.round(vector.values / grain) * grain)


def learn_combination(
    terms: Terms, values: Mapping[str, np.ndarray], weights: np.ndarray
) -> Column:
    """A column whose cuts are found like those of any other number."""
    vector = rounded_sum(terms, values)
    edges = learn_edges(vector, None if (weights == 1).all() else weights)
    return Column(_expression(terms), "combination", bool(vector.missing.any()), edges, terms=terms)


def _expression(terms: Terms) -> str:
    """With every digit of the coefficients, and odd names in backticks: a - 0.25 * `b-c`."""
    text = ""
    for name, coefficient in terms:
        size = repr(abs(coefficient)).removesuffix(".0")
        factor = "" if size == "1" else f"{size} * "
        text += f" {'-' if coefficient < 0 else '+'} {factor}{as_variable(name)}"
    return text.strip().removeprefix("+ ")
