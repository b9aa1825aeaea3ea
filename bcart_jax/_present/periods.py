"""What changed from period to period, in words."""

from collections.abc import Callable

import pandas as pd

from bcart_jax._formatting import quantity, rate
from bcart_jax._present.account import Grid, Number

_MOST_SIDE_BY_SIDE = 8
_MOST_NAMED = 5


def changes(table: pd.DataFrame | None) -> str:
    """One or two sentences."""
    if table is None:
        return ""
    names = table["period"].unique()
    span = f"the {len(names):,} periods" if len(names) > 1 else "the one period"
    allowing = "allowing for the number of leaves and periods"
    moved = table[table["share_moved"] | table["value_moved"]]
    if moved.empty:
        return f"In {span}, no leaf's share of the rows or value moved beyond chance, {allowing}."
    count = moved["node"].nunique()
    return (
        f"In {span}, {count} of {table['node'].nunique()} leaves moved from the training rows "
        f"beyond chance, {allowing}. The first change is in {moved['period'].iloc[0]}."
    )


def moves(table: pd.DataFrame | None, number: Number, rule: Callable[[int], str]) -> Grid:
    """Each leaf's share or value that moved, at its furthest."""
    rows = []
    for node, own in () if table is None else table.groupby("node"):
        for what, fitted in ("share", "fitted_share"), ("value", "fitted"):
            if (moved := own[own[f"{what}_moved"]]).empty:
                continue
            worst = moved.loc[(moved[what] - moved[fitted]).abs().idxmax()]
            width = abs(worst[what] - worst[fitted])
            before, after = (
                rate(worst[key]) if what == "share" else number(worst[key], width)
                for key in (fitted, what)
            )
            when = list(moved["period"])
            if len(when) > _MOST_NAMED:
                when = [f"{len(when)} periods from {when[0]} to {when[-1]}"]
            rows.append(
                {
                    "Rule": rule(node),
                    "What moved": "share of rows" if what == "share" else "value",
                    "Fitted": before,
                    "At its furthest": after,
                    "In": ", ".join(when),
                }
            )
    return Grid(rows, "What moved")


def by_period(table: pd.DataFrame | None, number: Number) -> Grid:
    """The leaves side by side, or if they are many, those that hold most rows."""
    if table is None:
        return Grid([])
    shown = table.groupby("node")["fitted_share"].first().nlargest(_MOST_SIDE_BY_SIDE).index
    widths = (table["upper"] - table["lower"]).groupby(table["node"]).median()
    fitted, rows = {"Period": "fitted"}, []
    for period, own in table.groupby("period", sort=False):
        rows.append({"Period": str(period), "Rows": quantity(own["rows"].sum())})
        for cell in own[own["node"].isin(shown)].itertuples():
            name, width = f"Leaf {cell.node}", widths[cell.node]
            width = width if width > 0 else abs(cell.fitted) / 100
            fitted[name] = f"{number(cell.fitted, width)} ({rate(cell.fitted_share)})"
            value = "-" if pd.isna(cell.value) else number(cell.value, width)
            share = rate(cell.share) + "*" * cell.share_moved
            rows[-1][name] = f"{value}{'*' * cell.value_moved} ({share})"
    title = "Each leaf's value, and its share of the rows. A star marks a move beyond chance"
    return Grid([{"Period": "", "Rows": ""} | fitted, *rows], title)
