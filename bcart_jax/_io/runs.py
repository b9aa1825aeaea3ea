"""The record of a run, and its migration from format 1."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bcart_jax._io.records import (
    ANY,
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Array,
    Key,
    List,
    Map,
    Record,
    Scope,
    require,
    under,
)
from bcart_jax._io.trees import trees
from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.plan import group_seeds, restarts_by_group
from bcart_jax._sampler.groups.records import BestTrees, Sample, Segment
from bcart_jax._sampler.run import Run

Keys = dict[str, Any]

_BEST_TREES = Record(
    "best trees",
    BestTrees,
    Key("trees", trees("tree"), "each restart's best of each size"),
    Key("restarts", Array("int64", "tree"), "numbered within the group"),
    Key("scores", Array("float64", "tree")),
)
_SAMPLE = Record(
    "sample",
    Sample,
    Key("leaves", Array("int64", "restart _"), "the sweeps that ended at each leaf count"),
    Key("roots", Array("int64", "restart column+1"), "and at each root column, or with no split"),
    Key("round_trips", Array("int64", "restart")),
    Key("draws", trees("restart draw")),
    Key("log_weights", Array("float64", "restart draw")),
    Key("draw_steps", Array("int64", "draw")),
    inline=True,
)
_SEGMENT = Record(
    "segment",
    Segment,
    Key("start", INTEGER, "its first step"),
    Key("end", INTEGER),
    Key("betas", Array("float64", "rung")),
    Key("annealing", FLAG),
    Key("rejections", Array("int64", "restart rung"), "of swaps, in units of 2^-20"),
    Key("log_stones", Array("float64", "restart rung"), "the stepping stones' sums"),
    Key("sample", _SAMPLE, "of the cold chains"),
)
_GROUP = Record(
    "group",
    Group,
    Key("seed", INTEGER),
    Key("trees", trees("restart rung")),
    Key("from_prior", Array("bool", "restart rung"), "on the way back of a round trip"),
    Key("betas", Array("float64", "rung")),
    Key("learned", Map(TEXT, ANY), "arrays, under the keys of the sampler's adaptations"),
    Key("draws_per_round", INTEGER),
    Key("heaviest", _BEST_TREES, "by weight"),
    Key("best_fitting", _BEST_TREES, "by loss"),
    Key("step", INTEGER, "of each chain"),
    Key("warm_up", INTEGER, "the last step at which its kernels changed much"),
    Key("settled", FLAG, "whether the ladder and the rule proposal are frozen"),
    Key("segments", List(_SEGMENT)),
)


def _learned_by(sampler: str) -> Record:
    require(sampler in SAMPLERS, f"has the unknown sampler {sampler!r}")
    arrays = (each for adaptation in SAMPLERS[sampler].adaptations for each in adaptation.learns)
    return Record("learned", dict, *(Key(key, Array(*layout)) for key, *layout in arrays))


def _run(scope: Scope, **fields: Any) -> Run:
    run = Run(**fields)
    require(len({group.step for group in run.groups}) == 1, "needs groups that are at one step")
    for index, group in enumerate(run.groups):
        with under(f"groups/{index}/learned"):
            _learned_by(run.sampler).read(group.learned, scope)
    return run


RUN = Record(
    "run",
    _run,
    Key("sampler", TEXT),
    Key("seed", INTEGER),
    Key("groups", List(_GROUP)),
    Key("all_steps", INTEGER, "of all chains"),
    Key("compile_seconds", NUMBER),
    Key("sampling_seconds", NUMBER),
    Key("shared_until", INTEGER, "the step at which a run of format 1 was divided into groups"),
    scoped=True,
)


def _segment(**old: Any) -> Keys:
    return {"sample": {key.name: old.pop(key.name) for key in _SAMPLE.keys}} | old


def _divided_run(leaps: bool = False, **old: Any) -> Keys:
    """Its restarts learned together. Each group takes some, and a copy of what they knew."""
    proposal, _ = old.pop("favourites"), old.pop("schedule")
    slots, counts = np.unique(proposal["tickets"][proposal["tickets"] >= 0], return_counts=True)
    learned = {"rule_tests": proposal["tests"][slots], "rule_subsets": proposal["subsets"][slots]}
    learned |= {"rule_counts": counts, "independence": np.array(leaps)}
    alike = {key: old.pop(key) for key in ("betas", "draws_per_round", "step", "settled")}
    alike |= {"warm_up": old.pop("tuned_at")}
    alike |= {"learned": _learned_by(old["sampler"]).write(learned)}
    chains = {key: old.pop(key) for key in ("trees", "from_prior", "segments")}
    best = {key: old.pop(key) for key in ("heaviest", "best_fitting")}
    members, groups = restarts_by_group(len(chains["from_prior"])), []
    for seed, own in zip(group_seeds(old["seed"], len(members)), members, strict=True):
        group = {"seed": seed} | alike | _rows(chains, own)
        for key, found in best.items():
            group[key] = _rows(found, np.isin(found["restarts"], own))
            group[key]["restarts"] -= own[0]
        groups.append(group)
    return old | {"groups": groups, "shared_until": alike["step"]}


def _rows(value: Any, index: np.ndarray, key: str = "") -> Any:
    """Of every array within plain data, but for those that all restarts share."""
    if isinstance(value, dict):
        return {key: _rows(item, index, key) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_rows(item, index) for item in value]
    is_shared = key in ("betas", "draw_steps") or not isinstance(value, np.ndarray)
    return value if is_shared else value[index]


# By class in format 1: from its fields, with the objects in them already migrated, to its keys.
FROM_FORMAT_1: dict[str, Callable[..., Keys]] = {
    "Favourites": lambda rules, **rest: rules | rest,
    "Champions": dict,
    "Segment": _segment,
    "Run": _divided_run,
}
