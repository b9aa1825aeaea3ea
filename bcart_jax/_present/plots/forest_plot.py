"""An effect tree, with each leaf's effect and interval level with the leaf, and its gains."""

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
    axes_or_new,
    label,
    legend_above,
    open_frame,
    percent_ticks,
)
from bcart_jax._present.plots.fonts import in_any_script
from bcart_jax._present.plots.tree_drawing import CHANCE, POINTS_PER_INCH, TreeDrawing
from bcart_jax._present.plots.tree_layout import TreeLayout
from bcart_jax._present.wording import Wording

_FOREST, _GAP, _ABOVE, _BELOW = 3.4, 0.25, 0.4, 0.75  # in inches
_BETWEEN_ROWS = 8.0  # in points


@in_any_script
def effects(model: Any) -> np.ndarray:
    """Draw an `EffectTree` beside a forest plot of its leaves, and return the two axes."""
    words = _account_of(model)
    return draw_effects(plt.figure(), words)


@in_any_script
def gains(model: Any, ax: Axes | None = None) -> Axes:
    """What an `EffectTree`'s rule gains on held-out rows, against the budget."""
    return draw_gains(_account_of(model), axes_or_new(ax))


def _account_of(model: Any) -> EffectAccount:
    if not hasattr(type(model), "_effects"):
        raise TypeError(f"A {type(model).__name__} has no effects. Pass a fitted EffectTree.")
    return EffectAccount(model._effects, Wording())


def draw_effects(figure: Figure, words: EffectAccount) -> np.ndarray:
    """The figure is empty, and is sized to hold them."""
    leaves = words.effects.leaves.index
    drawing = TreeDrawing(words.tree, words.stabilities, meaning=CHANCE, wording=words.wording)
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
    effects, (control, *treated) = words.effects, words.arms
    policy, is_one = effects.policy, len(treated) == 1
    ax.use_sticky_edges = False
    if is_one:
        ax.axvspan(*effects.overall[0, 1:], color=PALE_BLUE, linewidth=0, label="overall")
    ax.axvline(0, color=GREY, linewidth=0.8)
    areas = (15 + 70 * effects.sizes / effects.sizes.sum()) / len(treated)
    for place, arm in enumerate(treated):
        colour, (value, lower, upper) = (
            BLUE if is_one else f"C{place}",
            effects.estimates[:, place].T,
        )
        own = heights + heights[0] * 1.4 * ((place + 0.5) / len(treated) - 0.5)
        if policy is not None and any(policy.costs):
            cost = policy.costs[place] * (1 if policy.higher_is_better else -1)
            name = None if place else "cost"
            ax.axvline(cost, color=ORANGE if is_one else colour, ls="--", lw=1, label=name)
        ax.hlines(
            own, lower, upper, color=colour, label="90% interval" if is_one else label(arm, 14, 1)
        )
        ax.scatter(value, own, areas, colour, marker="s", zorder=3)
    open_frame(ax, yticks=[]).spines["left"].set_visible(False)
    compared = f": {treated[0]}" * is_one + f" against {control}"
    ax.set_xlabel(label(f"Change in {words.measure}{compared}", 50), size=8)
    ax.tick_params(labelsize="small")
    ax.locator_params("x", nbins=6)
    legend_above(ax)


def draw_gains(words: EffectAccount, ax: Axes) -> Axes:
    curve, policy = words.effects.gain_curve, words.effects.policy
    if curve is None or policy is None:
        raise ValueError("This fit has no held-out gains. Fit with a cost or a budget.")
    ax.fill_between(curve.index, curve["lower"], curve["upper"], color=PALE_BLUE, linewidth=0)
    ax.plot(curve["gain"], color=BLUE, label="by the tree, with its 90% interval")
    ax.plot(curve["by_lot"], color=GREY, linestyle=":", label="by lot")
    if policy.budget is not None:
        ax.axvline(policy.budget, color=ORANGE, linestyle="--", linewidth=1, label="budget")
    gained = label(f"Gain a row in {words.measure}, net of the cost", 36)
    percent_ticks(open_frame(ax, xlabel="Most rows that may be treated", ylabel=gained).xaxis)
    legend_above(ax)
    return ax
