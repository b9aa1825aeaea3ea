"""The result of comparing methods."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bcart_jax._methods.comparison import loss_name
from bcart_jax._present.plots.canvas import BLUE, GREY, axes_or_new, label, open_frame
from bcart_jax._present.plots.fonts import in_any_script

_INCHES_A_ROW = 0.36


@in_any_script
def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the table from `methods.compare`: each loss with one standard error, the best first."""
    if not isinstance(table, pd.DataFrame) or "behind" not in table:
        raise TypeError("Pass the table that bcart_jax.methods.compare returns.")
    table = table.sort_values("loss", kind="stable")
    ax, rows = axes_or_new(ax, 7.5, 1.1 + _INCHES_A_ROW * len(table)), np.arange(len(table))
    ax.axvline(table["loss"].min(), color=GREY, linewidth=0.8, linestyle=":")
    ax.errorbar(table["loss"], rows, xerr=table["error"], fmt="o", color=BLUE)
    ax.set_yticks(rows, [label(name, 30) for name in table.index])
    for row, (leaves, seconds) in enumerate(zip(table["leaves"], table["seconds"], strict=True)):
        size = "" if np.isnan(leaves) else f"{leaves:,.1f} leaves, "
        ax.text(
            1.02,
            row,
            f"{size}{seconds:,.2f} s",
            color=GREY,
            va="center",
            transform=ax.get_yaxis_transform(),
        )
    caption = f"Held-out {loss_name(table)}, with one standard error"
    return open_frame(ax, xlabel=caption, ylim=(len(table) - 0.5, -0.5))
