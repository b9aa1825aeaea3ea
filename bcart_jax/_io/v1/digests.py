"""The digests by which a checkpoint of format 1 knows its problem.

They hash that format's JSON, so its classes and the order of their fields are fixed here for good.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._data import TrainingData, labels_to_json
from bcart_jax._io.checkpoints import Digests
from bcart_jax._io.leaves import CUSTOM, EMBEDDED, LEAF, SCHEMA, map_items
from bcart_jax._io.v1.columns import with_old_combinations
from bcart_jax._model.problem import Problem, make_problem

_NORMAL = "mean scale shrinkage shape rate n_rows sum_of_squares shared_variance"
_FIELDS = {
    "Schema": "columns named optional",
    "Column": "name kind has_missing edges levels timezone terms",
    "Regressors": "centres scales positions names",
    "Exposure": "positions name",
    "leaf:normal": f"{_NORMAL} plug_in",
    "leaf:linear": f"{_NORMAL} regressors",
    "leaf:categorical": "n_classes plug_in table_size",
    "leaf:poisson": "shape rate unit log_constant saturated exposure",
    "leaf:glm": "logistic regressors exposure intercept scale training y",
    "leaf:gp": "regressors lengths training z mean scale shape rate",
    "leaf:survival": "starts baseline horizon shape log_priors log_constant event",
}
_CLASS_IN_FIELD = {"columns": "Column", "regressors": "Regressors", "exposure": "Exposure"}


class _Object(NamedTuple):
    name: str
    fields: dict[str, Any]


def old_problem(data: TrainingData, settings: Mapping[str, Any]) -> Problem:
    """Such a checkpoint does not hold its combinations of columns, so they are found again."""
    plain = {**settings, "splits": "axis"}
    problem = make_problem(data, **plain)
    if settings["splits"] == "axis":
        return problem
    data = replace(data, schema=problem.data.schema)
    return make_problem(with_old_combinations(data, problem.model.leaf.reserved_columns), **plain)


def digests_of(problem: Problem) -> Digests:
    data = problem.data
    schema = _as_object("Schema", SCHEMA.write(data.schema))
    leaf = _as_object("Leaf", LEAF.write(problem.model.leaf))
    return Digests(
        _digest((schema, data.codes, data.y, data.weights)), _digest((leaf, problem.statistics))
    )


def _as_object(name: str, value: Any) -> Any:
    """From a record's keys, or a list of such."""
    if isinstance(value, list):
        return tuple(_as_object(name, item) for item in value)
    if not isinstance(value, dict):
        return value
    if name == "Leaf" and value["kind"] == CUSTOM:
        return _Object(f"leaf:{value['name']}", _with_objects(value["fields"]))
    name = f"leaf:{value['kind']}" if name == "Leaf" else name
    keys = _FIELDS[name].split()
    return _Object(
        name, {key: _as_object(_CLASS_IN_FIELD.get(key, ""), value[key]) for key in keys}
    )


def _with_objects(value: Any) -> Any:
    if isinstance(value, dict) and EMBEDDED in value:
        return _as_object(value[EMBEDDED].title(), value["value"])
    return map_items(_with_objects, value)


def _digest(root: Any) -> str:
    objects: list[Any] = []
    arrays: dict[int, Any] = {}

    def encode(value: Any) -> Any:
        match value:
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | int() | float() | str():
                return value
            case _Object(name, fields):
                objects.append({"class": name, "fields": map_items(encode, fields)})
                return {"object": len(objects) - 1}
            case tuple():
                return {"tuple": encode(list(value))}
            case Mapping():
                return {"dict": encode([list(pair) for pair in value.items()])}
            case np.ndarray() if value.dtype.hasobject:
                return {"labels": labels_to_json(value.ravel()), "shape": value.shape}
            case np.ndarray() | np.generic():
                arrays[id(value)] = value
                return {"scalar" if np.isscalar(value) else "array": list(arrays).index(id(value))}
        return [encode(item) for item in value]

    digest = hashlib.sha256(json.dumps({"root": encode(root), "objects": objects}).encode())
    for array in arrays.values():
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
