"""Each leaf's survival curve, over the Kaplan-Meier curve of its training rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._fitted.survival import curve_bands, mean_curves, survival_leaf
from bcart_jax._model.leaves.measures import kaplan_meier
from bcart_jax._present.plots.canvas import (
    PALETTE,
    axes_or_new,
    label,
    open_frame,
    percent_ticks,
    posterior_of,
)

_POINTS = 100


def survival(source: Any, *, level: float = 0.9, ax: Axes | None = None) -> Axes:
    """Draw the survival curve of each leaf of the modal tree, with its band.

    The steps are the Kaplan-Meier curve of the leaf's training rows. The bands take the tree as
    given. Of a larger tree, the eight leaves with the most rows are drawn.
    """
    posterior = posterior_of(source)
    leaf, tree = survival_leaf(posterior.domain.leaf), posterior.modal_tree
    data, features, alone = posterior.problem.data, posterior.problem.features, tree.as_ensemble
    assert features is not None
    places = alone.leaves_of_codes(data.codes)[0]
    leaves = [node for node in tree.nodes if node.is_leaf]
    shown = sorted(np.argsort([-node.rows for node in leaves], kind="stable")[: len(PALETTE)])
    times = np.union1d(np.linspace(0, leaf.horizon, _POINTS), leaf.starts)
    one_row_each = data.codes[:, [np.argmax(places == place) for place in shown]]
    means = mean_curves(alone, one_row_each, times, "learned")
    bands = curve_bands(alone, one_row_each, times, level, "learned")

    ax = axes_or_new(ax, height=4 + 0.2 * len(shown))
    for place, mean, band, colour in zip(shown, means, bands, PALETTE, strict=False):
        rows = places == place
        steps = kaplan_meier(data.y[rows], features[0, rows], data.weights[rows])
        ax.step(*steps, where="post", color=colour, linewidth=0.9)
        ax.fill_between(times, *band.T, color=colour, alpha=0.15, linewidth=0)
        ax.plot(times, mean, color=colour, linewidth=2, label=_name(tree, leaves[place]))
    entries = ax.get_lines()[-2 * len(shown) + 1 :: 2]
    above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0}
    ax.legend(handles=entries, frameon=False, fontsize="small", **above)
    percent_ticks(ax.yaxis)
    limits = {"xlim": (0, leaf.horizon), "ylim": (0, 1.02)}
    return open_frame(ax, xlabel=label(data.target_name), ylabel="Without the event", **limits)


def _name(tree: FittedTree, node: Node) -> str:
    return label(f"{counted(node.rows)}: {tree.rule_of(node.id)}", 90)
