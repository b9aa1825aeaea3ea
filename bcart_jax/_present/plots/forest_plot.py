"""An effect tree, with each leaf's effect and interval level with the leaf."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bcart_jax._present.effects import EffectAccount
from bcart_jax._present.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    PALE_BLUE,
    label,
    legend_above,
    open_frame,
)
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._present.plots.tree_drawing import POINTS_PER_INCH, STABILITY, TreeDrawing
from bcart_jax._present.plots.tree_layout import TreeLayout
from bcart_jax._present.wording import Wording

_FOREST, _GAP, _ABOVE, _BELOW = 3.4, 0.25, 0.4, 0.75  # in inches
_BETWEEN_ROWS = 8.0  # in points


@in_any_script
def effects(model: Any) -> np.ndarray:
    """Draw an `EffectTree` beside a forest plot of its leaves, and return the two axes."""
    if not hasattr(type(model), "_effects"):
        raise TypeError(f"A {type(model).__name__} has no effects. Pass a fitted EffectTree.")
    words = EffectAccount(model._effects, Wording())
    return draw_effects(plt.figure(), words)


def draw_effects(figure: Figure, words: EffectAccount) -> np.ndarray:
    """The figure is empty, and is sized to hold them."""
    leaves = words.effects.leaves.index
    drawing = TreeDrawing(words.tree, words.stabilities, meaning=STABILITY, wording=words.wording)
    layout = _with_a_row_for_each_leaf(drawing)
    width, height = layout.extent / POINTS_PER_INCH
    size = np.array([width + _FOREST + 3 * _GAP, height + _ABOVE + _BELOW])
    figure.set_size_inches(*size)
    tree, forest = (
        figure.add_axes(tuple(np.array([left, _BELOW, own, height]) / np.tile(size, 2)))
        for left, own in ((_GAP, width), (width + 2 * _GAP, _FOREST))
    )
    starts, heights = layout.centres[leaves].T
    tree.hlines(heights, starts, layout.extent[0], GREY, ":", linewidth=0.6, zorder=0)
    drawing.draw(tree, layout)
    _draw_forest(forest, words, heights)
    forest.set_ylim(tree.get_ylim())
    return np.array([tree, forest])


def _with_a_row_for_each_leaf(drawing: TreeDrawing) -> TreeLayout:
    sideways = drawing.layouts[1]
    step, heights = sideways.sizes[:, 1].max() + _BETWEEN_ROWS, np.zeros(len(drawing.nodes))
    leaves = [node.id for node in drawing.nodes if node.is_leaf]
    heights[leaves] = (np.arange(len(leaves)) + 0.5) * step
    for node in reversed(drawing.nodes):
        heights[node.id] = heights[list(node.children or [node.id])].mean()
    centres, forks = (np.column_stack([at[:, 0], heights]) for at in sideways[1::2])
    return sideways._replace(centres=centres, forks=forks)


def _draw_forest(ax: Axes, words: EffectAccount, heights: np.ndarray) -> None:
    leaves, overall, policy = words.effects.leaves, words.effects.overall, words.effects.policy
    ax.use_sticky_edges = False
    ax.axvspan(overall.lower, overall.upper, color=PALE_BLUE, linewidth=0, label="overall")
    ax.axvline(0, color=GREY, linewidth=0.8)
    if policy is not None:
        cost = policy.cost if policy.higher_is_better else -policy.cost
        ax.axvline(cost, color=ORANGE, linestyle="--", linewidth=1, label="cost")
    ax.hlines(heights, leaves["lower"], leaves["upper"], color=BLUE, label="90% interval")
    areas = 15 + 70 * leaves["rows"] / leaves["rows"].sum()
    ax.scatter(leaves["value"], heights, areas, BLUE, marker="s", zorder=3)
    control, treated = words.arms
    open_frame(ax, yticks=[]).spines["left"].set_visible(False)
    ax.set_xlabel(label(f"Change in {words.measure}: {treated} against {control}", 50), size=8)
    ax.tick_params(labelsize="small")
    ax.locator_params("x", nbins=6)
    legend_above(ax)
