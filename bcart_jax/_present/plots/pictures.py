"""Figures as SVG images inside a page. Inside an image, no text can act on the page."""

import base64
import io
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from bcart_jax._fitted import FittedTree
from bcart_jax._present.plots.fonts import give_fonts
from bcart_jax._present.plots.tree_drawing import SUPPORT, TreeDrawing, leaf_colours
from bcart_jax._present.plots.trees import fitting_axes
from bcart_jax._present.wording import Wording

_PIXELS_PER_INCH = 96
_TREE_INCHES = (12, 11)
_MOST_BOXES = 63
# Text stays text, and the same model gives the same file.
_SVG: dict[Any, Any] = {"svg.fonttype": "none", "svg.hashsalt": "bcart"}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class Box(NamedTuple):
    """A node, for the page to lay out itself."""

    depth: int
    lines: list[str]
    colour: str
    is_marked: bool


class Picture(NamedTuple):
    source: str
    width: int  # in pixels
    partial: bool = False  # a tree's lower levels are left out
    boxes: Sequence[Box] = ()  # all of a tree's nodes, unless they are too many


def chart(
    plot: Callable[..., Any], source: Any, height: float = 3.4, width: float = 7, **options: Any
) -> Picture:
    figure = Figure((width, height), layout="constrained")
    plot(source, ax=figure.subplots(), **options)
    return embedded(figure)


def tree_picture(
    tree: FittedTree,
    support: Mapping[int, float] | None = None,
    marked: Collection[int] = (),
    meaning: str = SUPPORT,
    wording: Wording | None = None,
) -> Picture:
    """Of as many levels as can be read on the page."""
    depth, figure, wording = min(1, tree.depth), Figure(), wording or Wording()

    def down_to(depth: int) -> TreeDrawing:
        return TreeDrawing(tree, support or {}, marked, depth, meaning, wording)

    while depth < tree.depth and all(down_to(depth + 1).inches <= _TREE_INCHES):
        depth += 1
    drawing = down_to(depth)
    drawing.draw(fitting_axes(figure, [drawing])[0])
    boxes = [
        Box(node.depth, wording.node(tree, node), to_hex(colour), node.id in marked)
        for node, colour in zip(tree.nodes, leaf_colours(tree), strict=True)
        if len(tree.nodes) <= _MOST_BOXES
    ]
    return embedded(figure)._replace(partial=depth < tree.depth, boxes=boxes)


def embedded(figure: Figure) -> Picture:
    file = io.BytesIO()
    give_fonts(figure)
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format="svg", metadata=_NO_METADATA)
    source = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Picture(source, round(figure.get_figwidth() * _PIXELS_PER_INCH))
