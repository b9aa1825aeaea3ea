"""The structures of `cpp/search/short/table.h` and `card.h`, which document their fields."""

import ctypes
from typing import Any

import numpy as np

_KINDS = {"i": ctypes.c_int64, "f": ctypes.c_double, "*": ctypes.c_void_p}


class Structure(ctypes.Structure):
    """It takes arrays for its pointers, and keeps them alive."""

    def __init__(self, **fields: Any) -> None:
        self._arrays = list(fields.values())
        super().__init__(**{name: _field(value) for name, value in fields.items()})


def _field(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.ctypes.data
    return ctypes.addressof(value) if isinstance(value, ctypes.Array) else value


def _structure(fields: str, **nested: Any) -> type[Structure]:
    """Each field is `name:kind`."""
    pairs = [field.split(":") for field in fields.split()]
    listed = [(name, (_KINDS | nested)[kind]) for name, kind in pairs]
    return type("Structure", (Structure,), {"_fields_": listed})


Column = _structure(
    "codes:* is_wide:i n_codes:i categorical:i has_missing:i shift:i n_bins:i byte:i direction:i "
    "stand_in:i log_prior:f log_density:f hurdle:f"
)
Reading = _structure("n:i at:* units:*")
Family = _structure("kind:i sums:Reading constants:* n_tabulated:i tabulated:*", Reading=Reading)
SearchTable = _structure(
    "n_rows:i n_columns:i n_bytes:i words:i zoom_bits:i columns:* bins:* "
    "n_binned:i n_statistics:i weight_at:i statistics:* least_size:f "
    "rough:Family exact:Family is_rough:i costs:* "
    "ratio:Reading prior_denominator:f prior_numerator:f "
    "contrasts:Reading is_multinomial:i n_clusters:i clusters:* opening_cost:f "
    "most_leaves:i max_depth:i depth_is_free:i by_leaves:* by_split_depth:* top:*",
    Reading=Reading,
    Family=Family,
)
Sample = _structure("counts:* grain:f cluster_repeats:* error_rate:f shape:f base:f")
Callbacks = _structure("score:* card:* slot:i")
Batch = _structure("words:* n_jobs:i stride:i room:i cells:* notes:* job_cells:i job_notes:i")
Settings = _structure("seed:i every_size:i scans_densely:i negligible:f is_cancelled:*")
DESCRIPTION = np.dtype("i8,i8,u8,f8,f8")  # of a tree: its leaves, words, outline, weight and gain
