"""Objects to JSON and a list of arrays, and back. Only the classes listed here are ever built."""

import dataclasses
import datetime as dt
import math
import os
from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from bcart_jax._data import labels_from_json, labels_to_json
from bcart_jax._model.leaves import LEAF_MODELS, LeafModel

# The name in a file, and where the class is today. Saved files hold these names and the classes'
# field names: keep them, and give a new field a default.
CLASSES = {
    "Column": "_data:Column",
    "Schema": "_data:Schema",
    "TrainingData": "_data:TrainingData",
    "Rule": "_tree.rules:Rule",
    "Tree": "_tree.arrays:Tree",
    "Model": "_model.problem:Model",
    "Problem": "_model.problem:Problem",
    "RuleSpace": "_model.rule_prior:RuleSpace",
    "ShapePrior": "_model.shape_priors:ShapePrior",
    "Regressors": "_model.leaves.columns:Regressors",
    "Exposure": "_model.leaves.poisson:Exposure",
    "BayesianCARTClassifier": "_estimators.bayesian:BayesianCARTClassifier",
    "BayesianCARTRegressor": "_estimators.bayesian:BayesianCARTRegressor",
    "CARTClassifier": "_methods.cart:CARTClassifier",
    "CARTRegressor": "_methods.cart:CARTRegressor",
    "CHAIDClassifier": "_methods.chaid:CHAIDClassifier",
    "CHAIDRegressor": "_methods.chaid:CHAIDRegressor",
    "BumpingClassifier": "_methods.bumping:BumpingClassifier",
    "BumpingRegressor": "_methods.bumping:BumpingRegressor",
    "SearchClassifier": "_methods.search:SearchClassifier",
    "SearchRegressor": "_methods.search:SearchRegressor",
    "BaggingClassifier": "_methods.forest:BaggingClassifier",
    "BaggingRegressor": "_methods.forest:BaggingRegressor",
    "ForestClassifier": "_methods.forest:ForestClassifier",
    "ForestRegressor": "_methods.forest:ForestRegressor",
    "BoostingClassifier": "_methods.boosting:BoostingClassifier",
    "BoostingRegressor": "_methods.boosting:BoostingRegressor",
    "Checkpoint": "_estimators.checkpoints:Checkpoint",
    "Favourites": "_moves.favourites:Favourites",
    "Run": "_sampling:Run",
    "Segment": "_sampling.records:Segment",
    "Champions": "_sampling.records:Champions",
    "Posterior": "_posterior:Posterior",
    "Draws": "_posterior:Draws",
    "Effort": "_posterior:Effort",
    "Verdict": "_posterior:Verdict",
    "Domain": "_fitted:Domain",
    "Ensemble": "_fitted:Ensemble",
    "FittedTree": "_fitted:FittedTree",
    "Surrogates": "_fitted.routing:Surrogates",
    "SoftTreeClassifier": "_methods.soft:SoftTreeClassifier",
    "SoftTreeRegressor": "_methods.soft:SoftTreeRegressor",
    "SoftTree": "_methods.soft.tree:SoftTree",
    "Gate": "_methods.soft.tree:Gate",
    "Expert": "_methods.soft.tree:Expert",
    "Design": "_methods.soft.design:Design",
    "Feature": "_methods.soft.design:Feature",
}
_NAMES = {home.partition(":")[2]: name for name, home in CLASSES.items()}
_LEAF = "leaf:"


def encode(value: Any) -> tuple[dict[str, Any], list[np.ndarray]]:
    encoder = _Encoder()
    root = encoder.encode(value)
    return {"root": root, "objects": encoder.objects}, encoder.arrays


def decode(document: Mapping[str, Any], arrays: Sequence[np.ndarray]) -> Any:
    built: list[Any] = []

    def value_of(node: Any) -> Any:
        match node:
            case list():
                return [value_of(item) for item in node]
            case {"tuple": items}:
                return tuple(value_of(items))
            case {"dict": pairs}:
                return dict(value_of(pairs))
            case {"float": text}:
                return float(text)
            case {"array": index}:
                return arrays[index]
            case {"scalar": index}:
                return arrays[index][()]
            case {"labels": labels, "shape": shape}:
                return labels_from_json(labels).reshape(shape)
            case {"frame": columns, "index": index, "index_name": name}:
                return pd.DataFrame(value_of(columns), pd.Index(value_of(index), name=name))
            case {"object": index}:
                return built[index]
            case dict():
                raise ValueError(f"unknown entry {list(node)}")
        return node

    for entry in document["objects"]:
        fields = {name: value_of(node) for name, node in entry["fields"].items()}
        built.append(_build(_class_named(entry["class"]), fields))
    return value_of(document["root"])


class _Encoder:
    """An object or array that is met twice, such as the schema of every tree, is kept once."""

    def __init__(self) -> None:
        self.objects: list[dict[str, Any]] = []
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[Any, Any]] = {}  # Holds each value, so that no id is reused.

    def encode(self, value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(value)}
        if value is None or isinstance(value, int | str):
            return value
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._compound(value)
        return self._seen[id(value)][1]

    def _compound(self, value: Any) -> Any:
        if name := _name_of(type(value)):
            fields = {field: self.encode(item) for field, item in _fields(value).items()}
            self.objects.append({"class": name, "fields": fields})
            return {"object": len(self.objects) - 1}
        match value:
            case list() | range() | pd.Index() | pd.Series():
                return [self.encode(item) for item in value]
            case tuple() if not hasattr(value, "_fields"):
                return {"tuple": self.encode(list(value))}
            case Mapping():
                return {"dict": self.encode([list(pair) for pair in value.items()])}
            case np.ndarray() if value.dtype.hasobject:
                return {"labels": labels_to_json(value.ravel()), "shape": value.shape}
            case np.ndarray() | np.generic():
                self.arrays.append(np.asarray(value))
                return {"scalar" if np.isscalar(value) else "array": len(self.arrays) - 1}
            case pd.DataFrame():
                columns = self.encode({name: value[name].to_numpy() for name in value})
                index = self.encode(value.index)
                return {"frame": columns, "index": index, "index_name": value.index.name}
            # The rest occur only as parameters, which take text too.
            case dt.date() | dt.time():
                return value.isoformat()
            case dt.timedelta():
                return str(pd.Timedelta(value))
            case os.PathLike():
                return os.fspath(value)
            case np.random.RandomState():
                return None
        raise TypeError(f"A {type(value).__name__} cannot be saved. Use lists, numbers and text.")


def _name_of(cls: type) -> str | None:
    if issubclass(cls, LeafModel):
        return _LEAF + cls.kind
    name = _NAMES.get(cls.__name__)
    return name if name and _class_named(name) is cls else None


def _class_named(name: str) -> type:
    if name.startswith(_LEAF):
        return LEAF_MODELS[name.removeprefix(_LEAF)]
    return resolve_name(f"bcart_jax.{CLASSES[name]}")


def _is_fitted(name: str) -> bool:
    return name.endswith("_") and not name.startswith("__")


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, BaseEstimator):
        fitted = {name: item for name, item in vars(value).items() if _is_fitted(name)}
        return value.get_params(deep=False) | fitted
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return value._asdict()


def _build(cls: type, fields: dict[str, Any]) -> Any:
    if not issubclass(cls, BaseEstimator):
        return cls(**fields)
    estimator = cls(**{name: item for name, item in fields.items() if not _is_fitted(name)})
    vars(estimator).update(fields)
    return estimator
