"""Plain data as strict JSON and a list of arrays. What JSON lacks gets a key that starts with $."""

import datetime as dt
import math
import os
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import labels_from_json, labels_to_json


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The JSON for a value, whose arrays are appended to `arrays`."""
    match value:
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case None | int() | float() | str():
            return value
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: encode(item, arrays) for key, item in value.items()}
        case Mapping():
            return {"$pairs": encode([list(pair) for pair in value.items()], arrays)}
        case tuple() if not hasattr(value, "_fields"):
            return {"$tuple": encode(list(value), arrays)}
        case np.ndarray() if value.dtype.hasobject:
            return {"$labels": encode(labels_to_json(value.ravel()), arrays), "shape": value.shape}
        case np.ndarray() | np.generic():
            arrays.append(np.asarray(value))
            return {"$scalar" if np.isscalar(value) else "$array": len(arrays) - 1}
        case pd.DataFrame():
            columns = encode({name: value[name].to_numpy() for name in value}, arrays)
            index = encode(value.index, arrays)
            return {"$table": columns, "index": index, "index_name": value.index.name}
        # The rest occur only as parameters, which take lists and text too.
        case Collection() if not isinstance(value, tuple | bytes):
            return [encode(item, arrays) for item in value]
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta():
            return str(pd.Timedelta(value))
        case Decimal():
            return str(value)
        case os.PathLike():
            return os.fspath(value)
        case np.random.RandomState():
            return None
    raise TypeError(f"A {type(value).__name__} cannot be saved. Use lists, numbers and text.")


def decode(node: Any, arrays: Sequence[np.ndarray]) -> Any:
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    match entries := {key: decode(item, arrays) for key, item in node.items()}:
        case {"$float": text, **rest} if not rest:
            return float(text)
        case {"$pairs": pairs, **rest} if not rest:
            return dict(pairs)
        case {"$tuple": items, **rest} if not rest:
            return tuple(items)
        case {"$labels": labels, "shape": shape, **rest} if not rest:
            return labels_from_json(labels).reshape(shape)
        case {"$array": index, **rest} if not rest:
            return arrays[index]
        case {"$scalar": index, **rest} if not rest:
            return arrays[index][()]
        case {"$table": columns, "index": index, "index_name": name, **rest} if not rest:
            return pd.DataFrame(columns, pd.Index(index, name=name))
    if any(key.startswith("$") for key in entries):
        raise ValueError(f"no value is written with the keys {list(entries)}")
    return entries
