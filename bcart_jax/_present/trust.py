"""One sentence on how far to rely on a tree."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.events import LEVEL
from bcart_jax._formatting import leaves_in_words, rate, to_the_width
from bcart_jax._present.validation import new_rows, shift_in_words
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation.result import FOREST, Validation

_FIRM = 0.7  # a split's stability
_CLEARLY = 2  # standard errors
_FALSE_ALARM = 0.03  # the chance that so many leaves disagree, though nothing has changed
_AS_GOOD = 0.9  # of the best method's gain


class Trust(NamedTuple):
    predicts: bool  # as far as is known
    sentence: str


def trust_in(
    tree: FittedTree,
    name: str,
    short: ShortTree | None,
    validation: Validation | None,
    no_split: str = "",
) -> Trust:
    """`name` is the tree's in the validation, and `short` is given if it is the short tree.

    `no_split` says what a single leaf means, if that is more than the lack of a split.
    """
    if validation is None or name not in validation.leaves_by_tree:
        validation = None
    change = validation and _change(validation, name)
    if tree.n_leaves == 1:
        stale = f", and its value no longer holds: {change}" if change else ""
        no_split = no_split or "This tree has no split: it treats every row alike"
        return Trust(False, f"{no_split}{stale}.")
    shares = list(short.stability_by_node.values()) if short else []
    splits = _of_the_splits(tree, shares)
    if validation is None:
        return Trust(False, _untried(tree, short, splits))
    scores, rows = validation.scores, new_rows(validation)
    if change:
        return Trust(False, f"Do not rely on this tree's values, which no longer hold: {change}.")
    if validation.seen_share:
        return Trust(
            False,
            f"This tree has not had a fair trial: {validation.seen_share:.0%} of the rows that it "
            "was validated on seem to be its own training rows.",
        )
    if not scores["gain"][name] > _CLEARLY * scores["gain_error"][name]:
        return Trust(
            False,
            f"Do not rely on this tree yet: on {rows} it did not predict clearly better than "
            f"{_without(tree)}.",
        )
    explained = scores[
        "r2" if validation.loss_name.startswith("RMSE") and "r2" in scores else "gain"
    ]
    share = explained[name] / explained.max()
    result = f"predicted clearly better than {_without(tree)}"
    if share < _AS_GOOD:
        result = f"explained {share:.0%} as much as the best method tried"
    elif FOREST in scores.index:
        result = "predicted about as well as any method tried"
    advice = "This tree holds up" + " as a summary" * bool(share < _AS_GOOD)
    if min(shares, default=0) < _FIRM:
        advice = "Trust this tree's predictions more than its exact splits"
    return Trust(True, f"{advice}: on {rows} it {result}, and {splits}.")


def _without(tree: FittedTree) -> str:
    return "ignoring every column" if tree.domain.leaf.baseline_name is None else "the baseline"


def _change(validation: Validation, name: str) -> str:
    """How the new rows differ from the old by more than chance. Empty if they do not."""
    table, signs = validation.leaves_by_tree[name].dropna(subset="agrees"), []
    failing = int((table["agrees"] == 0).sum())
    # One leaf is enough if its two intervals are far apart.
    gaps = np.maximum(table["lower"] - table["new_upper"], table["new_lower"] - table["upper"])
    widths = table["upper"] - table["lower"] + table["new_upper"] - table["new_lower"]
    too_many = failing and bdtrc(failing - 1, len(table), 1 - LEVEL) < _FALSE_ALARM
    if too_many or (gaps > widths / 2).any():
        do = "does" if failing == 1 else "do"
        signs.append(f"{failing} of its {len(table)} leaves {do} not agree with the fit")
    if validation.shift:
        number = (lambda value, _: rate(value)) if "class" in table else to_the_width
        signs.append(f"the level has shifted, since {shift_in_words(validation, number)}")
    if validation.periods is not None and name == next(iter(validation.leaves_by_tree)):
        moved = validation.periods.query("value_moved")
        if not moved.empty:
            count, first = moved["node"].nunique(), moved["period"].iloc[0]
            signs.append(f"the value moved in {leaves_in_words(count)}, first in {first}")
    return f"on {new_rows(validation)} {', and '.join(signs)}" if signs else ""


def _of_the_splits(tree: FittedTree, shares: list[float]) -> str:
    if not shares:
        return "its splits were not tested by resampling"
    split = "free " * (len(shares) < tree.n_leaves - 1) + "split"  # The user fixed the others.
    if len(shares) == 1:
        return f"its one {split} came back in {shares[0]:.0%} of resamples of the rows"
    firm = sum(share >= _FIRM for share in shares)
    return (
        f"{firm or 'none'} of its {len(shares)} {split}s came back in at least {_FIRM:.0%} of "
        "resamples of the rows"
    )


def _untried(tree: FittedTree, short: ShortTree | None, splits: str) -> str:
    if short and short.edits:
        return (
            "Try this tree on new rows before relying on it: it was edited by someone who had seen "
            f"its rows, so only new ones can show a gain, and {splits}."
        )
    held_out = short.sizes["held_out_loss"] if short else pd.Series()
    gain = held_out.get(1, math.nan) - held_out.get(tree.n_leaves, math.nan)
    if math.isnan(gain):
        return f"Treat this tree as a first draft: it was not tried on new rows, and {splits}."
    n_fixed = short.n_fixed if short else 0
    if n_fixed:
        gain = held_out[n_fixed + 1] - held_out[tree.n_leaves]
    if gain <= 0 and n_fixed:
        return (
            "Try this tree on new rows before relying on it: its fixed splits may have been chosen "
            "on these rows, so only new ones can show a gain."
        )
    if gain <= 0:
        return (
            "Do not rely on this tree: in cross-validation it predicted no better than "
            f"{_without(tree)}."
        )
    # A loss that is a density's logarithm has no natural zero.
    has_zero = tree.domain.classes is not None or tree.domain.leaf.variance_power is not None
    margin = f"{rate(gain / held_out[n_fixed + 1])} " if has_zero else ""
    rival = "its fixed splits alone" if n_fixed else _without(tree)
    return (
        "Try this tree on new rows before relying on it: in cross-validation its loss was "
        f"{margin}below that of {rival}, and {splits}."
    )
