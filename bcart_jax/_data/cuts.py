"""Where an ordered column is cut, and which bin a value falls in."""

import math
import sys
from collections.abc import Sequence

import numpy as np

from bcart_jax._data import thinning, times
from bcart_jax._data.limits import MAX_LEARNT_CUTS
from bcart_jax._data.vectors import Vector

Edge = int | float


def learn_edges(vector: Vector, weights: np.ndarray | None) -> tuple[Edge, ...]:
    """Cuts as exact numbers: values, nanoseconds, or the rank of the last level on the left."""
    weights = None if weights is None else weights[~vector.missing]
    lower, upper = _gaps(vector.present(), weights)
    pairs = zip(lower.tolist(), upper.tolist(), strict=True)
    if vector.kind in times.KINDS:
        return tuple(times.between(a * vector.tick, b * vector.tick) for a, b in pairs)
    if vector.kind != "number":
        return tuple(lower.tolist())
    if lower.dtype == np.float32:
        return tuple(map(_between_float32, lower, upper))
    return tuple(_between(a, b) for a, b in pairs)


def count_edges_below(edges: Sequence[Edge], vector: Vector) -> np.ndarray:
    """Each value's bin. The edges move to the values' type, never the reverse, which can round."""
    dtype = vector.values.dtype
    if dtype.kind in "iu":
        span = np.iinfo(dtype)
        floors = [edge if edge == -math.inf else math.floor(edge) // vector.tick for edge in edges]
        inside = np.array([min(floor, span.max) for floor in floors if floor >= span.min], dtype)
        return np.searchsorted(inside, vector.values) + (len(floors) - len(inside))
    return np.searchsorted(edges_as(edges, dtype), vector.values)


def edges_as(edges: Sequence[Edge], dtype: np.dtype) -> np.ndarray:
    """For floats, the largest value of that type that goes left at each edge."""
    bounds = np.array(edges, object)
    if dtype.kind != "f":
        return bounds
    with np.errstate(over="ignore"):
        nearest = bounds.astype(dtype)
        past = nearest.astype(object) > bounds
        if dtype == np.float32:
            # A float32 that prints as the cut counts as equal to it.
            past &= nearest.astype(str).astype(float).astype(object) > bounds
        return np.where(past, np.nextafter(nearest, dtype.type(-np.inf)), nearest)


def _gaps(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The neighbouring distinct values on each side of every cut."""
    if weights is None:
        values = np.sort(values)
    else:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
    last = np.flatnonzero(values[1:] != values[:-1])
    if len(last) > MAX_LEARNT_CUTS:
        below = np.arange(1.0, len(values) + 1) if weights is None else np.cumsum(weights)
        shares = below[last] / below[-1]
        last = last[thinning.with_tails_and_wide_gaps(values[np.append(last, -1)], shares)]
    return values[last], values[last + 1]


def _between(lower: Edge, upper: Edge) -> Edge:
    """The midpoint, shortened if it has many digits, and always in [lower, upper)."""
    if upper == math.inf:
        return 0 if lower == -math.inf else lower
    if lower == -math.inf:
        below = (float(math.floor(upper) - 1), -sys.float_info.max, lower)
        return next(cut for cut in below if cut < upper)
    if _is_whole(lower) and _is_whole(upper):
        total = int(lower) + int(upper)
        return total / 2 if total % 2 and abs(total) < 2**50 else total // 2
    middle = lower / 2 + upper / 2
    is_short = f"{middle:.10g}" == f"{middle:.15g}"
    for digits in range(10 if is_short else 6, 18):
        cut = float(f"{middle:.{digits}g}")
        if lower <= cut < upper and abs(cut - middle) <= upper / 50 - lower / 50:
            return cut
    return lower


def _is_whole(number: Edge) -> bool:
    return isinstance(number, int) or (number.is_integer() and abs(number) < 2**63)


def _between_float32(lower: np.float32, upper: np.float32) -> Edge:
    """A cut that separates the two both as they print and as they widen to float64."""
    printed = float(str(lower)), float(str(upper))
    low, high = max(float(lower), printed[0]), min(float(upper), printed[1])
    cut = _between(*printed)
    return cut if low <= cut < high else _between(low, high)
