"""Arguments for the C++ kernel's plain functions."""

import ctypes
from typing import Any

import numpy as np

_KINDS = {"i": ctypes.c_int64, "f": ctypes.c_double, "*": ctypes.c_void_p}


class Structure(ctypes.Structure):
    """It takes arrays for its pointers, and keeps them alive."""

    def __init__(self, **fields: Any) -> None:
        self._arrays = list(fields.values())
        super().__init__(**{name: _field(value) for name, value in fields.items()})


def structure(fields: str, **nested: Any) -> type[Structure]:
    """Each field is `name:kind`."""
    pairs = [field.split(":") for field in fields.split()]
    listed = [(name, (_KINDS | nested)[kind]) for name, kind in pairs]
    return type("Structure", (Structure,), {"_fields_": listed})


def argument(value: Any) -> Any:
    """Arrays and structures go by address, and whole numbers in 64 bits."""
    if isinstance(value, np.ndarray):
        return ctypes.c_void_p(_field(value))
    if isinstance(value, Structure):
        return ctypes.byref(value)
    return ctypes.c_int64(value) if isinstance(value, int) else value


def _field(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return value.ctypes.data
    return ctypes.addressof(value) if isinstance(value, ctypes.Array) else value
