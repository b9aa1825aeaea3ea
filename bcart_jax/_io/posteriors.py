"""The record of a posterior, with the problem that it answers."""

from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from bcart_jax._data import Design, TrainingData
from bcart_jax._io.records import (
    ANY,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Array,
    Choice,
    Frame,
    Key,
    List,
    Map,
    Maybe,
    Record,
    Scope,
    require,
)
from bcart_jax._io.runs import RUN
from bcart_jax._io.trees import ENSEMBLE, FITTED_TREE, check_sums, sums_key, trees
from bcart_jax._model.problem import Problem, assemble_problem
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.posterior import Draws, Effort, Verdict

_PRIOR = Choice(
    "prior",
    itemgetter("kind"),
    {
        kind: Record(f"{kind} prior", partial(dict, kind=kind), *(Key(k, NUMBER) for k in keys))
        for kind, keys in {"poisson": ["rate"], "depth": ["alpha", "beta"]}.items()
    },
)
PRIOR_AND_LIMITS = (
    Key("prior", _PRIOR, "on the shape"),
    Key("min_samples_leaf", NUMBER),
    Key("max_depth", INTEGER),
    Key("max_leaves", INTEGER),
)


def _design(**fields: Any) -> Design:
    design = Design(**fields)
    require(design.kind in ("repeats", "sampling"), "has an unknown kind of weights")
    for labels in design.groups, design.strata, design.copies:
        require(labels is None or 0 <= labels.min() <= labels.max() < len(labels), "has bad labels")
    return design


_DESIGN = Record(
    "sampling design",
    _design,
    Key("kind", TEXT, 'of the weights: "repeats" or "sampling"'),
    Key("weights", Array("float64", "row"), "as given"),
    Key("counts", Array("float64", "row"), "the observations that each row is"),
    *(Key(name, Maybe(Array("int32", "row"))) for name in ("groups", "strata", "copies")),
)


def _problem(
    scope: Scope, codes: Any, y: Any, weights: Any, design: Any, row_weight: float, **rest: Any
) -> Problem:
    domain = scope.shared["domain"]
    require((y.dtype == "int32") == (domain.classes is not None), "has the wrong type of target")
    has_rows = rest["features"] is None or np.shape(rest["features"])[-1:] == y.shape
    require(has_rows, "has features whose last axis is not the rows")
    target = y, domain.classes, domain.target_name
    data = TrainingData(
        domain.schema, codes, weights, *target, None, design, domain.decision, row_weight
    )
    data = replace(data, design=design or Design.of_repeats(data.repeats))
    return assemble_problem(data, domain.leaf, **rest)


_PROBLEM = Record(
    "problem",
    _problem,
    Key("codes", Array("uint16", "column row"), "each value's bin; 65535 if missing", "data.codes"),
    Key("y", Array("float64 or int32", "row"), "the target, or its class's index", "data.y"),
    Key("weights", Array("float64", "row"), "as the likelihood sees them", "data.weights"),
    Key(
        "design",
        Maybe(_DESIGN),
        "null if the rows are independent, and their weights are repeats",
        lambda problem: None if problem.data.design.is_plain else problem.data.design,
        default=None,
    ),
    Key("row_weight", NUMBER, "a row's, for `min_samples_leaf`", "data.row_weight", default=1.0),
    Key("features", ANY, "what the leaf model reads of the training rows, or null"),
    Key("statistics", Array("int64", "row statistic"), "the weight, then the leaf model's"),
    Key("units", Array("float64", "statistic"), "what 1 stands for in those", "model.units"),
    *PRIOR_AND_LIMITS,
    Key("top", Maybe(trees("")), "the splits that the user fixed", default=None),
    scoped=True,
)


def _draws(**fields: Any) -> Draws:
    check_sums(fields["trees"], fields["sums"])
    return Draws(**fields)


_DRAWS = Record(
    "draws",
    _draws,
    Key("trees", trees("restart draw")),
    sums_key("restart draw"),
    Key("log_prior", Array("float64", "restart draw")),
    Key("log_likelihood", Array("float64", "restart draw")),
    Key("tree_key", Array("uint64", "restart draw"), "equal for the same tree"),
    Key("partition_key", Array("uint64", "restart draw"), "equal for the same grouping of rows"),
)
_VERDICT = Record(
    "verdict",
    Verdict,
    Key("converged", FLAG),
    Key("headline", TEXT),
    Key("reasons", List(TEXT)),
    Key("advice", List(TEXT)),
    Key("r_hat", Map(TEXT, NUMBER), "by quantity"),
    Key("ess", Map(TEXT, NUMBER), "by quantity"),
    Key("round_trips", Maybe(INTEGER)),
    Key("leaves_error", Maybe(NUMBER), "in total variation"),
    Key("root_error", Maybe(NUMBER), "in total variation"),
    Key("bound", Maybe(NUMBER), "on both distances, at 95%"),
    Key("advised_steps", Maybe(INTEGER), "of one chain, if told to run longer", default=None),
)
_EFFORT = Record(
    "effort",
    Effort,
    Key("device", TEXT),
    Key("back_end", TEXT),
    Key("restarts", INTEGER),
    Key("rungs", INTEGER),
    Key("steps", INTEGER, "of all chains"),
    Key("compile_seconds", NUMBER),
    Key("sampling_seconds", NUMBER),
    Key("stopped_by", TEXT),
    Key("groups", INTEGER, "that shared nothing"),
)
_SHARES = {"probability": "float64", "error": "float64"}
POSTERIOR = Record(
    "posterior",
    lambda scope, **fields: ToldPosterior(domain=scope.shared["domain"], **fields),
    Key("problem", _PROBLEM),
    Key("sampler", TEXT),
    Key("run", Maybe(RUN), "null if no chains ran"),
    Key("leaves", Frame("leaves", _SHARES)),
    Key("root", Frame("column", _SHARES)),
    Key("inclusion", Frame("column", _SHARES)),
    Key("top_trees", List(FITTED_TREE, list), "the most probable first"),
    Key("nearest_tree", FITTED_TREE),
    Key("modal_tree_by_leaves", Map(INTEGER, FITTED_TREE)),
    Key("best_fit_by_leaves", Map(INTEGER, FITTED_TREE)),
    Key("restart_modal_trees", List(FITTED_TREE, list)),
    Key("draws", _DRAWS),
    Key("ensemble", ENSEMBLE, "the draws that predictions average over"),
    Key("verdict", _VERDICT),
    Key("ladder", Frame("rung", {"beta": "float64", "rejection": "float64"})),
    Key("log_evidence", Maybe(NUMBER)),
    Key("log_evidence_error", Maybe(NUMBER)),
    Key("effort", _EFFORT),
    scoped=True,
)
