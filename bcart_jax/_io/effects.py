"""The record of an effect tree."""

from typing import Any

from bcart_jax._io.leaves import DOMAIN
from bcart_jax._io.records import (
    FLAG,
    LABEL,
    NUMBER,
    TEXT,
    Apart,
    Array,
    Frame,
    Key,
    List,
    Maybe,
    Record,
    require,
)
from bcart_jax._io.short_trees import SHORT_TREE
from bcart_jax._io.trees import FITTED_TREE
from bcart_jax._io.withholding import withhold_unused

_HOME = "bcart_jax._effects"  # imported on first use
_DESIGN = Record(
    "design",
    f"{_HOME}.trial:Comparison",
    Key("treatment", TEXT, "its column"),
    Key("control", LABEL),
    Key("treated", List(LABEL, axis="treatment")),
    Key("event", Maybe(LABEL), "the label whose risk is compared"),
    Key("horizon", Maybe(NUMBER), "of the restricted mean"),
    Key("propensity", Maybe(TEXT), "its columns"),
    Key("randomised", FLAG),
    Key("higher_is_better", Maybe(FLAG), "null if that is not known"),
    inline=True,
)
_POLICY = Record(
    "policy",
    f"{_HOME}.policy:Policy",
    Key("costs", List(NUMBER, axis="treatment")),
    Key("higher_is_better", FLAG),
    Key("budget", Maybe(NUMBER), "the largest share of the rows to treat"),
    inline=True,
)
_GAIN = dict.fromkeys(("gain", "lower", "upper"), "float64")
_GAINS = Key("gains", Maybe(Frame("over_treating", _GAIN)), "on held-out rows")
_ROWS = Key("rows", Array("int64", "subgroup treatment+1"), "of each arm, the control first")
_ESTIMATES = Key("estimates", Array("float64", "subgroup treatment 3"), "with their intervals")
_OVERALL = Key("overall", Array("float64", "treatment 3"))
_CAUTIONS = Key("cautions", List(TEXT, list))
_SPREAD = dict.fromkeys(("effective_rows", "least", "low", "median", "high", "most"), "float64")
_CONFOUNDING = Record(
    "confounding",
    f"{_HOME}.confounding:Confounding",
    Key("overlap", Frame("arm", {"rows": "int64"} | _SPREAD)),
    Key("balance", Frame("column", {"before": "float64", "after": "float64"})),
    Key(
        "strengths", Array("float64", "treatment 2"), "that bring the effect, or its interval, to 0"
    ),
    inline=True,
)
_ESTIMATE = Record(
    "estimate",
    f"{_HOME}.selection:Estimate",
    *(Key(name, NUMBER) for name in ("value", "lower", "upper")),
)
_REPLICATION = Record(
    "replication",
    f"{_HOME}.result:Replication",
    *(_ROWS, _ESTIMATES, _OVERALL),
    Key("slope", _ESTIMATE, "of the new rows' effects on the fitted ones"),
    *(_GAINS, _CAUTIONS),
    inline=True,
)


class _Withholding(Apart):
    def write(self, value: Any) -> Any:
        withhold_unused(content := super().write(value))
        return content


_UNKNOWN = Record(
    "tree apart",
    lambda domain, tree: tree,
    Key("domain", DOMAIN),
    Key("tree", FITTED_TREE, at=lambda tree: tree),
)


def _effects(**fields: Any) -> Any:
    from bcart_jax._effects.result import Effects

    effects = Effects(**fields)
    require(len(effects.rows) == effects.short.tree.n_leaves, "has arms of another tree")
    statistics = 2 + 4 * len(effects.overall)
    require(len(effects.short.tree.sums) == statistics, "has a tree of other arms")
    return effects


EFFECTS = Record(
    "effects",
    _effects,
    Key("design", _DESIGN),
    Key("short", SHORT_TREE, "of the rows' scores"),
    _ROWS,
    Key("outcomes", Array("float64", "subgroup treatment+1"), "each arm's mean"),
    *(_ESTIMATES, _OVERALL),
    Key("agreement", Array("float64", "subgroup"), "the resamples with the same best arm"),
    Key("probability_varies", NUMBER, "NaN if no split was allowed"),
    Key("policy", Maybe(_POLICY)),
    _GAINS,
    Key("gain_curve", Maybe(Frame("budget", _GAIN | {"by_lot": "float64"})), default=None),
    _CAUTIONS,
    Key(
        "unknown",
        Maybe(_Withholding(_UNKNOWN)),
        "over a half where no effect is known",
        default=None,
    ),
    Key("confounding", Maybe(_CONFOUNDING), "without randomisation", default=None),
    Key("validation", Maybe(_REPLICATION), "on new rows", default=None),
)
