"""Each leaf's value and share of the rows, period by period."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bcart_jax._formatting import quantity
from bcart_jax._present.plots.canvas import PALETTE, label, open_frame, percent_ticks
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._summaries.validation import Validation

_MOST_TICKS = 6
_MOST_BANDS = 3  # With more leaves, only those that moved have one.


@in_any_script
def periods(source: Any, *, axes: Sequence[Axes] | None = None) -> np.ndarray:
    """Draw each leaf's value by period, and below it its share of the rows, on two `axes`.

    A dotted line is at the fitted level, and a ring marks a move beyond chance. Of a larger tree,
    the eight leaves with the most rows are drawn.
    """
    found = getattr(source, "validation_", source)
    if not isinstance(found, Validation) or found.periods is None:
        raise ValueError("There are no periods to draw. Call validate(X, y, periods=...) first.")
    if axes is None:
        axes = plt.subplots(2, figsize=(7, 7), layout="constrained", height_ratios=(3, 2))[1]
    above, below = panels = np.ravel(np.array(axes))
    values_by_period(found, ax=above)
    if legend := shares_by_period(found, ax=below).get_legend():
        legend.remove()
    return panels


def values_by_period(
    found: Validation, *, ax: Axes, rule: Callable[[int], str] | None = None
) -> Axes:
    drawn = _lines(found, ax, "value", "fitted", rule)
    for own, colour in drawn:
        if len(drawn) <= _MOST_BANDS or own["value_moved"].any():
            ax.fill_between(own.index, own["lower"], own["upper"], color=colour, alpha=0.12, lw=0)
    if "class" in found.leaves:
        percent_ticks(ax.yaxis)
    return open_frame(ax, ylabel="Value, with any 90% band")


def shares_by_period(
    found: Validation, *, ax: Axes, rule: Callable[[int], str] | None = None
) -> Axes:
    _lines(found, ax, "share", "fitted_share", rule)
    percent_ticks(ax.yaxis)
    return open_frame(ax, ylabel="Share of the rows", ylim=(0, None))


def _lines(
    found: Validation, ax: Axes, what: str, fitted: str, rule: Callable[[int], str] | None
) -> list[tuple[pd.DataFrame, str]]:
    table, drawn, handles = found.periods, [], []
    assert table is not None
    shown = sorted(found.leaves["rows"].nlargest(len(PALETTE)).index)
    ax.yaxis.set_major_formatter(lambda value, _: quantity(round(value, 12), 10))
    for node, colour in zip(shown, PALETTE, strict=False):
        own = table[table["node"] == node].reset_index(drop=True)
        name = label(f"{node}: {rule(node) if rule else found.leaves['rule'][node]}", 70)
        handles += ax.plot(own[what], ".-", color=colour, linewidth=1.3, label=name)
        ax.axhline(own[fitted].iloc[0], color=colour, linewidth=0.8, linestyle=":")
        ax.plot(own[what][own[f"{what}_moved"]], "o", color=colour, markersize=10, fillstyle="none")
        drawn.append((own, colour))
    ticks = own["period"][:: -(-len(own) // _MOST_TICKS)]
    ax.set_xticks(ticks.index, [label(name, 12) for name in ticks], fontsize="small")
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    ax.legend(handles=handles, frameon=False, fontsize="small", **above)
    return drawn
