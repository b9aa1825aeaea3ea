"""A validation in words. A table is a heading and then rows, which the report shows too."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import rate
from bcart_jax._present.posterior import wrapped
from bcart_jax._present.short import aligned, to_the_width

if TYPE_CHECKING:
    from bcart_jax._summaries.validation.result import Validation

SHORT, AVERAGE = "short tree", "average"
CART, FOREST, BASELINE = "pruned CART", "forest", "no predictors"
Table = list[tuple[str, ...]]
Number = Callable[[float, float], str]  # from a value, and the size of its uncertainty
_TOP_SHARES = 0.1, 0.2, 0.5
_TITLES = {"mae": "Mean abs. error", "r2": "R2", "auc": "AUC", "cost": "Cost per row"}


def as_text(found: Validation) -> str:
    tree = next(iter(found.leaves_by_tree))
    whole, found = found, found._about(tree)
    number: Number = as_rate if "class" in found.leaves else to_the_width
    sections = [
        f"Validation on {new_rows(found)}\n{aligned(scores(whole, to_the_width))}",
        f"The leaves of the {tree}, with 90% intervals\n"
        + aligned([(*row[1:], row[0]) for row in leaves(found, tree, number)]),
        wrapped(agreement(found.leaves)),
    ]
    if found.lift is not None:
        sections.append(aligned(lift(found)))
    if found.calibration is not None:
        model = found.calibration["model"].iloc[-1]
        sections.append(f"Calibration of the {model}\n{aligned(calibration(found, model, number))}")
    if found.coverage is not None:
        sections.append(f"Intervals for a new outcome\n{aligned(coverage(found, number))}")
    return "\n\n".join(filter(None, [*sections, *map(wrapped, found.notes)]))


def new_rows(found: Validation) -> str:
    return counted(found.rows).replace(" row", " new row")


def as_rate(value: float, _: float = 0.0) -> str:
    return rate(value)


def scores(found: Validation, in_units: Number) -> Table:
    table = found.scores.drop(columns=["gain", "gain_error"])
    width = 4 * table["error"].min() or table["loss"].max() / 100
    number = in_units if found.loss_name == "RMSE" else to_the_width
    forms: dict[str, Callable[[float], str]] = {
        "mae": lambda value: in_units(value, width),
        "misclassified": rate,
        "cost": "{:.4g}".format,
    }
    extras = list(table.columns[4:])
    name = found.loss_name[0].upper() + found.loss_name[1:]
    rows: Table = [("Model", name, "Behind the best", *(_TITLES.get(k, k.title()) for k in extras))]
    for model, own in table.iterrows():
        loss, behind = (
            f"{number(own[value], width)} +/- {number(own[error], width)}"
            for value, error in (("loss", "error"), ("behind", "behind_error"))
        )
        others = (forms.get(key, "{:.3f}".format)(own[key]) for key in extras)
        rows.append((str(model), loss, behind if own["behind"] else "best", *others))
    return rows


def leaves(found: Validation, tree: str, number: Number) -> Table:
    table = found.leaves_by_tree[tree]
    mixed = "class" in table and (found.event is None or table["class"].nunique() > 1)
    rows: Table = [("Leaf", "Rows", "Fitted", "New rows", "On new rows", "Agree")]
    for leaf in table.to_dict("records"):
        width = leaf["upper"] - leaf["lower"]
        fitted, new = (
            with_interval(leaf[value], leaf[lower], leaf[upper], number, width)
            for value, lower, upper in (
                ("fitted", "lower", "upper"),
                ("new", "new_lower", "new_upper"),
            )
        )
        sizes = [counted(leaf[key]).split()[0] for key in ("rows", "new_rows")]
        fitted = f"{leaf['class']}: {fitted}" if mixed else fitted
        agrees = {0: "no", 1: "yes"}.get(leaf["agrees"], "")
        rows.append((leaf["rule"], sizes[0], fitted, sizes[1], new, agrees))
    return rows


def agreement(table: pd.DataFrame) -> str:
    agrees = table["agrees"].dropna()
    if agrees.empty:
        return ""
    return (
        f"In {agrees.sum():.0f} of {len(agrees)} leaves the new rows agree with the fitted "
        "interval, once their own noise is allowed for. About nine in ten should."
    )


def lift(found: Validation, event: str = "") -> Table:
    assert found.lift is not None
    tops = (f"Riskiest {share:.0%}" for share in _TOP_SHARES)
    rows: Table = [(f"Share of {event or found.event} found", *tops)]
    shown = found.lift[found.lift["share"].isin(_TOP_SHARES)]
    for model, own in shown.groupby("model", sort=False):
        pairs = zip(own["captured"], own["lift"], strict=True)
        rows.append((str(model), *(f"{share:.0%} (lift {times:.1f})" for share, times in pairs)))
    return rows


def calibration(found: Validation, model: str, number: Number) -> Table:
    assert found.calibration is not None
    rows: Table = [("Predicted", "Rows", "Observed, 90% interval")]
    for band in found.calibration[found.calibration["model"] == model].itertuples():
        width = band.upper - band.lower
        observed = with_interval(band.observed, band.lower, band.upper, number, width)
        rows.append((number(band.predicted, width), counted(band.rows).split()[0], observed))
    return rows


def coverage(found: Validation, number: Number) -> Table:
    assert found.coverage is not None
    rows: Table = [("Model", "Kind", "Stated", "Covered", "Mean width")]
    for own in found.coverage.itertuples():
        covered = f"{own.covered:.0%} ({own.lower:.0%} to {own.upper:.0%})"
        width = number(own.width, own.width / 10)
        rows.append((own.model, own.kind, f"{own.level:.0%}", covered, width))
    return rows


def with_interval(value: float, lower: float, upper: float, number: Number, width: float) -> str:
    if math.isnan(value):
        return ""
    width = width if width > 0 else abs(value) / 100
    ends = "" if math.isnan(lower) else f" ({number(lower, width)} to {number(upper, width)})"
    return number(value, width) + ends
