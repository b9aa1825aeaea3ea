"""A design, from what the user says of the sample and what the rows show."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data.copies import Lines
from bcart_jax._data.design import Design, Floats, Labels
from bcart_jax._data.weights import which_rows
from bcart_jax._errors import suggest

WEIGHT_KINDS = "auto", "repeats", "sampling"
_SMALL_WEIGHT = 10  # Whole weights are small if three in four are at most this.


class Sampling(NamedTuple):
    """As the user gave them. By default every row is independent, and stands its weight's times."""

    weight_kind: str = "repeats"
    groups: Any = None
    strata: Any = None
    are_counts: bool = False  # whether large whole weights are known to be, from other rows

    def kind_of(self, weights: Floats) -> str:
        """Still "auto" if the weights are whole, since then the rows must decide."""
        if not isinstance(self.weight_kind, str) or self.weight_kind not in WEIGHT_KINDS:
            hint = suggest(self.weight_kind, WEIGHT_KINDS)
            raise ValueError(f"Unknown weight_kind {self.weight_kind!r}.{hint}")
        has_fractions = self.weight_kind == "auto" and _has_fractions(weights)
        return "sampling" if has_fractions else self.weight_kind


def read_design(
    sampling: Sampling, weights: Floats, kept: NDArray[np.bool_], lines: Lines
) -> Design:
    """`weights` and `lines` are of the rows that were `kept`, and `sampling` is of all."""
    kind = sampling.kind_of(weights)
    weights = np.rint(weights) if kind == "auto" else weights
    strata, groups = (
        _labels(sampling.strata, "strata", kept),
        _labels(sampling.groups, "groups", kept),
    )
    if groups is not None and strata is not None:  # Surveys number their groups in each stratum.
        groups = _dense(strata * np.int64(groups.max() + 1) + groups)
    design = Design("repeats", weights, weights, groups, strata)
    if kind == "repeats":
        return design
    if kind == "sampling":
        design = replace(design, kind=kind, counts=np.broadcast_to(1.0, len(weights)))
    are_large = kind == "auto" and not sampling.are_counts
    are_large = are_large and (weights > _SMALL_WEIGHT).mean() > 1 / 4
    if groups is not None and not are_large:
        return design
    lines = replace(lines, within=strata if groups is None else groups)
    copied = lines.copied(design.counts)
    if are_large and (copied is not None or not lines.are_cells):
        raise ValueError(
            f"The weights are large whole numbers, with a median of {np.median(weights):,.0f}, and "
            "the rows do not look like a table of counts. If a row stands for that many in a "
            'population, as in a survey, set weight_kind="sampling" (--weight-kind sampling). If '
            'it was observed that many times, set weight_kind="repeats" (--weight-kind repeats).'
        )
    if copied is None:
        return design
    copies = _dense(np.where(copied < 0, len(copied) + np.arange(len(copied)), copied))
    shares = weights / np.bincount(copies, weights)[copies]
    return replace(design, counts=np.where(copied < 0, design.counts, shares), copies=copies)


def _has_fractions(weights: Floats) -> bool:
    """A count that was computed from a share may be off in its last digits."""
    fractions = weights[weights != np.rint(weights)]
    return not np.allclose(fractions, np.rint(fractions), 1e-12, 0)


def _labels(given: Any, name: str, kept: NDArray[np.bool_]) -> Labels | None:
    if given is None:
        return None
    values = np.asarray(given, object if isinstance(given, list | tuple) else None)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.shape != kept.shape:
        found = f"is {given!r}" if values.ndim == 0 else f"has shape {values.shape}"
        raise ValueError(f"{name} {found}, but X has {len(kept):,} rows. Give one label a row.")
    if (missing := pd.isna(values) & kept).any():
        raise ValueError(f"{name} is missing {which_rows(missing)}. Fill it, or drop those rows.")
    return _dense(values[kept])


def _dense(values: np.ndarray) -> Labels:
    """Sorted, so that the order of the rows does not matter."""
    return pd.factorize(values, sort=True)[0].astype(np.int32)
