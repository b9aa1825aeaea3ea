"""The record of an effect tree."""

from typing import Any

from bcart_jax._io.records import (
    FLAG,
    LABEL,
    NUMBER,
    TEXT,
    Frame,
    Key,
    List,
    Maybe,
    Record,
    require,
)
from bcart_jax._io.short_trees import SHORT_TREE

_HOME = "bcart_jax._effects"  # imported on first use
_DESIGN = Record(
    "design",
    f"{_HOME}.trial:Design",
    Key("treatment", TEXT, "its column"),
    Key("control", LABEL),
    Key("treated", LABEL),
    Key("event", Maybe(LABEL), "the label whose risk is compared"),
    Key("horizon", Maybe(NUMBER), "of the restricted mean"),
    Key("propensity", Maybe(TEXT), "its column"),
)
_ARMS = {
    f"{arm}_{name}": dtype
    for arm in ("control", "treated")
    for name, dtype in (("rows", "int64"), ("outcome", "float64"))
}
_ESTIMATE = Record(
    "estimate",
    f"{_HOME}.selection:Estimate",
    *(Key(name, NUMBER) for name in ("value", "lower", "upper")),
)
_POLICY = Record(
    "policy", f"{_HOME}.policy:Policy", Key("cost", NUMBER), Key("higher_is_better", FLAG)
)
_GAINS = Frame("over_treating", dict.fromkeys(("gain", "lower", "upper"), "float64"))


def _effects(**fields: Any) -> Any:
    from bcart_jax._effects.result import Effects

    effects = Effects(**fields)
    require(effects.arms.index.equals(effects.short.leaves.index), "has arms of another tree")
    return effects


EFFECTS = Record(
    "effects",
    _effects,
    Key("design", _DESIGN),
    Key("short", SHORT_TREE, "of the rows' scores"),
    Key("arms", Frame("node", _ARMS)),
    Key("overall", _ESTIMATE),
    Key("probability_varies", NUMBER, "NaN if no split was allowed"),
    Key("policy", Maybe(_POLICY)),
    Key("gains", Maybe(_GAINS), "on held-out rows"),
    Key("cautions", List(TEXT, list)),
)
