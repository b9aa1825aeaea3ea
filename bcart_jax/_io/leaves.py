"""The records of a table's columns and of leaf models: what a tree's arrays mean."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from bcart_jax._data import Column, Decision, Schema
from bcart_jax._fitted import Domain
from bcart_jax._fitted.domain import Weighting
from bcart_jax._io.records import (
    FLAG,
    INTEGER,
    LABEL,
    NUMBER,
    TEXT,
    Array,
    Choice,
    Invalid,
    Key,
    List,
    Map,
    Maybe,
    Record,
    Scope,
    Type,
    require,
)
from bcart_jax._model.leaves import LEAF_MODELS, CategoricalLeaf, LeafModel, NormalLeaf
from bcart_jax._model.leaves.columns import Baseline, Exposure, Regressors
from bcart_jax._model.leaves.discrete_survival import DiscreteSurvivalLeaf
from bcart_jax._model.leaves.effect import EffectLeaf
from bcart_jax._model.leaves.gamma import GammaLeaf
from bcart_jax._model.leaves.glm import GLMLeaf
from bcart_jax._model.leaves.gp import GaussianProcessLeaf
from bcart_jax._model.leaves.linear import LinearLeaf
from bcart_jax._model.leaves.lognormal import LogNormalLeaf
from bcart_jax._model.leaves.odds import OddsLeaf
from bcart_jax._model.leaves.poisson import PoissonLeaf
from bcart_jax._model.leaves.shift import ShiftLeaf
from bcart_jax._model.leaves.survival import SurvivalLeaf
from bcart_jax._model.leaves.tweedie import TweedieLeaf
from bcart_jax._model.settings import kind_and_settings
from bcart_jax._tree.rules import subset_words

COLUMN = Record(
    "column",
    Column,
    Key("name", TEXT),
    Key(
        "kind",
        TEXT,
        "number, datetime, duration, time, boolean, ordinal, category, combination or unused",
    ),
    Key("has_missing", FLAG, "in training"),
    Key("edges", List(NUMBER), "the cuts: values, nanoseconds, or indices into the levels"),
    Key("levels", List(LABEL)),
    Key("timezone", Maybe(TEXT)),
    Key("terms", List(List(LABEL)), "a combination's pairs of a name and a coefficient"),
    Key("direction", INTEGER, "1 or -1 if the last output is monotone in it", default=0),
    Key("zero_or_one", FLAG, "whether training saw no other number", default=False),
    Key("is_withheld", FLAG, "whether stand-ins have replaced its levels", default=False),
)
SCHEMA = Record(
    "schema",
    Schema,
    Key("columns", List(COLUMN), "the table's own, then any combinations"),
    Key("named", FLAG, "whether the table had names"),
    Key("optional", List(TEXT), "columns that new data may lack"),
)
_REGRESSORS = Record(
    "regressors",
    Regressors,
    Key("positions", List(INTEGER, axis="regressor"), "among the columns"),
    Key("names", List(TEXT, axis="regressor")),
    Key("centres", Array("float64", "regressor")),
    Key("scales", Array("float64", "regressor")),
    inline=True,
)
_EXPOSURE = Record(
    "exposure",
    Exposure,
    Key("positions", List(INTEGER), "its column, if there is one"),
    Key("name", Maybe(TEXT)),
)
_BASELINE = Record(
    "baseline", Baseline, Key("position", INTEGER, "among the columns"), Key("name", TEXT)
)
_STANDARDISED = (
    Key("mean", NUMBER, "subtracted from the target"),
    Key("scale", NUMBER, "divides the target"),
    Key("shape", NUMBER, "of the variance's prior"),
    Key("rate", NUMBER, "of the variance's prior"),
)
_CONJUGATE_NORMAL = (
    *_STANDARDISED,
    Key("shrinkage", NUMBER, "the prior's weight, in rows"),
    Key("n_rows", NUMBER, "the total weight"),
    Key("sum_of_squares", NUMBER, "of the standardised target"),
    Key("shared_variance", FLAG),
)
_PLUG_IN = Key("plug_in", FLAG, "whether a leaf predicts with no prior")
_LOG_CONSTANT = Key("log_constant", NUMBER, "the part of the log likelihood that all trees share")
_RATE = (
    Key("shape", NUMBER, "of the rate's prior"),
    Key("rate", NUMBER, "of the rate's prior"),
    Key("unit", NUMBER, "the overall rate"),
    Key("dispersion", NUMBER, "a row's variance over its mean, at that rate", default=1.0),
    Key("floor", NUMBER, "what a leaf of zeros counts as, over the dispersion", default=0.0),
    Key("saturated", NUMBER, "half the deviance of the overall rate"),
    Key("exposure", _EXPOSURE),
    Key("is_baseline", FLAG, "whether the exposure is another model's prediction", default=False),
    Key("unused", List(INTEGER), "the column of an exposure that this includes", default=()),
    Key("shrinks", FLAG, "whether a leaf predicts its posterior mean", default=True),
    Key("has_spread", FLAG, "whether the sums include squares", default=False),
    _LOG_CONSTANT,
)
_SURVIVAL = (
    Key("starts", Array("float64", "interval")),
    Key("horizon", NUMBER, "the longest training time"),
    Key("shape", NUMBER, "of the prior on a factor of the hazard"),
    Key("log_priors", Array("float64", "2"), "of one factor in all, and of one an interval"),
    Key("event", INTEGER, "the event column's position"),
    _LOG_CONSTANT,
)
_BUILT_IN = {
    "normal": Record("normal leaf", NormalLeaf, *_CONJUGATE_NORMAL, _PLUG_IN),
    "effect": Record(
        "effect leaf",
        EffectLeaf,
        *(*_CONJUGATE_NORMAL, _PLUG_IN, Key("min_samples_arm", INTEGER)),
        Key("treatments", List(TEXT), "their names, if there are several", default=()),
    ),
    "lognormal": Record(
        "lognormal leaf",
        LogNormalLeaf,
        *_CONJUGATE_NORMAL,
        _PLUG_IN,
        Key("mean_log", NUMBER, "of the training rows; the other keys are of logarithms too"),
        Key("keeps_totals", FLAG, "whether the last sum is of the target", default=False),
    ),
    "linear": Record("linear leaf", LinearLeaf, *_CONJUGATE_NORMAL, Key("regressors", _REGRESSORS)),
    "categorical": Record(
        "categorical leaf",
        CategoricalLeaf,
        Key("n_classes", INTEGER),
        Key("table_size", INTEGER, "of its table of log factorials"),
        Key("concentration", NUMBER, "of the Dirichlet prior, for each class", default=1.0),
        _PLUG_IN,
    ),
    "poisson": Record("poisson leaf", PoissonLeaf, *_RATE),
    "gamma": Record("gamma leaf", GammaLeaf, *_RATE),
    "tweedie": Record("tweedie leaf", TweedieLeaf, *_RATE, Key("power", NUMBER)),
    "shift": Record(
        "shift leaf", ShiftLeaf, *_CONJUGATE_NORMAL, _PLUG_IN, Key("baseline", _BASELINE)
    ),
    "odds": Record(
        "odds leaf",
        OddsLeaf,
        Key("shift", NUMBER, "of the baseline's log odds, in the whole table"),
        Key("precision", NUMBER, "of the prior on a leaf's shift"),
        Key("deviance", NUMBER, "at the whole table's shift"),
        Key("baseline", _BASELINE),
        Key("event", INTEGER, "the class whose probability the baseline is"),
    ),
    "glm": Record(
        "glm leaf",
        GLMLeaf,
        Key("logistic", FLAG, "or else Poisson"),
        Key("regressors", _REGRESSORS),
        Key("exposure", _EXPOSURE),
        Key("intercept", NUMBER, "the centre of its prior"),
        Key("scale", NUMBER, "of the coefficients' prior"),
        Key("training", Array("float64", "_ row"), "the training rows' features"),
        Key("y", Array("float64", "row")),
    ),
    "gp": Record(
        "gp leaf",
        GaussianProcessLeaf,
        *_STANDARDISED,
        Key("regressors", _REGRESSORS),
        Key("lengths", Array("float64", "_ regressor"), "the length scales that it averages over"),
        Key("training", Array("float64", "row regressor"), "the training rows' regressors"),
        Key("z", Array("float64", "row"), "the standardised target"),
    ),
    "survival": Record(
        "survival leaf",
        SurvivalLeaf,
        Key("baseline", Array("float64", "interval"), "the hazard of all rows together"),
        *_SURVIVAL,
    ),
    "discrete_survival": Record(
        "discrete survival leaf",
        DiscreteSurvivalLeaf,
        Key("periods", Array("float64", "period"), "the time at which each ends"),
        Key("hazards", Array("float64", "period"), "minus the log of the share that outlives it"),
        Key("baseline", Array("float64", "interval"), "the least hazard of its periods"),
        *_SURVIVAL,
    ),
}
CUSTOM = "custom"
EMBEDDED = "@record"


class _Hyperparameter(Type):
    """Plain data. A record within it is written as {"@record": its name, "value": its keys}."""

    def write(self, value: Any) -> Any:
        for cls, record in _EMBEDDABLE.items():
            if isinstance(value, cls):
                return {EMBEDDED: str(record), "value": record.write(value)}
        return map_items(self.write, value)

    def read(self, data: Any, scope: Scope) -> Any:
        if isinstance(data, dict) and EMBEDDED in data:
            records = {str(record): record for record in _EMBEDDABLE.values()}
            return records[data[EMBEDDED]].read(data["value"], Scope({}, {}))
        return map_items(lambda item: self.read(item, scope), data)


def map_items(function: Any, value: Any) -> Any:
    """A list, tuple or mapping with each item replaced. Any other value stays."""
    if isinstance(value, Mapping):
        return {key: function(item) for key, item in value.items()}
    return type(value)(map(function, value)) if type(value) in (list, tuple) else value


def _custom_fields(leaf: Any) -> dict[str, Any]:
    return {f.name: getattr(leaf, f.name) for f in dataclasses.fields(leaf) if f.init}


def _custom_leaf(name: str, fields: dict[str, Any]) -> LeafModel:
    require(name in LEAF_MODELS, f"is of the kind {name!r}, whose class has not been imported")
    try:
        return LEAF_MODELS[name](**fields)
    except TypeError as error:
        raise Invalid(f"does not fit today's class of the kind {name!r} ({error})") from error


def as_first_fitted(given: Any, earlier: LeafModel | None) -> Any:
    """The `leaf` setting under which a run goes on, though the defaults have changed since.

    `earlier` is the run's own leaf model, which a checkpoint of format 1 does not hold.
    """
    kind, settings = kind_and_settings(given, "", "leaf")
    old: dict[str, Any] = {}
    if kind == "survival" and not isinstance(earlier, DiscreteSurvivalLeaf):
        old = {"discrete": False}
    if kind == "poisson" and not getattr(earlier, "has_spread", False):
        old = {"dispersion": 1, "shrink": getattr(earlier, "shrinks", True)}
    if kind == "lognormal":
        old = {"totals": getattr(earlier, "keeps_totals", True)}
    return {"kind": kind, **old, **settings} if old else given


def _leaf_kind(leaf: LeafModel) -> str:
    return next((kind for kind, record in _BUILT_IN.items() if record.build is type(leaf)), CUSTOM)


LEAF = Choice(
    "leaf",
    _leaf_kind,
    _BUILT_IN
    | {
        CUSTOM: Record(
            "custom leaf",
            _custom_leaf,
            Key("name", TEXT, "the class's `kind`", lambda leaf: leaf.kind),
            Key("fields", Map(TEXT, _Hyperparameter()), "as the class names them", _custom_fields),
        )
    },
)
_EMBEDDABLE: dict[type, Type] = {
    LeafModel: LEAF,
    Schema: SCHEMA,
    Column: COLUMN,
    Regressors: _REGRESSORS,
    Exposure: _EXPOSURE,
}


_DECISION = Record(
    "decision",
    Decision,
    Key("event", Maybe(INTEGER), "the index of the class that the user named"),
    Key("costs", Maybe(Array("float64", "class class")), "by true, then predicted class"),
    Key("class_weights", Maybe(Array("float64", "class")), "which the sums include"),
    inline=True,
)
_WEIGHTING = Record(
    "weighting",
    Weighting,
    Key("kind", Maybe(TEXT), 'of the training rows\' weights: "repeats" or "sampling"'),
    Key(
        "row_weight", NUMBER, "what a row added to the sums on average, without its class's weight"
    ),
    Key("has_groups", FLAG),
)


def _domain(scope: Scope, schema: Schema, leaf: Any, classes: Any, **rest: Any) -> Domain:
    require(rest["decision"].event in (None, *range(np.size(classes))), "has an unknown event")
    require(schema.columns, "has no columns")
    words = subset_words(max(column.n_bins * column.categorical for column in schema.columns))
    scope.shared.update(column=len(schema.columns), word=words)
    scope.shared["output"] = 1 if classes is None else len(classes) - 1
    # The classic methods keep no rows whose statistics could say how many there are.
    if type(leaf) in (NormalLeaf, LogNormalLeaf):
        scope.shared["statistic"] = 3 - leaf.shared_variance + getattr(leaf, "keeps_totals", 0)
    if type(leaf) is EffectLeaf:
        scope.shared["statistic"] = leaf.n_statistics
    if type(leaf) is CategoricalLeaf:
        scope.shared["statistic"] = leaf.n_classes
        require(np.size(classes) == leaf.n_classes, f"needs {leaf.n_classes} classes for its leaf")
    return scope.shared.setdefault("domain", Domain(schema, leaf, classes, **rest))


DOMAIN = Record(
    "domain",
    _domain,
    Key("schema", SCHEMA),
    Key("leaf", Maybe(LEAF), "null in a soft tree"),
    Key("classes", Maybe(Array("any", "class")), "null in a regression"),
    Key("target_name", TEXT),
    Key("decision", _DECISION, default=dict.fromkeys(key.name for key in _DECISION.keys)),
    Key("weighting", _WEIGHTING, default=Weighting()._asdict()),
    scoped=True,
)
