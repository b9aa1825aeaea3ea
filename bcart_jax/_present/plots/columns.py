"""Which columns matter, and how the prediction follows one of them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from bcart_jax._formatting import percent
from bcart_jax._model.settings import whole_number
from bcart_jax._present.plots.canvas import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    axes_or_new,
    class_index,
    label,
    legend_above,
    name_ticks,
    open_frame,
    outcome_name,
    percent_ticks,
    posterior_of,
)
from bcart_jax._present.plots.fonts import in_any_script

_INCHES_A_ROW = 0.36
_MOST_NAMED_LEVELS = 40


@in_any_script
def importance(source: Any, top: int = 15, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the `top` columns' shares of the fall in deviance or RSS, with credible intervals.

    On the right is the probability that the tree uses each column at all.
    """
    posterior = posterior_of(source)
    table = posterior.importance(level).nlargest(whole_number(top, "top", 1), "importance")
    ax, rows = axes_or_new(ax, 7, 1.1 + _INCHES_A_ROW * len(table)), np.arange(len(table))
    ax.barh(rows, table["importance"], 0.65, color=BLUE)
    ax.hlines(rows, table["lower"], table["upper"], color=INK, linewidth=1)
    ax.set_yticks(rows, [label(name, 30) for name in table.index])
    for row, share in enumerate(posterior.inclusion["probability"][table.index]):
        place: dict[str, Any] = {"transform": ax.get_yaxis_transform(), "va": "center_baseline"}
        ax.text(1.02, row, f"in {percent(share)} of trees", color=GREY, **place)
    percent_ticks(ax.xaxis)
    limits = {"xlim": (0, max(ax.get_xlim()[1], 0.1)), "ylim": (len(table) - 0.5, -0.5)}
    return open_frame(ax, xlabel="Share of the improvement in fit", **limits)


@in_any_script
def partial_dependence(
    source: Any,
    X: Any,
    column: str | int,
    *,
    probability_of: Any = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean prediction over the rows of X as one column varies, with a credible band.

    For classes it draws `probability_of` one class. The default is the second of two, or else all.
    """
    posterior = posterior_of(source)
    domain, table = posterior.domain, posterior.partial_dependence(X, column, level)
    outputs = [class_index(domain, probability_of)]
    n_outputs = 1 if domain.classes is None else len(domain.classes)
    if n_outputs > 2 and probability_of is None:
        outputs = list(range(n_outputs))
    name, values = table.index.name, table.index[::n_outputs]
    curves = [table.iloc[output::n_outputs] for output in outputs]
    outcome = outcome_name(domain, outputs[0]) if len(outputs) == 1 else "Probability"
    if domain.schema.columns[domain.schema.names.index(name)].levels:
        height = 1.3 + _INCHES_A_ROW * min(len(values), _MOST_NAMED_LEVELS)
        ax = open_frame(axes_or_new(ax, 7, max(height, 3)), xlabel=outcome, ylabel=label(name, 30))
        handles = _draw_levels(ax, values, curves)
    else:
        ax = open_frame(axes_or_new(ax), xlabel=label(name), ylabel=outcome)
        handles = _draw_curves(ax, values, curves)
    if len(outputs) > 1:
        names = [label(curve["class"].iloc[0], 14) for curve in curves]
        legend_above(ax, handles[: len(PALETTE)], names[: len(PALETTE)])
    return ax


def _draw_levels(ax: Axes, levels: pd.Index, curves: list[pd.DataFrame]) -> list[Any]:
    handles, shifts = [], np.linspace(-0.45, 0.45, len(curves) + 2)[1:-1]
    for index, (curve, shift) in enumerate(zip(curves, shifts, strict=True)):
        rows, colour = np.arange(len(levels)) + shift, _colour(index)
        ax.hlines(rows, curve["lower"], curve["upper"], color=colour)
        handles += ax.plot(curve["mean"].to_numpy(), rows, "o", color=colour)
    name_ticks(ax.yaxis, levels, _MOST_NAMED_LEVELS, 24)
    ax.set_ylim(len(levels) - 0.5, -0.5)
    return handles


def _draw_curves(ax: Axes, values: pd.Index, curves: list[pd.DataFrame]) -> list[Any]:
    handles, dated = [], isinstance(values, pd.DatetimeIndex)
    x = values if dated or values.dtype.kind in "iuf" else np.arange(len(values))
    for index, curve in enumerate(curves):
        ax.fill_between(x, curve["lower"], curve["upper"], color=_colour(index), alpha=0.2, lw=0)
        handles += ax.plot(x, curve["mean"].to_numpy(), color=_colour(index))
    if dated:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator(), values.tz))
    elif x is not values:
        name_ticks(ax.xaxis, values, 5, 12)
    return handles


def _colour(index: int) -> str:
    """Classes past the palette are grey, and the legend leaves them out."""
    return PALETTE[index] if index < len(PALETTE) else "#d0d7de"
