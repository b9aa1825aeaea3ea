"""The account of a validation. The report shows the same tables, in its reader's words."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import quantity, rate, to_the_width
from bcart_jax._present import jobs, periods
from bcart_jax._present.account import Account, Grid, Number, Part
from bcart_jax._summaries.validation.result import BY_MODEL, Validation

_TOP_SHARES = 0.1, 0.2, 0.5
_TITLES = {"mae": "Mean abs. error", "r2": "R2", "d2": "D2", "auc": "AUC", "cost": "Cost per row"}


class ToldValidation(Account, Validation):
    """Printing it gives a summary. A table that does not apply to the model is None."""

    @property
    def headline(self) -> str:
        return f"Validation on {new_rows(self)}"

    @property
    def notices(self) -> list[str]:
        return [f"In the new rows: {caution}" for caution in self.cautions]

    def _parts(self) -> Iterable[Part]:
        found = self._about(tree := next(iter(self.leaves_by_tree)))
        number: Number = (lambda value, _: rate(value)) if "class" in self.leaves else to_the_width
        yield from (scores(self, to_the_width), leaves(found, tree, number), agreement(found, tree))
        if self.shift:
            yield f"The level has shifted: {shift_in_words(self, number)}."
        yield periods.changes(self.periods)
        yield periods.moves(self.periods, number, self.leaves["rule"].get)
        yield periods.by_period(self.periods, number)
        yield from (
            confusion(found),
            lift(found),
            calibration(found, number),
            coverage(found, number),
        )
        yield from self.notes

    def _values(self) -> dict[str, Any]:
        tables = {name: getattr(self, name) for name in (*BY_MODEL, "periods")}
        return {
            "rows": self.rows,
            "loss": self.loss_name,
            "event": self.event,
            "scores": self.scores.to_dict("index"),
            "leaves": self.leaves.reset_index().to_dict("records"),
            **{k: None if v is None else v.to_dict("records") for k, v in tables.items()},
            "notes": self.notes,
            "seen_share": self.seen_share,
            "shift": self.shift and self.shift._asdict(),
        }


def new_rows(found: Validation) -> str:
    return counted(found.rows).replace(" row", " new row")


def shift_in_words(found: Validation, number: Number) -> str:
    assert found.shift is not None
    predicted, observed = (
        number(each, abs(found.shift[1] - found.shift[0])) for each in found.shift
    )
    level = (
        "mean" if "class" not in found.leaves else "rate" if found.event else "share of one class"
    )
    return f"the {level} is {observed}, where {predicted} was predicted"


def scores(found: Validation, in_units: Number) -> Grid:
    table = found.scores.drop(columns=["gain", "gain_error"])
    width = 4 * table["error"].min() or table["loss"].max() / 100
    number = in_units if found.loss_name == "RMSE" else to_the_width
    forms: dict[str, Callable[[float], str]] = {
        "mae": lambda value: in_units(value, width),
        "misclassified": rate,
        "cost": lambda value: quantity(value, 4),
    }
    name, rows = found.loss_name[0].upper() + found.loss_name[1:], []
    for model, own in table.iterrows():
        loss, behind = (
            f"{number(own[value], width)} +/- {number(own[error], width)}"
            for value, error in (("loss", "error"), ("behind", "behind_error"))
        )
        others = {
            _TITLES.get(key, key.title()): forms.get(key, "{:z.3f}".format)(own[key])
            for key in table.columns[4:]
        }
        behind = behind if own["behind"] else "best"
        rows.append({"Model": str(model), name: loss, "Behind the best": behind} | others)
    return Grid(rows)


def leaves(
    found: Validation, tree: str, number: Number, rule: Callable[[int], str] | None = None
) -> Grid:
    table, rows = found.leaves_by_tree[tree], []
    mixed = "class" in table and (found.event is None or table["class"].nunique() > 1)
    for node, leaf in table.to_dict("index").items():
        width = leaf["upper"] - leaf["lower"]
        fitted = _with_interval(leaf["fitted"], leaf["lower"], leaf["upper"], number, width)
        new = _with_interval(leaf["new"], leaf["new_lower"], leaf["new_upper"], number, width)
        rows.append(
            {
                "Rule": rule(node) if rule else leaf["rule"],
                "Rows": quantity(leaf["rows"]),
                "Fitted": f"{leaf['class']}: {fitted}" if mixed else fitted,
                "New rows": quantity(leaf["new_rows"]),
                "On new rows": new,
                "Agree": {0: "no", 1: "yes"}.get(leaf["agrees"], ""),
            }
        )
    return Grid(rows, f"Each leaf of the {tree} on the new rows, with 90% intervals")


def agreement(found: Validation, tree: str) -> str:
    agrees = found.leaves_by_tree[tree]["agrees"].dropna()
    return (not agrees.empty) * (
        f"In {agrees.sum():.0f} of {len(agrees)} leaves the new rows agree with the fitted "
        "interval, once their own noise is allowed for. About nine in ten should."
    )


def lift(found: Validation, event: str = "") -> Grid:
    if found.lift is None:
        return Grid([])
    shown = found.lift[found.lift["share"].isin(_TOP_SHARES)]
    rows = [
        {"Model": str(model)}
        | {
            f"Riskiest {top.share:.0%}": f"{top.captured:.0%} (lift {top.lift:.1f})"
            for top in own.itertuples()
        }
        for model, own in shown.groupby("model", sort=False)
    ]
    return Grid(rows, f"The share of {event or found.event} found")


def confusion(found: Validation) -> Grid:
    tree, table = next(iter(found.leaves_by_tree)), found.confusion
    own = None if table is None else table[table["model"] == tree]
    return jobs.confusion(own, f"Each class of the new rows, as the {tree} predicts it")


def calibration(found: Validation, number: Number) -> Grid:
    if found.calibration is None:
        return Grid([])
    model, rows = found.calibration["model"].iloc[-1], []
    for band in found.calibration[found.calibration["model"] == model].itertuples():
        width = band.upper - band.lower
        observed = _with_interval(band.observed, band.lower, band.upper, number, width)
        cells = {"Predicted": number(band.predicted, width), "Rows": quantity(band.rows)}
        rows.append(cells | {"Observed, 90% interval": observed})
    return Grid(rows, f"Calibration of the {model}")


def coverage(found: Validation, number: Number) -> Grid:
    rows = [
        {
            "Model": own.model,
            "Kind": own.kind,
            "Stated": f"{own.level:.0%}",
            "Covered": f"{own.covered:.0%} ({own.lower:.0%} to {own.upper:.0%})",
            "Mean width": number(own.width, own.width / 10),
        }
        for own in (() if found.coverage is None else found.coverage.itertuples())
    ]
    return Grid(rows, "Intervals for a new outcome, which should cover the share that they state")


def _with_interval(value: float, lower: float, upper: float, number: Number, width: float) -> str:
    if math.isnan(value):
        return ""
    width = width if width > 0 else abs(value) / 100
    ends = "" if math.isnan(lower) else f" ({number(lower, width)} to {number(upper, width)})"
    return number(value, width) + ends
