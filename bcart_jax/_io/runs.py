"""The record of a run, and its migration from format 1."""

from collections.abc import Callable
from typing import Any

from bcart_jax._io.records import FLAG, INTEGER, NUMBER, TEXT, Array, Key, List, Record
from bcart_jax._io.trees import rule_keys, trees
from bcart_jax._moves.favourites import Favourites
from bcart_jax._sampling import Run
from bcart_jax._sampling.records import Champions, Segment
from bcart_jax._tree.rules import Rule

_FAVOURITES = Record(
    "rule proposal",
    lambda tests, subsets, **rest: Favourites(Rule(tests, subsets), **rest),
    *rule_keys("slot"),
    Key("log_density", Array("float64", "slot")),
    Key("tickets", Array("int32", "_")),
    Key("log_prior_share", NUMBER),
)
_CHAMPIONS = Record(
    "best trees",
    Champions,
    Key("trees", trees("tree")),
    Key("restarts", Array("int64", "tree")),
    Key("scores", Array("float64", "tree")),
)
_SEGMENT = Record(
    "segment",
    Segment,
    Key("start", INTEGER),
    Key("end", INTEGER),
    Key("betas", Array("float64", "rung")),
    Key("annealing", FLAG),
    Key("leaves", Array("int64", "restart _")),
    Key("roots", Array("int64", "restart column+1")),
    Key("round_trips", Array("int64", "restart")),
    Key("rejections", Array("int64", "restart rung")),
    Key("log_stones", Array("float64", "restart rung")),
    Key("draws", trees("restart draw")),
    Key("log_weights", Array("float64", "restart draw")),
    Key("draw_steps", Array("int64", "draw")),
)
RUN = Record(
    "run",
    Run,
    Key("sampler", TEXT),
    Key("seed", INTEGER),
    Key("trees", trees("restart rung")),
    Key("from_prior", Array("bool", "restart rung")),
    Key("betas", Array("float64", "rung")),
    Key("schedule", Array("int32", "_")),
    Key("favourites", _FAVOURITES),
    Key("draws_per_round", INTEGER),
    Key("heaviest", _CHAMPIONS),
    Key("best_fitting", _CHAMPIONS),
    Key("step", INTEGER),
    Key("all_steps", INTEGER),
    Key("tuned_at", INTEGER),
    Key("settled", FLAG),
    Key("segments", List(_SEGMENT)),
    Key("compile_seconds", NUMBER),
    Key("sampling_seconds", NUMBER),
    Key("leaps", FLAG),
)

# By class in format 1: from its fields, with the objects in them already migrated, to its keys.
FROM_FORMAT_1: dict[str, Callable[..., dict[str, Any]]] = {
    "Favourites": lambda rules, **rest: rules | rest,
    "Champions": dict,
    "Segment": dict,
    "Run": lambda **fields: {"leaps": False} | fields,
}
