"""The records of a short tree, and of a calibration."""

from typing import Any

from bcart_jax._fitted.calibration import Calibration
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._io.records import (
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Array,
    Frame,
    Key,
    List,
    Map,
    Maybe,
    Record,
    require,
)
from bcart_jax._io.trees import ENSEMBLE, FITTED_TREE
from bcart_jax._search.short.edits import Edit
from bcart_jax._search.short.result import Rival, ShortTree
from bcart_jax._summaries.support import Support

_ERRORS = Array("float64", "2 _ _")
CALIBRATION = Record(
    "calibration",
    Calibration,
    Key("errors", _ERRORS, "by tree and leaf: the training rows' weight, and absolute errors"),
    Key("scores", Array("float64", "held"), "of the held-out rows, in rising order"),
    Key("weights", Array("float64", "held")),
    Key("missing", TEXT, "the strategy under which they were predicted"),
)
_STABILITY = Record(
    "stability",
    Support,
    Key("shares", Array("float64", "split"), "of the resamples that make it, from the left"),
    Key("exact", Array("float64", "split"), "those with the very same rows on each side"),
    Key("cuts", Array("int64", "split 3"), "the lower, median and upper cut's index, or -1"),
    Key("twins", Array("bool", "split column")),
    inline=True,
)
_LEAF_VALUES = Record(
    "leaf values",
    LeafValues,
    Key("outputs", Array("int64", "split+1"), "the class whose probability the value is"),
    *(Key(name, Array("float64", "split+1")) for name in ("values", "lower", "upper")),
    Key("observed", Maybe(Array("float64", "split+1")), "with no prior", default=None),
    Key("errors", Maybe(Array("float64", "split+1")), "of those, with no search", default=None),
    inline=True,
)
_RIVAL = Record(
    "rival",
    Rival,
    Key("tree", FITTED_TREE),
    Key("share", NUMBER, "of the resamples"),
    Key("added", List(INTEGER, list), "the ids of its splits that the short tree lacks"),
    Key("difference", TEXT),
)
_EDIT = Record(
    "edit",
    Edit,
    Key("action", TEXT, "split, replace, prune, forbid or round_cuts"),
    Key("node", Maybe(INTEGER), "its id in the tree before"),
    Key("by", Maybe(TEXT), "the column or the rule that was asked for"),
    Key("description", TEXT),
    Key("tree", FITTED_TREE, "as the edit left it"),
    Key("by_hand", List(INTEGER, list), "the positions of its splits that any edit chose"),
    Key("barred", Map(INTEGER, List(TEXT, list)), "by position, the columns forbidden under it"),
    Key("changed", List(INTEGER, list), "the ids of the nodes that this edit changed"),
    Key("loss_change", NUMBER, "on the training rows, against the tree that the search found"),
    Key("error", NUMBER, "of that"),
    Key("rows_moved", NUMBER),
    Key("stability", NUMBER, "of the new split, or NaN"),
    Key("supported", Maybe(FLAG), "whether its sides differ beyond chance"),
)
_COMPETITORS = Frame("node", {"column": "any", "rule": "any", "loss_change": "float64"})


def _short_tree(**fields: Any) -> ShortTree:
    short = ShortTree(**fields)
    sizes = [tree.n_leaves for tree in short.by_size]
    require(sizes == [*range(1, len(short.sizes) + 1)], "lacks the tree of some size")
    is_whole = short.n_leaves in sizes and len(short.leaf_values.values) == short.tree.n_leaves
    require(is_whole, "has leaves of another tree")
    return short


_FOLLOW_UP = Frame(
    "entry", {"node": "int64"} | dict.fromkeys(("time", "at_risk", "survival"), "float64")
)
_SIZES = Frame(
    "leaves",
    dict.fromkeys(("loss", "held_out_loss", "error"), "float64"),
    dict.fromkeys(("behind", "behind_error"), "float64"),
)
SHORT_TREE = Record(
    "short tree",
    _short_tree,
    Key("n_leaves", INTEGER, "of the tree that the search found"),
    Key("by_size", List(FITTED_TREE, list), "the best tree of 1, 2, ... leaves"),
    Key("stability", _STABILITY),
    Key("leaf_values", _LEAF_VALUES),
    Key("sizes", _SIZES),
    Key("rivals", List(_RIVAL, list)),
    Key("share", NUMBER, "of the resamples, whose trees divide the rows like this one"),
    Key("loss_name", TEXT),
    Key("resamples", INTEGER),
    Key("restarts", INTEGER),
    Key("agreeing", INTEGER, "the restarts that reached this tree's score on their own"),
    Key("is_cut_short", FLAG, "by the time limit"),
    Key("resampled", Maybe(ENSEMBLE), "each resample's tree", default=None),
    Key("errors", Maybe(_ERRORS), "of its leaves, as in a calibration", default=None),
    Key("calibration", Maybe(CALIBRATION), "from the errors of the folds' trees", default=None),
    Key("outcome_range", Maybe(Array("float64", "2")), "that no bound passes", default=None),
    Key("p_values", Maybe(Array("float64", "split")), "that its sides are alike", default=None),
    Key("competitors", Maybe(_COMPETITORS), "the nearest of each split", default=None),
    Key("edits", List(_EDIT), "of which the last has the tree that predicts", default=()),
    Key("n_fixed", INTEGER, "the splits that the user fixed", default=0),
    Key("back_end", Maybe(TEXT), "that passed over the rows in the search", default=None),
    Key("follow_up", Maybe(_FOLLOW_UP), "of censored times, by leaf", default=None),
)
