"""Where an ordered column is cut, and which bin a value falls in."""

import itertools
import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from bcart_jax._data import thinning, times
from bcart_jax._data.limits import MAX_LEARNT_CUTS
from bcart_jax._data.vectors import Vector

Edge = int | float
_LONG = 1 << 15
_CELL_BITS = 19
_UNDECIDED = 65535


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


def round_edge(ends: Vector) -> Edge:
    """A cut between two values: the roundest number in the middle half of their gap."""
    lower, upper = ends.values.tolist()
    if ends.kind == "number" and math.inf not in (-lower, upper):
        if ends.values.dtype == np.float32:  # as they print, and as they widen
            printed = [float(str(value)) for value in ends.values]
            lower, upper = max(lower, printed[0]), min(upper, printed[1])
        (a, b), (c, d) = (Decimal(str(value)).as_integer_ratio() for value in (lower, upper))
        cut = roundest(
            Fraction(3 * a * d + c * b, 4 * b * d), Fraction(a * d + 3 * c * b, 4 * b * d)
        )
        if lower <= cut < upper:
            return cut
    return learn_edges(ends, None)[0]


def roundest(lower: Fraction, upper: Fraction) -> Edge:
    """In that range: a multiple of the largest power of ten, or half of one, near the middle."""
    scale = lower.denominator * upper.denominator  # Whole numbers are far quicker.
    low, high = lower.numerator * upper.denominator, upper.numerator * lower.denominator
    if low <= 0 <= high:
        return 0
    # The range holds at most one multiple of any coarser step, which is one of the first step too.
    power = math.floor(math.log10(high - low or abs(low)) - math.log10(scale)) + 2
    unit, parts = (10**power, 1) if power > 0 else (1, 10**-power)
    for divisor in itertools.cycle((2, 5)):
        count, rest = divmod((low + high) * parts + scale * unit, 2 * scale * unit)
        cut = (count - (count % 2 and not rest)) * unit  # A tie goes to the even one.
        if low * parts <= cut * scale <= high * parts:
            break
        parts *= divisor
    return cut // parts if cut % parts == 0 and abs(cut) < 2**64 * parts else cut / parts


def count_edges_below(edges: Sequence[Edge], vector: Vector) -> NDArray[np.uint16]:
    """Each value's bin. The edges move to the values' type, never the reverse, which can round."""
    dtype = vector.values.dtype
    if dtype.kind in "iu":
        span = np.iinfo(dtype)
        floors = [edge if edge == -math.inf else math.floor(edge) // vector.tick for edge in edges]
        inside = np.array([min(floor, span.max) for floor in floors if floor >= span.min], dtype)
        return _search(inside, vector.values) + np.uint16(len(floors) - len(inside))
    return _search(edges_as(edges, dtype), vector.values)


def _search(edges: np.ndarray, values: np.ndarray) -> NDArray[np.uint16]:
    """As `np.searchsorted`. In a long column, most values need only their leading bits."""
    if len(values) < _LONG or values.dtype == object or not len(edges):
        return np.searchsorted(edges, values).astype(np.uint16)
    origin = float(edges[len(edges) // 2])  # so that close values far from 0 differ in those bits

    def cells(numbers: np.ndarray) -> NDArray[np.int32]:
        """From 0, and never falling as the numbers rise."""
        with np.errstate(over="ignore", invalid="ignore"):
            bits = (numbers - (origin if abs(origin) < 1e30 else 0)).astype(np.float32, copy=False)
        bits += 0.0  # -0 becomes 0.
        bits = bits.view(np.int32)
        return ((bits ^ (bits >> 31 & 0x7FFFFFFF)) >> 32 - _CELL_BITS) + (1 << _CELL_BITS - 1)

    with_edges = cells(edges)
    widths = np.diff(with_edges, prepend=0, append=1 << _CELL_BITS)
    by_cell = np.arange(len(edges) + 1, dtype=np.uint16).repeat(widths)
    by_cell[with_edges] = _UNDECIDED
    bins = np.empty(len(values), np.uint16)
    for start in range(0, len(values), _LONG):
        block, found = values[start : start + _LONG], bins[start : start + _LONG]
        by_cell.take(cells(block), out=found, mode="clip")
        undecided = np.flatnonzero(found == _UNDECIDED)
        found[undecided] = np.searchsorted(edges, block[undecided])
    return bins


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
        below: np.ndarray = last + 1.0 if weights is None else np.cumsum(weights, out=weights)[last]
        total = len(values) if weights is None else weights[-1]
        last = last[thinning.kept_gaps(np.append(values[last], values[-1]), below, total)]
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
