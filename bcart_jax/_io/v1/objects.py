"""Format 1, which listed objects by class and field, as the plain data of the current format.

The class and field names here are those in users' files. They name nothing in today's code.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import labels_from_json
from bcart_jax._io.estimators import is_fitted
from bcart_jax._io.leaves import CUSTOM, EMBEDDED, map_items
from bcart_jax._io.records import Invalid, require, require_keys, under
from bcart_jax._io.v1 import runs

Keys = dict[str, Any]

# By class: the keys that format 1 lacked, with the value that each has for such a file.
ADDED: dict[str, Keys] = {
    "Verdict": {"bound": None},
    "Effort": {"groups": 1},
    "FittedTree": {"groups": None},
}
_LEAF_KINDS = ("normal", "linear", "categorical", "poisson", "glm", "gp", "survival")
_METHODS = {
    "BayesianCART": "bayesian",
    "CART": "cart",
    "CHAID": "chaid",
    "Bumping": "bumping",
    "Search": "search",
    "Bagging": "bagging",
    "Forest": "forest",
    "Boosting": "boosting",
    "SoftTree": "soft",
}
_FITTED = (
    "posterior_ seed_ tree_ ensemble_ _full_tree_ _split_sizes_ pruning_path_ tests_ "
    "best_fit_by_leaves_ penalty_ oob_error_ variation_ bounds_"
)
_LIMITS = "min_samples_leaf", "max_depth", "max_leaves"
_GIVEN = "leaf", "splits", "cuts", "categorical"


class _Object(dict[str, Any]):
    """An object's new keys. Every tree had a domain, which now stands once in a file."""

    def __init__(self, name: str, keys: Keys) -> None:
        super().__init__(keys)
        self.name, self.domain = name, self.pop("_domain", None)


def migrate(document: Mapping[str, Any], arrays: Sequence[np.ndarray]) -> Any:
    built: list[_Object] = []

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
                raise ValueError(f"no value is written with the keys {list(node)}")
        return node

    for entry in document["objects"]:
        name, fields = entry["class"], map_items(value_of, entry["fields"])
        with under(name):
            migration = _migration_of(name)
            try:
                built.append(_Object(name, migration(**fields) | ADDED.get(name, {})))
            except KeyError as error:
                raise Invalid(f"lacks the key {error}") from error
    return value_of(document["root"])


def _migration_of(name: str) -> Callable[..., Keys]:
    if name.startswith("leaf:"):
        return partial(_leaf, name.removeprefix("leaf:"))
    for role in "Regressor", "Classifier":
        if name.endswith(role) and (method := _METHODS.get(name.removesuffix(role))):
            return partial(_estimator, f"{method}_{role.lower()}")
    require(name in _MIGRATIONS, "is no class of format 1")
    return _MIGRATIONS[name]


def _leaf(kind: str, /, **fields: Any) -> Keys:
    if kind in _LEAF_KINDS:
        return {"kind": kind, **fields}
    return {"kind": CUSTOM, "name": kind, "fields": _embedded(fields)}


def _embedded(value: Any) -> Any:
    if isinstance(value, _Object):
        return {EMBEDDED: value.name.partition(":")[0].lower(), "value": value}
    return map_items(_embedded, value)


def _estimator(kind: str, /, **fields: Any) -> Keys:
    parameters = {name: fields.pop(name) for name in list(fields) if not is_fitted(name)}
    fitted = {name.strip("_"): fields.pop(name) for name in _FITTED.split() if name in fields}
    for rebuilt in "schema_", "n_features_in_", "feature_names_in_", "classes_":
        fields.pop(rebuilt, None)
    holders = [fitted[name] for name in ("posterior", "tree", "ensemble") if name in fitted]
    require(holders, "lacks its fitted trees")
    if "posterior" in fitted:
        problem = fitted["posterior"]["problem"]
        settings = {name: problem[name] for name in ("prior", *_LIMITS)} | {"weights": None}
        fitted["settings"] = settings | {name: parameters[name] for name in _GIVEN}
        fitted["short_tree"] = None
    domain = holders[0].domain
    return {"kind": kind, "parameters": parameters, "domain": domain, **fitted, "extras": fields}


def _with_rules(**fields: Any) -> Keys:
    return fields.pop("rules") | fields


def _with_domain(**fields: Any) -> Keys:
    return {"_domain": fields.pop("domain")} | fields


def _problem(**fields: Any) -> Keys:
    data, model, _ = fields.pop("data"), fields.pop("model"), fields.pop("min_count")
    rows = {name: data[name] for name in ("codes", "y", "weights")}
    return rows | {"units": model["units"]} | fields


def _soft_tree(**fields: Any) -> Keys:
    design = fields.pop("design")
    domain = {name: fields.pop(name) for name in ("classes", "target_name")}
    domain |= {"schema": design["schema"], "leaf": None}
    return {"_domain": domain, "features": design["features"]} | fields


def _checkpoint(**fields: Any) -> Keys:
    identity = fields.pop("identity")
    limits = identity["limits on min_samples_leaf, max_depth or max_leaves"]
    settings = dict(zip(_LIMITS, limits, strict=True), prior=identity["prior settings"])
    table = {"data": identity["data, weights, cuts or splits"], "leaf": identity["leaf settings"]}
    unknown = dict.fromkeys((*_GIVEN, "weights"))
    return {"settings": settings | unknown, "table": {"kind": "digests"} | table} | fields


def _rule(**fields: Any) -> Keys:
    require_keys(fields, ["test", "subset"])
    return {"tests": fields["test"], "subsets": fields["subset"]}


_UNCHANGED = (
    "Column Schema Regressors Exposure Domain Draws Effort Verdict Feature Champions "
    "TrainingData Model RuleSpace ShapePrior Design"  # These are taken apart by their holders.
)
_MIGRATIONS: dict[str, Callable[..., Keys]] = {
    **dict.fromkeys(_UNCHANGED.split(), dict),
    "Rule": _rule,
    "Tree": _with_rules,
    "Surrogates": _with_rules,
    "FittedTree": _with_domain,
    "Ensemble": _with_domain,
    "Posterior": _with_domain,
    "Problem": _problem,
    "Gate": partial(dict, kind="gate"),
    "Expert": partial(dict, kind="expert"),
    "SoftTree": _soft_tree,
    "Checkpoint": _checkpoint,
    "Favourites": _with_rules,
    "Segment": runs.segment,
    "Run": runs.divided_run,
}
