"""The record of a run."""

from collections.abc import Collection
from typing import Any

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
from bcart_jax._io.v1.divided_run import DividedRun
from bcart_jax._sampler.adaptation import SAMPLERS
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.records import BestTrees, Sample, Segment
from bcart_jax._sampler.run import Run

_BEST_TREES = Record(
    "best trees",
    BestTrees,
    Key("trees", trees("tree"), "the best of a restart at one size"),
    Key("restarts", Array("int64", "tree"), "numbered within the group"),
    Key("scores", Array("float64", "tree")),
)
SAMPLE = Record(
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
    Key("sample", SAMPLE, "of the cold chains"),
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


def learned_by(sampler: str, held: Collection[str] = ()) -> Record:
    require(sampler in SAMPLERS, f"has the unknown sampler {sampler!r}")
    arrays = (
        each
        for adaptation in SAMPLERS[sampler].adaptations
        if not adaptation.starts_late or any(key in held for key, *_ in adaptation.learns)
        for each in adaptation.learns
    )
    return Record("learned", dict, *(Key(key, Array(*layout)) for key, *layout in arrays))


def _run(scope: Scope, shared_until: int, **fields: Any) -> Run:
    run = DividedRun(**fields, shared_until=shared_until) if shared_until else Run(**fields)
    require(len({group.step for group in run.groups}) == 1, "needs groups that are at one step")
    for index, group in enumerate(run.groups):
        with under(f"groups/{index}/learned"):
            learned_by(run.sampler, group.learned).read(group.learned, scope)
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
    Key(
        "shared_until",
        INTEGER,
        "the step at which a run of format 1 was divided into groups",
        lambda run: getattr(run, "shared_until", 0),
    ),
    scoped=True,
)
