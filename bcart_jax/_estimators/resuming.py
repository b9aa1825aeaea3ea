"""Continuing an earlier run: finding it, and rebuilding the very problem that it was made on."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from bcart_jax._data import Schema, TrainingData
from bcart_jax._data.schema import column_position, named_position
from bcart_jax._io import files
from bcart_jax._io.checkpoints import SETTINGS, Checkpoint, Digests, Fingerprint
from bcart_jax._io.leaves import LEAF, as_first_fitted
from bcart_jax._io.posteriors import PRIOR_AND_LIMITS
from bcart_jax._io.v1.columns import with_old_columns
from bcart_jax._io.v1.digests import digests_of, old_problem
from bcart_jax._model.problem import PROBLEM_SETTINGS, Problem, make_problem
from bcart_jax._model.top_splits import read_top
from bcart_jax._sampler.run import Run, Settings

_LIMITS = "min_samples_leaf", "max_depth", "max_leaves"
_OTHER_DATA = "other data, weights, cuts or splits"


def run_of(estimator: Any) -> Run:
    run = getattr(getattr(estimator, "posterior_", None), "run", None)
    if run is None:
        raise ValueError("This model was not fitted by chains, so it has no run to continue.")
    return run


def read_checkpoint(
    resume: files.PathLike | None, checkpoint: files.PathLike | None
) -> Checkpoint | None:
    """The run that a fit continues: that of `resume`, or else of a `checkpoint` that exists."""
    existing = None
    if checkpoint is not None and Path(checkpoint).expanduser().is_file():
        kind, existing = files.read(checkpoint)
        if kind != "checkpoint":
            raise ValueError(
                f"The checkpoint would overwrite the model {str(checkpoint)!r}. Rename it."
            )
    if resume is None:
        return existing
    kind, saved = files.read(resume)
    if kind == "checkpoint":
        return saved
    run = run_of(saved)
    return Checkpoint(saved._settings_, Fingerprint.of(saved.posterior_.problem), run)


def known_parameters(earlier: Checkpoint) -> dict[str, Any]:
    """The estimator's parameters that define the run, as far as its file knows them."""
    known = earlier.settings | {"sampler": earlier.run.sampler, "random_state": earlier.run.seed}
    return {name: value for name, value in known.items() if name != "weights" and value is not None}


def known_columns(earlier: Checkpoint) -> dict[str, Any]:
    """The keys of a `--model` file that name columns, as far as the run's file knows them."""
    if isinstance(earlier.table, Digests):
        return {}
    domain = earlier.table.domain
    known = {
        "task": "regression" if domain.classes is None else "classification",
        "target": domain.target_name,
        "predictors": [column.name for column in domain.schema.own_columns],
        "categorical": sorted(_names(earlier.settings["categorical"], domain.schema)),
        "weights": earlier.settings["weights"],
    }
    return {key: value for key, value in known.items() if value is not None}


def settings_to_keep(
    problem: Problem, parameters: Mapping[str, Any], weights: Any
) -> dict[str, Any]:
    """What a file says about how its problem was made."""
    name = getattr(weights, "name", None)
    return (
        {key.name: parameters.get(key.name) for key in SETTINGS.keys}
        | {key.name: getattr(problem, key.name) for key in PRIOR_AND_LIMITS}
        | {"weights": name if isinstance(name, str) else None}
    )


def problem_for(
    data: TrainingData, parameters: Mapping[str, Any], earlier: Checkpoint | None
) -> Problem:
    """With an earlier run, on its columns and cuts, whichever today's rules would choose."""
    settings = {name: parameters[name] for name in PROBLEM_SETTINGS}
    if earlier is None:
        return make_problem(data, **settings)
    table = earlier.table
    if isinstance(table, Digests):
        settings["leaf"] = as_first_fitted(settings["leaf"], None)
        problem = old_problem(with_old_columns(data, parameters), settings)
        _require(problem.model.constraints is None, "no monotonic_cst or top_splits")
        digests = digests_of(problem)
        _require(digests.data == table.data, _OTHER_DATA)
        _require(digests.leaf == table.leaf, "other leaf settings")
    else:
        schema = table.domain.schema
        if not _same_columns(data.schema, parameters, schema, earlier.settings):
            columns = with_old_columns(data, parameters).schema
            _require(_same_columns(columns, parameters, schema, earlier.settings), _OTHER_DATA)
        settings["leaf"] = as_first_fitted(settings["leaf"], table.domain.leaf)
        data = replace(data, schema=schema, codes=schema.encode(data.X))
        # The schema holds any combinations already.
        settings["splits"] = "axis"
        problem = make_problem(data, **settings)
        found = Fingerprint.of(problem)
        is_alike = _same_constraints(problem, data, earlier.settings)
        _require(is_alike, "other monotonic_cst or top_splits")
        _require(found.rows == table.rows, _OTHER_DATA)
        leaves = LEAF.write(found.domain.leaf), LEAF.write(table.domain.leaf)
        _require(_close(*leaves) and _close(found.totals, table.totals), "other leaf settings")
    _require(problem.prior == earlier.settings["prior"], "other prior settings")
    for name in _LIMITS:
        value = earlier.settings[name]
        _require(getattr(problem, name) == value, f"{name} {value:g}")
    return problem


def checked_run(run: Run, settings: Settings) -> Run:
    for name in "sampler", "seed", "restarts":
        value = getattr(run, name)
        _require(getattr(settings, name) in (None, value), f"{name} {value!r}")
    return run


def _require(holds: bool, difference: str) -> None:
    if not holds:
        raise ValueError(
            f"The run to continue was made with {difference}. Use the same again, or start a new "
            "run with another file."
        )


def _same_constraints(problem: Problem, earlier: TrainingData, given: Mapping[str, Any]) -> bool:
    """`earlier` has the run's own columns, and so its directions and cuts."""
    top, tree = read_top(given["top_splits"], earlier)[1], problem.top
    return problem.data.schema.columns == earlier.schema.columns and _close(top, tree)


def _same_columns(
    schema: Schema, given: Mapping[str, Any], earlier: Schema, earlier_given: Mapping[str, Any]
) -> bool:
    """Whether two tables have the same names, and all that the user said of them agrees."""
    if schema.names != tuple(column.name for column in earlier.own_columns):
        return False
    cut = _names(given["cuts"], schema)
    labelled = _names(given["categorical"], schema) | _names(earlier_given["categorical"], schema)
    return (
        given["splits"] == earlier_given["splits"]
        and cut == _names(earlier_given["cuts"], schema)
        and all(
            (now.name not in cut or now.edges == then.edges)
            and (now.name not in labelled or now.kind == then.kind)
            for now, then in zip(schema.columns, earlier.own_columns, strict=True)
        )
    )


def _names(keys: Any, schema: Schema) -> set[str]:
    """The columns that a setting names, or gives by position."""
    keys = [] if keys is None else [keys] if isinstance(keys, str | Integral) else keys
    find = named_position if isinstance(keys, Mapping) else column_position
    positions = (find(key, schema.names) for key in keys)
    return {schema.names[position] for position in positions if position is not None}


def _close(first: Any, second: Any) -> bool:
    """Equal but for rounding, which differs between machines."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_close(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_close, first, second))
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape or not first.dtype.kind == second.dtype.kind == "f":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-9, atol=1e-12, equal_nan=True)
