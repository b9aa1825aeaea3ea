"""One tree as boxes and branches, whose text shrinks with the axes and so never collides."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._formatting import percent
from bcart_jax._present.baseline import departures
from bcart_jax._present.nodes import figures_of
from bcart_jax._present.plots.canvas import GREY, INK, ORANGE, PALE_BLUE, PALETTE, lines_of
from bcart_jax._present.plots.fonts import families_for
from bcart_jax._present.plots.tree_layout import TreeLayout, lay_out
from bcart_jax._present.wording import Wording

POINTS_PER_INCH = 72
SUPPORT = "its support, under the model"
UNCONVERGED_SUPPORT = f"{SUPPORT} (not converged)"
STABILITY = "the share of resamples with that split"
CHANCE = "the probability that the split is real"
_LINE_HEIGHT = 1.3
_PADDING = np.array([10.0, 7.0])
_FORK_LABEL = np.array([31.0, 12.0])
_WIDEST_UPRIGHT = 11 * POINTS_PER_INCH
_UPRIGHT_PREFERENCE = 1.25


class _Line(NamedTuple):
    text: str
    size: float = 9.0
    weight: str = "normal"
    colour: str = INK

    @property
    def width(self) -> float:
        font = FontProperties(family=families_for(self.text), size=self.size, weight=self.weight)
        exact, _, _ = text_to_path.get_text_width_height_descent(self.text, font, ismath=False)
        return 1.04 * exact  # Letters grow when they are fitted to pixels.


class _ScaledText(Text):
    """Its size is in the units of the data, whatever becomes of the axes later."""

    def __init__(self, x: float, y: float, line: _Line) -> None:
        style: dict[str, Any] = {"ha": "center", "va": "center_baseline", "in_layout": False}
        style |= {"parse_math": False, "usetex": False, "family": families_for(line.text)}
        super().__init__(x, y, line.text, color=line.colour, weight=line.weight, **style)
        self.size_in_data = line.size

    def draw(self, renderer: RendererBase) -> None:
        (start, _), (end, _) = self.get_transform().transform([(0, 0), (self.size_in_data, 0)])
        self.get_fontproperties().set_size((end - start) / renderer.points_to_pixels(1.0))
        super().draw(renderer)


class TreeDrawing:
    """`support` is by node, and has that `meaning`. The nodes in `marked` get a coloured edge."""

    def __init__(
        self,
        tree: FittedTree,
        support: Mapping[int, float],
        marked: Collection[int] = (),
        max_depth: float = math.inf,
        meaning: str = SUPPORT,
        wording: Wording | None = None,
    ) -> None:
        self.tree, self.marked, self.meaning = tree, marked, meaning
        self.doubt = "?" * (meaning == UNCONVERGED_SUPPORT)
        self.nodes = [node for node in tree.nodes if node.depth <= max_depth]
        forks = {node.parent for node in self.nodes}
        self.support = {at: share for at, share in support.items() if at in forks}
        places = {node.id: place for place, node in enumerate(self.nodes)}
        self.parents = [-1 if node.parent is None else places[node.parent] for node in self.nodes]
        self.lines = [_node_lines(tree, node, wording or Wording()) for node in self.nodes]
        for node, lines in zip(self.nodes, self.lines, strict=True):
            if node.children and node.id not in forks:
                more = f"{counted(node.rows)} in {_leaves_under(tree, node):,} leaves …"
                lines.append(_Line(more, 8.0, colour=GREY))

    @cached_property
    def layouts(self) -> tuple[TreeLayout, TreeLayout]:
        """Upright, and sideways."""
        sizes = _PADDING + [
            (max(line.width for line in lines), _LINE_HEIGHT * sum(line.size for line in lines))
            for lines in self.lines
        ]
        return lay_out(self.parents, sizes, False), lay_out(self.parents, sizes, True)

    @property
    def inches(self) -> np.ndarray:
        """The width and height at which the text has its full size."""
        upright, sideways = (layout.extent for layout in self.layouts)
        fits = upright[0] <= max(_WIDEST_UPRIGHT, sideways[0] * _UPRIGHT_PREFERENCE)
        return (upright if fits else sideways) / POINTS_PER_INCH

    def draw(self, ax: Axes, layout: TreeLayout | None = None) -> Axes:
        room = np.array(ax.bbox.size) / ax.figure.dpi * POINTS_PER_INCH
        scales = [min(1.0, *room / layout.extent) for layout in self.layouts]
        layout = layout or self.layouts[int(scales[1] > scales[0] * _UPRIGHT_PREFERENCE)]
        branches = [layout.branch(parent, at) for at, parent in enumerate(self.parents) if at]
        ax.add_collection(LineCollection(branches, colors=GREY, linewidths=0.8, zorder=1))
        fills = leaf_colours(self.tree)
        for at, node in enumerate(self.nodes):
            edge = (ORANGE, 1.6) if node.id in self.marked else (GREY, 0.6)
            _box(ax, layout.centres[at], layout.sizes[at], self.lines[at], fills[node.id], edge)
            if node.id in self.support:
                line = _Line(percent(self.support[node.id]) + self.doubt, 7.5, "bold", "white")
                _box(ax, layout.forks[at], _FORK_LABEL, [line], "#424a53", ("none", 0))
        if self.support:
            ax.set_xlabel(f"At each fork: {self.meaning}", color=GREY, size=8)
        # A small tree in large axes keeps its size.
        (width, height), middle = np.maximum(layout.extent, room), layout.extent[0] / 2
        ax.set(xlim=(middle - width / 2, middle + width / 2), ylim=(height, 0))
        ax.set(aspect="equal", anchor="N", xticks=[], yticks=[], frame_on=False)
        return ax


def leaf_colours(tree: FittedTree) -> list[Any]:
    """By node, and all pale enough for dark text: the event's rate, the value, or the class."""
    if rates := [node.rate for node in tree.nodes if node.rate is not None]:
        return [colormaps["Blues"](0.02 + 0.53 * rate / (max(rates) or 1)) for rate in rates]
    values = departures(tree) if tree.domain.leaf.baseline_name else figures_of(tree).values
    if values is not None:
        return list(map(tuple, colormaps["Blues"](0.05 + 0.45 * Normalize()(values))))

    def colour(node: Node) -> Any:
        if node.value is None or tree.domain.classes is None:
            return PALE_BLUE if node.is_leaf else "white"
        chosen = int(tree.domain.decision.choose(np.array(node.value)))
        hue = np.array(to_rgb(PALETTE[chosen % len(PALETTE)]))
        return tuple(1 - (1 - hue) * 0.45 * node.value[chosen] ** 2)

    return [colour(node) for node in tree.nodes]


def _leaves_under(tree: FittedTree, node: Node) -> int:
    return sum(_leaves_under(tree, tree.nodes[child]) for child in node.children) or 1


def _node_lines(tree: FittedTree, node: Node, wording: Wording) -> list[_Line]:
    rule, value, *notes = wording.node(tree, node)
    lines = [_Line(text) for text in lines_of(rule, 28, 4)]
    lines += [_Line(text, weight="bold") for text in lines_of(value, 26, 5) if text]
    return lines + [_Line(text, 8.0) for note in notes for text in lines_of(note, 30, 2)]


def _box(
    ax: Axes,
    centre: np.ndarray,
    size: np.ndarray,
    lines: list[_Line],
    fill: Any,
    edge: tuple[str, float],
) -> None:
    style = {"facecolor": fill, "edgecolor": edge[0], "linewidth": edge[1], "zorder": 2}
    corner = tuple(centre - size / 2)
    ax.add_artist(
        FancyBboxPatch(corner, size[0], size[1], boxstyle="round,pad=0,rounding_size=4", **style)
    )
    heights = _LINE_HEIGHT * np.array([line.size for line in lines])
    middles = centre[1] - heights.sum() / 2 + heights.cumsum() - heights / 2
    for line, y in zip(lines, middles, strict=True):
        ax.add_artist(_ScaledText(centre[0], y, line))
