"""The search's jobs in C++, for classes, effects, and normal leaves that share a variance."""

import ctypes
import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from bcart_jax._model.leaves import CategoricalLeaf, NormalLeaf
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION, TREATED, EffectLeaf
from bcart_jax._native.library import library_for, load_library
from bcart_jax._search.short.drafts import SUBSET_START
from bcart_jax._search.short.jobs import RANKED, Refit
from bcart_jax._search.short.space import Space

_MOST_TABULATED = 1 << 21
_WHOLE = (
    "n_rows n_columns words n_bins zoom_bits min_count n_classes plug_in by_error n_tabulated "
    "n_costs min_samples_arm"
)
_REAL = "weight_unit value_unit shrinkage concentration"
_ARRAYS = {
    **dict.fromkeys(("codes", "n_codes", "categorical", "has_missing", "shifts"), "int32"),
    "directions": "int32",
    "counts": "int32",  # [sample, rows]
    "labels": "int32",  # each row's class, or its arm
    "bins": "uint16",  # of the codes, before any zoom
    "weights": "int64",  # of one repeat of each row
    "values": "int64",  # its weighted target
    "log_priors": "float64",
    "log_densities": "float64",
    "tabulated": "float64",  # by whole weight: the part of a leaf's score that needs a logarithm
    "costs": "float64",  # as `Space.costs`, or none
}


class _Table(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in _WHOLE.split()),
        *((name, ctypes.c_double) for name in _REAL.split()),
        *((name, ctypes.c_void_p) for name in _ARRAYS),
    )


def kernel_suits(space: Space) -> bool:
    is_plain = isinstance(space.leaf, NormalLeaf) and space.shares_variance
    if not (is_plain or isinstance(space.leaf, CategoricalLeaf | EffectLeaf)):
        return False
    library = library_for("cpu")
    return library is not None and hasattr(library.functions, "bcart_short_refit")


class Kernel:
    name = "C++ kernel"

    def __init__(self, space: Space) -> None:
        library, leaf, repeats = load_library(), space.leaf, space.repeats
        assert library is not None and isinstance(leaf, CategoricalLeaf | NormalLeaf)
        labels = () if isinstance(leaf, NormalLeaf) else space.problem.data.y[repeats.rows]
        weight, value, min_count = 0, -1, space.min_count
        if isinstance(leaf, EffectLeaf):  # It has a minimum of its own, for each arm.
            weight, value, min_count = INFORMATION, DEPARTURE, 1
            labels = repeats.statistics[:, TREATED]
        arrays = {
            "codes": repeats.codes,
            "n_codes": space.ranks.n_codes,
            "categorical": space.categorical,
            "has_missing": space.has_missing,
            "shifts": space.shifts,
            "directions": space.constraints.directions,
            "counts": space.samples,
            "labels": labels,
            "bins": _bins(space),
            "weights": repeats.statistics[:, weight],
            "values": repeats.statistics[:, value],
            "log_priors": space.log_priors,
            "log_densities": space.log_densities,
            "tabulated": _tabulate(leaf, space),
            "costs": () if space.costs is None else space.costs,
        }
        # Kept here, since the table holds only their addresses.
        self._arrays = {name: np.ascontiguousarray(arrays[name], _ARRAYS[name]) for name in arrays}
        table = _Table(
            n_rows=len(repeats.rows),
            n_columns=len(repeats.codes),
            words=space.words,
            n_bins=space.n_bins,
            zoom_bits=space.zoom_bits,
            min_count=min_count,
            min_samples_arm=getattr(leaf, "min_samples_arm", 0),
            n_classes=getattr(leaf, "n_classes", 0),
            plug_in=leaf.plug_in,
            by_error=space.by_error,
            n_tabulated=self._arrays["tabulated"].shape[-1],
            n_costs=len(self._arrays["costs"]),
            weight_unit=repeats.units[weight],
            value_unit=repeats.units[value],
            shrinkage=getattr(leaf, "shrinkage", 0.0),
            concentration=getattr(leaf, "concentration", 0.0),
            **{name: array.ctypes.data for name, array in self._arrays.items()},
        )
        self._table, self._library = ctypes.pointer(table), library
        self._answer = struct.Struct(f"=d{4 * (SUBSET_START + space.words)}s{RANKED}i")
        self._rule_size = SUBSET_START + space.words

    def evaluate(self, jobs: Sequence[bytes]) -> list[list[float]]:
        # Each node has four numbers, and each pair of nodes takes up a rule and a leaf's mark.
        room = 8 * max(map(len, jobs)) // (4 * self._rule_size + 4) + 4
        terms = np.empty((len(jobs), room))
        address = ctypes.c_void_p(terms.ctypes.data)
        self._library.bcart_short_evaluate(self._table, b"".join(jobs), len(jobs), address, room)
        return terms.tolist()

    def refit(self, jobs: Sequence[bytes]) -> list[Refit]:
        answers = (ctypes.c_char * (len(jobs) * self._answer.size))()
        self._library.bcart_short_refit(self._table, b"".join(jobs), len(jobs), answers)
        return [Refit(one[0], one[1], one[2:]) for one in self._answer.iter_unpack(answers)]


def _bins(space: Space) -> NDArray[np.uint16]:
    codes, missing = space.repeats.codes, space.ranks.n_codes[:, None]
    bins = (codes >> space.shifts[:, None]).astype(np.uint16)
    bins[(codes == missing) & (space.shifts[:, None] > 0)] = space.n_bins
    return bins


def _tabulate(leaf: CategoricalLeaf | NormalLeaf, space: Space) -> NDArray[np.float64]:
    if space.repeats.units[0] != 1:
        return np.empty(0)
    weights = np.arange(min(_MOST_TABULATED, space.problem.data.total_weight + 2))
    if isinstance(leaf, CategoricalLeaf):
        if leaf.plug_in:
            return np.tile(xlogy(weights, weights), (2, 1))
        return gammaln(weights + leaf.concentration * np.array([[1], [leaf.n_classes]]))
    if leaf.plug_in:
        return np.zeros(len(weights))
    return np.log(leaf.shrinkage / (weights + leaf.shrinkage)) / 2
