"""Takes from a model's record the cuts and levels that it does not need.

They are values of the training rows, such as names, and a model is made to be passed on.
"""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from bcart_jax._tree.rules import Rule

Content = dict[str, Any]

# Trees that are only set beside the one that predicts. They split on noise too, such as names.
_ASIDE = "by_size", "rivals", "resampled", "full_tree", "best_fit_by_leaves"
_FEW_LEVELS = 20  # which such a tree may keep


def withhold_unused(model: Content) -> None:
    """In place, though no array is written to. Each cut that stays gets its new index."""
    columns = model["domain"]["schema"]["columns"]
    shorts = [record for record in _records(model) if "by_size" in record]
    found = [short["by_size"][short["n_leaves"] - 1] for short in shorts]
    used, predicting = _cuts_in(model), _cuts_in([model, found], skipped=_ASIDE)
    ranges: list[tuple[int, Any]] = []
    for short, tree in zip(shorts, found, strict=True):
        tree = short["edits"][-1]["tree"] if short["edits"] else tree
        short["stability"]["cuts"] = cuts = short["stability"]["cuts"].copy()
        rules, is_real = _rules(tree["tree"])
        ranges += zip(rules.column[is_real].tolist(), cuts, strict=True)
    for position, cuts in ranges:
        used[position].update(cuts.tolist())

    kept = [_keep_cuts(column, used.get(position, ())) for position, column in enumerate(columns)]
    for record in _tables(model):
        rules, is_real = _rules(record)
        cuts = rules.cut
        for position in used:
            own = is_real & (rules.column == position)
            cuts[own] = np.searchsorted(kept[position], cuts[own])
        record["tests"] = (rules.test - rules.cut + cuts).astype(np.uint32)
    for position, cuts in ranges:
        cuts[cuts >= 0] = np.searchsorted(kept[position], cuts[cuts >= 0])

    tables = [short["competitors"] for short in shorts if short["competitors"] is not None]
    listed = {name for table in tables for name in table["column"]}
    for position, column in enumerate(columns):
        is_named = position in used or column["name"] in listed
        count = 0 if column["kind"] == "boolean" else len(column["levels"])
        if position not in predicting and count > _FEW_LEVELS * is_named:
            column["levels"] = [f"withheld {level + 1}" for level in range(count)]
            column["is_withheld"] = True
    for rival in (rival for short in shorts for rival in short["rivals"]):
        if names := [columns[at]["name"] for at in _cuts_in(rival) if columns[at]["is_withheld"]]:
            rival["difference"] = f"splits on {' and '.join(names)}"
    withheld = [column["name"] for column in columns if column["is_withheld"]]
    for short in shorts:
        if (table := short["competitors"]) is not None:
            rules = table["rule"].mask(
                table["column"].isin(withheld), "a rule on " + table["column"]
            )
            short["competitors"] = table.assign(rule=rules)


def _keep_cuts(column: Content, cuts: Collection[int]) -> list[int]:
    """Leaves the column what these cuts need, and returns the old indices of its edges."""
    edges = column["edges"]
    if column["levels"] or column["zero_or_one"]:  # These edges are no values of any row.
        return list(range(len(edges)))
    if cuts and column["kind"] == "datetime":  # Its span gives a two-digit year its century.
        cuts = {*cuts, 0, len(edges) - 1}
    kept = sorted(cut for cut in cuts if 0 <= cut < len(edges))
    column["edges"] = [edges[cut] for cut in kept]
    return kept


def _cuts_in(content: Any, skipped: Collection[str] = ()) -> dict[int, set[int]]:
    """By the position of each column that is split on."""
    cuts: dict[int, set[int]] = {}
    for rules, is_real in map(_rules, _tables(content, skipped)):
        distinct = rules._replace(test=np.unique(rules.test[is_real]))
        for position, cut in zip(distinct.column.tolist(), distinct.cut.tolist(), strict=True):
            cuts.setdefault(position, set()).add(cut)
    return cuts


def _records(content: Any, skipped: Collection[str] = ()) -> Iterator[Content]:
    if isinstance(content, dict):
        yield content
        passed_over = "domain", "parameters", "extras", "unknown", *skipped  # That has its own.
        content = [value for key, value in content.items() if key not in passed_over]
    for part in content if isinstance(content, list) else ():
        yield from _records(part, skipped)


def _tables(content: Any, skipped: Collection[str] = ()) -> Iterator[Content]:
    """The records of trees and of surrogates."""
    return (each for each in _records(content, skipped) if {"tests", "subsets"} <= each.keys())


def _rules(table: Content) -> tuple[Rule, np.ndarray]:
    """And which of them are not padding."""
    is_real = table["positions" if "positions" in table else "agreement"] > 0
    return Rule(table["tests"], table["subsets"]), is_real
