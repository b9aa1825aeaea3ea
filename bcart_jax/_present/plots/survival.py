"""Each leaf's survival curve, over the Kaplan-Meier curve of its training rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._fitted.survival import survival_leaf
from bcart_jax._formatting import quantity
from bcart_jax._present.jobs import at_risk
from bcart_jax._present.plots.canvas import (
    GREY,
    PALETTE,
    axes_or_new,
    label,
    open_frame,
    percent_ticks,
    posterior_of,
)
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._summaries.follow_up import follow_up, leaf_curves, round_times

_POINTS = 100
_BELOW_THE_AXIS, _LINE = 36, 12  # in points


@in_any_script
def survival(source: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the survival curve of each leaf of a short or modal tree, with its numbers at risk.

    The steps are the Kaplan-Meier curve of the leaf's training rows. The bands take the tree as
    given. Of a larger tree, the eight leaves with the most rows are drawn.
    """
    if short := getattr(source, "_fitted", None):
        tree, followed = short.tree, short.follow_up
    else:
        posterior = posterior_of(source)
        tree, followed = posterior.modal_tree, follow_up(posterior.modal_tree, posterior.problem)
    survival_leaf(tree.domain.leaf)

    def name(node: Node) -> str:
        return label(f"{counted(node.rows)}: {tree.rule_of(node.id)}", 90)

    ax = axes_or_new(ax, height=4.2 + 0.4 * min(tree.n_leaves, len(PALETTE)))
    return draw_curves(tree, ax=ax, followed=followed, name=name, level=level)


def draw_curves(
    tree: FittedTree,
    *,
    ax: Axes,
    followed: pd.DataFrame | None,
    name: Callable[[Node], str] | None = None,
    level: float = 0.9,
    subject: str = "",
) -> Axes:
    """Without a `name`, a leaf goes by its number."""
    leaf, leaves = survival_leaf(tree.domain.leaf), [node for node in tree.nodes if node.is_leaf]
    shown = sorted(np.argsort([-node.rows for node in leaves], kind="stable")[: len(PALETTE)])
    times = np.union1d(np.linspace(0, leaf.horizon, _POINTS), leaf.starts)
    curves, counts, entries = leaf_curves(tree, times, level), at_risk(tree, followed), []
    for line, (place, colour) in enumerate(zip(shown, PALETTE, strict=False), start=1):
        node, (mean, *band) = leaves[place], curves[place].T
        if followed is not None:
            own = followed[(followed["node"] == node.id) & (followed["at_risk"] > 0)]
            ax.step(*own[["time", "survival"]].to_numpy().T, where="post", color=colour, lw=0.9)
            for time, count in counts.loc[node.id].items():
                _below(ax, quantity(count, 3), time, line, color=colour, ha="center")
        ax.fill_between(times, *band, color=colour, alpha=0.15, linewidth=0)
        words = name(node) if name else f"Leaf {node.id}"
        entries += ax.plot(times, mean, color=colour, linewidth=2, label=words)
    if followed is not None:
        _below(ax, "At risk", 0, 0, color=GREY, ha="center")
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    ax.legend(handles=entries, frameon=False, fontsize="small", ncols=1 if name else 4, **above)
    percent_ticks(ax.yaxis)
    ax.set(xticks=round_times(leaf.horizon), xlim=(0, leaf.horizon), ylim=(0, 1.02))
    across = label(subject or tree.domain.target_name)
    return open_frame(ax, xlabel=across, ylabel="Without the event")


def _below(ax: Axes, text: str, time: float, line: int, **style: Any) -> None:
    offset = 0, -_BELOW_THE_AXIS - _LINE * line
    ax.annotate(text, (time, 0), offset, textcoords="offset points", size="small", **style)
