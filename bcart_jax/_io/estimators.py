"""The records of fitted estimators. A new estimator is one entry of `_METHODS`."""

from collections.abc import Callable
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, NamedTuple

from bcart_jax._data import Decision
from bcart_jax._fitted import Domain
from bcart_jax._fitted.domain import Weighting
from bcart_jax._io.checkpoints import SETTINGS
from bcart_jax._io.effects import EFFECTS
from bcart_jax._io.leaves import DOMAIN
from bcart_jax._io.posteriors import POSTERIOR
from bcart_jax._io.records import (
    ANY,
    INTEGER,
    NUMBER,
    TEXT,
    Apart,
    Array,
    Choice,
    Frame,
    Key,
    List,
    Map,
    Maybe,
    Record,
    require,
)
from bcart_jax._io.short_trees import CALIBRATION, SHORT_TREE
from bcart_jax._io.trees import ENSEMBLE, FITTED_TREE, SOFT_TREE
from bcart_jax._io.validations import VALIDATION

# What `_remember_table` sets from the domain.
_REBUILT = ("schema_", "n_features_in_", "feature_names_in_", "classes_")
# A file that lacks a parameter is older than it, and its fit had the default, or else this value.
_BEFORE_IT_EXISTED = {"weight_kind": "repeats", "loss": "posterior"}


class _Method(NamedTuple):
    public_name: str  # of its classes, without their endings
    fitted: tuple[Key, ...]
    domain_at: str | Callable[[Any], Domain] = "tree_.domain"
    roles: tuple[str, ...] = ("Regressor", "Classifier")  # the endings of its classes' names


def _soft_domain(estimator: Any) -> Any:
    tree = estimator.tree_
    names = {"schema": tree.design.schema, "classes": tree.classes, "target_name": tree.target_name}
    return names | {"leaf": None, "decision": Decision(), "weighting": Weighting()}


_TREE = Key("tree", FITTED_TREE, at="tree_")
_ENSEMBLE = Key("ensemble", ENSEMBLE, at="ensemble_")
_VARIATION = Record(
    "variation",
    dict,
    Key("fewest_leaves", INTEGER),
    Key("most_leaves", INTEGER),
    Key("root", Map(TEXT, NUMBER), "the share of trees, by column"),
    Key("inclusion", Map(TEXT, NUMBER), "the share of trees, by column"),
    Key("same_leaf", Maybe(NUMBER), "how often two trees agree that rows share a leaf"),
)
_BAGGED = (
    _ENSEMBLE,
    Key("oob_error", Maybe(NUMBER), at="oob_error_"),
    Key("variation", _VARIATION, at="variation_"),
)
_PRUNING_PATH = Frame(
    "leaves", {"ccp_alpha": "float64"}, optional={"cv_loss": "float64", "cv_error": "float64"}
)
_TESTS = Frame(
    "node",
    {"column": "any", "children": "int64", "statistic": "float64", "degrees": "int64"}
    | {"p_value": "float64", "adjusted_p_value": "float64"},
)
_VALIDATION = Key("validation", Maybe(VALIDATION), at="validation_", default=None)
_CALIBRATION = Key("calibration", Maybe(CALIBRATION), at="_calibration_", default=None)
_NOTICES = Key("notices", List(TEXT), "what the fit warned of", "_notices_", default=())
_READING = Key(
    "reading_of_rows",
    Map(TEXT, ANY),
    "the flags by which `bcart fit` weighed, grouped and held out rows",
    "_reading_of_rows_",
    default={},
)
_LABELS = Key("labels", Map(TEXT, TEXT), "of columns, from their file", "_labels_", default={})
_SHORT = Choice("short model", lambda estimator: _kind_of(estimator), {})
_SEED = Key("seed", INTEGER, at="seed_")
_METHODS = {
    "bayesian": _Method(
        "bcart_jax:BayesianCART",
        (
            Key("posterior", POSTERIOR, at="posterior_"),
            _SEED,
            Key("settings", SETTINGS, "as used, which a resumed fit may inherit", "_settings_"),
            Key("short_tree", Maybe(Apart(_SHORT)), "if one was found and kept", "_short_"),
            _VALIDATION,
            _CALIBRATION,
        ),
        "posterior_.domain",
    ),
    "short": _Method(
        "bcart_jax:ShortTree",
        (Key("short_tree", SHORT_TREE, at="_result_"), _SEED, _VALIDATION, _CALIBRATION),
    ),
    "effect": _Method(
        "bcart_jax:Effect", (Key("effects", EFFECTS, at="_effects_"), _SEED), roles=("Tree",)
    ),
    "cart": _Method(
        "bcart_jax.methods:CART",
        (
            _TREE,
            Key("full_tree", FITTED_TREE, "before pruning", "_full_tree_"),
            Key(
                "split_sizes", Array("float64", "_"), "the least subtree with each", "_split_sizes_"
            ),
            Key("pruning_path", _PRUNING_PATH, at="pruning_path_"),
        ),
    ),
    "chaid": _Method("bcart_jax.methods:CHAID", (_TREE, Key("tests", _TESTS, at="tests_"))),
    "bumping": _Method("bcart_jax.methods:Bumping", (_TREE,)),
    "search": _Method(
        "bcart_jax.methods:Search",
        (
            _TREE,
            Key("best_fit_by_leaves", Map(INTEGER, FITTED_TREE), at="best_fit_by_leaves_"),
            Key("penalty", NUMBER, at="penalty_"),
        ),
    ),
    "bagging": _Method("bcart_jax.methods:Bagging", _BAGGED, "ensemble_.domain"),
    "forest": _Method("bcart_jax.methods:Forest", _BAGGED, "ensemble_.domain"),
    "boosting": _Method("bcart_jax.methods:Boosting", (_ENSEMBLE,), "ensemble_.domain"),
    "soft": _Method(
        "bcart_jax.methods:SoftTree",
        (
            Key("tree", SOFT_TREE, at="tree_"),
            Key("bounds", Array("float32 or float64", "_"), "by restart", "bounds_"),
        ),
        _soft_domain,
    ),
}
_CLASSES = {
    f"{name}_{role.lower()}": method.public_name + role
    for name, method in _METHODS.items()
    for role in method.roles
}


class Parameters(Record):
    """Those of an estimator's class, which is imported only once a file needs it."""

    def __init__(self, home: str) -> None:
        self.home, self.name, self.build = home, "parameters", dict
        self.scoped = self.inline = False

    @cached_property
    def keys(self) -> tuple[Key, ...]:  # type: ignore[override]
        defaults = resolve_name(self.home)().get_params()
        return tuple(
            Key(name, ANY, default=_BEFORE_IT_EXISTED.get(name, default))
            for name, default in defaults.items()
        )

    def __str__(self) -> str:
        return f"those of `{self.home.partition(':')[2]}`"


def _record(kind: str) -> Record:
    name, _, role = kind.rpartition("_")
    method, classifies = _METHODS[name], role == "classifier"
    known = {*_REBUILT, *(key.argument for key in (*method.fitted, _NOTICES, _LABELS, _READING))}

    def extras_of(estimator: Any) -> dict[str, Any]:
        return {k: v for k, v in vars(estimator).items() if is_fitted(k) and k not in known}

    def build(parameters: Any, domain: Domain, extras: Any, **fitted: Any) -> Any:
        require((domain.classes is not None) == classifies, f"has classes unfit for a {role}")
        require((domain.leaf is None) == (name == "soft"), f"has a leaf unfit for a {kind}")
        require(all(map(is_fitted, extras)), "has extras whose names do not end in _")
        estimator = resolve_name(_CLASSES[kind])(**parameters)
        vars(estimator).update(extras | fitted)
        estimator._remember_table(domain)
        return estimator

    return Record(
        kind,
        build,
        Key(
            "parameters",
            Parameters(_CLASSES[kind]),
            "one that is absent has its default",
            lambda estimator: estimator,
        ),
        Key("domain", DOMAIN, at=method.domain_at),
        *method.fitted,
        _NOTICES,
        _LABELS,
        _READING,
        Key("extras", Map(TEXT, ANY), "attributes ending in `_` that the user added", extras_of),
    )


def is_fitted(attribute: str) -> bool:
    return attribute.endswith("_") and not attribute.startswith("__")


def _kind_of(estimator: Any) -> str:
    cls = type(estimator)
    for kind, home in _CLASSES.items():
        if home.endswith(f":{cls.__name__}") and resolve_name(home) is cls:
            return kind
    raise TypeError(f"A {cls.__name__} cannot be saved: it is not the package's own. Use pickle.")


MODEL = Choice("model", _kind_of, {kind: _record(kind) for kind in _CLASSES})
_SHORT.options |= {kind: MODEL.options[kind] for kind in ("short_regressor", "short_classifier")}
