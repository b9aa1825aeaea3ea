"""The records of trees: bare, fitted, in ensembles, and soft."""

from typing import Any

import numpy as np

from bcart_jax._fitted import Ensemble, FittedTree
from bcart_jax._fitted.leaf_intervals import SCORES, Bounds
from bcart_jax._fitted.routing import Surrogates
from bcart_jax._io.records import (
    INTEGER,
    NUMBER,
    TEXT,
    Array,
    Choice,
    Key,
    List,
    Maybe,
    Record,
    Scope,
    require,
)
from bcart_jax._tree.arrays import Tree
from bcart_jax._tree.rules import Rule


def rule_keys(axes: str) -> tuple[Key, Key]:
    """The keys for an object's `rules`."""
    return (
        Key("tests", Array("uint32", axes), "column << 17, missing left << 16, cut", "rules.test"),
        Key("subsets", Array("uint32", f"{axes} word"), "a bit a level going left", "rules.subset"),
    )


def trees(batch: str) -> Record:
    """Padded trees along the axes named in `batch`."""
    return Record(
        f"trees[{', '.join(batch.split())}]",
        _tree,
        Key(
            "positions",
            Array("uint32", f"{batch} slot"),
            "of the splits, left to right; 1 is the root",
        ),
        *rule_keys(f"{batch} slot"),
        Key("n_leaves", Array("int32", batch)),
        scoped=True,
        inline=True,
    )


def _tree(scope: Scope, positions: Any, tests: Any, subsets: Any, n_leaves: Any) -> Tree:
    tree = Tree(positions, Rule(tests, subsets), n_leaves)
    counted = np.count_nonzero(positions, axis=-1) + 1
    require(np.all(counted == n_leaves), "has numbers of leaves that do not match its splits")
    in_table = tree.rules.column[positions > 0] < scope.shared.get("column", np.inf)
    require(in_table.all(), "splits on a column that the table lacks")
    return tree


def sums_key(batch: str) -> Key:
    return Key("sums", Array("float64", f"statistic {batch} leaf"), "of each leaf's training rows")


def check_sums(trees: Tree, sums: np.ndarray) -> None:
    require(np.all(trees.n_leaves <= sums.shape[-1]), "has more leaves than sums")


def _surrogates_key(batch: str) -> Key:
    axes = f"{batch} slot rank"
    record = Record(
        f"surrogates[{batch}]",
        lambda tests, subsets, **rest: Surrogates(Rule(tests, subsets), **rest),
        *rule_keys(axes),
        Key("flipped", Array("bool", axes), "the rows for which the rule holds go right"),
        Key("agreement", Array("float32", axes), "with the split; 0 for no surrogate"),
        inline=True,
    )
    return Key("surrogates", Maybe(record))


def _fitted_tree(scope: Scope, **fields: Any) -> FittedTree:
    check_sums(fields["tree"], fields["sums"])
    if bounds := fields["bounds"]:
        fits = len(bounds.outputs) == fields["tree"].n_leaves and len(bounds.quantiles) == len(
            SCORES
        )
        require(fits and bounds.outputs.max() < len(bounds.values), "has bounds of another tree")
    return FittedTree(scope.shared["domain"], **fields)


def _ensemble(scope: Scope, **fields: Any) -> Ensemble:
    check_sums(fields["trees"], fields["sums"])
    return Ensemble(scope.shared["domain"], **fields)


_BOUNDS = Record(
    "bounds",
    lambda scope, **fields: Bounds(**fields),
    Key("values", Array("float64", "value bounded"), "each leaf's mean, or its shares"),
    Key(
        "quantiles",
        Array("float64", "_ value bounded"),
        "of those, at 21 normal scores from -4.11 to 4.11",
    ),
    Key("outputs", Array("int64", "bounded"), "the class that each leaf shows"),
    Key("correlation", NUMBER, "between two leaves' errors"),
    scoped=True,
)
FITTED_TREE = Record(
    "fitted tree",
    _fitted_tree,
    Key("tree", trees("")),
    sums_key(""),
    Key("probability", Maybe(NUMBER), "in the posterior"),
    Key("error", Maybe(NUMBER), "the Monte Carlo error of that"),
    Key("restarts", Maybe(INTEGER), "how many found it"),
    Key("groups", Maybe(INTEGER), "how many groups of restarts found it"),
    Key("log_weight", Maybe(NUMBER), "of the prior times the likelihood"),
    Key("merged", List(INTEGER), "positions shown as part of a multiway split"),
    _surrogates_key(""),
    Key(
        "counted",
        Maybe(Array("float64", "_ leaf")),
        "under sampling weights, each leaf's rows: by class, or in one line",
        lambda tree: tree._sampled_rows,
        default=None,
    ),
    Key("bounds", Maybe(_BOUNDS), "that allow for the search", default=None),
    scoped=True,
)
ENSEMBLE = Record(
    "ensemble",
    _ensemble,
    Key("trees", trees("tree")),
    sums_key("tree"),
    Key("weights", Array("float64", "tree")),
    _surrogates_key("tree"),
    scoped=True,
)

# Soft trees are imported on first use, as their package needs an optimiser.
_SOFT = "bcart_jax._methods.soft"
_FEATURE = Record(
    "feature",
    f"{_SOFT}.design:Feature",
    Key("name", TEXT),
    Key("position", INTEGER, "of its column"),
    Key("flags", Maybe(Array("bool or float64", "_")), "its value by bin; null for a number"),
    Key("centre", NUMBER),
    Key("scale", NUMBER),
)
_SOFT_NODE = Choice("soft node", lambda node: "gate" if hasattr(node, "left") else "expert", {})
_SOFT_NODE.options["gate"] = Record(
    "gate",
    f"{_SOFT}.tree:Gate",
    Key("coefficients", Array("float64", "feature+1"), "of the log odds of going left"),
    Key("left", _SOFT_NODE),
    Key("right", _SOFT_NODE),
)
_SOFT_NODE.options["expert"] = Record(
    "expert",
    f"{_SOFT}.tree:Expert",
    Key("coefficients", Array("float64", "output feature+1"), "of the mean, or of log odds"),
    Key("rows", NUMBER, "the weight that arrives"),
)


def _soft_tree(scope: Scope, features: Any, root: Any) -> Any:
    from bcart_jax._methods.soft.design import Design
    from bcart_jax._methods.soft.tree import SoftTree

    domain = scope.shared["domain"]
    return SoftTree(Design(domain.schema, features), root, domain.classes, domain.target_name)


SOFT_TREE = Record(
    "soft tree",
    _soft_tree,
    Key("features", List(_FEATURE, axis="feature"), at="design.features"),
    Key("root", _SOFT_NODE),
    scoped=True,
)
